"""Where each file of the stage goes in a wheel, and where an installer then puts it."""

import keyword
import os
import re
import shutil
import sys
from collections.abc import Collection, Mapping
from importlib.metadata import PathDistribution
from pathlib import Path

from depbuild.base.files import names_below, write_whole
from depbuild.package.elf import Linked, dynamically_linked
from depbuild.package.needs import SITE_PACKAGES
from depbuild.toolchain.uv import SCRIPT_START

_MODULE = '''"""Where the files of this library are."""

import ctypes
from pathlib import Path

prefix = Path(__file__).parent  # for CMAKE_PREFIX_PATH
bin_dir = prefix / "bin"
include_dir = prefix / "include"
lib_dir = prefix / "lib"
libraries = [prefix / name for name in {libraries!r}]


def load():
    """Load the shared libraries, so that whatever links them finds them. Returns their handles."""
    return [ctypes.CDLL(str(library)) for library in libraries]
'''


def module_name(library: str) -> str:
    name = re.sub(r"\W", "_", library)
    is_taken = keyword.iskeyword(name) or name in sys.stdlib_module_names
    return f"lib{name}" if is_taken or not name.isidentifier() else name


def has_modules(stage: Path) -> bool:
    return any(map(SITE_PACKAGES.match, names_below(stage)))


def lay_out_library(stage: Path, root: Path, module: str) -> dict[str, Path]:
    """The whole prefix goes into one module. Returns each staged file's place."""
    places = {name: root / module / name for name in _files_of(stage)}
    binaries = _binaries(stage, places)
    aliases = {  # each library is there once, under the name that the loader asks for
        name: one.soname
        for name, one in binaries.items()
        if binaries.get(own := os.path.join(os.path.dirname(name), one.soname)) == one
        if name != own and os.path.basename(name).startswith("lib")
    }
    _copy(stage, places, aliases)
    in_lib = sorted(
        n for n in binaries.keys() - aliases if re.fullmatch(r"lib(64)?/[^/]*\.so.*", n)
    )
    write_whole(root / module / "__init__.py", _MODULE.format(libraries=in_lib))
    return places


def lay_out_modules(stage: Path, root: Path, data: str) -> dict[str, Path]:
    """`data` names the wheel's folder for all that lies outside site-packages."""
    records = list(stage.glob("lib/python3.*/site-packages/*.dist-info"))
    points = (point for record in records for point in PathDistribution(record).entry_points)
    made = {f"bin/{one.name}" for one in points if one.group in ("console_scripts", "gui_scripts")}
    places = {}
    for name in _files_of(stage):
        if found := SITE_PACKAGES.match(name):
            places[name] = root / name[found.end() :]
        elif name.startswith("bin/"):
            places[name] = root / data / "scripts" / name.removeprefix("bin/")
        else:
            places[name] = root / data / "data" / name
    places = {n: place for n, place in places.items() if n not in made and "/__pycache__/" not in n}
    binaries = _binaries(stage, places)
    needed = {name for one in binaries.values() for name in one.needed}
    for name in binaries if records else ():  # a project's wheel had no links, so these are ours
        if (stage / name).is_symlink() and os.path.basename(name) not in needed:
            del places[name]
    _copy(stage, places, {})  # Python code may load a library by any of its names
    for script in filter(Path.is_file, root.glob(f"{data}/scripts/*")):
        script.write_bytes(SCRIPT_START.sub(b"#!python\n", script.read_bytes()))
    return places


def installed_place(name: str, python: str) -> str:
    """From a name in a wheel to its path in a virtual environment."""
    top, _, rest = name.partition("/")
    scheme, _, inner = rest.partition("/")
    if top.endswith(".data"):
        return f"bin/{inner}" if scheme == "scripts" else inner
    return f"lib/python{python}/site-packages/{name}"


def _files_of(stage: Path) -> list[str]:
    """A wheel has no links, so a link to a folder stands for that folder's files."""
    names = []
    for name in names_below(stage):
        real = (stage / name).resolve()
        if real.is_file():
            names.append(name)
        elif real.is_dir() and not (stage / name).is_relative_to(real):
            names += [f"{name}/{one}" for one in names_below(real) if (real / one).is_file()]
    return names


def _copy(stage: Path, places: dict[str, Path], aliases: Mapping[str, str]) -> None:
    """An alias becomes a linker script that names the SONAME, as glibc's libc.so is."""
    for name, place in places.items():
        place.parent.mkdir(parents=True, exist_ok=True)
        if name in aliases:
            place.write_text(f'INPUT("{aliases[name]}")\n')
        else:
            shutil.copy(stage / name, place)


def _binaries(stage: Path, names: Collection[str]) -> dict[str, Linked]:
    """By each of their names."""
    real = {name: (stage / name).resolve() for name in names}
    found = {one.path: one for one in dynamically_linked({*real.values()}, stage)}
    return {name: found[path] for name, path in real.items() if path in found}
