"""A project made of nothing but what a package recorded."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from glob import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from depbuild.base.errors import InputError
from depbuild.base.files import write_whole
from depbuild.base.settings import host_platform
from depbuild.channel.builds import place_of
from depbuild.conda.info import members, read_info, read_json
from depbuild.conda.siblings import file_names
from depbuild.package.recorded import PACKAGE_FORMAT
from depbuild.plan.memo import plan_for
from depbuild.plan.model import Plan, Request
from depbuild.recipe.lock import read_lock, section_name
from depbuild.recipe.mistake import stays_inside
from depbuild.recipe.project import RecipeFiles


@dataclass(frozen=True)
class RecordedProject:
    package: Path
    record: dict[str, Any]  # info/depbuild.json
    files: RecipeFiles
    platform: str

    def plan(self, source: Path | None, near: Path) -> Plan:
        """The packages that it was built with are looked for beside it, and in `near`'s channel."""
        folders = [self.package.parent, near / "dist" / self.package.parent.name]
        if self.package.suffix == ".whl":
            tops = (place_of(self.package.absolute())[0].folder.parent, near / "dist")
            folders[1:] = [top / self.platform for top in tops]
        contents = self.record.get("built_with", {})
        prebuilt = tuple((name, _build_with(name, contents, folders)) for name in contents)
        # Its source does not make it a trial, which would record another recipe.
        request = Request(self.files, prebuilt=prebuilt, platform=self.platform)
        return replace(
            plan_for(replace(request, source=source)),
            request=replace(request, quick="quick" in self.record),
            source_root=near.resolve(),
            epoch=self.record["source_date_epoch"],
            made_by=str(self.record.get("depbuild", "")),
        )


@contextmanager
def project_of(package: Path, keep: Path | None) -> Iterator[RecordedProject]:
    record = record_of(package)
    if keep and keep.exists():
        raise InputError(f"--keep: {keep} exists", "Name a folder that does not.")
    with nullcontext(keep) if keep else TemporaryDirectory(prefix="depbuild-") as root:
        files = RecipeFiles(Path(root).resolve(), record["library"], record["variant"])
        _lay_out(package, files)
        platform, host = str(read_json(package, "index.json")[0].get("subdir")), host_platform()
        if platform != host and section_name(platform, host) not in read_lock(files):
            cause = f"{package}: is for {platform}, and this machine is {host}"
            raise InputError(cause, "Use such a machine.")
        yield RecordedProject(package, record, files, platform)


def record_of(package: Path) -> dict[str, Any]:
    if not package.is_file():
        cause = "not a file" if package.exists() else "no such file"
        raise InputError(f"{package}: {cause}", "Name a .conda, .tar.bz2 or .whl from dist/.")
    try:
        record: dict[str, Any] = json.loads(read_info(package, "depbuild.json")["depbuild.json"])
        is_newer = record["format"] > PACKAGE_FORMAT
        if not is_newer and not all(
            re.fullmatch(r"\w[\w.-]*", record[key]) for key in ("library", "variant")
        ):
            raise ValueError
    except (KeyError, ValueError, TypeError):
        raise InputError(
            f"{package}: has no readable info/depbuild.json", "Name a package that depbuild built."
        ) from None
    if is_newer:
        raise InputError(f"{package}: is from a newer depbuild", "Upgrade depbuild.")
    return record


def _build_with(name: str, contents: dict[str, str], folders: list[Path]) -> Path:
    """An output may have one content in many builds, so its siblings must have theirs too."""
    for path in (path for folder in folders for path in sorted(folder.glob(f"{escape(name)}-*"))):
        with suppress(InputError, FileNotFoundError):
            files = file_names(path.name, read_json(path, "index.json")[0]) | {name: path.name}
            if all(
                read_json(path.with_name(file), "depbuild.json")[0].get("content") == contents[one]
                for one, file in files.items()
                if one in contents
            ):
                return path.resolve()
    raise InputError(
        f"it was built with a build of {name} that is not in {folders[0]}",
        "Put that package beside it.",
    )


def _lay_out(package: Path, files: RecipeFiles) -> None:
    """Make a project of `info/recipe/`."""
    places = {"recipe.toml": files.own, "recipe.lock": files.lock}
    for member, content in members(package, "info"):
        name = member.name.removeprefix("info/recipe/")
        if content and name != member.name and stays_inside(name):
            top, _, rest = name.partition("/")
            path = places.get(name) or (
                files.patches / rest if top == "patches" else files.folder / name
            )
            write_whole(path, content.read())
            os.chmod(path, member.mode & 0o755)
