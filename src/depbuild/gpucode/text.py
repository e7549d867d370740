"""A summary of GPU code, for people."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from depbuild.arch.report import coverage_table
from depbuild.base import console

_MOST_GROUPS_SHOWN = 12
_KINDS = ("cubins", "ptx", "lto", "gfx")
_SERVICES = {"cubin": "machine code", "jit": "from PTX", "link": "after a link with -dlto"}


def described(file: Path, summary: dict[str, Any]) -> str:
    """Binaries that differ are shown apart, since a wheel's may be alternatives of each other."""
    if not summary["objects"]:
        skipped = console.some(summary["skipped"])
        caveat = f" in its binaries, but there may be some in {skipped}"
        return f"{file}: no GPU code{caveat if summary['skipped'] else ''}"
    files = summary["files"]
    if len({repr([one["runs_on"], *map(one.get, _KINDS)]) for one in files.values()}) > 1:
        return "\n\n".join(_one_of_several(name, one) for name, one in files.items())
    parts = [_groups(summary["groups"])]
    if len(summary["groups"]) > 1:
        parts.append("The objects differ. Each GPU is shown by the object that serves it worst.")
    return "\n\n".join([*parts, coverage_table(summary["runs_on"], summary["min_driver"])])


def _one_of_several(name: str, summary: dict[str, Any]) -> str:
    served = defaultdict(list)
    for gpu, service in summary["runs_on"].items():
        if service != "none":
            served[_SERVICES.get(service, f"in the mode {service}")].append(gpu)
    runs = "; ".join(f"{' '.join(gpus)} ({how})" for how, gpus in served.items())
    lines = [*_groups(summary["groups"], name).splitlines(), f"runs on {runs or 'no known GPU'}"]
    return "\n  ".join([name, *lines])


def _groups(groups: list[dict[str, Any]], within: str = "") -> str:
    usual = () if all(group["gfx"] for group in groups) else ("cubins", "ptx")
    kinds = [kind for kind in _KINDS if kind in usual or any(group[kind] for group in groups)]
    rows = [
        (
            str(len(group["members"])),
            *(" ".join(group[kind]) or "none" for kind in kinds),
            console.some((_short(one, within) for one in group["members"]), 2),
        )
        for group in groups[:_MOST_GROUPS_SHOWN]
    ]
    table = console.table([("objects", *kinds, "names"), *rows])
    more = len(groups) - _MOST_GROUPS_SHOWN
    return table + (f"\nand {more} more lists; --json shows all" if more > 0 else "")


def _short(member: str, file: str) -> str:
    is_part = file and member.startswith(f"{file}(") and member.endswith(")")
    return member[len(file) + 1 : -1] if is_part else member
