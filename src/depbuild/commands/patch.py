"""Turning the edits in a work tree into a patch of the recipe."""

import os
import re
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from depbuild.base import console
from depbuild.base.errors import InputError, did_you_mean
from depbuild.base.files import write_users_file
from depbuild.base.tree import Tree, is_file
from depbuild.patching import limits
from depbuild.patching.amend import amended
from depbuild.patching.diff import make_patch
from depbuild.patching.load import names_template
from depbuild.patching.mismatch import PatchError
from depbuild.patching.model import Changes, FileContent
from depbuild.patching.patched_source import PatchedSource
from depbuild.plan.model import Plan
from depbuild.recipe.load import load_recipe
from depbuild.recipe.write import edited, place_in_variant
from depbuild.steps import patch
from depbuild.steps.stale_patch import patch_command
from depbuild.workspace.worktree import WorkTree


def save_edits(plan: Plan, file_name: str | None) -> Path | None:
    """Write the patch, add it to the recipe and return its path; None if nothing was edited."""
    files = plan.files
    path = files.patches / _name_for(plan, file_name)
    tree, current, changes = _unsaved(plan)
    if not changes:
        return None

    loaded = load_recipe(files, archs=plan.request.archs, source=plan.request.source)
    own_place = (files.root / loaded.file_of("patches"), "patches")
    recipe_file, key = place_in_variant(files, "patches") if files.variant else own_place
    new_recipe = edited(recipe_file, {key: [*loaded.recipe.patches, path.name]})
    write_users_file(path, make_patch(changes))
    write_users_file(recipe_file, new_recipe)
    tree.accept(changes, current)
    where = files.shown(recipe_file) + (f", for {files.variant} alone" if files.variant else "")
    console.say(f"saved {console.some(changes)}, and added the patch to {where}")
    return path


def amend_patch(plan: Plan, chosen: str) -> Path | None:
    """Fold the edits into that patch, or else the last. Returns as `save_edits` does."""
    index = index_of(plan, chosen)
    if names_template(origin := plan.patches[index].origin):
        raise InputError(
            f"{origin}: is a template, which --amend would turn into fixed text",
            "Edit it yourself, name another patch after --amend, or leave out --amend to add one.",
        )
    tree, current, changes = _unsaved(plan)
    if not changes:
        return None
    path = plan.files.patches / plan.recipe.patches[index]
    write_users_file(path, amended(plan.pristine, plan.patches, index, changes))
    tree.accept(changes, current)
    console.say(f"saved {console.some(changes)} in {plan.files.shown(path)}")
    return path


def index_of(plan: Plan, chosen: str) -> int:
    names = list(plan.recipe.patches)
    if not names:
        raise InputError(f"--amend: {plan.name} has no patches", "Leave out --amend to add one.")
    name = chosen.removeprefix(f"{plan.files.shown(plan.files.patches)}/") or names[-1]
    spellings = (name + ending for ending in ("", ".patch", ".diff", ".j2", ".patch.j2"))
    if not (found := next(filter(names.__contains__, spellings), None)):
        raise InputError(
            f"--amend: {plan.name} has no patch {chosen!r}",
            f"{did_you_mean(name, names)} It has: {console.some(names, 20)}.".lstrip(),
        )
    return names.index(found)


def _unsaved(plan: Plan) -> tuple[WorkTree, Tree, Changes]:
    """The work tree, what it holds now, and the edits in that."""
    tree, src = WorkTree(plan.work), plan.work.src
    if not tree.laid:
        how = f"`doit {plan.name}:patch` or a build"
        if plan.request.is_trial or plan.request.is_cross:
            how = "a build that has the same options"
        raise InputError(
            f"{plan.files.shown(src)}: there is no work tree yet",
            f"Make it with {how}, then edit it.",
        )
    current = tree.scan()
    try:
        with TemporaryDirectory(prefix="depbuild-") as scratch:
            changes = _changes(tree, current, patch.with_patches(plan, Path(scratch)), src)
    except PatchError as error:
        command = patch_command(plan, "--amend" if tree.stopped_at else "--refresh")
        fix = f"{error.fix}\nNo patch can be added until this one fits. Run `{command}`."
        raise PatchError(error.cause, fix) from None
    if not changes:
        console.say(f"{plan.files.shown(src)} has no edits to save")
    return tree, current, changes


def _changes(tree: WorkTree, current: Tree, patched: PatchedSource, src: Path) -> Changes:
    """Each edited file, before and after."""
    wanted = patched.tree()
    edits = [name for name in tree.edits(current) if current.get(name) != wanted.get(name)]
    # A patch against anything else than what was edited would silently undo the difference.
    if moved := [name for name in edits if tree.laid.get(name) != wanted.get(name)]:
        raise InputError(
            f"{console.some(moved)}: made by `prepare`, or changed by the recipe or source "
            "since the work tree was laid out",
            "Edit what generates it, or undo that change until the patch is saved.",
        )

    return {
        name: (
            content_in(patched.place_of(name), wanted.get(name)),
            content_in(src / name, current.get(name)),
        )
        for name in edits
    }


def content_in(file: Path, entry: str | None) -> FileContent | None:
    if not entry:
        return None
    if not is_file(entry):
        raise InputError(f"{file}: a patch cannot hold a link", "Use a file.")
    if file.stat().st_size > limits.PATCHED_FILE_BYTES:
        raise InputError(
            f"{file}: is over {limits.PATCHED_FILE_BYTES // limits.MIB} MiB, too large to patch",
            "Change it with a `prepare` command in the recipe.",
        )
    return FileContent(file.read_bytes(), entry.startswith("program:"))


def _name_for(plan: Plan, chosen: str | None) -> str:
    folder = plan.files.patches
    if chosen is None:
        names = (f"edits-{number}.patch" for number in count(1))
        return next(name for name in names if not os.path.lexists(folder / name))
    name = chosen if chosen.endswith((".patch", ".diff")) else f"{chosen}.patch"
    if not re.fullmatch(r"\w[\w.+-]{0,200}", name):
        raise InputError(f"--name: {chosen!r} is no plain file name", "Try one like fix-overflow.")
    if os.path.lexists(folder / name):
        raise InputError(f"{plan.files.shown(folder / name)} exists", "Choose another --name.")
    return name
