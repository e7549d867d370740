"""What nvcc makes of its flags -gencode, -arch and -code."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from depbuild.arch.target import Code, Target, parse_target
from depbuild.base.nvcc_flags import CHOOSE_TARGETS, LTO, SHORT_NAMES

# The word after one of these is for another tool, even if it looks like one of our flags.
_FORWARDING = re.compile(r"-X[a-z]+|--[a-z]+-options")
_NAME = re.compile(r"(sm|compute|lto)_([1-9][0-9]{1,2}[af]?)")
_RELOCATABLE = ("-rdc", "--relocatable-device-code")
_PRESETS = ("all", "all-major", "native")
_QUOTING = str.maketrans("", "", "[]\"'\\ ")


def code_of_command(argv: Sequence[str]) -> Code | None:
    """The code that an nvcc command embeds.

    It is empty if the command names no target, and None if the flags alone do not tell:
    -arch=native, or flags that nvcc would refuse.
    """
    flags = [(flag, value) for flag, value, _ in _options(argv)]
    parts = [code_of_gencode(value) for flag, value in flags if flag == "-gencode"]
    archs = [value for flag, value in flags if flag == "-arch"]
    codes = [value for flag, value in flags if flag == "-code"]
    lto = any(flag in LTO for flag, _ in flags)
    if lto and (parts or codes):
        return None
    if archs and codes:
        parts.append(_assembled(archs[-1], ",".join(codes)))
    elif archs:  # nvcc takes the last
        parts.append(_shorthand(archs[-1], lto))
    elif codes:
        return None
    code = Code()
    for part in parts:
        if part is None:
            return None
        code |= part
    return code


def code_of_gencode(value: str) -> Code | None:
    """The code for a value such as arch=compute_80,code=[sm_80,compute_80]."""
    value = value.translate(_QUOTING)
    match = re.fullmatch(r"arch=(?P<arch>\w+),code=(?P<codes>[\w,]+)", value) or re.fullmatch(
        r"code=(?P<codes>[\w,]+),arch=(?P<arch>\w+)", value
    )
    return _assembled(match["arch"], match["codes"]) if match else None


def without_targets(argv: Sequence[str], flags: Collection[str] = CHOOSE_TARGETS) -> list[str]:
    """An nvcc command less its -gencode, -arch and -code flags, or less some of them."""
    return [word for flag, _, words in _options(argv) if flag not in flags for word in words]


def preset_in(argv: Sequence[str]) -> str | None:
    """The value of -arch, if it is a word that stands for a list."""
    archs = [value for flag, value, _ in _options(argv) if flag == "-arch"]
    return archs[-1] if archs and archs[-1] in _PRESETS else None


def is_relocatable(argv: Sequence[str]) -> bool:
    """Whether the device code that an nvcc command compiles needs a device link."""
    answer = False
    for flag, value, _ in _options(argv):
        if flag in ("-dc", "-dw", *LTO):
            answer = flag != "-dw"
        elif flag in _RELOCATABLE:
            answer = value == "true"
    return answer


def _options(argv: Sequence[str]) -> Iterator[tuple[str, str, list[str]]]:
    """Each flag's short name, its value, and the words that spell the two."""
    words = iter(argv)
    for word in words:
        flag, _, value = word.partition("=")
        is_ours = SHORT_NAMES.get(word) in CHOOSE_TARGETS or word in _RELOCATABLE
        takes_next = is_ours or _FORWARDING.fullmatch(word)
        rest = list(islice(words, 1 if takes_next else 0))
        yield (
            SHORT_NAMES.get(flag, flag),
            "".join([value, *rest]).translate(_QUOTING),
            [word, *rest],
        )


def _assembled(arch: str, codes: str) -> Code | None:
    virtual = _NAME.fullmatch(arch)
    if not virtual or virtual[1] != "compute":
        return None
    from_family = parse_target(arch).suffix == "f"
    code = Code()
    for name in codes.split(","):
        if not _NAME.fullmatch(name):
            return None
        target = parse_target(name.partition("_")[2])
        if name.startswith("compute"):
            code |= Code.of(ptx=[target])
        elif name.startswith("lto"):
            code |= Code.of(lto=[target])
        elif from_family and not target.suffix:  # compute_100f with sm_103 gives 103f
            code |= Code.of([Target(target.capability, "f")])
        else:
            code |= Code.of([target])
    return code


def _shorthand(arch: str, lto: bool) -> Code | None:
    if not (name := _NAME.fullmatch(arch)):
        return None
    kind, target = name[1], parse_target(name[2])
    both = [target, target.plain]  # -arch=sm_90a adds plain PTX for 90 as well
    if kind == "lto":
        return None if lto or target.suffix else Code.of(lto=[target])
    if lto:
        return Code.of(ptx=both, lto=both)
    return Code.of([target] if kind == "sm" else [], both)
