"""nvcc's last step, cut so that a new list of targets only runs the assembler again.

The host compiler gets the GPU code as numbers in a header. With those replaced by the name of the
fat binary, the assembly text that it makes no longer depends on the targets, and can be cached.
"""

import os
import re
import shlex
from contextlib import suppress

from depbuild.compiler.command import Command
from depbuild.compiler.nvcc.dryrun import NvccStep
from depbuild.compiler.nvcc.tools import Tools, beyond_files
from depbuild.compiler.spawn import Ran, content_of, together, write_file

_DATA = re.compile(rb'(?:"\.quad [^\n]*\n)+')
_LENGTH = re.compile(rb"(?<=fatbinData\[)\d+(?=\])")
# With these the object is more than its assembly text, or knows the GPU code's length.
_WHOLE = ("-g", "-flto", "-mcmodel", "-fsanitize", "-frecord-gcc-switches")


def copy_stubs(stubs: dict[str, str]) -> None:
    """A stub's line markers name itself, or the stub of the target whose PTX it shares."""
    for made, wanted in stubs.items():
        if os.path.exists(made):
            name = re.escape(os.fsencode(os.path.basename(wanted)))
            write_file(wanted, re.sub(rb"compute_\w+\.(?=%s)" % name, b"", content_of(made)))


def can_be_cut(command: Command, step: NvccStep, folder: str) -> bool:
    return (
        command.is_cacheable
        and not os.path.isabs(command.words[0])  # the system's compiler need not be GCC
        and re.fullmatch(r"[ !#-\[\]-~]*", folder) is not None  # it goes into two kinds of quotes
        and step.is_host_compile
        and "-c" in step.words
        and bool(step.files_in(folder))
        and not any(word.startswith(_WHOLE) for word in step.words)
    )


def run_in_parts(step: NvccStep, tools: Tools) -> Ran:
    if not _name_the_fat_binary(tools.folder):
        return tools.run(step)
    (source,) = step.files_in(tools.folder)
    text, output = f"{tools.folder}/host.i", step.output
    # GCC names its other files, such as a profile, after its output less the ending.
    stem, ending = os.path.splitext(output)
    assembly = f"{stem}.{ending[1:]}-assembly"

    def variant(changes: dict[str | None, str]) -> NvccStep:
        return NvccStep(shlex.join(changes.get(word, word) for word in step.words))

    parts = [tools.run(variant({"-c": "-E", output: text}))]
    if not parts[-1].status:
        # The text says all that the macros for the targets could.
        words = [word for word in step.words if not word.startswith("-D__CUDA_ARCH")]
        compiling = variant({"-c": "-S", output: assembly})
        ran = tools.cached(compiling, words, [text], [assembly])
        parts = [parts[-1].silenced(), ran]
    if not parts[-1].status:
        parts.append(tools.run(variant({"c++": "assembler", source: assembly})))
    with suppress(FileNotFoundError):
        os.unlink(assembly)
    ran = together(parts)
    return ran._replace(notes=beyond_files(ran.notes, os.getcwd(), [assembly]))


def _name_the_fat_binary(folder: str) -> bool:
    """False, and nothing is changed, if the header is not as we know it."""
    headers = [f"{folder}/{name}" for name in os.listdir(folder) if name.endswith(".fatbin.c")]
    if len(headers) != 1 or not os.path.isfile(binary := headers[0].removesuffix(".c")):
        return False
    include = os.fsencode(f'".incbin \\"{binary}\\"\\n"\n')
    text, count = _DATA.subn(lambda _: include, content_of(headers[0]))
    if count != 1 or [8 * int(n) for n in _LENGTH.findall(text)] != [os.path.getsize(binary)]:
        return False
    write_file(headers[0], _LENGTH.sub(b"", text))
    return True
