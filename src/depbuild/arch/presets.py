"""Words that stand for several targets."""

from depbuild.arch.cover import covered_by_others
from depbuild.arch.known import DATA, Toolkit, gpu_of
from depbuild.arch.parse import code_of_list
from depbuild.arch.target import ArchError, Code, Target, parse_target
from depbuild.base.errors import BuildError


def code_of_name(word: str) -> Code | None:
    """PyTorch's list for a name such as Ampere, or None if the word is no such name."""
    names = {name.lower(): spec for name, spec in DATA["names"].items()}
    if spec := names.get(word.lower()):
        return code_of_list(spec)
    if (name := word.lower().removesuffix("+ptx")) in names and not name.endswith("+ptx"):
        code = code_of_list(names[name])
        return code | Code.of(ptx=code.targets[-1:])
    return None


def code_of_preset(word: str, kit: Toolkit, platform: str) -> Code | None:
    """What a preset means for this toolkit, or None if the word is no preset."""
    plain = [target for target in kit.targets if not target.suffix]
    majors = [target for target in plain if target.capability.minor == 0]
    match word.lower():
        case "all" if word == "All":  # the one word whose case matters
            return _pytorch(kit, "All")
        case "common":
            return _pytorch(kit, "Common")
        case "all":
            return Code.of(plain, majors[-1:])
        case "all-major":
            return Code.of([plain[0], *majors], majors[-1:])
        case "portable":
            needed = [t for t in plain if (gpu := gpu_of(t.capability)) and not gpu.embedded]
            fewest = set(needed) - covered_by_others(needed, kit.version).keys()
            return Code.of(fewest, [max(fewest)])
        case "pytorch":
            return _pytorch(kit, platform)
        case "native":
            return Code.of(present_targets())
    return None


def _pytorch(kit: Toolkit, which: str) -> Code:
    lists = DATA["pytorch"][which]
    if not (earlier := DATA.up_to(kit.version, lists)):
        raise ArchError(
            f"the preset pytorch has no list for CUDA {kit.version} on {which}",
            f"Its lists start at CUDA {next(iter(lists))}. Write the targets out, or use portable.",
        )
    return code_of_list(earlier[-1])


def present_targets() -> list[Target]:
    """This machine's GPUs."""
    from depbuild.base.process import output_of

    cause = "native means this machine's GPUs, and nvidia-smi reports none"
    fix = "Write the targets out, such as 8.0;9.0, or use portable."
    try:
        answer = output_of(["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"])
        found = list(map(parse_target, answer.split()))
    except (BuildError, ArchError) as error:
        raise ArchError(f"{cause} ({error.cause})", fix) from error
    if not found:
        raise ArchError(cause, fix)
    return found
