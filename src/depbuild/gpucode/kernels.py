"""The kernels of a binary, with what each takes on each target. This needs no cuobjdump."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from depbuild.arch.target import Code, Target
from depbuild.base.errors import InputError
from depbuild.base.process import end_if_stopping
from depbuild.base.span import Damaged, Span
from depbuild.gpucode.code import GpuCode
from depbuild.gpucode.cubin import Cubin, Resources, read_cubin
from depbuild.gpucode.dump import DEFINITION, Dump
from depbuild.gpucode.fatbins import KINDS, stored_images
from depbuild.gpucode.files import binary_files
from depbuild.gpucode.loose import LooseCode
from depbuild.gpucode.names import stable_name
from depbuild.gpucode.read import code_in, objects_in

Cubins = list[tuple[Target, Cubin]]
_PTX_KERNEL = re.compile(r"^(?:\.(?:visible|weak) +)?\.entry +([\w$]+)", re.M)


@dataclass(frozen=True, slots=True)
class Kernel:
    """One object's copy of a kernel."""

    symbol: str  # as the driver knows it
    name: str  # demangled, and the same in every build
    source: str  # its object or source file, if the binary tells
    siblings: int  # a hash of the names of that object's kernels, which tells it in any case
    resources: Mapping[Target, Resources]  # for each cubin
    portable: Code  # that object's PTX and IR


def kernels_in(path: Path) -> list[Kernel]:
    """Those for NVIDIA's GPUs in a binary, package, wheel or folder."""
    kernels = []
    for name, file in binary_files(path, lambda _: True):
        try:
            kernels += code_and_kernels(Span.whole(file), name)[1] if file else []
        except Damaged as error:
            cause = f"{name}: cannot read its GPU code: {error}"
            raise InputError(cause, error.fix or "Download or build it again.") from None
    return kernels


def code_and_kernels(content: Span, name: str) -> tuple[list[GpuCode], list[Kernel]]:
    """The code is what `binaries_in` finds, but its targets are those that the headers name."""
    objects = objects_in(content, name)
    dumps, kernels = {}, list[Kernel]()
    for container, _, (_, *member) in objects:
        for fatbin in container.fatbins:
            dumps[fatbin.span], cubins, in_ptx = _read_fatbin(fatbin.span)
            if not fatbin.linked_away:
                code = dumps[fatbin.span].code
                source = "".join(member) or fatbin.stem or ""
                kernels += kernels_of(cubins, source, Code(ptx=code.ptx, lto=code.lto), in_ptx)
    kernels += kernels_of(cubins_of(one for its, _, _ in objects for one in its.loose))
    return code_in(content, name, objects, dumps), kernels


def cubins_of(pieces: Iterable[LooseCode]) -> Cubins:
    return [(t, read_cubin(one.span.read(), t)) for one in pieces for t in one.code.cubins]


def kernels_of(
    cubins: Cubins, source: str = "", portable: Code | None = None, in_ptx: Iterable[str] = ()
) -> Iterator[Kernel]:
    """Of cubins that stand in for each other. A symbol that a target has twice is two kernels."""
    found: dict[str, list[dict[Target, Resources]]] = {symbol: [{}] for symbol in in_ptx}
    for target, cubin in cubins:
        for symbol, resources in cubin.kernels.items():
            copies = found.setdefault(symbol, [])
            if (copy := next((one for one in copies if target not in one), None)) is None:
                copies.append(copy := {})
            copy[target] = resources
    names = {symbol: stable_name(symbol) for symbol in found}
    siblings, portable = hash(frozenset(names.values())), portable or Code()
    for symbol, copies in found.items():
        yield from (Kernel(symbol, names[symbol], source, siblings, c, portable) for c in copies)


def _read_fatbin(fatbin: Span) -> tuple[Dump, Cubins, list[str]]:
    """The last are the kernels of its PTX, which is read only if the cubins define nothing."""
    targets: defaultdict[str | None, list[Target]] = defaultdict(list)
    cubins, ptx = [], []
    for kind, target, read in stored_images(fatbin):
        end_if_stopping()
        targets[kind].append(target)
        if kind == "elf":
            cubins.append((target, read_cubin(read(), target)))
        elif kind == "ptx":
            ptx.append(read)
    is_empty = all(cubin.is_empty for _, cubin in cubins)
    in_ptx = []
    for text in (read().decode("latin-1") for read in (ptx if is_empty else ())):
        in_ptx += _PTX_KERNEL.findall(text)
        is_empty &= not DEFINITION.search(text)
    code = Code.of(*(targets.get(kind, ()) for kind in KINDS.values()))
    if targets and not code:
        raise Damaged("a fat binary has no cubin, PTX or LTO IR, but code of another kind")
    return Dump(code, None, is_empty and targets.keys() <= {"elf", "ptx"}), cubins, in_ptx
