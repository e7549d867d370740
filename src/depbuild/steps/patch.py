"""Patch: the work tree becomes the pristine source with its patches applied and prepared."""

from __future__ import annotations

import shutil
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from depbuild.base import console
from depbuild.base.errors import InputError, did_you_mean
from depbuild.base.files import digest_of, remove
from depbuild.base.tree import EMPTY_FOLDER, Tree, entry_for
from depbuild.patching.worktree import WorkTree, Writer
from depbuild.steps import fetch
from depbuild.steps.build import Build, Inputs, Result

if TYPE_CHECKING:
    from depbuild.patching.patch import FileContent

NAME = "patch"


def uses(build: Build) -> tuple[str, ...]:
    return ("fetch", "toolchain") if build.plan.recipe.prepare else ("fetch",)


def inputs(build: Build) -> Inputs:
    patches = build.plan.patches
    return {
        **{patch.origin: sha256(patch.content).hexdigest() for patch in patches},
        "the list of patches": [patch.name for patch in patches],
        "prepare": build.plan.recipe.prepare,
        "license_file": build.plan.recipe.license_file,
    }


def faults(build: Build, result: Result) -> list[str]:
    tree = WorkTree(build.work)
    if digest_of(tree.laid) != result["tree"]:
        return ["the work tree is missing or not as it was laid out"]
    edits = tree.edits(tree.scan())
    return [f"the work tree was edited: {console.some(edits)}"] if edits else []


def run(build: Build) -> Result:
    wanted, write = patched(build)
    if build.plan.recipe.prepare:
        wanted, write = _prepared(build, wanted, write)
    tree = WorkTree(build.work)
    tree.sync(wanted, write, discard_edits=build.options.discard_edits, name=build.name)
    remove(build.work.prepared)
    _check_needed_files(build)
    return {"tree": digest_of(tree.laid)}


def patched(build: Build) -> tuple[Tree, Writer]:
    """The patched source, in memory as far as it differs: all patches apply or none does."""
    from depbuild.patching.apply import apply_patches

    pristine = fetch.folder(build)
    changes: dict[str, FileContent | None] = apply_patches(pristine, build.plan.patches)
    wanted = dict(fetch.tree(build))
    for path, content in changes.items():
        if content is None:
            wanted.pop(path, None)
        else:
            wanted[path] = entry_for(content.data, content.executable)
            for parent in map(str, Path(path).parents):
                if wanted.get(parent) == EMPTY_FOLDER:
                    del wanted[parent]

    def write(path: str, into: Path) -> None:
        if content := changes.get(path):
            into.write_bytes(content.data)
        else:
            shutil.copyfile(pristine / path, into)

    return wanted, write


def _prepared(build: Build, wanted: Tree, write: Writer) -> tuple[Tree, Writer]:
    """Prepare a fresh copy. Files that come out the same then keep their time in the work tree."""
    from depbuild.builders.failure import run_or_explain
    from depbuild.patching.worktree import place
    from depbuild.steps import toolchain

    work = build.work
    environment = toolchain.tools(build).environment()
    remove(work.prepared)
    for path, entry in wanted.items():
        place(work.prepared, path, entry, write, scratch=work.state("incoming"))
    for command in build.plan.recipe.prepare:
        run_or_explain(
            f"prepare ({' '.join(command)})",
            command,
            log=work.log(NAME),
            cwd=work.prepared,
            env=environment,
        )

    def copy(path: str, into: Path) -> None:
        shutil.copyfile(work.prepared / path, into)

    return work.scan(work.prepared), copy


def _check_needed_files(build: Build) -> None:
    """Now, and not after hours of compiling."""
    src = build.work.src
    license_file = build.plan.recipe.license_file
    for key, name in (("source", "CMakeLists.txt"), ("license_file", license_file)):
        if name and not (src / name).is_file():
            from depbuild.recipe.load import load_recipe

            file = load_recipe(build.files, check_files=False, archs="").file_of(key)
            there = sorted(path.name for path in src.iterdir())
            raise InputError(
                f"{'--source' if key == 'source' and build.request.source else f'{file}: {key}'}: "
                f"the source has no {name}",
                f"{did_you_mean(name, there)} At its top are: {console.some(there, 12)}.".lstrip(),
            )
