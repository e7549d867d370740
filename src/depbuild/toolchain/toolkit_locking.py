"""Choosing NVIDIA's wheels for `toolchain = "pypi"`. Each is locked under its name in conda."""

import re
from collections.abc import Sequence
from dataclasses import replace

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from depbuild.base.errors import BuildError, InputError
from depbuild.recipe.lock import DEFAULT_PYTHON, Needs, Package, name_in
from depbuild.toolchain import uv
from depbuild.toolchain.cuda_parts import PARTS, conda_name_of

# They run on the machine that builds. All else is for the machine that the package is for.
_PROGRAMS = ("nvidia-cuda-nvcc", "nvidia-nvvm", "nvidia-cuda-cuobjdump")
_ALWAYS = ("nvidia-cuda-runtime", "nvidia-cuda-crt", "nvidia-cuda-cccl", "nvidia-cuda-culibos")
_ALWAYS_THERE = re.compile(r"cuda-(cccl|crt|cudart|cuobjdump|driver|nvcc|nvvm|version)\b.*")
_EXTRAS = {"runtime": "cudart", "profiler-api": "profiler", "nvml-dev": "nvml"}


def is_from_wheels(spec: str) -> bool:
    return bool(_ALWAYS_THERE.fullmatch(name := name_in(spec)) or _wheel_for(name, "13"))


def solve_toolkit(needs: Needs, platform: str, host: str) -> tuple[Package, ...]:
    """The wheel `cuda-toolkit` has no files, and pins the parts of one release."""
    asked = dict.fromkeys(_ALWAYS, "")
    for spec in needs.requires:
        if _ALWAYS_THERE.fullmatch(name_in(spec)) and _limits_in(spec):
            raise InputError(
                f'requires: {spec!r} cannot choose a version with toolchain = "pypi"',
                "Remove it: the key cuda chooses the toolkit's own parts.",
            )
        if wheel := _wheel_for(name_in(spec), needs.cuda):
            asked[wheel] = ",".join(filter(None, [asked.get(wheel), _limits_in(spec)]))

    def solve(release: str, names: Sequence[str], platform: str) -> list[Package]:
        parts = (re.sub("^nvidia-(cuda-)?", "", name) for name in names)
        extras = ",".join(_EXTRAS.get(part, part) for part in parts)
        specs = [f"cuda-toolkit[{extras}]=={release}", *(n + asked.get(n, "") for n in names)]
        # It is not pinned, and a later toolkit's would ask more of a user's machine.
        limits = [f"nvidia-nvjitlink=={needs.cuda}.*"]
        return [
            Package(conda_name_of(one.name), one.version, "pypi", one.sha256, "", wheel=one.file)
            for one in uv.resolve(specs, DEFAULT_PYTHON, platform, constraints=limits)
        ]

    try:
        found = {one.name: one for one in solve(f"{needs.cuda}.*", [*asked], platform)}
        programs = solve(found.pop("cuda-toolkit").version, _PROGRAMS, host)
    except BuildError as error:
        cause = f"cannot solve NVIDIA's wheels of CUDA {needs.cuda} for {platform}"
        raise BuildError(cause, error.fix) from None
    found |= {one.name: one for one in programs if one.name in map(conda_name_of, _PROGRAMS)}
    return tuple(replace(one, subdir=platform) for one in found.values())


def _wheel_for(name: str, cuda: str) -> str:
    for part in PARTS:
        if name in (part.to_build, part.to_run):
            own = part.to_build.replace("-static", "").replace("cuda-nvml", "nvml")
            return part.wheel_for(cuda) if part.wheel else f"nvidia-{own}"
    return ""


def _limits_in(spec: str) -> str:
    """A conda spec's versions, as pip writes them."""
    limits = spec.strip()[len(name_in(spec)) :].strip()
    if found := re.fullmatch(r"(=?) *([\d.]*\d)(\.?\*)?", limits):
        limits = f"=={found[2]}{'.*' if found[1] or found[3] else ''}"
    try:
        return str(SpecifierSet(limits))
    except InvalidSpecifier:
        raise InputError(
            f'requires: {spec!r} cannot choose a wheel, as it must with toolchain = "pypi"',
            f'Give only the name and versions, as in "{name_in(spec)} >=2.1,<3".',
        ) from None
