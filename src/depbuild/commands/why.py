"""Why each file of a recipe's last build was compiled, and not reused."""

import os
from collections import defaultdict
from datetime import datetime
from typing import Any

from depbuild.base import console
from depbuild.base.errors import InputError, did_you_mean
from depbuild.base.platforms import MACHINES
from depbuild.compiler import account
from depbuild.recipe.project import RecipeFiles
from depbuild.workspace.folder import Work


def why(files: RecipeFiles, file: str | None) -> dict[str, Any]:
    """Of the compile step that ran last, whether in a trial or for another platform."""
    builds: list[dict[str, Any]] = [
        told | {"trial": trial, "platform": platform}
        for platform in MACHINES
        for trial in (False, True)
        if (told := account.read(Work.of(files, trial, platform)))
    ]
    if not builds:
        cause = f"{files.name} has not been compiled in this project folder"
        raise InputError(cause, f"Build it first: depbuild build {files.name}")
    last = max(builds, key=lambda build: build["ended"])
    names = {*(row["file"] for row in last["compiled"]), *last["reused"], *last["failed"]}
    chosen = names if file is None else _matching(file, names, files.name)
    rows = (row for row in last["compiled"] if row["file"] in chosen)
    return {
        "name": files.name,
        "platform": last["platform"],
        "trial": last["trial"],
        "finished": last["finished"],
        "ended": datetime.fromtimestamp(last["ended"]).astimezone().isoformat(timespec="seconds"),
        "compiled": sorted(rows, key=lambda row: row["file"]),
        **{key: sorted(filter(chosen.__contains__, last[key])) for key in ("reused", "failed")},
    }


def _matching(file: str, names: set[str], recipe: str) -> set[str]:
    """By the end of its path, or by a longer path, such as that in a work tree."""
    if (wanted := os.path.normpath(file)) in names:
        return {wanted}
    if found := {name for name in names if name.endswith(f"/{wanted}")}:
        return found
    if above := [name for name in names if wanted.endswith(f"/{name}")]:
        return {max(above, key=len)}
    guess = did_you_mean(os.path.basename(wanted), sorted(map(os.path.basename, names)))
    raise InputError(
        f"{file}: the last build of {recipe} had no such source file",
        guess or f"`depbuild why {recipe}` lists those that it compiled.",
    )


def described(answer: dict[str, Any]) -> str:
    """The commonest cause first."""
    by_cause = defaultdict(list)
    for row in answer["compiled"]:
        by_cause[row["cause"]].append(row["file"])
    groups = sorted(by_cause.items(), key=lambda group: (-len(group[1]), group[0]))
    groups += [("it failed to compile", answer["failed"])] * bool(answer["failed"])
    ended = answer["ended"][:16].replace("T", " ")
    what = f"{'trial' if answer['trial'] else 'build'} for {answer['platform']}"
    counts = f"{len(answer['compiled'])} compiled, {len(answer['reused'])} reused"
    counts += "" if answer["finished"] else ", and then it failed or was stopped"
    lines = [f"{answer['name']}, {what} at {ended}: {counts}"]
    for cause, names in groups:
        lines += ["", f"{cause} ({len(names)})", *(f"  {name}" for name in names)]
    return "\n".join(map(console.printable, lines))
