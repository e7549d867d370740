"""Asking cuobjdump what one fat binary holds."""

import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from depbuild.arch.target import Code, Target, parse_target
from depbuild.errors import BuildError
from depbuild.gpucode.containers import Damaged, Span
from depbuild.process import output_of

_KINDS = {1: "ptx", 2: "elf"}
_FAMILY_FLAG = 1 << 21
_CHUNK = 1 << 22
# Above this size there is surely a kernel, and printing the code would be slow.
_MAY_BE_EMPTY = 1 << 17
_IMAGE = re.compile(r"^Fatbin (elf|ptx) code:\n=+\narch = (sm_[1-9]\d{1,2}[af]?)$", re.M)
_OTHER_IMAGE = re.compile(r"^Fatbin (?!elf|ptx)\w+ code:$", re.M)
_IDENTIFIER = re.compile(r"^identifier = (.+)$", re.M)
# A function or variable: a cubin's symbol that is not just a reference, or a PTX declaration.
_DEFINITION = re.compile(
    r"^STT_(?:FUNC|OBJECT|CUDA_\w+) +\S+ +\S+ +(?!U )\S"
    r"|^(?:\.\w+ +)?\.(?:entry|func|global|const)\b",
    re.M,
)


@dataclass(frozen=True)
class Dump:
    """One that `is_empty` defines no function and no variable, so no GPU can miss it."""

    code: Code
    identifier: str | None
    is_empty: bool


def dump(fatbin: Span, cuobjdump: Path) -> Dump:
    headers = list(_image_headers(fatbin))
    if not headers:
        return Dump(Code(), None, is_empty=True)
    is_small = fatbin.size <= _MAY_BE_EMPTY
    text = _printed(fatbin, cuobjdump, ["--dump-elf-symbols", "--dump-ptx"] if is_small else [])
    images = _IMAGE.findall(text)

    def targets(kind: str) -> Iterator[Target]:
        names = [name for its_kind, name in images if its_kind == kind]
        families = [is_family for its_kind, is_family in headers if its_kind == kind]
        if len(names) != len(families):
            raise Damaged(f"cuobjdump lists {len(names)} of its {len(families)} {kind} images")
        # Before CUDA 12.9, cuobjdump prints 100f as 100.
        for name, is_family in zip(names, families, strict=True):
            target = parse_target(name)
            yield Target(target.capability, target.suffix or ("f" if is_family else ""))

    identifier = _IDENTIFIER.search(text)
    return Dump(
        Code.of(targets("elf"), targets("ptx")),
        identifier[1].strip() if identifier else None,
        is_empty=is_small and not _DEFINITION.search(text) and not _OTHER_IMAGE.search(text),
    )


def _image_headers(fatbin: Span) -> Iterator[tuple[str | None, bool]]:
    """Each image's kind, and whether it is for a family."""
    (offset,) = fatbin.unpack("<H", 6)
    while offset < fatbin.size:
        kind, header_size, size, flags = fatbin.unpack("<H2xIQ24xQ", offset)
        if header_size < 48:
            raise Damaged("an image's header is not valid")
        offset += fatbin.part(offset, header_size + size).size
        yield _KINDS.get(kind), bool(flags & _FAMILY_FLAG)


def _printed(fatbin: Span, cuobjdump: Path, options: list[str]) -> str:
    with tempfile.NamedTemporaryFile(prefix="depbuild-", suffix=".fatbin") as copy:
        for offset in range(0, fatbin.size, _CHUNK):
            copy.write(fatbin.part(offset, min(_CHUNK, fatbin.size - offset)).read())
        copy.flush()
        try:
            return output_of([cuobjdump, *options, copy.name])
        except BuildError as error:
            if isinstance(error.__cause__, OSError):  # the tool is at fault, not the file
                raise
            said = error.fix.strip().replace(copy.name, "a fat binary")
            raise Damaged(f"{error.cause}: {said[-200:]}") from error
