"""What hipcc and Clang make of their flags for AMD's targets."""

import re
from collections.abc import Sequence

from depbuild.arch.target import Code, Gfx, parse_gfx

TARGET_FLAG = re.compile(r"--(?:offload-arch|amdgpu-target|cuda-gpu-arch)=")
_TAKEN_BACK = re.compile(r"--no-(?:offload-arch|cuda-gpu-arch)=")


def code_of_hip_command(argv: Sequence[str]) -> Code | None:
    """Empty if the command names no target; None if the flags alone do not tell, as with native."""
    targets: set[Gfx | None] = set()
    for word in argv:
        names = word.partition("=")[2].split(",")
        if TARGET_FLAG.match(word):
            targets.update(map(parse_gfx, names))
        elif _TAKEN_BACK.match(word):
            targets = set() if "all" in names else targets - {*map(parse_gfx, names)}
    return None if None in targets else Code(gfx=frozenset(filter(None, targets)))


def without_native(argv: Sequence[str]) -> list[str]:
    return [word for word in argv if not (TARGET_FLAG.match(word) and word.endswith("=native"))]


def without_hip_targets(argv: Sequence[str]) -> list[str]:
    return [word for word in argv if not (TARGET_FLAG.match(word) or _TAKEN_BACK.match(word))]
