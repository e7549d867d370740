"""A build's trace, as bars few enough for a page."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from depbuild.base.files import read_state

_NARROWEST = 1 / 1500  # of the whole; a page could show no less


@dataclass(frozen=True)
class Stretch:
    name: str
    start: float  # seconds
    end: float
    others: int = 0  # files that were too quick for a bar of their own


@dataclass(frozen=True)
class Timeline:
    trace: Path
    seconds: float
    tracks: dict[str, list[Stretch]]


def trace_name(recipe: str) -> str:
    """In a report's folder."""
    return f"{recipe}.trace.json"


def timeline_in(trace: Path) -> Timeline | None:
    """None unless the file is a sound trace. A CI job may have left it."""
    with suppress(LookupError, TypeError, ValueError):
        events = read_state(trace)["traceEvents"]
        names = {e["tid"]: str(e["args"]["name"]) for e in events if e["ph"] == "M" and e["tid"]}
        bars = [event for event in events if event["ph"] == "X"]
        seconds = max(bar["ts"] + bar["dur"] for bar in bars) / 1e6
        tracks: dict[str, list[Stretch]] = {name: [] for name in names.values()}
        for bar in bars:
            new = Stretch(str(bar["name"]), bar["ts"] / 1e6, (bar["ts"] + bar["dur"]) / 1e6)
            _add(tracks[names[bar["tid"]]], new, seconds * _NARROWEST)
        return Timeline(trace, seconds, tracks) if seconds > 0 else None
    return None


def _add(track: list[Stretch], new: Stretch, narrowest: float) -> None:
    """One file's steps in a row are one bar, and so are files that are too quick to be seen."""
    if track and new.start - (last := track[-1]).end < narrowest:
        is_same = last.name == new.name and not last.others
        if is_same or new.end - last.start < narrowest:
            track[-1] = replace(last, end=new.end, others=last.others + (last.name != new.name))
            return
    track.append(new)
