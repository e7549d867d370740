"""A build's time line, in the Trace Event Format that Perfetto opens."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from depbuild.base.files import write_whole
from depbuild.compiler import account
from depbuild.compiler.events import ON_CLUSTER, Bar
from depbuild.plan.model import Plan

STEPS = "steps"  # the first track


def write_trace(plan: Plan, steps: Mapping[str, tuple[float, float]]) -> Path:
    """`steps` has the start and the end of each that ran, in seconds since 1970."""
    zero = min(start for start, _ in steps.values())
    told = account.read(plan.work) if "compile" in steps else {}
    bars = [Bar(*row) for row in told["bars"]] if told.get("ended", 0) > zero else []
    tracks = {STEPS: [Bar(0, *times, name, "step") for name, times in steps.items()]}
    for track, bar in _in_tracks(bars):
        tracks.setdefault(track, []).append(bar)

    events: list[object] = [_naming("process_name", 0, plan.name)]
    for number, (track, its) in enumerate(tracks.items(), 1):
        events.append(_naming("thread_name", number, track))
        for bar in its:
            start, end = (round((moment - zero) * 1e6) for moment in (bar.start, bar.end))
            place = {"pid": 1, "tid": number, "ts": start, "dur": end - start}
            cost = {"args": {"cpu_seconds": round(bar.cpu_seconds, 3)}} if bar.cpu_seconds else {}
            events.append({"ph": "X", "name": bar.file, "cat": bar.tool, **place, **cost})
    write_whole(path := plan.work.root / "logs/trace.json", json.dumps({"traceEvents": events}))
    return path


def _in_tracks(bars: Iterable[Bar]) -> Iterator[tuple[str, Bar]]:
    """A track for each job slot. What ran on a cluster takes the first of its own that is free."""
    ends: list[float] = []
    for bar in sorted(bars, key=lambda bar: (bar.slot == ON_CLUSTER, bar)):
        if bar.slot != ON_CLUSTER:
            yield f"job {bar.slot + 1}", bar
            continue
        free = next((at for at, end in enumerate(ends) if end <= bar.start), len(ends))
        ends[free : free + 1] = [bar.end]
        yield f"cluster {free + 1}", bar


def _naming(what: str, track: int, name: str) -> object:
    return {"ph": "M", "name": what, "pid": 1, "tid": track, "args": {"name": name}}
