"""The GPU code that binaries really hold, and whether it is what was planned."""

from depbuild.gpucode.check import Expectation, check_code, check_commands, expectation
from depbuild.gpucode.code import GpuCode
from depbuild.gpucode.read import read_file, read_tree, require_readable
from depbuild.gpucode.summary import summary

__all__ = [
    "Expectation",
    "GpuCode",
    "check_code",
    "check_commands",
    "expectation",
    "read_file",
    "read_tree",
    "require_readable",
    "summary",
]
