"""The report for a terminal, and as Markdown for a CI summary."""

import re
from collections.abc import Sequence
from pathlib import Path

from depbuild.base import console
from depbuild.report.night import SERVICE_MARKS, STATUS_MARKS, Night, Row, duration

_COLUMNS = ("recipe", "version", "status", "files", "time", "why")
_WIDEST_REMARK = 100
_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~#!$@:]|(?<=www)\.")


def terminal(night: Night) -> str:
    rows = [_cells(row, row.outcome.status) for row in night.rows]
    for cells in rows:
        if len(cells[-1]) > _WIDEST_REMARK:
            cells[-1] = cells[-1][: _WIDEST_REMARK - 3] + "..."
    errors = [f"{row.outcome.name}: {row.outcome.error}" for row in night.having("failed")]
    diffs = "\n".join(f"{name}: {Path(one.new).name} {one.summary}" for name, one in night.diffs)
    releases = console.table(night.releases) if night.releases else ""
    blocks = [console.table([_COLUMNS, *rows]), *errors, diffs, releases, night.headline]
    return "\n\n".join(filter(None, blocks)) + "\n"


def markdown(night: Night) -> str:
    rows = [_cells(r, f"{STATUS_MARKS[r.outcome.status]} {r.outcome.status}") for r in night.rows]
    blocks = [f"## Nightly: {night.headline}", _table(_COLUMNS, rows)]
    for row in night.having("failed"):
        blocks += [f"### {_escaped(row.outcome.name)} failed", _fenced(str(row.outcome.error))]
    if diffs := [[name, Path(one.new).name, one.summary] for name, one in night.diffs]:
        blocks += ["### Since the build before", _table(["recipe", "package", "change"], diffs)]
    if night.releases:
        head = ["library", "version", "status", "what to do"]
        blocks += ["### Newer releases", _table(head, night.releases)]
    if numbers := [str(gpu.capability) for gpu in night.gpus]:
        covers = [
            [row.outcome.name, *(SERVICE_MARKS[row.service(gpu)] for gpu in night.gpus)]
            for row in night.rows
            if row.outcome.runs_on
        ]
        legend = "; ".join(f"{SERVICE_MARKS[key]} {words}" for key, words in night.legend.items())
        blocks += ["### GPUs", _table(["recipe", *numbers], covers), legend]
    if times := [_times(row) for row in night.rows if row.outcome.steps]:
        blocks += ["### Where the time went", _table(["recipe", "steps", "slowest files"], times)]
    return "\n\n".join(blocks) + "\n"


def _cells(row: Row, status: str) -> list[str]:
    status += ", new in dist/" if row.outcome.published else ""
    return [row.outcome.name, row.outcome.version or "", status, row.files, row.time, row.remark]


def _times(row: Row) -> list[str]:
    steps = sorted(row.outcome.steps, key=lambda step: -step.seconds)
    return [
        row.outcome.name,
        ", ".join(f"{step.name} {duration(step.seconds)}" for step in steps[:3]),
        ", ".join(f"{file} {duration(seconds)}" for file, seconds in row.outcome.slowest[:3]),
    ]


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(map(_escaped, cells))} |" for cells in lines)


def _escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))


def _fenced(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text + " ``"))) + 1)
    return f"{fence}text\n{text}\n{fence}"
