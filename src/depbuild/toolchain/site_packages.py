"""A toolchain's Python packages: installing them, and asking what they hold and require."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.markers import default_environment
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from depbuild.base import console
from depbuild.base.files import remove, write_whole
from depbuild.base.platforms import MACHINES
from depbuild.recipe.lock import Wheel
from depbuild.sources import pypi
from depbuild.toolchain import uv

# In the toolchain. With no Python version in its path, a GPU's code is the same for every Python.
FOLDER = "site-packages"
_START_UP = f"import site, sys; site.addsitedir(sys.prefix + '/{FOLDER}')\n"
Installed = Mapping[str, Distribution]  # by canonical name


def unpack(
    wheels: Sequence[Wheel], store: Path, python: str, indexes: Sequence[str], *, offline: bool
) -> None:
    """Each is unpacked into `store` once, and its files in a toolchain are hard links."""
    for wheel in wheels:
        if not (store / wheel.stem).is_dir():
            console.say(f"unpacking {wheel.file}")
            file = pypi.wheel(wheel.name, wheel.file, wheel.sha256, indexes, offline=offline)
            _unpack(wheel, file, store, python)


def install(wheels: Sequence[Wheel], store: Path, prefix: Path) -> None:
    for wheel in wheels:
        shutil.copytree(
            store / wheel.stem, prefix / FOLDER, copy_function=_link, dirs_exist_ok=True
        )
    for folder in folders_in(prefix)[1:]:
        write_whole(folder / "depbuild.pth", _START_UP)


def folders_in(prefix: Path) -> list[Path]:
    """The wheels' folder, and then conda's or a virtual environment's."""
    usual = prefix.glob("lib/python3.*/site-packages")
    return [prefix / FOLDER, *(folder for folder in usual if folder.parent.name != "python3.1")]


def installed_in(prefix: Path) -> Installed:
    found = distributions(path=list(map(str, folders_in(prefix))))
    return {canonicalize_name(one.name): one for one in found}


def needed_for(
    specs: Iterable[str], installed: Installed, python: str, platform: str
) -> tuple[Installed, list[str]]:
    """The installed packages that these requirements bring in, and those that none meets."""
    machine = {name: str(value) for name, value in default_environment().items()}
    machine |= {"python_version": python, "python_full_version": f"{python}.99"}
    machine["platform_machine"] = MACHINES[platform]
    needed: dict[str, Distribution] = {}
    unmet, seen = [], set()
    waiting = [(spec, "") for spec in specs]
    for spec, extra in waiting:
        # Old wheels have limits such as >=5.1.*, which installers mend in this way.
        one = Requirement(re.sub(r"([<>]=?\s*[\d.]+)\.\*", r"\1", spec))
        if one.marker and not one.marker.evaluate(machine | {"extra": extra}):
            continue
        found = installed.get(name := canonicalize_name(one.name))
        if not (found and one.specifier.contains(found.version, prereleases=True)):
            unmet.append(spec.partition(";")[0].strip())
            continue
        needed[name] = found
        for part in {"", *one.extras}:
            if (name, part) not in seen:
                seen.add((name, part))
                waiting += [(inner, part) for inner in found.requires or ()]
    return needed, list(dict.fromkeys(unmet))


def _unpack(wheel: Wheel, file: Path, store: Path, python: str) -> None:
    with tempfile.TemporaryDirectory(dir=store) as scratch:
        named, target = Path(scratch, wheel.file), Path(scratch, "target")
        named.symlink_to(file)
        uv.unpack(named, target, python)
        for note in (target / ".lock", *target.glob("*.dist-info/direct_url.json")):
            remove(note)
        for script in filter(Path.is_file, target.glob("bin/*")):  # for whichever Python is first
            text = uv.SCRIPT_START.sub(b"#!/usr/bin/env python\n", script.read_bytes())
            script.write_bytes(text)
        target.rename(store / wheel.stem)


def _link(source: str, target: str) -> None:
    if not os.path.lexists(target):  # NVIDIA's wheels share their __init__.py
        os.link(source, target)
