"""The spellings of PyTorch, CMake and nvcc."""

import re
from collections.abc import Sequence

from depbuild.arch.flags import code_of_gencode
from depbuild.arch.known import DATA, gpus
from depbuild.arch.target import ArchError, Code, parse_target, quoted
from depbuild.base.errors import did_you_mean

PRESETS = ("pytorch", "portable", "common", "all", "all-major", "native")

_DOTTED = r"([1-9][0-9]?\.[0-9][af]?)"
_NUMBER = r"([1-9][0-9]{1,2}[af]?)"
# The pattern, whether it means a cubin, and whether it means PTX.
_SPELLINGS = (
    (_DOTTED, True, False),
    (_DOTTED + r"\+ptx", True, True),
    (_NUMBER, True, True),
    (_NUMBER + "-real", True, False),
    (_NUMBER + "-virtual", False, True),
    ("sm_" + _NUMBER, True, False),
    ("compute_" + _NUMBER, False, True),
)
_GENCODE = re.compile(
    r"""(?:--generate-code|-gencode)[=\s](arch=\w+,code=(?:\[[\w,]+\]|"[\w,]+"|\w+))""", re.I
)


def words_of(spec: str | Sequence[str]) -> list[str]:
    """The words of a list, once each. A -gencode flag becomes the names of what it embeds."""
    text = spec if isinstance(spec, str) else " ".join(map(str, spec))
    text = _GENCODE.sub(lambda flag: str(code_of_gencode(flag[1].lower()) or flag[0]), text)
    return list(dict.fromkeys(re.findall(r"[^;,\s]+", text)))


def code_of_word(word: str) -> Code:
    """What one numbered word, such as 8.0+PTX or 80-real, asks for."""
    for pattern, cubin, ptx in _SPELLINGS:
        if match := re.fullmatch(pattern, word.lower()):
            target = parse_target(match[1])
            return Code.of([target] if cubin else [], [target] if ptx else [])
    raise ArchError(f"{quoted(word)} is not a GPU target, name or preset", _advice(word[:40]))


def code_of_list(spec: str) -> Code:
    code = Code()
    for word in words_of(spec):
        code |= code_of_word(word)
    return code


def _advice(word: str) -> str:
    folded = word.lower()
    for gpu in gpus():
        for product in gpu.products:
            if folded in (product.lower().replace(" ", ""), product.lower().split()[-1]):
                return f"For the {product}, write {gpu.capability}."
    if folded.startswith("gfx"):
        return "That is one of AMD's targets, for ROCm."
    if folded == "+ptx":
        return "Write it with no space before it, as in 8.0+PTX."
    if re.fullmatch(r"[1-9]", folded):
        return f"Did you mean {folded}.0?"
    if near := re.fullmatch(r"(?:sm|compute)?[-_]?([1-9][0-9]?[._]?[0-9][af]?)([-+].*)?", folded):
        target = parse_target(near[1].replace("_", "."))
        return (
            f"Write {target.dotted} for machine code, compute_{target} for PTX, "
            f"or {target.dotted}+PTX for both."
        )
    return did_you_mean(word, [*DATA["names"], *PRESETS]) or (
        "Write targets such as 8.0, 9.0a, 12.0+PTX, 80-real or sm_80, a name such as Ampere, "
        f"or one of {', '.join(PRESETS)}."
    )
