"""What a package must not hold: what would not install, or would do harm where it is installed."""

import filecmp
import os
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

from depbuild.base import console
from depbuild.base.errors import BuildError
from depbuild.package.elf import PLATFORMS, Linked, asking_for_executable_stack
from depbuild.sandbox.folder import Sandbox

# The GPU driver comes with the machine, never from conda. By library: its symbols.
DRIVER = {"libcuda.so*": "cu[A-Z]*", "libnvidia-*": "nvml*", "libnvcuvid.so*": "cuvid*"}


def check_installable(path: Path, stage: Path) -> None:
    name = str(path.relative_to(stage))
    if name in ("info", "conda-meta"):
        raise BuildError(
            f"the library installs into {name}/, which conda keeps for itself",
            f"Patch it to install those files elsewhere, such as share/{name}.",
        )
    for text in (name, os.readlink(path) if path.is_symlink() else ""):
        if (shown := os.fsencode(text).decode(errors="backslashreplace")) != text:
            raise BuildError(
                f"the library installs {shown}, whose name is not UTF-8",
                "micromamba and rattler refuse such a package. Rename the file, or leave it out.",
            )
    if not (path.is_symlink() or path.is_file() or path.is_dir()):
        raise BuildError(
            f"the library installs {name}, which is no file, folder or link",
            "A package cannot hold it. Patch the library to leave it out.",
        )


def check_binaries(
    paths: Sequence[Path], binaries: Sequence[Linked], stage: Path, sandbox: Sandbox
) -> None:
    """`paths` is all that the stage holds, as the library installed it."""

    def shown(found: Iterable[Path]) -> str:
        return console.some(sorted({str(path.relative_to(stage)) for path in found}))

    platform = sandbox.toolchain.platform
    if foreign := [one.path for one in binaries if PLATFORMS.get(one.machine) != platform]:
        raise BuildError(
            f"{shown(foreign)}: is for another processor than that of {platform}",
            "Have the library leave it out.",
        )

    files = [path for path in paths if path.is_file() and not path.is_symlink()]
    stubs = list(sandbox.toolkit_root.glob("lib*/stubs/lib*"))
    copies = [one.path for one in binaries if _is_drivers(one.soname) or _is_among(one.path, stubs)]
    copies += [path for path in paths if _is_drivers(path.name) and ".so" in path.name]
    if copies:
        raise BuildError(
            f"{shown(copies)}: is the GPU driver or a stub of the toolkit's, "
            "and would be loaded in place of the real library",
            "Patch out the rule that installs it. The driver comes with each machine.",
        )

    asking = [str(one.path.relative_to(stage)) for one in binaries if one.has_executable_stack]
    for path in files:
        members = asking_for_executable_stack(path, stage)
        asking += [f"{path.relative_to(stage)}({member})" for member in members]
    if asking:
        raise BuildError(
            f"{console.some(asking)}: asks for an executable stack, "
            "with which glibc 2.41 and later load no library",
            "The usual cause is assembly with no section .note.GNU-stack: assemble it with "
            "-Wa,--noexecstack.\nIf it is Clang's own, from -fgpu-rdc, link with "
            "-Wl,-z,noexecstack.\n"
            "The other cause is a pointer to a nested function, which needs a patch.",
        )


def check_no_clash(ours: Iterable[str], theirs: Mapping[str, Iterable[str]]) -> None:
    """`theirs` has the files of each run dependency. Installers differ on which of two wins."""
    files = {*ours}
    taken = files | _folders_of(files)
    clashes = []
    for package, listed in theirs.items():
        its = {*listed}
        # A dependency's link, such as lib64, may be where we have a folder, and the reverse.
        clashes += [f"{name} ({package})" for name in its & taken | _folders_of(its) & files]
    if clashes:
        raise BuildError(
            f"{console.some(sorted(clashes))}: is in a run dependency too, "
            "and one would overwrite the other",
            "Have the library use the dependency's file, or install its own under another name.",
        )


def check_links(paths: Iterable[str], prefix: Path) -> None:
    """In a fresh install, since a link may lead to a file of a run dependency."""
    if dangling := [path for path in sorted(paths) if not os.path.exists(prefix / path)]:
        raise BuildError(
            f"{console.some(dangling)}: a link to nothing, once the package is installed",
            "Install the file that it names, add the package that has it to run_requires, "
            "or leave the link out.",
        )


def _is_drivers(name: str) -> bool:
    return any(fnmatchcase(name, glob) for glob in DRIVER)


def _is_among(path: Path, files: Iterable[Path]) -> bool:
    return any(one.is_file() and filecmp.cmp(path, one, shallow=False) for one in files)


def _folders_of(files: Iterable[str]) -> set[str]:
    folders = map(PurePath, {os.path.dirname(name) for name in files})
    return {str(above) for folder in folders for above in (folder, *folder.parents)}
