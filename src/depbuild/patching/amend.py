"""Folding edits into one patch of a series."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from depbuild.base import console
from depbuild.base.errors import InputError
from depbuild.patching.apply import apply_patches
from depbuild.patching.diff import make_patch
from depbuild.patching.mismatch import PatchError
from depbuild.patching.model import Changes, Patch
from depbuild.patching.overlay import Overlay
from depbuild.patching.parse import parse

# What diff programs write around each file, and the signature of `git format-patch`.
_NOT_DESCRIPTION = re.compile(rb"(?m)^(diff -.*|Index: .*\n=+|Only in .*: .*|-- \n.*)\n")


def amended(source: Path, patches: Sequence[Patch], index: int, edits: Changes) -> bytes:
    """A new text for `patches[index]`, with which the series gives the edited files."""

    def after(*series: Patch) -> Overlay:
        return Overlay(source, apply_patches(source, series))

    earlier, patch, later = patches[:index], patches[index], patches[index + 1 :]
    extra = replace(patch, content=make_patch(edits))
    wanted = after(*patches)
    wanted.changes |= {path: edited for path, (_, edited) in edits.items()}
    with suppress(PatchError):
        changes = after(*earlier).changes_to(after(*earlier, patch, extra))
        if not changes:
            raise InputError(
                f"{patch.origin}: the edits undo all of this patch",
                "Nothing was written. Take it out of the recipe's `patches`, and build.",
            )
        description = _NOT_DESCRIPTION.sub(b"", parse(patch.content, patch.origin).prose)
        new = replace(patch, content=description + make_patch(changes))
        if not after(*earlier, new, *later).changes_to(wanted):
            return new.content
    raise InputError(
        f"{patch.origin}: cannot take the edits in {console.some(edits)}: "
        "the patches after it would no longer give the edited files",
        "Nothing was written. Amend the last patch that changes these lines, "
        "or leave out --amend to add a patch.",
    )
