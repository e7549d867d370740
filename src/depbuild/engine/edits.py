"""Turning the edits in a work tree into a patch of the recipe."""

import os
import re
from collections.abc import Callable
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from depbuild.base import console
from depbuild.base.errors import InputError
from depbuild.base.files import write_users_file
from depbuild.base.tree import Tree, is_file
from depbuild.patching.diff import make_patch
from depbuild.patching.model import FileContent
from depbuild.patching.patched_source import PatchedSource
from depbuild.patching.worktree import WorkTree
from depbuild.plan.model import Plan
from depbuild.recipe.load import load_recipe
from depbuild.recipe.write import edited
from depbuild.steps import patch


def save_edits(plan: Plan, file_name: str | None) -> Path | None:
    """Write the patch, add it to the recipe and return its path; None if nothing was edited."""
    files, work = plan.files, plan.work
    tree = WorkTree(work)
    if not tree.laid:
        raise InputError(
            f"{files.shown(work.src)}: there is no work tree yet",
            f"Make it with `doit {plan.name}:patch` or a build, then edit it.",
        )
    path = files.patches / _name_for(plan, file_name)
    current = tree.scan()
    with TemporaryDirectory(prefix="depbuild-") as scratch:
        changes = _changes(tree, current, patch.with_patches(plan, Path(scratch)), work.src)
    if not changes:
        console.say(f"{files.shown(work.src)} has no edits to save")
        return None

    edits = list(changes)
    loaded = load_recipe(files, archs=plan.request.archs, source=plan.request.source)
    recipe_file = files.root / loaded.file_of("patches")
    new_recipe = edited(recipe_file, {"patches": [*loaded.recipe.patches, path.name]})
    write_users_file(path, make_patch(changes))
    write_users_file(recipe_file, new_recipe)
    tree.accept(edits, current)
    console.say(f"saved {console.some(edits)}, and added the patch to {files.shown(recipe_file)}")
    return path


def _changes(
    tree: WorkTree, current: Tree, patched: PatchedSource, src: Path
) -> dict[str, tuple[FileContent | None, FileContent | None]]:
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

    def content(name: str, entry: str | None, read: Callable[[str], bytes]) -> FileContent | None:
        if entry and not is_file(entry):
            raise InputError(f"{src / name}: a patch cannot hold a link", "Use a file.")
        return FileContent(read(name), entry.startswith("program:")) if entry else None

    return {
        name: (
            content(name, wanted.get(name), patched.read),
            content(name, current.get(name), lambda name: (src / name).read_bytes()),
        )
        for name in edits
    }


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
