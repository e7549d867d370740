"""Which packages of one build need which others."""

import os
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from depbuild.base.errors import InputError
from depbuild.base.tree import Tree
from depbuild.package.elf import Linked
from depbuild.package.split import imported_by
from depbuild.plan.model import Plan


def siblings_of(
    plan: Plan, package: str, parts: Mapping[str, Tree], binaries: Sequence[Linked]
) -> list[str]:
    """The recipe's own needs all. An output needs those with its libraries and links' targets."""
    if package == plan.package:
        return [*plan.packages[1:]]
    needs: dict[str, tuple[str, str]] = {}  # a file of another, and the one of ours that needs it
    own = {*map(os.path.basename, parts[package])}
    # Whoever links a library asks the loader for its SONAME.
    users = {
        n: one.path.name for one in binaries for n in (*one.needed, one.soname) if n not in own
    }
    links = {
        os.path.normpath(os.path.join(os.path.dirname(name), entry.removeprefix("link:"))): name
        for name, entry in parts[package].items()
        if entry.startswith("link:")
    } | imported_by(plan.work.stage, parts[package])
    for name in parts[package]:  # a folder that it has a part of is there
        for folder in PurePath(name).parents:
            links.pop(str(folder), None)
    for other in parts.keys() - {package}:
        for name in parts[other]:
            places = map(str, (path := PurePath(name), *path.parents))  # a link may be to a folder
            if user := next(filter(None, map(links.get, places)), users.get(path.name)):
                needs[other] = name, user
    if plan.package in needs:
        name, user = needs[plan.package]
        raise InputError(
            f"{plan.files.shown(plan.files.folder)}: outputs: {user} in {package} needs {name}, "
            "which no output takes",
            f"Add it to the files of this output or another, since {plan.package} depends on them.",
        )
    return sorted({*needs, *(parts.keys() & plan.recipe.run_requires_of(package))} - {package})
