"""Making a git-style patch from files before and after."""

import difflib
import hashlib
from collections.abc import Iterator

from depbuild.base.errors import InputError
from depbuild.patching.model import Changes, FileContent
from depbuild.patching.names import NO_FILE, objection_to, printable, quoted
from depbuild.patching.search import split_lines


def make_patch(changes: Changes) -> bytes:
    """`changes` has (before, after) by relative path. With no difference, the patch is empty."""
    return b"".join(
        line
        for path, (before, after) in sorted(changes.items())
        if before != after
        for line in _file_diff(path, before, after)
    )


def _file_diff(path: str, before: FileContent | None, after: FileContent | None) -> Iterator[bytes]:
    if objection := objection_to(path):
        raise InputError(f"{printable(path)} {objection}", "A patch cannot hold this file.")
    old_name, new_name = quoted(f"a/{path}"), quoted(f"b/{path}")
    yield b"diff --git %s %s\n" % (old_name, new_name)
    if before and after:
        if before.executable != after.executable:
            yield b"old mode %s\nnew mode %s\n" % (_mode(before), _mode(after))
        if before.data == after.data:
            return
    elif before:
        yield b"deleted file mode %s\n" % _mode(before)
    elif after:
        yield b"new file mode %s\n" % _mode(after)
    # Without this line, GNU patch does not delete an empty file.
    yield b"index %s..%s\n" % (_blob_id(before), _blob_id(after))

    old, new = (content.data if content else b"" for content in (before, after))
    if b"\0" in old or b"\0" in new:
        raise InputError(
            f"{printable(path)} is a binary file, which a patch cannot hold",
            "Undo that change, and make it with a `prepare` command in the recipe.",
        )
    for line in difflib.diff_bytes(
        difflib.unified_diff,
        split_lines(old),
        split_lines(new),
        old_name if before else NO_FILE.encode(),
        new_name if after else NO_FILE.encode(),
    ):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _mode(content: FileContent) -> bytes:
    return b"100755" if content.executable else b"100644"


def _blob_id(content: FileContent | None) -> bytes:
    if content is None:
        return b"0" * 7
    blob = b"blob %d\0%s" % (len(content.data), content.data)
    return hashlib.sha1(blob, usedforsecurity=False).hexdigest()[:7].encode()
