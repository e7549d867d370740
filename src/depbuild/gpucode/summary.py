"""What a set of objects amounts to."""

import operator
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from typing import Any

from depbuild.arch.cover import coverage_of, min_driver, once_linked, worst
from depbuild.arch.target import Code
from depbuild.gpucode.check import Expectation
from depbuild.gpucode.code import GpuCode


def summary_of(
    found: Sequence[GpuCode], expected: Expectation | None = None, *, cuda: str | None = None
) -> dict[str, Any]:
    """A JSON document. `cubins`, `ptx` and `gfx` are what every object of that vendor has, and in
    `runs_on` a GPU is only as well served as by its vendor's worst object. Objects that `expected`
    excepts count in neither. LTO IR counts as the cubins that `expected` wants of it; without
    that, it is listed as it is.
    """
    cuda = cuda or (expected.cuda if expected else None)
    groups: dict[tuple[Code, bool], list[str]] = {}
    for one in found:
        exception = expected.exception_of(one) if expected else None
        code = once_linked(one.code, exception or expected.code) if expected else one.code
        groups.setdefault((code, bool(exception)), []).append(one.member)
    counted = [code for code, is_exception in groups if not is_exception]
    by_vendor = defaultdict(list)
    for code in counted or [code for code, _ in groups] or [Code()]:
        by_vendor[bool(code.gfx)].append(code)
    runs_on: dict[str, str] = {}
    for codes in by_vendor.values():
        covers = [coverage_of(code, cuda) for code in codes]
        runs_on |= {gpu: worst([one.get(gpu, "none") for one in covers]) for gpu in covers[0]}
    common = (reduce(operator.and_, codes) for codes in by_vendor.values())
    return {
        **reduce(operator.or_, common).listed(),
        "runs_on": runs_on,
        "min_driver": min_driver(cuda) if cuda else None,
        "objects": len(found),
        "groups": [
            {**code.listed(), "exception": is_exception, "members": members}
            for (code, is_exception), members in sorted(groups.items(), key=lambda g: -len(g[1]))
        ],
    }
