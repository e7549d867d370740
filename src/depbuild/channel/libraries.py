"""The shared libraries that a package in a channel has, and those that it needs from others."""

import re
import shutil
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from depbuild.base import elf
from depbuild.base.damage import refusing_damage
from depbuild.base.errors import BuildError, InputError
from depbuild.base.span import Damaged, Span
from depbuild.channel.index import Record
from depbuild.channel.packages import PackageFiles
from depbuild.conda.info import members
from depbuild.conda.keys import LIBRARIES_KEY, NEEDED_KEY

SHARED_LIBRARY = re.compile(r"\.so(\.\d\w*)*$")


class Libraries(NamedTuple):
    has: frozenset[str]
    needs: frozenset[str]


def libraries_of(name: str, row: Record, files: PackageFiles) -> Libraries:
    """From its record if that says, and else from the package itself."""
    if LIBRARIES_KEY in row and NEEDED_KEY in row:
        return Libraries(frozenset(row[LIBRARIES_KEY]), frozenset(row[NEEDED_KEY]))
    with files.file(name, row) as package:
        try:
            with refusing_damage("it is damaged", ""):
                if package.is_file():
                    return _read(package)
            why = "it is missing"
        except (InputError, Damaged) as error:
            why = str(error)
    raise BuildError(
        f"cannot tell which libraries the channel's {files.path(name)} has and needs: {why}",
        "Restore that file, or take it out of the index with --withdraw.",
    )


def _read(package: Path) -> Libraries:
    has, needs = set[str](), set[str]()
    for member, content in members(package, "pkg"):
        if SHARED_LIBRARY.search(name := Path(member.name).name) and not member.isdir():
            has.add(name)
        if content and content.read(len(elf.ELF64)) == elf.ELF64:
            needs.update(_needed(content))
    return Libraries(frozenset(has), frozenset(needs - has))


def _needed(rest: BufferedReader) -> Iterator[str]:
    with TemporaryFile() as copy:  # the archive is a stream
        copy.write(elf.ELF64)
        shutil.copyfileobj(rest, copy)
        copy.flush()
        with elf.opened(Span.whole(copy)) as file:
            for section in elf.sections(file, "SHT_DYNAMIC", b".dynamic\0").values():
                yield from (tag.needed for tag in section.iter_tags("DT_NEEDED"))
