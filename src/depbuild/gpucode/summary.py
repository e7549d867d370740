"""What a set of objects amounts to."""

import operator
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

from depbuild.arch.cover import SERVICE, coverage, min_driver, once_linked
from depbuild.arch.target import Code
from depbuild.gpucode.check import Expectation
from depbuild.gpucode.code import GpuCode


def summary(
    found: Sequence[GpuCode], expected: Expectation | None = None, *, cuda: str | None = None
) -> dict[str, Any]:
    """A JSON document. `cubins` and `ptx` are what every object has, and in `runs_on` a GPU is
    only as well served as by its worst object. Objects that `expected` excepts count in neither.
    LTO IR counts as the cubins that `expected` wants of it; without that, it is listed as it is.
    """
    cuda = cuda or (expected.cuda if expected else None)
    groups: dict[tuple[Code, bool], list[str]] = {}
    for one in found:
        exception = expected.exception_of(one) if expected else None
        code = once_linked(one.code, exception or expected.code) if expected else one.code
        groups.setdefault((code, bool(exception)), []).append(one.member)
    counted = [code for code, is_exception in groups if not is_exception]
    counted = counted or [code for code, _ in groups] or [Code()]
    covers = [_cover(code, cuda) for code in counted]
    return {
        **_listed(reduce(operator.and_, counted)),
        "runs_on": {gpu: _worst(cover[gpu] for cover in covers) for gpu in covers[0]},
        "min_driver": min_driver(cuda) if cuda else None,
        "objects": len(found),
        "groups": [
            {**_listed(code), "exception": is_exception, "members": members}
            for (code, is_exception), members in sorted(groups.items(), key=lambda g: -len(g[1]))
        ],
    }


def _cover(code: Code, cuda: str | None) -> dict[str, str]:
    from_ir = coverage((), code.lto)  # IR reaches the GPUs that PTX would
    return {
        gpu: "link" if service != "cubin" and from_ir[gpu] != "none" else service
        for gpu, service in coverage(code.cubins, code.ptx, cuda).items()
    }


def _listed(code: Code) -> dict[str, list[str]]:
    return {
        "cubins": [str(target) for target in sorted(code.cubins)],
        "ptx": [str(target) for target in sorted(code.ptx)],
        "lto": [str(target) for target in sorted(code.lto)],
    }


def _worst(services: Iterable[str]) -> str:
    return min(services, key=SERVICE.index)
