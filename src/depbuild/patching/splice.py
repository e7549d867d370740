"""Applying one file's hunks with patch-ng, each at the place where we found it.

`PatchSet.apply` is no use here: it changes the working directory, and leaves a failure half done.
"""

import io
from binascii import a2b_base64, b2a_base64
from collections.abc import Iterator, Sequence

import patch_ng

from depbuild.patching.hunk import Hunk
from depbuild.patching.mismatch import OUT_OF_ORDER, does_not_match, explain
from depbuild.patching.search import SourceFile, with_crlf


def splice(file: SourceFile, hunks: Sequence[Hunk], path: str) -> bytes:
    # patch-ng rewrites the ends of added lines. In base64 it sees only LF, and ours stay intact.
    stream = io.BytesIO(b"".join(map(b2a_base64, file.lines)))
    patched = patch_ng.PatchSet().patch_stream(stream, _placed(file, hunks, path))
    lines = list(map(a2b_base64, patched))
    # A line that used to be the last, and had no end, gets one when others now follow it.
    return b"".join([*(line.removesuffix(b"\n") + b"\n" for line in lines[:-1]), *lines[-1:]])


def _placed(file: SourceFile, hunks: Sequence[Hunk], path: str) -> Iterator[patch_ng.Hunk]:
    moved_by = changed_up_to = 0
    for number, hunk in enumerate(hunks, 1):
        guess = hunk.start + moved_by
        start = file.find(hunk, guess, changed_up_to)
        if start is None:
            raise does_not_match(hunk, number, path, *explain(file, hunk, guess))
        if hunk.old:
            moved_by = start - hunk.start
        if hunk.context_before == len(hunk.old) == len(hunk.new):
            continue  # a template may leave a hunk with no change
        if start + hunk.context_before < changed_up_to:
            raise does_not_match(hunk, number, path, start + 1, OUT_OF_ORDER)
        changed_up_to = start + len(hunk.old) - hunk.context_after

        # Dependencies may share context, and patch-ng cannot go back: give it the changes alone.
        new = hunk.new if file.has_at(hunk.old, start) else with_crlf(hunk.new)
        added = new[hunk.context_before : len(new) - hunk.context_after]
        placed = patch_ng.Hunk()
        placed.startsrc = start + hunk.context_before + 1
        placed.text = [b"-"] * (changed_up_to - start - hunk.context_before)
        placed.text += [b"+" + b2a_base64(line) for line in added]
        yield placed
