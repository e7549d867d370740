"""Letting a package's binaries find each other and their dependencies, wherever it is put."""

import os
import re
from collections import defaultdict
from pathlib import Path

from depbuild.base.process import output_of
from depbuild.package.elf import Linked, dynamically_linked
from depbuild.sandbox.folder import Sandbox

_ORIGIN = re.compile(r"^\$(ORIGIN|\{ORIGIN\})")


def set_rpaths(paths: list[Path], stage: Path, sandbox: Sandbox) -> None:
    """`paths` is all that the stage holds."""
    patchelf = sandbox.program("patchelf")
    binaries = list(dynamically_linked(paths))
    homes = defaultdict(list)  # by a file's name, the folders that have one
    for path in [*paths, *filter(None, map(_link_by_soname, binaries))]:
        homes[path.name].append(path.parent)
    for binary in binaries:
        # A library with no SONAME is recorded by the path that the linker was given.
        for name in (name for name in binary.needed if "/" in name):
            output_of([patchelf, "--replace-needed", name, os.path.basename(name), binary.path])
        entries = _entries(binary, homes, stage, sandbox.install_prefix)
        output_of([patchelf, "--force-rpath", "--set-rpath", ":".join(entries), binary.path])


def _link_by_soname(binary: Linked) -> Path | None:
    """What links a library asks for it by this name. Some leave the link for ldconfig to make."""
    link = binary.path.parent / os.path.basename(binary.soname or binary.path.name)
    if os.path.lexists(link) or not binary.path.name.startswith("lib"):
        return None
    link.symlink_to(binary.path.name)
    return link


def _entries(binary: Linked, homes: dict[str, list[Path]], stage: Path, prefix: Path) -> list[str]:
    here = binary.path.parent
    folders = []
    for entry in binary.rpath:
        if _ORIGIN.match(entry):
            folders.append(Path(os.path.normpath(here / _ORIGIN.sub(".", entry))))
        elif Path(os.path.normpath(entry)).is_relative_to(prefix):
            folders.append(stage / os.path.relpath(entry, prefix))
    folders = [folder for folder in (*folders, stage / "lib") if folder.is_relative_to(stage)]
    for name in map(os.path.basename, binary.needed):
        if homes[name] and {*folders}.isdisjoint(homes[name]):
            nearest = min(homes[name], key=lambda home: os.path.relpath(home, here).count(".."))
            folders.append(nearest)
    relative = (f"$ORIGIN/{os.path.relpath(folder, here)}".removesuffix("/.") for folder in folders)
    return list(dict.fromkeys(relative))
