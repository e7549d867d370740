"""Reading static libraries, which are `ar` archives."""

from collections.abc import Iterator

from depbuild.base.span import Damaged, Span

ARCHIVE = b"!<arch>\n"
THIN_ARCHIVE = b"!<thin>\n"


def members(archive: Span) -> Iterator[tuple[str, Span, Span]]:
    """The name, header and content of each member."""
    long_names = b""
    offset = len(ARCHIVE)
    while offset < archive.size:
        header = archive.part(offset, 60)
        fields = header.read()
        name, size = fields[:16].rstrip(), fields[48:58].strip()
        if not size.isdigit() or fields[58:] != b"`\n":
            raise Damaged("a member's header is not valid")
        content = archive.part(offset + 60, int(size))
        offset += 60 + content.size + content.size % 2
        if name == b"//":
            long_names = content.read().replace(b"\0", b"\n") + b"\n"  # Windows ends each with zero
            continue
        if name.startswith(b"/") and name[1:].isdigit():
            name = long_names[(start := int(name[1:])) : long_names.find(b"\n", start)]
        elif name.startswith(b"#1/") and name[3:].isdigit():  # BSD: the name leads the content
            name = content.part(0, length := int(name[3:])).read().rstrip(b"\0")
            content = content.part(length, content.size - length)
        yield name.removesuffix(b"/").decode(errors="replace"), header, content
