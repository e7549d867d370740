"""Sending wheels to an index that others install from, and that others may write to."""

import posixpath
from collections.abc import Callable, Collection
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import ClassVar, cast
from urllib.parse import unquote

from depbuild.base import console
from depbuild.base.errors import BuildError, InputError
from depbuild.channel.channel import Channel
from depbuild.channel.index import WHEEL_INDEX, WHEELS, Index, Records
from depbuild.channel.storage import ChannelStorage, FolderStorage
from depbuild.channel.wheels import pages
from depbuild.channel.wheels.index import WheelIndex

_OTHER_FORMS = ("index.json", "index.v1_json", "index.v1_html")  # which a server may prefer
_ARCHIVES = (".whl", ".tar.gz", ".zip")


class WheelChannel(Channel):
    kind: ClassVar = WheelIndex

    def index(self) -> WheelIndex:
        return cast(WheelIndex, super().index())

    def update(self, change: Callable[[Index], Index]) -> None:
        """Every page is renewed, which repairs what a killed publisher left."""
        self._update_index(change)
        written = None
        while (index := self.index()) != written:  # or we might have undone another's pages
            for folder in pages.folders_of(written := index):
                for name in self._pages_of(folder):
                    self.storage.update(name, partial(self._renewed, index, folder, name))

    def check(self, index: WheelIndex, folder: str) -> None:
        """Refuse a page to which our links cannot be added."""
        for name in (self.path(folder + form) for form in _OTHER_FORMS):
            if self.storage.size_of(name) is not None:
                raise BuildError(
                    f"the channel has {name}, which installers may read in place of {pages.PAGE}",
                    "Remove it, or publish to another URL.",
                )
        for name in self._pages_of(folder):
            self._renewed(index, folder, name, self.storage.read(name))

    def _pages_of(self, folder: str) -> list[str]:
        """A bucket answers for a folder's URL only with the object of that very name."""
        names = (pages.PAGE,) if isinstance(self.storage, FolderStorage) else (pages.PAGE, "")
        return [self.path(folder + name) for name in names]

    def _renewed(
        self, index: WheelIndex, folder: str, name: str, old: bytes | None
    ) -> bytes | None:
        from pypi_simple import RepositoryPage

        page, links = old or self._first_page(folder), pages.links_of(index, folder)
        theirs = pages.without_ours(page)
        if b"<base" in theirs.lower():
            raise BuildError(
                f"the channel's {name} has a <base>, which would lead our links elsewhere",
                "Remove that element, or publish to another URL.",
            )
        for other in RepositoryPage.from_html(theirs).links if b"<a" in theirs.lower() else ():
            address, _, digest = other.url.partition("#")
            file = unquote(posixpath.basename(address.partition("?")[0].rstrip("/")))
            if (ours := links.pop(file, None)) and folder and f'#{digest}"' not in ours:
                raise BuildError(
                    f"the channel's {name} lists a {file} that depbuild did not publish",
                    "A published file is never replaced. Raise the recipe's build_number.",
                )
        return None if (new := pages.with_ours(theirs, links)) == old else new

    def _first_page(self, folder: str) -> bytes:
        """What installers were shown so far: the page by its other name, or a list of files."""
        if page := next(filter(None, map(self.storage.read, self._pages_of(folder))), None):
            return page
        names = []
        if isinstance(self.storage, FolderStorage):
            names = sorted(path.name for path in (self.storage.root / self.path(folder)).glob("*"))
        links = (pages.link(name) for name in names if name.endswith(_ARCHIVES))
        return pages.before_the_end(b"", "".join(links).encode())


class WheelUpdate:
    """What is to change in simple/. Making one writes nothing, and may refuse."""

    def __init__(
        self, to: ChannelStorage, dist: Path, *, own: Records, going: Collection[str] = ()
    ) -> None:
        self.channel, self._dist, self._own, self._going = (
            WheelChannel(to, WHEELS),
            dist,
            own,
            going,
        )
        top = to.read(self.channel.path(pages.PAGE)) or b""  # first, as it is written last
        before = self.channel.index()
        if not before.shown and pages.without_ours(top) != top:
            raise BuildError(
                f"the channel's {WHEELS}/{WHEEL_INDEX} is gone, "
                "and a new one would lose what the pages list",
                f"Restore it. If those wheels are gone too, remove {WHEELS}/{pages.PAGE}.",
            )
        after = before.with_records(own).withdrawing(going)
        self.changes = dict.fromkeys(sorted(going), "withdrawn")
        for name in own:
            self.changes[name] = "there"
            if before.has_withdrawn(name):
                self.changes[name] = "withdrawn"
            elif not (self._is_there(name, before) and name in before.records):
                self.changes[name] = "added"
            elif after.shows(name) and not before.shows(name):
                self.changes[name] = "made current"
        for folder in pages.folders_of(after):
            self.channel.check(after, folder)

    def write(self) -> None:
        """Wheels first, then the index, then the pages."""
        unlisted = WheelIndex.empty(WHEELS)
        for name in self._own:
            if self.changes[name] == "added" and not self._is_there(name, unlisted):
                console.say(f"sending {(path := self.channel.path(name))}")
                if not self.channel.storage.put(path, self._dist / path, replace=False):
                    self._is_there(name, unlisted)  # another was quicker, but with what bytes?
        self.channel.update(lambda index: index.with_records(self._own).withdrawing(self._going))

    def _is_there(self, name: str, index: Index) -> bool:
        """Refuses a file of its name with other bytes."""
        storage, path, row = self.channel.storage, self.channel.path(name), self._own[name]
        if (size := storage.size_of(path)) is None:
            return False
        listed = index.records.get(name, {})
        theirs = listed["sha256"] if size == listed.get("size") else storage.sha256_of(path)
        if theirs != row["sha256"]:
            raise BuildError(
                f"the channel has {path} already, with other bytes",
                "Its folder is named after its digest, so it is damaged. Remove it.",
            )
        return True


def wheels_like(to: ChannelStorage, glob: str) -> set[str]:
    """Those whose path or file name matches what follows simple/."""
    index, pattern = WheelChannel(to, WHEELS).index(), glob.partition("/")[2]
    known = [*index.records, *index.removed]  # so that a killed run can be repeated
    part = str if "/" in pattern else posixpath.basename
    if not (names := {name for name in known if fnmatchcase(part(name), pattern)}):
        fix = f"See the names in {WHEELS}/{WHEEL_INDEX}."
        raise InputError(f"--withdraw: the channel lists nothing like {glob}", fix)
    return names
