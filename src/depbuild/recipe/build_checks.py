"""The checks of `[build]`, `[meson]` and `[install]`."""

import re
from collections.abc import Iterator

from depbuild.recipe.mistake import Mistake, quoted, stays_inside
from depbuild.recipe.model import CMake, Meson, Recipe

OWNED_VARIABLES = {
    r"CC|CXX|CUDACXX|CUDAHOSTCXX|CUDA_HOME|CUDA_PATH": (
        'Remove it. To use your own compilers, set toolchain = "system".'
    ),
    "PATH": "Remove it, and name the programs that the build needs in requires.",
    "DESTDIR": "Remove it, and give the library {{ prefix }} as its install prefix.",
    r"DEPBUILD_\w+": "Remove it: depbuild sets these for its caches.",
}


def check_build(recipe: Recipe) -> Iterator[Mistake]:
    system = recipe.build.system
    for key, its_system, is_set in (
        ("cmake", "cmake", recipe.cmake != CMake()),
        ("meson", "meson", recipe.meson != Meson()),
        ("build.commands", "script", recipe.build.commands),
    ):
        if is_set and system != its_system:
            fix = f'Remove it, or set system = "{its_system}" in [build].'
            yield Mistake(key, f"does not go with the build system {system}", fix)
    if system == "script" and not recipe.build.commands:
        yield Mistake(
            "build.commands",
            "missing, and a script needs it",
            'For example: commands = [["make", "-j{{ jobs }}", "PREFIX={{ prefix }}", "install"]].',
        )
    yield from _check_variables(recipe.build.env)
    for folder in recipe.build.reads:
        if ";" in folder:  # CMake would take it for two as well
            fix = 'List each on its own, as in reads = ["/opt/one", "/opt/two"].'
            yield Mistake("build.reads", f"{quoted(folder)} is not one folder", fix)
        elif not folder.startswith("/") or not folder.isprintable():
            fix = 'Write its whole path, with no ~ or variable, as in reads = ["/opt/sdk"].'
            yield Mistake("build.reads", f"{quoted(folder)} is not an absolute path", fix)
    for name, value in recipe.meson.options.items():
        key = f"meson.options.{name}"
        if not re.fullmatch(r"[\w:][\w.:-]*", name, re.ASCII) or "\0" in str(value):
            yield Mistake(key, "is not a Meson option", "Write it with no -D, as in tests = false.")
        if name == "prefix":
            yield Mistake(key, "is set by depbuild", "Remove it: a package works anywhere.")
    yield from _check_install(recipe.install)


def _check_variables(variables: dict[str, str]) -> Iterator[Mistake]:
    for name, value in variables.items():
        key = f"build.env.{name}"
        if not re.fullmatch(r"(?!\d)\w+", name, re.ASCII) or "\0" in value:
            yield Mistake(key, "is not a variable", 'Write one in each line, as in OPT = "-O3".')
        for pattern, fix in OWNED_VARIABLES.items():
            if re.fullmatch(pattern, name):
                yield Mistake(key, "is set by depbuild", fix)


def _check_install(install: dict[str, tuple[str, ...]]) -> Iterator[Mistake]:
    for folder, globs in install.items():
        key = f"install.{folder}"
        if not stays_inside(f"{folder or '..'}/file"):
            yield Mistake(key, "is not a folder of the package", "Name one such as lib or include.")
        for glob in globs:
            if not stays_inside(glob) or ".." in glob.split("/"):
                yield Mistake(
                    key,
                    f"{quoted(glob)} is not inside the build folder or the source",
                    'Give its path from the top of either, such as "api/*.h".',
                )
            elif any("**" in part and part != "**" for part in glob.split("/")) or "\\" in glob:
                yield Mistake(
                    key,
                    f"{quoted(glob)} is not a glob",
                    'Put / between folders. ** stands alone, for any folders: "api/**/*.h".',
                )
