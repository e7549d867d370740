"""Applying one file's hunks. patch-ng would rewrite the ends of the lines that they add."""

from collections.abc import Sequence

from depbuild.patching.hunk import Hunk
from depbuild.patching.mismatch import OUT_OF_ORDER, does_not_match, explain
from depbuild.patching.search import SourceFile, with_crlf


def splice(file: SourceFile, hunks: Sequence[Hunk], path: str) -> bytes:
    lines: list[bytes] = []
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
        # Two hunks may share context, so that comes from the file, and only the change from a hunk.
        new = hunk.new if file.has_at(hunk.old, start) else with_crlf(hunk.new)
        lines += file.lines[changed_up_to : start + hunk.context_before]
        lines += new[hunk.context_before : len(new) - hunk.context_after]
        changed_up_to = start + len(hunk.old) - hunk.context_after
    lines += file.lines[changed_up_to:]
    # A line that used to be the last, and had no end, gets one when others now follow it.
    return b"".join([*(line.removesuffix(b"\n") + b"\n" for line in lines[:-1]), *lines[-1:]])
