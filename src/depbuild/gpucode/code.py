"""The GPU code of one object."""

from dataclasses import dataclass

from depbuild.arch.target import Code

SOURCE_EXTENSIONS = (".cu", ".hip", ".cpp", ".cc", ".cxx", ".c")


@dataclass(frozen=True)
class GpuCode:
    """An object file, an archive's member, or one source file's part of a linked file.

    `names` are the base names that an exception's globs are tried on. A stripped library
    does not say where its parts came from; those are `anonymous`. `linked_away` marks
    relocatable code in a linked file, and LTO IR in an archive that holds its device link:
    its cubins are those that the device linker could make from it.
    """

    member: str
    code: Code
    names: tuple[str, ...] = ()
    anonymous: bool = False
    linked_away: bool = False
