"""What a set of objects amounts to."""

import operator
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

from depbuild.arch.cover import SERVICE, coverage, min_driver
from depbuild.arch.target import Code
from depbuild.gpucode.check import Expectation
from depbuild.gpucode.code import GpuCode


def summary(
    found: Sequence[GpuCode], expected: Expectation | None = None, *, cuda: str | None = None
) -> dict[str, Any]:
    """A JSON document. `cubins` and `ptx` are what every object has, and in `runs_on` a GPU is
    only as well served as by its worst object. Objects that `expected` excepts count in neither.
    """
    cuda = cuda or (expected.cuda if expected else None)
    groups: dict[tuple[Code, bool], list[str]] = {}
    for one in found:
        is_exception = bool(expected and expected.exception_of(one))
        groups.setdefault((one.code, is_exception), []).append(one.member)
    counted = [code for code, is_exception in groups if not is_exception]
    counted = counted or [code for code, _ in groups] or [Code()]
    covers = [coverage(code.cubins, code.ptx, cuda) for code in counted]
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


def _listed(code: Code) -> dict[str, list[str]]:
    return {
        "cubins": [str(target) for target in sorted(code.cubins)],
        "ptx": [str(target) for target in sorted(code.ptx)],
    }


def _worst(services: Iterable[str]) -> str:
    return min(services, key=SERVICE.index)
