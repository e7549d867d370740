"""Comparing the GPUs that two binaries run on."""

import operator
from collections.abc import Collection, Iterator, Sequence
from functools import cache, reduce
from typing import NamedTuple

from depbuild.arch.cover import all_gpus, coverage_of, linkable, service_of, unserved
from depbuild.arch.known import gpu_of
from depbuild.arch.target import Code
from depbuild.gpucode.code import GpuCode
from depbuild.gpucode.summary import summary_of


class GpuChange(NamedTuple):
    """`old` and `new` say how the GPU is served, as `depbuild inspect` does."""

    binary: str
    gpu: str
    label: str
    old: str
    new: str
    is_loss: bool
    objects: tuple[str, ...]  # those that now lack the GPU, if others have it


def all_code(objects: Sequence[GpuCode]) -> Code:
    return reduce(operator.or_, {one.code for one in objects}, Code())


def compare_gpus(
    binary: str,
    old: Sequence[GpuCode],
    new: Sequence[GpuCode],
    stranded: Collection[str],
    platform: str,
) -> Iterator[GpuChange]:
    """The worst object decides. But one that never served a GPU must not hide that others did."""
    before, after = (summary_of(side)["runs_on"] for side in (old, new))
    some_before, some_after = map(_served_by_any, (old, new))
    lost = [*unserved(before, after, platform), *unserved(some_before, some_after, platform)]
    cover = cache(coverage_of)
    for gpu in all_gpus(some_before, some_after):
        if gpu.embedded and platform != "linux-aarch64":
            continue
        was, now = service_of(gpu, before), service_of(gpu, after)
        is_loss = gpu in lost or str(gpu.capability) in stranded
        if is_loss or was != now:
            lacking = [one.member for one in new if service_of(gpu, cover(one.code)) == "none"]
            named = tuple(lacking) if is_loss and len(lacking) < len(new) else ()
            yield GpuChange(binary, str(gpu.capability), gpu.label, was, now, is_loss, named)
    # Those that are newer than our data, and that the targets alone name.
    had, has = all_code(old), all_code(new)
    for target in sorted({one.plain for one in had.targets if not gpu_of(one.capability)}):
        if not linkable(has, target) and all(one.plain != target for one in has.targets):
            was = "cubin" if any(one.plain == target for one in had.cubins) else "jit"
            yield GpuChange(binary, target.dotted, target.dotted, was, "none", True, ())


def _served_by_any(objects: Sequence[GpuCode]) -> dict[str, str]:
    code = all_code(objects)
    return coverage_of(Code(gfx=code.gfx)) | coverage_of(Code(code.cubins, code.ptx, code.lto))
