"""Patch: the source with its patches applied and prepared, and a work tree of it to edit."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path

from depbuild.base import console
from depbuild.base.errors import InputError, did_you_mean
from depbuild.base.files import digest_of, remove
from depbuild.base.tree import differences
from depbuild.patching.patched_source import REMOVED, PatchedSource, changed_meanwhile
from depbuild.plan.model import Plan
from depbuild.sandbox import inputs as outside
from depbuild.steps.fetch import Fetched, scan_source
from depbuild.steps.options import Options
from depbuild.toolchain.model import Toolchain
from depbuild.workspace.worktree import WorkTree

_ENTRY_FILES = {"cmake": "CMakeLists.txt", "meson": "meson.build"}
_PYTHONS = ("pyproject.toml", "setup.py")
_BUILD_FILES = (*_ENTRY_FILES.values(), "Makefile", "configure", *_PYTHONS)


@dataclass(frozen=True)
class Patched:
    tree: str  # the digest of all its files
    changes: Mapping[str, str]  # as PatchedSource has them
    stored: str = field(compare=False)  # the digest of the folder that holds those


def inputs(plan: Plan) -> dict[str, object]:
    return {
        **{patch.origin: sha256(patch.content).hexdigest() for patch in plan.patches},
        "the list of patches": [patch.name for patch in plan.patches],
        "prepare": plan.recipe.prepare,
        "SOURCE_DATE_EPOCH": plan.epoch if plan.recipe.prepare else None,
        **(outside.keys_of(plan) if plan.recipe.prepare else {}),
        "license_file": plan.recipe.license_file,
        "where the build starts": (plan.recipe.build.system, plan.recipe.build.directory),
    }


def faults(plan: Plan, options: Options, result: Patched) -> list[str]:
    if digest_of(plan.work.scan(plan.work.patched)) != result.stored:
        return ["the patched files are missing or were changed"]
    tree = WorkTree(plan.work)
    if digest_of(tree.laid) != result.tree:
        return ["the work tree is missing or not as it was laid out"]
    if edits := tree.edits(tree.scan()):
        return [f"the work tree was edited: {console.some(edits)}"]
    return outside.faults(plan, "patch") if plan.recipe.prepare else []


def run(plan: Plan, options: Options, _: Fetched, toolchain: Toolchain | None = None) -> Patched:
    """Only a recipe with `prepare` commands needs the toolchain."""
    from depbuild.patching import bases
    from depbuild.patching.mismatch import PatchError
    from depbuild.steps.stale_patch import after_failure, patch_command

    work = plan.work
    try:
        source = with_patches(plan, work.patched)
    except PatchError as error:
        advice = after_failure(plan, discard_edits=options.discard_edits)
        raise PatchError(error.cause, f"{error.fix}\n{advice}") from None
    bases.remember(work.state(bases.FILE), plan.recipe.version, plan.pristine, plan.patches)
    if toolchain:
        source = _prepared(plan, options, toolchain, source)
    tree, command = source.tree(), patch_command(plan)
    WorkTree(work).sync(tree, source.place_of, discard_edits=options.discard_edits, command=command)
    _check_needed_files(plan, source)
    return Patched(digest_of(tree), source.changes, digest_of(work.scan(work.patched)))


def source_of(plan: Plan, patched: Patched) -> PatchedSource:
    source = PatchedSource(plan.pristine, scan_source(plan), plan.work.patched, patched.changes)
    if digest_of(source.tree()) != patched.tree:
        raise changed_meanwhile(plan.pristine)
    return source


def with_patches(plan: Plan, folder: Path) -> PatchedSource:
    """Make `folder` hold the files that the patches change. All patches apply, or none does."""
    from depbuild.patching.apply import apply_patches

    pristine = scan_source(plan)
    return PatchedSource.of(
        plan.pristine, pristine, folder, apply_patches(plan.pristine, plan.patches)
    )


def _prepared(
    plan: Plan, options: Options, toolchain: Toolchain, source: PatchedSource
) -> PatchedSource:
    from depbuild.builders.failure import run_or_explain
    from depbuild.compiler.launcher.scripts import make_with_launcher
    from depbuild.sandbox.folder import Sandbox
    from depbuild.sandbox.seal import sealed

    outside.check_reads(plan)
    sandbox = Sandbox(plan.work.sandbox("patch"), toolchain, plan.epoch)
    make_with_launcher(sandbox, options.sources_of(plan))
    source.copy_to(sandbox.src)
    with sealed(plan, sandbox, offline=options.offline):
        for command in plan.recipe.prepare:
            run_or_explain(
                f"prepare ({' '.join(command)})",
                command,
                log=plan.work.log("patch"),
                cwd=sandbox.src,
                env=sandbox.environment(),
            )
    tree = plan.work.scan(sandbox.src)
    changes = {path: tree.get(path, REMOVED) for path in differences(source.pristine_tree, tree)}
    remove(source.folder)
    for path in changes.keys() & tree.keys():
        (source.folder / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(sandbox.src / path, source.folder / path)
    remove(sandbox.root)
    return replace(source, changes=changes)


def _check_needed_files(plan: Plan, source: PatchedSource) -> None:
    """Now, and not after hours of compiling."""
    build, licence, tree = plan.recipe.build, plan.recipe.license_file, source.tree()
    folder = os.path.normpath(build.directory)
    entry = os.path.normpath(f"{folder}/{_ENTRY_FILES.get(build.system, '')}")
    if folder != "." and not any(f"{path}/".startswith(f"{folder}/") for path in tree):
        key, name = "build.directory", folder
    elif build.system in _ENTRY_FILES and not source.file(entry):
        key, name = "source" if folder == "." else "build.directory", entry
    elif build.system == "python" and not any(
        source.file(os.path.normpath(f"{entry}/{one}")) for one in _PYTHONS
    ):
        key, name = "source" if folder == "." else "build.directory", " or ".join(_PYTHONS)
    elif licence and not source.file(licence):
        key, name = "license_file", licence
    else:
        return
    from depbuild.recipe.load import load_recipe

    file = load_recipe(plan.files, check_files=False, archs="").file_of(key)
    there = sorted({path.partition("/")[0] for path in tree})
    fix = f"{did_you_mean(name, there)} At its top are: {console.some(there, 12)}.".lstrip()
    others = [path for path in tree if os.path.basename(path) in _BUILD_FILES]
    if others and key != "license_file":
        nearest = console.some(sorted(others, key=lambda path: (path.count("/"), path)))
        fix += f"\nIt has {nearest}. Set system and directory in [build] to use one."
    where = "--source" if key == "source" and plan.request.source else f"{file}: {key}"
    raise InputError(f"{where}: the source has no {name}", fix)
