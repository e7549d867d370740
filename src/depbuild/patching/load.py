"""Reading a patch or a patch template from disk."""

import re
from collections.abc import Mapping
from pathlib import Path

from depbuild.base.credentials import CAUSE, INSTEAD, urls_masked
from depbuild.base.errors import InputError
from depbuild.base.files import refuse_special
from depbuild.patching import limits
from depbuild.patching.model import Patch
from depbuild.patching.parse import NO_CHANGE, parse
from depbuild.patching.reader import PatchReader
from depbuild.patching.template import render

_CHANGE = re.compile(rb"@@ -|diff --git ")


def names_template(name: str) -> bool:
    return name.lower().endswith(".j2")


def load_patch(path: Path, *, name: str, origin: str, variables: Mapping[str, object]) -> Patch:
    """Every mistake that shows without the source is an InputError here."""
    limit = limits.TEMPLATE_BYTES if names_template(origin) else limits.PATCH_BYTES
    content = _read(path, origin, limit)
    return patch_of(content, name=name, origin=origin, variables=variables)


def patch_of(content: bytes, *, name: str, origin: str, variables: Mapping[str, object]) -> Patch:
    """What a file at `origin` with this content would give."""
    if is_template := names_template(origin):
        rendered = render(content, origin, variables)
        all_left_out = _CHANGE.search(content) and not _CHANGE.search(rendered)
        content = NO_CHANGE if all_left_out else rendered
    _refuse_credentials(content, origin)
    return Patch(name, origin, parse(content, origin, recount=is_template).content)


def _refuse_credentials(content: bytes, origin: str) -> None:
    """In any line, since a package records the whole patch."""
    if b"://" not in content:
        return
    reader = PatchReader(content, origin)
    for index, line in enumerate(reader.lines):
        if urls_masked(text := line.decode("latin-1")) != text:
            is_sources = line.startswith((b" ", b"-"))
            fix = "A package records its patches. Make this change with a `prepare` command."
            raise reader.error(CAUSE, fix if is_sources else INSTEAD, index)


def _read(path: Path, origin: str, limit: int) -> bytes:
    refuse_special(path, origin)
    try:
        if not path.is_file():
            raise InputError(f"{origin}: no such file", "Check its name in the recipe's `patches`.")
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{origin}: {error.strerror}", "Check that it can be read.") from None
    if len(content) > limit:
        raise InputError(
            f"{origin}: is over the limit of {limit // limits.MIB} MiB",
            "Split it, or leave generated files to a `prepare` command in the recipe.",
        )
    return content
