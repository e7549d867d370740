"""A patch's file as lines that can be replaced. In a template, the lines are the rendered ones,
and its expressions, its conditions and the branches that they leave out stay in the file.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cached_property
from itertools import groupby, takewhile

from depbuild.base.errors import InputError
from depbuild.patching.reader import shown
from depbuild.patching.search import split_lines
from depbuild.patching.template import render

_TOKEN = re.compile(rb"(?s)\{%[-+]?\s*(\w*)(.*?)%\}|\{#.*?#\}|\{\{.*?\}\}|\n")
_TOKEN_IN_RAW = re.compile(rb"\{%[-+]?\s*(endraw)(\s*[-+]?)%\}|\n")
_EXPRESSION = re.compile(rb"\{\{(?!-).*?(?<!-)\}\}")
_DELIMITER = re.compile(rb"\{[{%#]")
_QUOTED = re.compile(rb"\{% *raw *%\}.*?\{% *endraw *%\}|\{\{ *(['\"])\{[{%#]\1 *\}\}")
_AROUND_LINES = (b"if", b"with", b"raw")  # each line in these is rendered once, or not at all
_AS_A_WHOLE = (b"for", b"macro", b"call", b"filter", b"set", b"block")
_HEADER = re.compile(rb"@@ |--- |diff ")
BY_HAND = (
    "Nothing of it was changed. Edit the template yourself; `depbuild render` shows the result."
)

Edit = tuple[range, list[bytes]]  # some rendered lines, and what takes their place


@dataclass
class _Piece:
    """A line of the file, or a whole loop."""

    text: bytes
    depth: int = 0  # of the conditions around its start
    in_raw: bool = False
    is_reached: bool = True  # text before it would be rendered
    lines: list[bytes] = field(default_factory=list)  # what it renders to
    values: list[bytes] = field(default_factory=list)  # of its expressions, if it has only those

    @property
    def is_fixed(self) -> bool:
        return self.lines == [self.text]

    @property
    def is_left_out(self) -> bool:
        return not self.lines and bool(re.search(rb"(?m)^[-+]", self.text))


class PatchText:
    def __init__(self, text: bytes, origin: str, variables: Mapping[str, object] | None) -> None:
        """With no variables, it is a plain patch."""
        self.origin, self.is_template = origin, variables is not None
        if variables is None:
            self._pieces = [_Piece(line, lines=[line]) for line in split_lines(text)]
        else:
            self._pieces = _rendered_pieces(text, origin, variables)
        self._owners = [at for at, piece in enumerate(self._pieces) for _ in piece.lines]
        self.lines = [line for piece in self._pieces for line in piece.lines]
        self._pieces.append(_Piece(b""))

    @property
    def has_other_branches(self) -> bool:
        """Whether it holds changes that these variables leave out."""
        return any(piece.is_left_out for piece in self._pieces)

    @cached_property
    def varying(self) -> set[int]:
        """The added lines that other values change: by an expression, or by another branch."""
        pieces: set[int] = set()
        numbered = enumerate(self._pieces)
        for _, group in groupby(numbered, lambda one: one[1].text[:1] in b" @-" and one[1].lines):
            together = dict(group)
            has_branch = any(p.is_left_out and p.text.startswith(b"+") for p in together.values())
            pieces |= {at for at, p in together.items() if _has_expression(p) or has_branch}
        return {
            number
            for number, line in enumerate(self.lines)
            if self._owners[number] in pieces and re.match(rb"\+(?!\+\+ )", line)
        }

    def depth_at(self, line: int) -> int:
        return self._pieces[self._owners[line]].depth

    def is_conditional(self, lines: range, *, whole_file: bool = False) -> bool:
        """Whether tags stand among these lines of a hunk, or of a file's diff."""
        span = self._span(lines, re.compile(rb"--- |diff ") if whole_file else _HEADER)
        return any(not self._pieces[at].lines for at in span)

    def edited(self, edits: Sequence[Edit], *, may_drop: bool) -> bytes:
        """`may_drop` lets an added line that has an expression go, if no other takes its place."""
        texts: list[bytes] = []
        done = 0
        for lines, new in sorted(edits, key=lambda edit: (edit[0].start, edit[0].stop)):
            span = self._span(lines, _HEADER)
            if span.start < done or sum(len(self._pieces[at].lines) for at in span) != len(lines):
                cause = f"{self.origin}: a hunk that must change comes from a loop or an expression"
                raise InputError(cause, BY_HAND)
            texts += [piece.text for piece in self._pieces[done : span.start]]
            texts += self._replaced(span, new, may_drop) if self.is_template else new
            done = span.stop
        return b"".join(texts + [piece.text for piece in self._pieces[done:]])

    def _span(self, lines: range, next_header: re.Pattern[bytes]) -> range:
        """The pieces of these lines, and the tags and left-out lines that end them."""
        if not lines:
            return range(len(self._pieces) - 1, len(self._pieces) - 1)
        first, end = self._owners[lines[0]], self._owners[lines[-1]] + 1
        for at in range(end, len(self._pieces) - 1):
            piece, depth = self._pieces[at], self._pieces[at + 1].depth
            if piece.lines or next_header.match(piece.text) or depth < self._pieces[first].depth:
                break
            if depth == self._pieces[first].depth and self._pieces[at + 1].is_reached:
                end = at + 1
        return range(first, end)

    def _replaced(self, span: range, new: list[bytes], may_drop: bool) -> Iterator[bytes]:
        new = [re.sub(rb"\r\n\Z", b"\n", line) for line in new]  # as a template renders them
        kept = self._kept(span, new)
        taken = {n + step for at, n in kept.items() for step in range(len(self._pieces[at].lines))}
        fresh = {number: line for number, line in enumerate(new) if number not in taken}
        restored = self._restored([at for at in span if at not in kept], fresh, may_drop)
        start, done = span.start, 0
        for end, number in [*kept.items(), (span.stop, len(new))]:
            if not may_drop:
                self._check_anchors(range(start, end))
            for at, between in self._placed(range(start, end), range(done, number), new):
                for n in between:
                    as_text = new[n] if self._pieces[at].in_raw else _escaped(new[n])
                    yield restored.get(n, as_text)
                if at < span.stop and (at == end or not self._pieces[at].lines):
                    yield self._pieces[at].text
            start, done = end + 1, number + len(self._pieces[end].lines)

    def _check_anchors(self, gap: range) -> None:
        """A change for other values needs a line beside it that is still there."""
        dropped = [at for at in gap if self._pieces[at].lines]
        for piece in self._pieces[dropped[0] : dropped[-1]] if dropped else ():
            if piece.is_left_out:
                cause = f"the lines around {shown(piece.text)}, which is for other values, are gone"
                raise InputError(f"{self.origin}: {cause}", BY_HAND)

    def _kept(self, span: range, new: list[bytes]) -> dict[int, int]:
        """The pieces that the new lines still hold, each with its place among them."""
        old = [line for at in span for line in self._pieces[at].lines]
        blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
        moved = {i + step: j + step for i, j, size in blocks for step in range(size)}
        kept, number = {}, 0
        for at in span:
            size = len(self._pieces[at].lines)
            places = [moved.get(number + step, -1) for step in range(size)]
            if size and places[0] >= 0 and places == list(range(places[0], places[0] + size)):
                kept[at] = places[0]
            number += size
        return kept

    def _restored(
        self, dropped: list[int], fresh: dict[int, bytes], may_drop: bool
    ) -> dict[int, bytes]:
        """Lines that were changed around an expression's value get the expression back."""
        restored: dict[int, bytes] = {}
        for piece in (self._pieces[at] for at in dropped):
            if not piece.lines or not _has_expression(piece):
                continue
            old = piece.lines[0]
            free = [n for n, line in fresh.items() if line[:1] == old[:1] and n not in restored]
            free.sort(key=lambda n: -SequenceMatcher(None, old, fresh[n]).ratio())
            options = ((n, text) for n in free if (text := _with_expressions(piece, fresh[n])))
            if found := next(options, None):
                restored[found[0]] = found[1]
            elif any(line.startswith(b"+") for line in piece.lines) and (free or not may_drop):
                cause = f"{self.origin}: the template's {shown(piece.text)} would be lost"
                keep = (
                    f"Keep what it gives, {shown(old[1:])}, in the work tree, or else edit the "
                    "template yourself. Nothing of it was changed."
                )
                raise InputError(cause, keep if may_drop else BY_HAND)
        return restored

    def _placed(
        self, gap: range, numbers: range, new: list[bytes]
    ) -> Iterator[tuple[int, list[int]]]:
        """Each place from one kept piece to the next, with the new lines that go before it.

        A new line goes where one of its kind was dropped. Else context stays out of conditions.
        """
        places: dict[int, list[int]] = {at: [] for at in range(gap.start, gap.stop + 1)}
        marks = {at: self._pieces[at].lines[0][:1] for at in gap if self._pieces[at].lines}
        cursor = gap.start
        for number in numbers:
            mark, later = new[number][:1], {new[n][:1] for n in range(number + 1, numbers.stop)}
            needed = [at for at, old in marks.items() if old != mark and old in later - {b" "}]
            limit = min((at for at in needed if at >= cursor), default=gap.stop)
            open_places = [at for at in range(cursor, limit + 1) if self._pieces[at].is_reached]
            if alike := [at for at in open_places if marks.get(at) == mark]:
                del marks[cursor := alike[0]]
            elif mark == b" " or not number or new[number - 1][:1] == b" ":
                leads_in = mark != b" " and b" " not in later  # to a kept line of the change
                outermost = min(open_places or [cursor], key=lambda at: self._pieces[at].depth)
                is_change = self._pieces[gap.stop].text[:1] in (b"+", b"-") and limit == gap.stop
                cursor = limit if leads_in and is_change else outermost
            places[cursor].append(number)
        yield from places.items()


def _has_expression(piece: _Piece) -> bool:
    return not piece.is_fixed and bool(_DELIMITER.search(_QUOTED.sub(b"", piece.text)))


def _escaped(text: bytes) -> bytes:
    return _DELIMITER.sub(rb"{{ '\g<0>' }}", text)


def _with_expressions(piece: _Piece, line: bytes) -> bytes | None:
    if len(piece.lines) != 1 or not piece.values or not all(piece.values):
        return None
    fixed, text, done = _EXPRESSION.split(piece.text), b"", 1
    for number, expression in enumerate(_EXPRESSION.findall(piece.text)):
        value, before, after = piece.values[number], fixed[number], fixed[number + 1]
        # 80 is not in 180. Of several places, the one with most of the old text around it wins.
        starts = [
            (
                _in_common(before[::-1], line[: found.start()][::-1])
                + _in_common(after, line[found.end() :]),
                found.start(),
            )
            for found in re.compile(rb"(?<!\d)%s(?!\d)" % re.escape(value)).finditer(line, done)
        ]
        if not starts:
            return None
        start = max(starts, key=lambda one: one[0])[1]
        text += _escaped(line[done:start]) + expression
        done = start + len(value)
    return line[:1] + text + _escaped(line[done:])


def _in_common(one: bytes, other: bytes) -> int:
    return sum(takewhile(bool, (a == b for a, b in zip(one, other, strict=False))))


def _rendered_pieces(text: bytes, origin: str, variables: Mapping[str, object]) -> list[_Piece]:
    """Jinja itself says what each piece gives: we render it with a numbered line before each."""
    text = re.sub(rb"\r*\n|\r", b"\n", text.removeprefix(b"\xef\xbb\xbf"))
    text = text.removesuffix(b"\n") + b"\n"
    pieces = list(_pieces_of(text))
    numbered = b""
    for number, piece in enumerate(pieces):
        piece.is_reached = False
        has_tags = piece.in_raw or b"{%" in piece.text or b"{#" in piece.text
        fenced = piece.text if has_tags else _EXPRESSION.sub(b"\x01\\g<0>\x02", piece.text)
        numbered += b"\0%d\0\n%s" % (number, fenced)
    _, *parts = re.split(rb"\x00(\d+)\x00\n?", render(numbered, origin, variables))
    for label, output in zip(parts[::2], parts[1::2], strict=True):
        piece = pieces[int(label)]
        piece.is_reached, piece.values = True, re.findall(rb"(?s)\x01(.*?)\x02", output)
        piece.lines = split_lines(re.sub(rb"[\x01\x02]", b"", output))
    if [line for one in pieces for line in one.lines] != split_lines(
        render(text, origin, variables)
    ):
        raise InputError(f"{origin}: cannot be rewritten, because it joins lines with -", BY_HAND)
    return pieces


def _pieces_of(text: bytes) -> Iterator[_Piece]:
    start = position = depth = blocks = 0
    in_raw, piece = False, _Piece(b"")
    while token := (_TOKEN_IN_RAW if in_raw else _TOKEN).search(text, position):
        position, tag = token.end(), token[1] or b""
        name, step = tag.removeprefix(b"end"), -1 if tag.startswith(b"end") else 1
        if name in _AROUND_LINES:
            depth, in_raw = depth + step * (name != b"raw"), tag == b"raw"
        elif name in _AS_A_WHOLE and not (tag == b"set" and b"=" in token[2]):
            blocks += step
        elif token[0] == b"\n" and not blocks:
            piece.text, start = text[start:position], position
            yield piece
            piece = _Piece(b"", depth, in_raw)
