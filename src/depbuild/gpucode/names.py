"""Names of kernels and symbols that stay the same from one build to the next."""

import re

from pycxxfilt import demangle

_LONGEST = 10_000  # the demangler recurses
# With -rdc, nvcc puts an identifier of the file, and its length, before a static function's name.
_STATIC = re.compile(r"__nv_static_(\d{1,4})_")
# Namespaces that spell a hash of the file's path, or a version of CCCL and the list of targets.
_OF_THE_BUILD = re.compile(
    r"\b_INTERNAL_\w+::"
    r"|(?<=cub::)(?:CUB|_V)_\d+\w*::"
    r"|(?<=thrust::)(?:THRUST|_V)_\d+\w*::"
    r"|(?:(?<=cuda::)|(?<=cuda::std::))__\d+::"
)
# CUB's kernels are instantiated with the tuning for the newest GPU that CUB knows.
_NEWEST_TUNING = re.compile(r"(?<=::[Pp]olicy)\d{3,4}\b")
# The same namespaces in a symbol, each after its length.
_MANGLED = re.compile(r"([1-9]\d?\d?)(_GLOBAL__N_|_INTERNAL_|(?:CUB|THRUST|_V)_(?=\d))")


def stable_name(symbol: str) -> str:
    """Demangled, and without what the toolkit, the targets or the build's folder put in."""
    if static := _STATIC.match(symbol):
        symbol = symbol[static.end() + int(static[1]) + 1 :] or symbol
    try:
        # The demangler would take a C name such as `f` for the code of a type.
        name = demangle(symbol) if symbol.startswith("_Z") and len(symbol) <= _LONGEST else None
    except ValueError:
        name = None
    if not name:
        return _stable_symbol(symbol) if symbol.startswith("_Z") else symbol
    if "::" in name:
        name = _OF_THE_BUILD.sub("", name)
    return _NEWEST_TUNING.sub("", name) if "cub::" in name else name


def _stable_symbol(symbol: str) -> str:
    """For one that cannot be demangled."""
    kept, at = [], 0
    while found := _MANGLED.search(symbol, at):
        kept += [symbol[at : found.start()], found[2]]
        at = max(found.end(), found.end(1) + int(found[1]))
    return "".join(kept) + symbol[at:]


def without_parameters(name: str) -> str:
    depth = 0
    for at in range(len(name) - 1, 0, -1) if name.endswith(")") else ():
        if not (depth := depth + (name[at] == ")") - (name[at] == "(")):
            return name[:at]
    return name
