"""The capability resolver: the one authority on GPU targets. See docs/gpu-targets.md.

>>> resolve("7.5;8.0+PTX;9.0a", "13.0").cmake
'75-real;80;90a-real'
"""

from depbuild.arch.amd_resolver import RocmResolution, resolve_rocm
from depbuild.arch.cover import coverage
from depbuild.arch.known import Gpu, Toolkit, gpus, toolkit
from depbuild.arch.resolution import Resolution
from depbuild.arch.resolver import resolve
from depbuild.arch.target import ArchError, Target, parse_target

__all__ = [
    "ArchError",
    "Gpu",
    "Resolution",
    "RocmResolution",
    "Target",
    "Toolkit",
    "coverage",
    "gpus",
    "parse_target",
    "resolve",
    "resolve_rocm",
    "toolkit",
]
