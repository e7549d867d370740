"""The work tree of a recipe with a patch that does not fit: the source as far as it is patched."""

import shlex
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from depbuild.base import console
from depbuild.base.files import digest_of
from depbuild.base.platforms import CROSS_TARGET
from depbuild.base.settings import host_platform
from depbuild.patching.apply import applied_while_they_fit
from depbuild.patching.merge import Merge, merged
from depbuild.patching.patched_source import PatchedSource
from depbuild.plan.model import Plan
from depbuild.recipe.model import Recipe
from depbuild.recipe.targets import spec_of
from depbuild.steps.fetch import scan_source
from depbuild.workspace.worktree import WorkTree


def stop_key(plan: Plan, index: int) -> str:
    """Of all that a work tree that stops at this patch was made from."""
    patches = [patch.digest for patch in plan.patches[: index + 1]]
    source = (plan.recipe.version, plan.recipe.source, plan.recipe.extra_sources)
    return digest_of([repr(source), scan_source(plan), patches])


def lay_out(plan: Plan, merge: Merge, *, stop_at: int | None, discard_edits: bool = False) -> None:
    tree = WorkTree(plan.work)
    with TemporaryDirectory(prefix="depbuild-") as scratch:
        pristine = scan_source(plan)
        source = PatchedSource.of(plan.pristine, pristine, Path(scratch, "s"), merge.tree.changes)
        command = patch_command(plan)
        tree.sync(source.tree(), source.place_of, discard_edits=discard_edits, command=command)
    if stop_at is not None:
        tree.stop_at(stop_key(plan, stop_at), merge.conflicts)


def after_failure(plan: Plan, *, discard_edits: bool) -> str:
    """Bring the work tree to this source, unless someone is at work in it. Returns advice."""
    *fitting, source = applied_while_they_fit(plan.pristine, plan.patches)
    index, tree, src = len(fitting), WorkTree(plan.work), plan.files.shown(plan.work.src)
    is_there = tree.stopped_at == stop_key(plan, index)
    edits = tree.edits(tree.scan())
    if discard_edits or not (is_there or edits):
        merge = merged(source, plan.patches[index], {}, mark_conflicts=False)
        lay_out(plan, merge, stop_at=index, discard_edits=discard_edits)
    if plan.request.source:
        return "Make the patch fit this source too, or build without --source."
    if edits and not discard_edits and is_there:
        return f"When {src} is as it should be, save it with `{patch_command(plan, '--amend')}`."
    advice = f"`{patch_command(plan, '--refresh')}` carries the patches over to this version."
    if edits and not discard_edits:
        advice += f"\n{src} stays as it was, because it has unsaved edits: {console.some(edits)}."
    return advice


def patch_command(plan: Plan, *options: str) -> str:
    """The one that works in this plan's work tree."""
    request = plan.request
    if request.for_trial and not (request.source or request.quick):  # only an option can say so
        request = replace(request, archs=spec_of(plan.recipe, request.platform))
    return " ".join([shlex.join(["depbuild", "patch", plan.name, *request.options]), *options])


def refresh_advice(name: str, recipe: Recipe, platform: str) -> str:
    command = f"depbuild patch {name} --refresh"
    if platform == host_platform():
        return f"`{command}`"
    if platform == CROSS_TARGET and recipe.toolchain == "pypi":
        return f"`{command} --platform {platform}`"
    return f"`{command}` on a {platform} machine"
