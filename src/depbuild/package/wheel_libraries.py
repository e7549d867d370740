"""The shared libraries that a wheel needs: which are copied in, and which are other wheels'."""

import json
import os
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable
from importlib.metadata import Distribution
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from depbuild.base.errors import BuildError
from depbuild.base.files import names_below
from depbuild.base.process import output_of
from depbuild.package.contents import DRIVER
from depbuild.package.elf import Linked, dynamically_linked
from depbuild.package.needs import SITE_PACKAGES
from depbuild.package.rpath import patch_rpath
from depbuild.package.wheel_layout import installed_place
from depbuild.sandbox.folder import Sandbox
from depbuild.toolchain.cuda_parts import CudaPart, part_with_library
from depbuild.toolchain.site_packages import installed_in

_ROCMS = ("libamdhip64*", "libhip*", "libroc*", "libhsa*", "librccl*")  # come with the machine


class Offer(NamedTuple):
    package: Distribution
    file: str  # below site-packages


def manylinux_libraries() -> set[str]:
    """Those that auditwheel takes every machine to have."""
    policies = json.loads(files("auditwheel").joinpath("policy/manylinux-policy.json").read_bytes())
    return {name for policy in policies for name in policy["lib_whitelist"]}


def links_torch(binaries: Iterable[Linked]) -> bool:
    return any(name.startswith(("libtorch", "libc10")) for one in binaries for name in one.needed)


def offers(sandbox: Sandbox, *, is_torchs: bool) -> dict[str, Offer]:
    """By name, the libraries of the locked wheels that count before conda's."""
    found = {}
    for name, package in sorted(installed_in(sandbox.prefix).items()):
        is_preferred = name.startswith(("nvidia-", "cutensor")) or (name == "torch" and is_torchs)
        for file in (file for file in package.files or () if ".so" in file.name):
            if is_preferred or not (sandbox.prefix / "lib" / file.name).exists():
                found[file.name] = Offer(package, str(file))
    return found


def repair(wheel: Path, into: Path, sandbox: Sandbox, left_out: Collection[str]) -> Path:
    """auditwheel copies in the libraries that machines lack, and gives the manylinux tag."""
    nvidias = (path.name for path in sandbox.prefix.glob("lib/*.so*") if _part_of(path.name))
    searched = [sandbox.prefix / "lib", sandbox.sysroot / "lib64", sandbox.sysroot / "usr/lib64"]
    command: list[str | Path] = [sys.executable, "-P", "-m", "auditwheel", "repair", wheel]
    command += ["-w", into, "-z0", "--disable-isa-ext-check"]
    command += [f"--exclude={one}" for one in sorted({*left_out, *nvidias, *DRIVER, *_ROCMS})]
    env = {name: sandbox.environment()[name] for name in ("PATH", "TMPDIR", "SOURCE_DATE_EPOCH")}
    if sandbox.toolchain.system:
        env["AUDITWHEEL_LD_LIBRARY_PATH"] = f"{searched[0]}:{sandbox.system_libraries}"
    else:
        command.append(f"--ldpaths={os.pathsep.join(map(str, searched))}")
    try:
        output_of(command, env=env)
    except BuildError as error:
        raise BuildError(
            "auditwheel cannot make a manylinux wheel of these files",
            f"{error.fix.splitlines()[-1]}\nIf a library is missing, add its package to requires.",
        ) from None
    return next(into.iterdir())


def connect(root: Path, sandbox: Sandbox, offered: dict[str, Offer]) -> list[Distribution]:
    """Give each binary the RPATH that it needs once installed. Returns the wheels that it uses."""
    python = sandbox.toolchain.locked.python
    homes = defaultdict(list)
    for name in names_below(root):
        homes[os.path.basename(name)].append(os.path.dirname(installed_place(name, python)))
    own_folders, used = {folder for folders in homes.values() for folder in folders}, {}
    for binary in list(dynamically_linked(sorted(root.rglob("*")), root)):
        here = os.path.dirname(installed_place(str(binary.path.relative_to(root)), python))
        given = (os.path.normpath(entry.replace("$ORIGIN", here)) for entry in binary.rpath)
        folders = [one for one in given if one in own_folders or SITE_PACKAGES.match(one)]
        for name in binary.needed:
            if homes[name] and {*folders}.isdisjoint(homes[name]):
                folders.append(min(homes[name], key=lambda one: len(os.path.relpath(one, here))))
            elif not homes[name] and (offer := offered.get(name)):
                folders.append(os.path.dirname(installed_place(offer.file, python)))
                used[offer.package.name] = offer.package
            elif not homes[name] and (part := _part_of(name)):
                raise BuildError(
                    f"{binary.path.name} needs {name}, which none of the locked wheels has",
                    f"Add NVIDIA's wheel of it, {part.wheel}, to python.requires. Before CUDA 13, "
                    "its name ends in -cu12 or -cu11.",
                )
        entries = (f"$ORIGIN/{os.path.relpath(one, here)}".removesuffix("/.") for one in folders)
        patch_rpath(binary, ":".join(dict.fromkeys(entries)), sandbox.program("patchelf"))
    return list(used.values())


def requirement_for(package: Distribution) -> str:
    """PyTorch promises no ABI from one release to the next. Others keep it for a major version."""
    if package.name == "torch":
        return f"torch=={package.version}"
    major, minor, *_ = *map(int, re.findall(r"\d+", package.version)), 0
    return f"{package.name}>={major}.{minor},<{major + 1}"


def _part_of(library: str) -> CudaPart | None:
    part = part_with_library(library.removeprefix("lib").partition(".so")[0])
    return part if part and part.wheel else None
