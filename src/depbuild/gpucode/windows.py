"""The sections of Windows' libraries and programs, which are PE files."""

from collections.abc import Iterator

from depbuild.base.span import Damaged, Span

PROGRAM = b"MZ"
# For x86-64, for ARM64, and the longer header that /bigobj, /GL and import libraries have.
OBJECTS = (b"\x64\x86", b"\x64\xaa", b"\0\0\xff\xff")
_FROM_A_LINKER = (b"MZ\x90\0", b"MZx\0")  # any text may start with just the two letters
_SIGNATURE_AT, _SECTION_SIZE = 60, 40


def is_program(content: Span) -> bool:
    if content.starts_with(PROGRAM) and content.size >= _SIGNATURE_AT + 4:
        (header,) = content.unpack("<I", _SIGNATURE_AT)
        if header + 4 <= content.size and content.part(header, 4).starts_with(b"PE\0\0"):
            return True
    if any(map(content.starts_with, _FROM_A_LINKER)):
        raise Damaged("it is not a valid PE file")
    return False


def sections(program: Span) -> Iterator[tuple[bytes, Span]]:
    """The linker keeps only eight bytes of each name."""
    (header,) = program.unpack("<I", _SIGNATURE_AT)
    count, optional = program.unpack("<6xH12xH", header)
    for index in range(count):
        entry = program.part(header + 24 + optional + index * _SECTION_SIZE, _SECTION_SIZE)
        used, stored, offset = entry.unpack("<8xI4xII", 0)
        yield entry.read()[:8], program.part(offset, min(used, stored))
