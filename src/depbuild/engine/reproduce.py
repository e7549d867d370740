"""Building a package again from what it recorded, and comparing the two."""

import hashlib
import json
import os
import re
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from glob import escape
from pathlib import Path
from typing import Any

from conda_package_streaming.package_streaming import stream_conda_component

from depbuild.base import console
from depbuild.base.errors import BuildError, InputError
from depbuild.base.files import digest_of, sha256_of, write_whole
from depbuild.engine.run import Policy, run_plans
from depbuild.package.info import read_info, read_json
from depbuild.package.recorded import PACKAGE_FORMAT
from depbuild.plan.memo import plan_for
from depbuild.plan.model import Request
from depbuild.plan.options import Options
from depbuild.recipe.load import load_recipe
from depbuild.recipe.mistake import stays_inside
from depbuild.recipe.project import RecipeFiles
from depbuild.steps import fetch


@dataclass(frozen=True)
class Rebuilt:
    identical: bool
    files: dict[str, str]  # those that differ: "changed", "missing" or "new" in the rebuild


def rebuild(
    package: Path, options: Options, *, near: Path, source: Path | None, keep: Path | None
) -> Rebuilt:
    """`near` is the project in which a source that was a local path is looked for."""
    record = _record_of(package)
    with ExitStack() as stack:
        if keep and keep.exists():
            raise InputError(f"--keep: {keep} exists", "Name a folder that does not.")
        root = keep or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="depbuild-")))
        files = RecipeFiles(root.resolve(), record["library"], record["variant"])
        _lay_out(package, files)
        recorded = load_recipe(files, check_files=False).recipe.source
        if recorded.path and not source:
            source = near / recorded.path
            if recorded.path == "." or not source.is_dir():
                raise InputError(
                    f"{package}: was built from a local folder", "Name it with --source DIR."
                )

        folder = source and source.resolve()
        folders = [package.parent, near / "dist" / package.parent.name]
        prebuilt = tuple(
            (name, _build_with(name, content, folders))
            for name, content in record.get("built_with", {}).items()
        )
        # Not as a trial, which would record another recipe.
        plan = replace(
            plan_for(Request(files, source=folder, prebuilt=prebuilt)),
            request=Request(files, prebuilt=prebuilt),
            source_root=near.resolve(),
            epoch=record["source_date_epoch"],
        )
        if folder and digest_of(fetch.scan_folder(plan)) != record["source"]["tree"]:
            console.warn(f"{folder} is not the source that the package was built from")
        (outcome,) = run_plans([plan], options, Policy())
        if outcome.error:
            raise BuildError(f"{package.name} could not be built again", "See --keep for its logs.")
        again = next(root / name for name in outcome.artifacts if name.endswith(package.suffix))
        if sha256_of(again) == sha256_of(package):
            return Rebuilt(True, {})
        old, new = _contents(package), _contents(again)
    states = {
        name: "missing" if name not in new else "new" if name not in old else "changed"
        for name in sorted(old | new)
        if old.get(name) != new.get(name)
    }
    return Rebuilt(False, states)


def _record_of(package: Path) -> dict[str, Any]:
    if not package.is_file():
        raise InputError(f"{package}: no such file", "Name a .conda or .tar.bz2 from dist/.")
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


def _build_with(name: str, content: str, folders: list[Path]) -> Path:
    for path in (path for folder in folders for path in sorted(folder.glob(f"{escape(name)}-*"))):
        with suppress(InputError):
            if read_json(path, "depbuild.json")[0].get("content") == content:
                return path.resolve()
    raise InputError(
        f"it was built with a build of {name} that is not in {folders[0]}",
        "Put that package beside it.",
    )


def _lay_out(package: Path, files: RecipeFiles) -> None:
    """Make a project of `info/recipe/`."""
    places = {"recipe.toml": files.own, "recipe.lock": files.lock}
    component = "info" if package.suffix == ".conda" else "pkg"
    for archive, member in stream_conda_component(package, component=component):
        name = member.name.removeprefix("info/recipe/")
        if name != member.name and member.isfile() and stays_inside(name):
            top, _, rest = name.partition("/")
            path = places.get(name) or (
                files.patches / rest if top == "patches" else files.folder / name
            )
            write_whole(path, archive.extractfile(member).read())
            os.chmod(path, member.mode & 0o755)


def _contents(package: Path) -> dict[str, tuple[str, int, float]]:
    found = {}
    for component in ("pkg", "info") if package.suffix == ".conda" else ("pkg",):
        for archive, member in stream_conda_component(package, component=component):
            content = member.linkname
            if member.isfile():
                content = hashlib.file_digest(archive.extractfile(member), "sha256").hexdigest()
            found[member.name] = (content, member.mode, member.mtime)
    return found
