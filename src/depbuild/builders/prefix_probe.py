"""Asking the compiler whether code depends on the length of the install prefix.

A std::string, a string_view, sizeof, and a strlen or strcat that was optimised away all do. So each
source that holds the prefix is compiled twice more, with two lengths, and the objects are compared.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from depbuild.base import elf
from depbuild.base.errors import BuildError
from depbuild.base.nvcc_flags import COMPILE
from depbuild.base.prefix import strings_in
from depbuild.base.process import output_of
from depbuild.base.reproducible import PLACEHOLDER
from depbuild.base.span import Span
from depbuild.compiler import protocol
from depbuild.compiler.command import Command, without_option
from depbuild.compiler.events import read_prefix_notes
from depbuild.package.prefix_strings import PrefixStrings
from depbuild.sandbox.folder import Sandbox

_PLACEHOLDER = PLACEHOLDER.encode()
_SHAPE_CODE = ("-O", "-std", "-f", "-m")
_IS_CODE = 4


def prefix_strings(sandbox: Sandbox, env: Mapping[str, str]) -> PrefixStrings:
    found, env = PrefixStrings(), {**env, protocol.INSIDE: "1"}
    prefix = os.fsencode(sandbox.install_prefix)
    for archive in sandbox.prefix.rglob("*.[ao]") if sandbox.toolchain.own else ():
        if not archive.is_symlink():  # the project's own, which passed in their own builds
            found.add(strings_in(archive, prefix))
    for cwd, words, strings in read_prefix_notes(str(sandbox.root)):
        command = Command(words, cwd)
        with suppress(BuildError):  # its strings then stay unknown
            probes = (_Probe(command, source, sandbox, env) for source in command.sources)
            if holding := [probe for probe in probes if _PLACEHOLDER in probe.text]:
                fixed = [probe.source for probe in holding if probe.needs_length()]
                found.add(strings, os.path.basename(fixed[0]) if fixed else "")
    return found


class _Probe:
    """The host code of one source, preprocessed."""

    def __init__(
        self, command: Command, source: str, sandbox: Sandbox, env: Mapping[str, str]
    ) -> None:
        self.source, self._sandbox, self._env = source, sandbox, env
        self._file = sandbox.tmp / "prefix-probe.ii"
        left_out = {*COMPILE, *command.sources} - {source}
        words = [word for word in without_option(command.words, "-o") if word not in left_out]
        is_cuda = command.is_nvcc and (source.endswith(".cu") or "cu" in words)
        words += ["-cuda"] + ["-rdc=true"] * ("-dc" in command.words) if is_cuda else ["-E"]
        output_of([*words, "-o", self._file], cwd=Path(command.cwd), env=env)
        self.text = self._file.read_bytes()
        for prefix in (os.fsencode(sandbox.install_prefix), _PLACEHOLDER):
            in_parts = b'(?:" ")?'.join(re.escape(bytes([byte])) for byte in prefix)  # nvcc cuts it
            self.text = re.sub(in_parts, _PLACEHOLDER, self.text)

        is_c = source.endswith(".c") and not (is_cuda or "++" in os.path.basename(words[0]))
        flags = [word for word in words[1:] if word.startswith(_SHAPE_CODE)]
        if command.is_nvcc:
            flags = ["-O2", "-fPIC", *(flag for flag in flags if flag.startswith("-std="))]
        language = "cpp-output" if is_c else "c++-cpp-output"
        self._flags = [*flags, "-g0", "-fno-lto", "-fdata-sections", "-w", "-c", "-x", language]

    def needs_length(self) -> bool:
        objects, made = [], self._file.with_suffix(".o")
        for prefix in (_PLACEHOLDER, _PLACEHOLDER[:-64]):  # with one alignment
            self._file.write_bytes(self.text.replace(_PLACEHOLDER, prefix))
            output_of([self._sandbox.real_cc, *self._flags, self._file, "-o", made], env=self._env)
            objects.append(_without(prefix, made))
        return objects[0] != objects[1]


def _without(prefix: bytes, object_file: Path) -> list[bytes]:
    """Its code, and its data less the prefix and any padding."""
    parts = []
    with object_file.open("rb") as file, elf.opened(Span.whole(file)) as content:
        for section in content.iter_sections("SHT_PROGBITS"):
            part = elf.body(section).read()
            is_code = section["sh_flags"] & _IS_CODE
            parts.append(part if is_code else part.replace(prefix, b"").replace(b"\0", b""))
    return parts
