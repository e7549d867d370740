"""Rewriting a patch to give other files. Only the hunks that must change do."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import chain, groupby, pairwise
from math import inf

from depbuild.base.errors import DepbuildError, InputError
from depbuild.patching.apply import applied
from depbuild.patching.diff import make_patch
from depbuild.patching.hunk import Hunk
from depbuild.patching.load import patch_of
from depbuild.patching.merge import FileDiff, file_diffs, places_of
from depbuild.patching.mismatch import PatchError, likeliest_start
from depbuild.patching.model import Patch
from depbuild.patching.overlay import Overlay
from depbuild.patching.parse import ParsedPatch, parse
from depbuild.patching.patch_text import BY_HAND, Edit, PatchText
from depbuild.patching.search import SourceFile, split_lines, with_crlf
from depbuild.patching.splice import splice

_CONTEXT = 3


@dataclass(frozen=True)
class _Run:
    """Lines of the source, and those that replace them."""

    start: int
    end: int
    added: list[bytes]


def rewritten(
    patch: Patch,
    text: PatchText,
    variables: Mapping[str, object],
    source: Overlay,
    wanted: Overlay,
    *,
    may_drop: bool,
) -> bytes | None:
    """A new text for the patch's file, which is checked to turn `source` into `wanted`.

    None if there is nothing left for it to do, with these values or with others.
    """
    if not (source.changes_to(wanted) or text.has_other_branches):
        diffs = file_diffs(source, _parsed(text))
        if not text.varying or (
            may_drop and not any(_varying_places(text, diff, wanted) for diff in diffs)
        ):
            return None
    # A hunk that still fits keeps its line numbers, unless they lead it to other, equal lines.
    for renumber in (False, True):
        new = text.edited(list(_edits(text, source, wanted, renumber)), may_drop=may_drop)
        try:
            result = patch_of(new, name=patch.name, origin=patch.origin, variables=variables)
            if not applied(source, result).changes_to(wanted):
                return new
            why = "It would give other files."
        except DepbuildError as error:
            why = f"It would fail with: {error.cause}"
    fix = BY_HAND if text.is_template else "Nothing of it was changed. Edit it yourself."
    raise InputError(f"{patch.origin}: cannot be rewritten for this source", f"{why}\n{fix}")


def _parsed(text: PatchText) -> ParsedPatch:
    return parse(b"".join(text.lines), text.origin, recount=text.is_template)


def _edits(text: PatchText, source: Overlay, wanted: Overlay, renumber: bool) -> Iterator[Edit]:
    diffs, changes = list(file_diffs(source, _parsed(text))), dict(source.changes_to(wanted))
    uses = Counter(path for diff in diffs for path in {diff.old, diff.new})
    make_patch(changes)  # refuses what no patch can hold
    others = {path: pair for path, pair in changes.items() if path not in uses}
    for diff in diffs:
        own = {path: changes.pop(path) for path in (diff.old, diff.new) if path in changes}
        lines, varying = diff.change.lines, _varying_places(text, diff, wanted)
        is_needed = own or varying or text.is_conditional(lines, whole_file=True)
        is_alone = uses[diff.old] == uses[diff.new] == 1
        if is_needed and is_alone and (texts := _if_header_holds(diff, source, wanted)):
            yield from _hunk_edits(text, diff, *texts, varying, renumber)
            continue
        if not own and not source.has(diff.old):  # upstream has moved the file, and so has the user
            own, others = others, {}
        yield lines, split_lines(make_patch(own))
    if others:
        yield range(len(text.lines), len(text.lines)), split_lines(make_patch(others))


def _if_header_holds(
    diff: FileDiff, source: Overlay, wanted: Overlay
) -> tuple[bytes, bytes] | None:
    """The file before and after, if all but the hunks can stay."""
    change, old, new = diff.change, source.read(diff.old), wanted.read(diff.new)
    if change.action == "create":
        holds = not old and new and new.data and new.executable == bool(change.executable)
        return (b"", new.data) if holds and new and change.hunks else None
    if change.action == "delete" or not old or not new:
        return None
    if diff.old != diff.new:
        left = old if change.action == "copy" else None
        if source.has(diff.new) or wanted.read(diff.old) != left:
            return None
    mode = old.executable if change.executable is None else change.executable
    if mode != new.executable or (old.data != new.data and not change.hunks):
        return None
    if old.data == new.data and change.hunks and (diff.old != diff.new or mode != old.executable):
        return None
    return old.data, new.data


def _hunk_edits(
    text: PatchText, diff: FileDiff, old: bytes, new: bytes, varying: list[range], renumber: bool
) -> Iterator[Edit]:
    file = SourceFile(old)
    places = list(places_of(file, diff.change.hunks))
    all_runs = _runs(file.lines, split_lines(new), diff.change.hunks, varying)
    shares = _shared_out(all_runs, places, file.lines)
    has_tags, growth = text.is_conditional(diff.change.lines, whole_file=True), 0
    for (hunk, start, _), runs in zip(places, shares, strict=True):
        lines = range(hunk.line, min(hunk.line + 1 + len(hunk.body), len(text.lines)))
        # What other values add to a hunk needs its context, and a file's header needs some hunk.
        is_conditional = text.is_conditional(lines)
        is_outermost = text.depth_at(hunk.line) == text.depth_at(diff.change.lines[0])
        if is_conditional or (not runs and has_tags and (is_outermost or not any(shares))):
            groups = [(runs, _covered(file.lines, hunk, start, runs))]
        else:
            groups = [(group, range(0)) for group in _near_each_other(runs)]
        heading = text.lines[hunk.line].partition(b" @@")[2].strip()
        written: list[bytes] = []
        for group, covered in groups:
            written += _hunk(file.lines, group, covered, growth, heading)
            growth += sum(len(run.added) - (run.end - run.start) for run in group)
        if (renumber and hunk.old) or not _makes(hunk, file, runs):
            yield lines, written


def _covered(old: list[bytes], hunk: Hunk, start: int, runs: list[_Run]) -> range:
    """The hunk's old lines, as far as the source has them, and no less context after than before.

    That must hold with other values too, which may change any of these lines.
    """
    if not hunk.old:
        return range(start, start)
    size, low = len(hunk.old), max(start - len(hunk.old), 0)
    matcher = SequenceMatcher(None, hunk.old, old[low : start + 2 * size], autojunk=False)
    first, end = start, start + size
    if blocks := matcher.get_matching_blocks()[:-1]:
        first, end = low + blocks[0].b - blocks[0].a, low + blocks[-1].b - blocks[-1].a + size
    first = max(min([first, *(run.start - _CONTEXT for run in runs), len(old) - 1]), 0)
    shifts = [first - low, *(block.b - block.a for block in blocks)]
    return range(first, min(end + sum(abs(b - a) for a, b in pairwise(shifts)), len(old)))


def _runs(
    old: list[bytes], new: list[bytes], hunks: tuple[Hunk, ...], varying: list[range]
) -> list[_Run]:
    """Lines that the patch added together stay together: a condition may stand around them.

    The `varying` lines are added even if the source has them, as it does only for these values.
    """
    masked: list[bytes | None] = list(new)
    for at in chain(*varying):
        masked[at] = None
    before, after = SourceFile(b"".join(old)), SourceFile(b"".join(new))
    for hunk in hunks:
        for mark, group in groupby(hunk.body, key=lambda line: line[:1]):
            added = [line[1:] + b"\n" for line in group]
            if (
                mark == b"+"
                and not before.starts_of(added)
                and len(starts := after.starts_of(added)) == 1
            ):
                masked[starts[0] : starts[0] + len(added)] = [None] * len(added)
    opcodes = SequenceMatcher[bytes | None](None, old, masked, len(old) > 2000).get_opcodes()
    return [_Run(i, end, new[j:stop]) for kind, i, end, j, stop in opcodes if kind != "equal"]


def _varying_places(text: PatchText, diff: FileDiff, tree: Overlay) -> list[range]:
    """Where the patched file has the added lines that other values change."""
    if not text.varying or not (content := tree.read(diff.new)):
        return []
    file, places, moved_by = SourceFile(content.data), [], 0
    for hunk in (hunk for hunk in diff.change.hunks if hunk.new):
        start = likeliest_start(file, hunk.new, hunk.start + moved_by)
        moved_by = start - hunk.start + len(hunk.new) - len(hunk.old)
        numbers = [n for n, line in enumerate(hunk.body, hunk.line + 1) if line[:1] in b" +"]
        for varies, group in groupby(enumerate(numbers), lambda one: one[1] in text.varying):
            if varies:
                offsets = [offset for offset, _ in group]
                lines, guess = [hunk.new[offset] for offset in offsets], start + offsets[0]
                starts = file.starts_of(lines) or file.starts_of(with_crlf(lines))
                distance, at = min(((abs(at - guess), at) for at in starts), default=(inf, 0))
                if distance <= len(hunk.new):
                    places.append(range(at, at + len(lines)))
    return places


def _shared_out(
    runs: list[_Run], places: list[tuple[Hunk, int, bool]], old: list[bytes]
) -> list[list[_Run]]:
    """For each hunk, the runs that are most like it, or else nearest to it. They stay in order."""
    shares: list[list[_Run]] = [[] for _ in places]
    bodies, at = [{line.rstrip() for line in hunk.body} for hunk, _, _ in places], 0
    for run in runs:
        marked = {b"+" + line.rstrip() for line in run.added}
        marked |= {b"-" + line.rstrip() for line in old[run.start : run.end]}
        ranks = []
        for number, (hunk, start, _) in list(enumerate(places))[at:]:
            distance = max(start - run.end, run.start - start - len(hunk.old), 0)
            middle = abs(start + len(hunk.old) / 2 - run.start)
            ranks.append((distance > 0, -len(marked & bodies[number]), distance, middle, number))
        shares[at := min(ranks)[-1]].append(run)
    return shares


def _near_each_other(runs: list[_Run]) -> list[list[_Run]]:
    groups: list[list[_Run]] = []
    for run in runs:
        if not groups or run.start - groups[-1][-1].end > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append(run)
    return groups


def _makes(hunk: Hunk, file: SourceFile, runs: list[_Run]) -> bool:
    lines = list(file.lines)
    for run in reversed(runs):
        lines[run.start : run.end] = run.added
    with suppress(PatchError):
        return splice(file, [hunk], "") == b"".join(lines)
    return False


def _hunk(
    old: list[bytes], runs: list[_Run], covered: range, growth: int, heading: bytes
) -> Iterator[bytes]:
    start, end = covered.start, covered.stop
    if runs:
        start = max(min(runs[0].start - _CONTEXT, start if covered else len(old)), 0)
        # With less context after the change than before it, it would be tied to the file's end.
        end = min(max(runs[-1].end + max(runs[0].start - start, _CONTEXT), end), len(old))
    body, done = [], start
    for run in [*runs, _Run(end, end, [])]:
        body += [b" " + line for line in old[done : run.start]]
        body += [b"-" + line for line in old[run.start : run.end]]
        body += [b"+" + line for line in run.added]
        done = run.end
    before, after = end - start, sum(not line.startswith(b"-") for line in body)
    numbers = (start + bool(before), before, start + growth + bool(after), after)
    yield (b"@@ -%d,%d +%d,%d @@ " % numbers + heading).rstrip() + b"\n"
    for line in body:
        yield from (
            [line] if line.endswith(b"\n") else [line + b"\n", b"\\ No newline at end of file\n"]
        )
