"""How a library is told which GPUs to build for."""

import re

from depbuild.scaffold.guess.model import Guess, Line, Reading

_NAME = re.compile(
    r"(?!CMAKE_|\w*NVCC(_?(FLAGS|OPT[A-Z]*))?$)(\w+_)?("
    r"(CUDA|GPU|NVCC|NV|SM)_?(ARCH|TARGET|COMPUTE|CC|SM|CAPABILIT)[A-Z]*(_LIST|_?FLAGS?|_VER\w*)?"
    r"|GENCODES?(_FLAGS)?|COMPUTE_CAP\w*|SMS)",
    re.IGNORECASE | re.ASCII,
)
_FLAG = r"--?(?:gencode|generate-code|arch|gpu-architecture)[ =;]+"
_ONLY_FLAGS = re.compile(rf"(?:{_FLAG}[^\s;]*+[\s;]*+)++")
HARD_CODED = re.compile(
    rf"{_FLAG}[\"']?(arch=|sm_|compute_|native|all|\$)|^cuda_select_nvcc_arch_flags"
    r"|^(?!.* CACHE\)).*\b(CMAKE_)?CUDA_ARCHITECTURES (\d|native|all)"
)


def gpu_variable(reading: Reading, table: str) -> Guess | None:
    """The variable that takes a whole list."""
    for name, default in reading.variables.items():
        holds_flags = name.isascii() and name.isidentifier() and _is_flags(default)
        # Flags of other kinds would be lost with the default.
        is_named = _NAME.fullmatch(name) and (holds_flags or not default.startswith("-"))
        if (is_named or holds_flags) and (spelling := _spelling(reading, name, default)):
            return Guess(table, name, *spelling)
    return None


def is_named_for_gpus(variable: str) -> bool:
    return bool(_NAME.fullmatch(variable))


def _is_flags(value: str) -> bool:
    return bool(_ONLY_FLAGS.fullmatch(value) and re.search(r"sm_|compute_|native|all", value))


def _spelling(reading: Reading, name: str, default: str) -> tuple[str, str] | None:
    use = rf"(\$[({{]{name}[)}}]|get_option\('{name}'\))"

    def used(before: str, after: str = use) -> Line | None:
        return reading.first(re.compile(before + after))

    between = next((mark for mark in ";, " if mark in default), None)
    between = between or {"cmake": ";", "meson": ",", "python": ";"}.get(reading.system, " ")
    if used(r"(sm_|compute_|-(arch|gpu-architecture|gpu-code)[ =])'?( ?\+ ?)?"):
        return None  # it takes one target
    if _is_flags(default):
        between = ";" if ";" in default else " "
        return f"{{{{ nv_sm | join('{between}') }}}}", "its default is nvcc's flags"
    if line := used(r"CUDA_ARCHITECTURES "):
        return "{{ cmake_archs }}", f"{line.place} gives it to CMake"
    if used(r"^cuda_select_nvcc_arch_flags\(.*"):
        return None  # FindCUDA's function knows no target from 10.0 on
    if re.match(r"\d+-(real|virtual)", default):
        return "{{ cmake_archs }}", "its default is a list in CMake's spelling"
    if re.match(r"\d+\.\d", default):
        spaced = "" if between == ";" else f" | replace(';', '{between}')"
        return f"{{{{ torch_archs{spaced} }}}}", "its default is a list such as 8.0"
    if re.match(r"sm_\d", default):
        return f"sm_{{{{ cubins | join('{between}sm_') }}}}", "its default is a list such as sm_80"
    looped = used(r"\bforeach\b.*", rf"\b{name}\b")
    if re.fullmatch(r"\d{2,3}[af]?[;, ].*", default) or looped:
        return f"{{{{ cubins | join('{between}') }}}}", "it takes a list of numbers"
    if not default and (line := used(r"(?i:nvcc|cuda_flags).*")):
        return "{{ nv_sm | join(' ') }}", f"{line.place} gives it to nvcc"
    return None
