"""Edits to build files, for what no setting can undo. A draft makes them with sed, in `prepare`."""

import re
from collections.abc import Sequence

from depbuild.patching.model import FileContent
from depbuild.scaffold.guess.source_files import SourceFiles

Edit = tuple[str, str]  # a pattern that Python and `sed -E` read alike, and its replacement

PORTABLE: Edit = ("-march=native", "-mtune=generic")
# Only from glibc 2.34 on are these a part of libc, and a toolchain has an older one.
RUNTIME_NEEDS = "-ldl -lrt -lpthread"
WHOLE_RUNTIME: Edit = ("-lcudart_static", f"-lcudart_static {RUNTIME_NEEDS}")
# conda-forge has no static Boost, and a plain set() hides any value that the recipe gives.
SHARED_BOOST: Edit = (r"(set|SET) *\( *Boost_USE_STATIC_LIBS ", "set(UNUSED_STATIC_BOOST ")
# CMake itself stops at these, where force_archs does not reach.
NO_OWN_TARGETS: tuple[Edit, ...] = (
    (r"(set|SET) *\( *CMAKE_CUDA_ARCHITECTURES ", "set(UNUSED "),
    ('CUDA_ARCHITECTURES +"?native"?', "CUDA_ARCHITECTURES OFF"),
)
_BUILD_FILE = re.compile(r"(CMakeLists\.txt|meson\.build|[mM]akefile|\.cmake|\.mk|\.inc)$")


def edited(files: SourceFiles, edits: Sequence[Edit]) -> dict[str, FileContent]:
    contents = {}
    for path in (path for edit in edits for path in _files_with(files, edit)):
        data = (files.root / path).read_bytes()
        for old, new in edits:
            data = re.sub(old.encode(), new.encode(), data)
        contents[path] = FileContent(data, False)
    return contents


def sed_commands(files: SourceFiles, edits: Sequence[Edit]) -> list[list[str]]:
    found = ((edit, _files_with(files, edit)) for edit in edits)
    return [
        ["sed", "-Ei", f"s/{old}/{new}/g", "--", *paths] for (old, new), paths in found if paths
    ]


def _files_with(files: SourceFiles, edit: Edit) -> list[str]:
    paths = filter(_BUILD_FILE.search, files.paths)
    return [path for path in paths if re.search(edit[0], files.text(path))]
