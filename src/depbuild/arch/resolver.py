"""From what the user wrote to the targets that one toolkit builds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from depbuild.arch.advice import warnings_about
from depbuild.arch.amd_resolver import gfx_as_written
from depbuild.arch.known import (
    DATA,
    Toolkit,
    as_numbered_by,
    chip_of,
    gpu_of,
    gpus,
    toolkit,
    toolkits,
    toolkits_with,
)
from depbuild.arch.parse import PRESETS, code_of_word, words_of
from depbuild.arch.presets import code_of_name, code_of_preset
from depbuild.arch.resolution import Resolution
from depbuild.arch.target import ArchError, Code, Target, parse_gfx, parse_target, quoted
from depbuild.base.platforms import MACHINES

PLATFORMS = tuple(MACHINES)
_TWO_ALLS = "All is PyTorch's list, which leaves GPUs out and has no PTX; for nvcc's, write all"


def resolve(
    spec: str | Sequence[str],
    cuda: str,
    *,
    platform: str = "linux-64",
    skip_unsupported: bool = False,
    share_ptx: bool | Sequence[str] = False,
) -> Resolution:
    """Resolve a list of GPU targets, in any spelling, for one CUDA version."""
    kit = toolkit(cuda)
    if platform not in PLATFORMS:
        raise ArchError(f"unknown platform {quoted(platform)}", f"Use {' or '.join(PLATFORMS)}.")
    asked = _asked(spec, kit, platform, skip_unsupported)
    dropped = [target for target in asked.targets if not _built_as(target, kit)]
    code = _kept(asked, kit)
    if not code:
        raise _refusal(dropped, kit, "That leaves nothing to build: add a target that it has.")
    if dropped and not skip_unsupported:
        them = "it" if len(dropped) == 1 else "them"
        raise _refusal(dropped, kit, f"Remove {them}, or set skip_unsupported = true.")
    _refuse_clashes(code)
    thresholds = _thresholds(share_ptx, kit)
    return Resolution(
        cuda=kit.version,
        cubins=tuple(sorted(code.cubins)),
        ptx=tuple(sorted(code.ptx)),
        shared=_shared(code, thresholds),
        ptx_groups=_ptx_groups(code, thresholds),
        warnings=(
            *([_TWO_ALLS] if "All" in words_of(spec) else []),
            *_changes(asked, code, kit),
            *warnings_about(asked, code, kit, platform),
        ),
    )


def is_list(text: str) -> bool:
    """Whether every word is spelt as a target, name or preset of either vendor."""

    def is_spelt(word: str) -> bool:
        try:
            is_named = word.lower() in PRESETS or parse_gfx(word.lower()) or code_of_name(word)
            return bool(is_named or code_of_word(word))
        except ArchError:
            return False

    return all(map(is_spelt, words_of(text)))


def as_written(spec: str) -> Code:
    """The targets that a list names, when no toolkit is given to check or trim it."""
    if "gfx" in spec.lower():
        return gfx_as_written(spec)
    asked = Code()
    for word in words_of(spec):
        if word.lower() in PRESETS:
            raise ArchError(
                f"{word} depends on the toolkit", "Add --cuda or --rocm, as in --cuda 13.0."
            )
        asked |= code_of_name(word) or _existing(code_of_word(word), word, toolkits()[-1])
    return _not_empty(asked)


def _asked(spec: str | Sequence[str], kit: Toolkit, platform: str, skip_unsupported: bool) -> Code:
    asked = Code()
    for word in words_of(spec):
        if named := code_of_name(word):
            left = _kept(named, kit, renumber=False)
            if not left and not skip_unsupported:
                cause = f"CUDA {kit.version} cannot build for {word}"
                raise ArchError(cause, f"{_nearest(named.targets[0], kit)} Remove it.")
            asked |= left or named
        else:
            asked |= _existing(code_of_preset(word, kit, platform) or code_of_word(word), word, kit)
    return _not_empty(asked)


def _not_empty(asked: Code) -> Code:
    if not asked:
        raise ArchError("the list of GPU targets is empty", "Write some, such as 8.0, or portable.")
    return asked


def _built_as(target: Target, kit: Toolkit) -> Target | None:
    """The name to give nvcc for a target, or None if this toolkit lacks it."""
    may_be_new = not kit.is_known and target >= kit.targets[0] and not toolkits_with(target)
    return target if may_be_new else as_numbered_by(kit, target)


def _kept(asked: Code, kit: Toolkit, renumber: bool = True) -> Code:
    kept = {t: built if renumber else t for t in asked.targets if (built := _built_as(t, kit))}
    code = Code.of(
        (kept[target] for target in asked.cubins if target in kept),
        (kept[target] for target in asked.ptx if target in kept),
    )
    if code and not asked.ptx <= kept.keys():
        code |= Code.of(ptx=[_ptx_heir(code)])
    return code


def _ptx_heir(code: Code) -> Target:
    """The newest target; a plain one if there is any, since only plain PTX serves later GPUs."""
    return max(code.targets, key=lambda target: (not target.suffix, target))


def _changes(asked: Code, code: Code, kit: Toolkit) -> Iterator[str]:
    for target in asked.targets:
        built = _built_as(target, kit)
        if not built:
            heir = f"; {_ptx_heir(code).dotted} carries its PTX" if target in asked.ptx else ""
            yield f"dropped {_named(target)}, which CUDA {kit.version} cannot build for{heir}"
        elif built != target:
            yield f"CUDA {kit.version} calls {_named(target)} {built.dotted}; using {built.dotted}"
        elif built not in kit.targets:
            yield f"{target.dotted} is not in depbuild's data; nvcc has the last word"


def _named(target: Target) -> str:
    gpu = gpu_of(target.capability)
    if not gpu:
        return target.dotted
    return f"{target.dotted} ({gpu.products[0] if gpu.formerly else gpu.architecture})"


def _nearest(target: Target, kit: Toolkit, subject: str = "") -> str:
    having = toolkits_with(target)
    if DATA.numbers(kit.version) < DATA.numbers(having[0].version):
        return f"The first toolkit that can{subject} is {having[0].version}."
    return f"The last toolkit that can{subject} is {having[-1].version}."


def _refusal(dropped: list[Target], kit: Toolkit, fix: str) -> ArchError:
    cause = f"CUDA {kit.version} cannot build for {', '.join(map(_named, dropped))}"
    if len({_nearest(target, kit) for target in dropped}) == 1:
        return ArchError(cause, f"{_nearest(dropped[0], kit)} {fix}")
    lines = [_nearest(target, kit, f" build for {target.dotted}") for target in dropped]
    return ArchError(cause, "\n".join([*lines, fix]))


def _existing(code: Code, word: str, kit: Toolkit) -> Code:
    """A target that no toolkit has is a typing mistake, so it is never skipped."""
    unknown = (one for one in code.targets if not _built_as(one, kit) and not toolkits_with(one))
    if not (target := next(unknown, None)):
        return code
    span = f"{toolkits()[0].version} to {toolkits()[-1].version}"
    read_as = "" if word.startswith(target.dotted) else f" (written {quoted(word)})"
    cause = f"no CUDA toolkit from {span} has the target {target.dotted}{read_as}"
    if gpu_of(target.capability):
        raise ArchError(cause, f"It has no form with {target.suffix}: write {target.capability}.")
    # 12 is read as CMake's 1.2, but 12.0 was meant.
    majors = (target.capability.major, target.capability.major * 10 + target.capability.minor)
    near = [gpu.label for gpu in gpus() if gpu.capability.major in majors]
    if near:
        raise ArchError(cause, f"Did you mean {' or '.join(near)}?")
    choices = " ".join(known.dotted for known in kit.targets if not known.suffix)
    raise ArchError(cause, f"CUDA {kit.version} has {choices}.")


def _refuse_clashes(code: Code) -> None:
    for target in sorted(code.cubins):
        if target.suffix == "f" and target.plain in code.cubins:
            raise ArchError(
                f"nvcc cannot hold machine code for both {target.capability} and {target.dotted}",
                "Keep one of them: they run on the same GPUs.",
            )


def _thresholds(share_ptx: bool | Sequence[str], kit: Toolkit) -> list[Target]:
    if isinstance(share_ptx, bool):
        share_ptx = DATA["share_ptx"]["thresholds"] if share_ptx else ()
    return [_threshold(word, kit) for word in words_of(share_ptx)]


def _groups(targets: Iterable[Target], thresholds: list[Target]) -> list[list[Target]]:
    groups = defaultdict(list)
    for target in sorted(targets):
        group = sum(chip_of(threshold) <= chip_of(target) for threshold in thresholds)
        if group and not target.suffix:
            groups[group].append(target)
    return list(groups.values())


def _shared(code: Code, thresholds: list[Target]) -> tuple[tuple[Target, Target], ...]:
    groups = _groups(code.cubins, thresholds)
    return tuple((one, low) for low, *rest in groups for one in rest if one not in code.ptx)


def _ptx_groups(code: Code, thresholds: list[Target]) -> tuple[tuple[Target, ...], ...]:
    walls = map(parse_target, DATA["share_ptx"]["never_across"])
    more = [wall for wall in walls if any(threshold < wall for threshold in thresholds)]
    return tuple(tuple(group) for group in _groups(code.targets, thresholds + more) if group[1:])


def _threshold(word: str, kit: Toolkit) -> Target:
    try:
        target = parse_target(word)
        if target.suffix:
            raise ArchError(f"{target.dotted} has a suffix", f"Write {target.capability}.")
        _existing(Code.of([target]), word, kit)
    except ArchError as error:
        raise ArchError(f"share_ptx: {error.cause}", error.fix) from error
    return target
