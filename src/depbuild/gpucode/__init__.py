"""The GPU code that binaries really hold, and whether it is what was planned."""

from depbuild.gpucode.check import Expectation, check_code, check_compiles, expectation
from depbuild.gpucode.code import GpuCode
from depbuild.gpucode.read import Binary, binaries_in, read_tree
from depbuild.gpucode.summary import summary

__all__ = [
    "Binary",
    "Expectation",
    "GpuCode",
    "binaries_in",
    "check_code",
    "check_compiles",
    "expectation",
    "read_tree",
    "summary",
]
