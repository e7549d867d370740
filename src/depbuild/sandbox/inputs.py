"""What a step's programs used outside the sandbox and the lock, which is an input of that step."""

import os
import stat
from collections.abc import Iterable

from depbuild.base import console
from depbuild.base.errors import InputError
from depbuild.base.files import digest_of, read_state, write_state
from depbuild.base.tree import Hashes
from depbuild.plan.model import Plan
from depbuild.sandbox.observation import FOUND, LISTED, MISSING, READ, RESOLVED

_NOTHING, _UNKNOWN = "missing", "changed while the step ran"


def keys_of(plan: Plan) -> dict[str, object]:
    """Inputs of every step that runs the library's programs."""
    build = plan.recipe.build
    return {
        "build.reads": list(map(os.path.realpath, build.reads)) or None,
        "build.network": build.network or None,
    }


def check_reads(plan: Plan) -> None:
    for folder in plan.recipe.build.reads:
        if not os.path.exists(folder):
            raise InputError(
                f"{plan.files.shown(plan.files.folder)}: build.reads: there is no {folder}",
                "Install it on this machine, or correct the path.",
            )


def record(plan: Plan, step: str, used: Iterable[tuple[str, str]], started_ns: int) -> None:
    """`used` has a kind and a path for each: READ, LISTED, FOUND, MISSING or RESOLVED (a link)."""
    states = {}
    with Hashes(plan.work.state(f"{step}-outside.hashes")) as hashes:
        for kind, path in used:
            state = _state_of(kind, path, hashes)
            if kind == MISSING:
                is_sure = state == _NOTHING
            elif kind == FOUND:
                is_sure = True
            else:
                look = os.lstat if kind == RESOLVED else os.stat
                is_sure = state != _NOTHING and look(path).st_ctime_ns < started_ns
            states[kind + path] = state if is_sure else _UNKNOWN
    write_state(plan.work.state(f"{step}-outside.json"), {"states": states})


def faults(plan: Plan, step: str) -> list[str]:
    if plan.recipe.build.network:
        return ["build.network is on, so what it downloads may have changed"]
    states = read_state(plan.work.state(f"{step}-outside.json")).get("states")
    if not isinstance(states, dict):
        return ["what it read outside the source is not known"]
    with Hashes(plan.work.state(f"{step}-outside.hashes")) as hashes:
        changed = {key[1:] for key in states if _state_of(key[0], key[1:], hashes) != states[key]}
    names = console.some(sorted(set(map(os.path.normpath, changed))))
    return [f"a file outside the source changed: {names}"] if changed else []


def _state_of(kind: str, path: str, hashes: Hashes) -> str:
    try:
        if kind == RESOLVED:
            return os.readlink(path)
        status = os.stat(path)
        if kind == READ and stat.S_ISREG(status.st_mode):
            return hashes.of(path, status)
        if kind == LISTED:
            return digest_of(sorted({*os.listdir(path)} - {"__pycache__"}))
    except OSError:
        return _NOTHING
    return "folder" if stat.S_ISDIR(status.st_mode) else "file"
