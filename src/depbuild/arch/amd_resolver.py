"""From what the user wrote to the AMD targets that one ROCm release builds."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from depbuild.arch.amd_known import AMD_DATA, amd_coverage, amd_gpus, members_of
from depbuild.arch.data_file import ReleaseFacts
from depbuild.arch.hip_flags import TARGET_FLAG
from depbuild.arch.target import ArchError, Code, Gfx, Target, parse_gfx, quoted
from depbuild.base.errors import did_you_mean

PRESETS = ("pytorch", "portable", "all", "native")
_NODES = Path("/sys/class/kfd/kfd/topology/nodes")


@dataclass(frozen=True)
class RocmResolution:
    rocm: str
    gfx: tuple[Gfx, ...]
    warnings: tuple[str, ...] = ()
    ptx_groups: ClassVar[tuple[tuple[Target, ...], ...]] = ()

    @property
    def code(self) -> Code:
        return Code(gfx=frozenset(self.gfx))

    @property
    def flags(self) -> tuple[str, ...]:
        """For hipcc or Clang, each one word that needs no quoting."""
        return tuple(f"--offload-arch={target}" for target in self.gfx)

    @property
    def spec(self) -> str:
        """The one spelling of this list that we record. CMake and PyTorch take it too."""
        return ";".join(map(str, self.gfx))

    cmake = torch = spec

    @property
    def runs_on(self) -> dict[str, str]:
        return amd_coverage(self.gfx)

    def as_json(self) -> dict[str, Any]:
        return {
            "gfx": list(map(str, self.gfx)),
            "flags": list(self.flags),
            "cmake": self.cmake,
            "torch": self.torch,
            "warnings": list(self.warnings),
            "runs_on": self.runs_on,
        }


def resolve_rocm(
    spec: str | Sequence[str], rocm: str, *, skip_unsupported: bool = False
) -> RocmResolution:
    """Resolve a list of AMD's targets for one ROCm version."""
    release = AMD_DATA.release(rocm)
    asked = sorted({target for word in _words_of(spec) for target in _named(word, release)})
    if not asked:
        fix = "Write some, such as gfx90a, or portable."
        raise ArchError("the list of GPU targets is empty", fix)
    kept = [target for target in asked if _builds(release, target)]
    dropped = [target for target in asked if target not in kept]
    if dropped and not (skip_unsupported and kept):
        fix = "Remove it, or set skip_unsupported = true." if kept else "Add a target that it has."
        raise ArchError(
            f"ROCm {release.version} cannot build for {', '.join(map(_label, dropped))}",
            "\n".join([*(_who_can(target) for target in dropped), fix]),
        )
    _refuse_clashes(kept)
    skipped = (f"ROCm {release.version} cannot build for {_label(one)}: skipped" for one in dropped)
    return RocmResolution(release.version, tuple(kept), (*skipped, *_warnings(kept, release)))


def gfx_as_written(spec: str) -> Code:
    """The targets that a list names, when no release is given to check it."""
    return Code(gfx=frozenset(map(_target, _words_of(spec))))


def present_gpus(nodes: Path = _NODES) -> list[Gfx]:
    """As the kernel's driver lists them. It writes gfx90a as 90010."""
    texts = (path.read_text() for path in sorted(nodes.glob("*/properties")))
    numbers = (int(n) for text in texts for n in re.findall(r"gfx_target_version (\d+)", text))
    return [Gfx(f"gfx{n // 10000}{n // 100 % 100:x}{n % 100:x}") for n in numbers if n]


def _words_of(spec: str | Sequence[str]) -> list[str]:
    text = spec if isinstance(spec, str) else " ".join(map(str, spec))
    return re.findall(r"[^;,\s]+", TARGET_FLAG.sub("", text))


def _named(word: str, release: ReleaseFacts) -> list[Gfx]:
    known = [gpu for gpu in amd_gpus() if gpu.capability in release.targets]
    match word.lower():
        case "pytorch":
            lists = AMD_DATA.up_to(release.version, AMD_DATA["pytorch"])
            return list(map(Gfx, lists[-1].split()))
        case "portable":
            return [Gfx(gpu.capability) for gpu in known if gpu.is_portable]
        case "all":
            return [Gfx(gpu.capability) for gpu in known]
        case "native":
            if present := present_gpus():
                return present
            raise ArchError(
                "native means this machine's GPUs, and it has none of AMD's",
                "Write the targets out, such as gfx90a;gfx942, or use portable.",
            )
    target = _target(word)
    if not release.is_partial and not members_of(target.processor):
        names = sorted(release.targets)
        fix = did_you_mean(target.processor, names) or f"It has {' '.join(names)}."
        raise ArchError(f"ROCm {release.version} has no target {target.processor}", fix)
    return [target]


def _target(word: str) -> Gfx:
    if not (target := parse_gfx(word.lower())):
        raise ArchError(f"{quoted(word)} is not one of AMD's targets or presets", _advice(word))
    for feature in target.features:
        if any(feature[:-1] not in gpu.features for gpu in members_of(target.processor)):
            fix = f"Write {target.processor}."
            raise ArchError(f"{target.processor} has no feature {feature[:-1]}", fix)
    return target


def _advice(word: str) -> str:
    folded = word.lower()
    for gpu in amd_gpus():
        for product in gpu.products:
            if folded == product.lower().replace(" ", ""):
                return f"For the {product}, write {gpu.capability}."
    if folded == "amdgcnspirv":
        return "That is SPIR-V, which depbuild cannot check. Write gfx targets, or generic ones."
    if family := re.fullmatch(r"(gfx\w+?)(x?)-(?:all|dcgpu|dgpu|igpu)", folded):
        pattern = family[1] + "." * len(family[2])
        members = [gpu.capability for gpu in amd_gpus() if re.fullmatch(pattern, gpu.capability)]
        among = f", from {' '.join(members)}" if members else ""
        return f"That names a family of AMD's own packages. Write the targets that you want{among}."
    if members_of(f"gfx{folded}"):
        return f"Did you mean gfx{folded}?"
    if re.match(r"\d+\.\d|sm_|compute_|\d+-(real|virtual)", folded):
        return "That is one of NVIDIA's. Give a ROCm recipe its own archs, such as gfx90a;gfx942."
    if folded in PRESETS:
        return "It depends on the ROCm version: add --rocm, as in --rocm 6.4."
    if ":" in folded:
        return "Name each of sramecc and xnack at most once, with + or -: gfx90a:xnack-."
    return did_you_mean(word[:40], [*PRESETS]) or (
        f"Write targets such as gfx90a, gfx90a:xnack- or gfx11-generic, or {', '.join(PRESETS)}."
    )


def _builds(release: ReleaseFacts, target: Gfx) -> bool:
    is_dropped = members_of(target.processor) and target.processor not in _newest().targets
    return target.processor in release.targets or (release.is_partial and not is_dropped)


def _newest() -> ReleaseFacts:
    return AMD_DATA.release(AMD_DATA.versions()[-1])


def _label(target: Gfx) -> str:
    own = [gpu for gpu in members_of(target.processor) if gpu.capability == str(target)]
    return own[0].label if own else str(target)


def _who_can(target: Gfx) -> str:
    known = AMD_DATA.versions()
    able = [version for version in known if target.processor in AMD_DATA.release(version).targets]
    if not able:
        return f"No known release has {target.processor}."
    last = "" if able[-1] == known[-1] else f" to {able[-1]}"
    return f"{target.processor} is in ROCm from {able[0]}{last}."


def _refuse_clashes(targets: list[Gfx]) -> None:
    first: dict[str, Gfx] = {}
    for target in targets:
        other = first.setdefault(target.processor, target)
        if [name[:-1] for name in other.features] != [name[:-1] for name in target.features]:
            raise ArchError(
                f"one binary cannot hold code for both {other} and {target}",
                f"Name the same features each time, or keep {target.processor} alone.",
            )


def _warnings(targets: list[Gfx], release: ReleaseFacts) -> Iterator[str]:
    if not release.is_known:
        yield f"ROCm {release.version} is newer than depbuild's data, so hipcc has the last word"
    elif unlisted := [str(one) for one in targets if one.processor not in release.targets]:
        what = f"{', '.join(unlisted)} for ROCm {release.version}"
        yield f"depbuild's data does not have {what}, so hipcc has the last word"
    for gpu, service in amd_coverage(targets).items():
        if service not in ("cubin", "none"):
            yield f"{gpu} is served only in the mode {service}"
