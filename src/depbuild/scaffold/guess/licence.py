"""A source's licence, as an SPDX expression, and the file that holds its text."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from depbuild.scaffold.guess.metadata import package_info, python_project
from depbuild.scaffold.guess.source_files import SourceFiles

_NAMES = ("license", "licence", "copying", "copyright", "unlicense")
_TAG = re.compile(r"SPDX-License-Identifier:([\w .+()-]{1,200})")
_OLD_GNU = re.compile(r"(GPL-\d\.\d)(\+?)(?![\w-])")
# Patterns for a text in lower case, with one space for all that is not a letter or digit.
_BSD = "redistribution and use in source and binary forms"
_PHRASES = {
    "AGPL-3.0-only": "gnu affero general public license version 3",
    "LGPL-3.0-only": "gnu lesser general public license version 3",
    "LGPL-2.1-only": "gnu lesser general public license version 2 1",
    "GPL-3.0-only": "gnu general public license version 3",
    "GPL-2.0-only": "gnu general public license version 2",
    "Apache-2.0 WITH LLVM-exception": "apache license v2 0 with llvm exceptions",
    "Apache-2.0": "apache license version 2 0",
    "MPL-2.0": "mozilla public license (version|v) 2 0",
    "BSL-1.0": "boost software license version 1 0",
    "CECILL-2.1": "cecill free software license agreement version 2 1",
    "NCSA": "permission is hereby granted free of charge.{0,150} to deal with the software",
    "MIT": "permission is hereby granted free of charge.{0,700} shall be included in all copies",
    "BSD-4-Clause": f"{_BSD}.{{0,800}} all advertising materials",
    "BSD-3-Clause": f"{_BSD}.{{0,1000}} endorse or promote",
    "BSD-2-Clause": f"{_BSD}.{{0,500}} provided with the distribution this software is provided",
    "ISC": "permission to use copy modify and or distribute this software.{0,90} provided that",
    "Zlib": "altered source versions must be plainly marked as such",
    "Unlicense": "this is free and unencumbered software released into the public domain",
}
# Only those that name one licence: "BSD License" does not.
_CLASSIFIERS = {
    "MIT License": "MIT",
    "Apache Software License": "Apache-2.0",
    "(GPLv2+)": "GPL-2.0-or-later",
    "(GPLv3+)": "GPL-3.0-or-later",
    "(LGPLv3+)": "LGPL-3.0-or-later",
    "(AGPLv3+)": "AGPL-3.0-or-later",
    "(GPLv2)": "GPL-2.0-only",
    "(GPLv3)": "GPL-3.0-only",
    "(LGPLv3)": "LGPL-3.0-only",
    "(MPL 2.0)": "MPL-2.0",
    "(CeCILL-2.1)": "CECILL-2.1",
}


def licence_files(files: SourceFiles, folder: str) -> list[str]:
    """Those at the top, else those where the build starts, else what the metadata names."""
    for start in ("", folder):
        paths = [path for path in files.paths if posixpath.dirname(path) == start]
        if named := [
            path
            for kind in _NAMES
            for path in sorted(paths, key=lambda path: (len(path), path))
            if re.fullmatch(rf"{kind}([-._][\w.+-]*)?", posixpath.basename(path), re.IGNORECASE)
        ]:
            return named
    listed = map(str, package_info(files).get_all("License-File", []))
    return [path for path in listed if path in files.paths]


def licence_of(files: SourceFiles, licence_file: str) -> tuple[str, str] | None:
    """The expression, and where it is from."""
    for said, why in _statements(files, licence_file):
        if isinstance(said, str) and len(said) < 200:
            with suppress(InvalidLicenseExpression):
                return _OLD_GNU.sub(_modern_name, canonicalize_license_expression(said)), why
    return None


def _modern_name(old: re.Match[str]) -> str:
    return old[1] + ("-or-later" if old[2] else "-only")


def _statements(files: SourceFiles, licence_file: str) -> Iterator[tuple[object, str]]:
    info, stated = package_info(files), python_project(files).get("license")
    yield info["License-Expression"], "PKG-INFO says so"
    yield stated.get("text") if isinstance(stated, dict) else stated, "pyproject.toml says so"
    yield info["License"], "PKG-INFO says so"
    classifiers = [str(one) for one in info.get_all("Classifier", []) if "License ::" in str(one)]
    for ending, expression in _CLASSIFIERS.items():
        if len(classifiers) == 1 and classifiers[0].endswith(ending):
            yield expression, "PKG-INFO's classifier"
    for path in (licence_file, "CMakeLists.txt", "meson.build", "Makefile"):
        if tag := _TAG.search(files.text(path)[:2000]):
            yield tag[1].strip(" -"), f"the SPDX tag in {path}"
    # The licences of bundled code follow the library's own, so the first one counts.
    words = re.sub(r"[^a-z0-9]+", " ", files.text(licence_file)[:20_000].lower())
    starts = {name: at.start() for name, text in _PHRASES.items() if (at := re.search(text, words))}
    if starts:
        yield min(starts, key=starts.__getitem__), f"the wording of {licence_file}"
