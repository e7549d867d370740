"""dist/simple/, which repairs itself as the rest of dist/ does."""

import re
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, cast

from depbuild.base.errors import InputError
from depbuild.base.files import sha256_of
from depbuild.channel.dist import Dist
from depbuild.channel.index import WHEELS, Record, Records, recipe_of
from depbuild.channel.wheels import pages
from depbuild.channel.wheels.index import DIGEST_DIGITS, WheelIndex, key_of, project_of
from depbuild.conda.keys import RECIPE_KEY


class WheelDist(Dist):
    kind: ClassVar = WheelIndex

    def __init__(self, top: Path) -> None:
        super().__init__(top / WHEELS)

    def name_for(self, package: Path) -> str:
        return f"{_project(package)}/{sha256_of(package)[:DIGEST_DIGITS]}/{package.name}"

    def serves(self, name: str) -> bool:
        index = cast(WheelIndex, self.index())
        return all(self._has_page(index, folder) for folder in (f"{project_of(name)}/", ""))

    def _has_page(self, index: WheelIndex, folder: str) -> bool:
        return self.storage.read(self.path(folder + pages.PAGE)) == _page(index, folder)

    def _files(self) -> list[Path]:
        return list(self.folder.glob("*/*/*.whl"))

    def _remove(self, name: str) -> None:
        super()._remove(name)
        with suppress(OSError):  # it holds more
            (self.folder / name).parent.rmdir()
            (self.folder / project_of(name)).rmdir()

    def _list_only(self, records: Records) -> None:
        index = WheelIndex.empty(WHEELS).with_records(records)
        self._update_index(lambda _: index)
        for folder in pages.folders_of(index):
            if not self._has_page(index, folder):
                self.storage.update(self.path(folder + pages.PAGE), lambda _: _page(index, folder))  # noqa: B023
        for page in self.folder.glob(f"*/{pages.PAGE}"):
            if page.parent.name not in index.shown:
                page.unlink()

    def _record_of(self, package: Path) -> Record:
        from email.parser import BytesHeaderParser

        row = super()._record_of(package)
        with zipfile.ZipFile(package) as archive:
            found = [n for n in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", n)]
            if len(found) != 1 or "subdir" not in row or package.name.count("-") not in (4, 5):
                raise InputError(f"{package}: not a wheel that depbuild made", "Build it again.")
            metadata = BytesHeaderParser().parsebytes(archive.read(found[0]))
        return {key: row[key] for key in ("subdir", "sha256", "size", "timestamp")} | {
            "name": _project(package),
            "version": package.name.split("-")[1],
            "build": row["sha256"][:DIGEST_DIGITS],
            "requires_python": " ".join(str(metadata.get("Requires-Python", "")).split()),
            RECIPE_KEY: key_of(row["subdir"], recipe_of(row)),
        }


def _project(wheel: Path) -> str:
    return re.sub(r"[_.]+", "-", wheel.name.partition("-")[0]).lower()


def _page(index: WheelIndex, folder: str) -> bytes:
    return pages.with_ours(b"", pages.links_of(index, folder))
