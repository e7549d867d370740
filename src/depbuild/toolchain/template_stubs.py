"""CUDA 13 keeps the host's stub of a kernel template inside the file that instantiates it."""

import re

# As a demangler names it. A kernel returns void, and only a template's name has its return type.
VOID_TEMPLATE = r"void (?:[\w:]|\(anonymous namespace\))+<"
TEMPLATE_STUB_FIX = (
    "If that is a __global__ template from another file: since CUDA 13, only the file that "
    "instantiates one can use it. Add -static-global-template-stub=false to nvcc's flags, as in "
    "CMAKE_CUDA_FLAGS."
)


def may_be_template_stub(symbol: str) -> bool:
    return bool(re.match(VOID_TEMPLATE, symbol))
