"""Making a wheel of the stage, with the same bytes every time."""

import base64
import csv
import io
import os
import re
import shutil
import time
import zipfile
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from packaging.tags import parse_tag
from packaging.version import Version

from depbuild.base import console
from depbuild.base.errors import BuildError
from depbuild.base.files import names_below, remove, sha256_of, write_whole
from depbuild.base.platforms import MACHINES, NEWEST_GLIBC
from depbuild.base.reproducible import PLACEHOLDER
from depbuild.base.settings import DEFAULT_EPOCH
from depbuild.conda.info import WHEEL_INFO
from depbuild.conda.keys import QUICK_MARK
from depbuild.package import wheel_layout, wheel_libraries
from depbuild.package.elf import dynamically_linked
from depbuild.package.materials import Materials
from depbuild.package.relocate import search
from depbuild.package.wheel_bill import add_bill
from depbuild.plan.model import Plan
from depbuild.recipe.matrix import without_combination
from depbuild.sandbox.folder import Sandbox


def make_wheel(
    plan: Plan, sandbox: Sandbox, stage: Path, placeholders: Collection[str], materials: Materials
) -> None:
    """Into `work.packages`, with the `info/` of the recipe's own package. `sandbox` is empty."""
    root, recipe = sandbox.tmp / "wheel", plan.recipe
    binaries = list(dynamically_linked(sorted(stage.rglob("*")), stage))
    is_torchs = wheel_libraries.links_torch(binaries)
    version = _version(plan, sandbox, names_torch=is_torchs or bool(recipe.matrix.torch))
    records = sorted(stage.glob("lib/python3.*/site-packages/*.dist-info"))
    if len(records) > 1:
        names = console.some(record.name for record in records)
        raise BuildError(f"one wheel cannot hold all of {names}", "Give each a recipe of its own.")
    given = records[0].name.partition("-")[0] if records else plan.files.library
    stem = f"{re.sub(r'[-_.]+', '_', given).lower()}-{version}"

    if is_python := wheel_layout.has_modules(stage):
        places = wheel_layout.lay_out_modules(stage, root, f"{stem}.data")
    else:
        places = wheel_layout.lay_out_library(stage, root, wheel_layout.module_name(given))
    _check_paths(plan, {name: places[name] for name in places.keys() & placeholders}, PLACEHOLDER)
    info = root / f"{stem}.dist-info"
    if records:
        (root / records[0].name).rename(info)
        remove(info / "INSTALLER")
    else:
        _describe(plan, info, f"cp{sandbox.toolchain.locked.python}" if is_python else "")
    tags = re.findall(r"(?m)^Tag: (\S+)", (info / "WHEEL").read_text())
    pythons = sorted({(tag.interpreter, tag.abi) for text in tags for tag in parse_tag(text)})

    def zipped(platform: str, folder: Path, compression: int) -> Path:
        lines = ["Wheel-Version: 1.0", "Generator: depbuild", "Root-Is-Purelib: false"]
        lines += [f"Build: {recipe.build_number}"] * bool(recipe.build_number)
        lines += [f"Tag: {py}-{abi}-{one}" for py, abi in pythons for one in platform.split(".")]
        write_whole(info / "WHEEL", "\n".join([*lines, ""]))
        parts = (".".join(sorted({*part})) for part in zip(*pythons, strict=True))
        build = [str(recipe.build_number)] * bool(recipe.build_number)
        wheel = folder / f"{'-'.join([stem, *build, *parts, platform])}.whl"
        _zip(root, info, wheel, plan.epoch, compression)
        return wheel

    machine, required = MACHINES[plan.platform], list(recipe.python.run_requires)
    glibc = os.confstr("CS_GNU_LIBC_VERSION") or "" if sandbox.toolchain.system else NEWEST_GLIBC
    platform = f"manylinux_{glibc.split()[-1].replace('.', '_')}_{machine}"  # objects name none
    if binaries:
        offered = wheel_libraries.offers(sandbox, is_torchs=is_torchs)
        left_out = {*offered, *(one.name for one in places.values() if ".so" in one.name)}
        left_out |= {*recipe.verify.external_libraries}
        plain = zipped(f"linux_{machine}", sandbox.tmp, zipfile.ZIP_STORED)
        repaired = wheel_libraries.repair(plain, sandbox.tmp / "repaired", sandbox, left_out)
        platform = repaired.stem.rpartition("-")[2]
        _unzip(repaired, root)
        used = wheel_libraries.connect(root, sandbox, offered)
        required += sorted(map(wheel_libraries.requirement_for, used))
        copied = {str(path.relative_to(root)): path for path in root.glob("*.libs/*")}
        _check_paths(plan, copied, str(sandbox.toolchain.environment.prefix))

    _amend_metadata(info / "METADATA", version, required, recipe.homepage)
    add_bill(materials, info, stage, places, sandbox)
    for part in (plan.work.packing / plan.package).glob("info/*"):
        if part.name in ("recipe", "depbuild.json", "index.json"):
            (info / WHEEL_INFO).mkdir(exist_ok=True)
            (shutil.copytree if part.is_dir() else shutil.copy)(part, info / WHEEL_INFO / part.name)
    zipped(platform, plan.work.packages, zipfile.ZIP_DEFLATED)


def _version(plan: Plan, sandbox: Sandbox, *, names_torch: bool) -> Version:
    """Such as 1.0+cu130torch2.14. A variant's name is a further part."""
    cuda, files = plan.recipe.cuda, plan.files
    local = f"cu{plan.toolkit.version.replace('.', '')}" if cuda else f"rocm{plan.toolkit.version}"
    for wheel in sandbox.toolchain.locked.wheels:
        if wheel.name == "torch" and names_torch:
            local += "torch{}.{}".format(*Version(wheel.version).release)
    variant = without_combination(files.suffix.removeprefix(files.toolkit))
    own = Version(plan.recipe.version)
    parts = re.findall(r"[a-z0-9]+", f"{local} {variant} {own.local or ''}")
    parts += [QUICK_MARK] if plan.request.quick else []
    return Version(f"{own.public}+{'.'.join(parts)}")


def _check_paths(plan: Plan, files: dict[str, Path], path: str) -> None:
    harmless = plan.recipe.verify.harmless_paths
    names = [name for name in sorted(files) if not any(fnmatchcase(name, one) for one in harmless)]
    if holding := [name for name in names if search(files[name], [os.fsencode(path)])[0]]:
        raise BuildError(
            f"{console.some(holding)}: holds an install prefix, which pip cannot fill in",
            "Have it find its files from its own place. If the path does no harm, list the file in "
            "verify.harmless_paths.",
        )


def _describe(plan: Plan, info: Path, python: str) -> None:
    """For a library that is no Python project. `python` is as in cp3.12, or empty for any."""
    recipe, tag = plan.recipe, python.replace(".", "")
    fields = {"Metadata-Version": "2.1", "Name": plan.files.library, "Version": "0"}
    fields |= {"Summary": recipe.summary or "", "License": recipe.license}
    lines = (f"{name}: {' '.join(text.split())}\n" for name, text in fields.items() if text)
    write_whole(info / "METADATA", "".join(lines))
    write_whole(info / "WHEEL", f"Tag: {tag or 'py3'}-{tag or 'none'}-any\n")
    if (licences := plan.work.packing / plan.package / "info/licenses").is_dir():
        shutil.copytree(licences, info / "licenses")


def _amend_metadata(
    file: Path, version: Version, required: Sequence[str], home: str | None
) -> None:
    head, *description = re.split(rb"\r?\n\r?\n", file.read_bytes(), maxsplit=1)
    lines = re.sub(rb"(?m)^Version:.*", f"Version: {version}".encode(), head, count=1).splitlines()
    lines += [f"Requires-Dist: {one}".encode() for one in required]
    if home and not re.search(rb"(?im)^(Home-page: *http|Project-URL: *home[ _-]?page *,)", head):
        lines.append(f"Project-URL: Homepage, {home}".encode())
    file.write_bytes(b"\n".join([*lines, b"", *description]))


def _zip(root: Path, info: Path, wheel: Path, epoch: int, compression: int) -> None:
    record = f"{info.name}/RECORD"
    names = sorted({*names_below(root)} - {record}, key=lambda n: (n.startswith(info.name), n))
    rows = csv.writer(listing := io.StringIO(), lineterminator="\n")
    for name in names:
        digest = base64.urlsafe_b64encode(bytes.fromhex(sha256_of(root / name))).rstrip(b"=")
        rows.writerow([name, f"sha256={digest.decode()}", (root / name).stat().st_size])
    rows.writerow([record, "", ""])
    write_whole(root / record, listing.getvalue())
    wheel.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(wheel, "w") as archive:
        for name in [*names, record]:
            status = (root / name).stat()
            entry = zipfile.ZipInfo(name, time.gmtime(max(epoch, DEFAULT_EPOCH))[:6])
            entry.external_attr = (0o100755 if status.st_mode & 0o100 else 0o100644) << 16
            entry.file_size, entry.compress_type = status.st_size, compression
            with (root / name).open("rb") as source, archive.open(entry, "w") as target:
                shutil.copyfileobj(source, target, 2**20)


def _unzip(wheel: Path, root: Path) -> None:
    remove(root)
    with zipfile.ZipFile(wheel) as archive:
        for entry in (entry for entry in archive.infolist() if not entry.is_dir()):
            os.chmod(archive.extract(entry, root), entry.external_attr >> 16 & 0o777 | 0o600)
