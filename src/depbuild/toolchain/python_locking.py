"""Solving a recipe's Python packages, with a PyTorch that fits its toolkit."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from depbuild.base.errors import BuildError, InputError
from depbuild.recipe.lock import Needs, Section, Wheel, name_in
from depbuild.toolchain import uv
from depbuild.toolchain.cuda_parts import PARTS, RUNTIME
from depbuild.toolchain.pyproject import PyProject


def solve_wheels(
    section: Section, project: PyProject, platform: str, indexes: Sequence[str], *, for_conda: bool
) -> tuple[Wheel, ...]:
    """`section` has the conda packages. `for_conda` says whether a conda package is wanted."""
    needs = section.needs
    building = [*needs.python_requires, *project.build_requires]
    project.check_python(section.python)
    if condas := next((one for one in section.packages if one.name == "pytorch"), None):
        if condas.build.startswith("cpu"):
            cause = f"conda's PyTorch {condas.version} {condas.build} is for the CPU"
            raise InputError(cause, 'Ask for "pytorch * cuda*" in requires.')
        if needs.for_wheel:
            raise InputError(
                "a wheel cannot be built with conda's PyTorch, which pip's users do not have",
                'Remove it from requires, and add "torch" to python.requires.',
            )
        building = [spec for spec in building if name_in(spec) != "torch"]
    uses_torch = "torch" in map(name_in, building)
    if uses_torch and for_conda:
        raise InputError(
            "a conda package cannot be built with PyPI's PyTorch, which conda's users do not have",
            'Set formats = ["wheel"]. For conda, add "pytorch * cuda*" to requires in a variant.',
        )
    running = list(project.run_requires) if needs.for_wheel else []
    uses_torch |= "torch" in map(name_in, running)
    running += _nvidias(section, uses_torch) if needs.for_wheel else []
    if not (specs := [*building, *running]):
        return ()
    if uses_torch:
        return with_fitting_torch(specs, needs, section.python, platform, indexes)
    return uv.resolve(specs, section.python, platform, indexes)


def with_fitting_torch(
    specs: Sequence[str],
    needs: Needs,
    python: str,
    platform: str,
    indexes: Sequence[str] = (),
    constraints: Iterable[str] = (),
) -> tuple[Wheel, ...]:
    """If the newest PyTorch that the specs allow is of another kind, an older one may fit."""
    solve = partial(uv.resolve, specs, python, platform, indexes)
    wanted = f"CUDA {needs.cuda.partition('.')[0]}" if needs.cuda else "ROCm"
    limits, refused = list(constraints), []
    wheels = solve(limits)
    with suppress(BuildError):
        for _ in range(4):
            if (kind := _kind_of_torch(wheels)) in (wanted, ""):
                return wheels
            torch = next(one for one in wheels if one.name == "torch")
            refused.append(f"{torch.version} is for {kind}")
            limits += [f"torch!={torch.version}"] if "+" in torch.version else []
            limits += [f"{RUNTIME.wheel_for(kind[5:])}==0"] if kind.startswith("CUDA") else []
            wheels = solve(limits)
    folder = f"cu{needs.cuda.replace('.', '')}" if needs.cuda else f"rocm{needs.rocm}"
    raise InputError(
        f"PyTorch {refused[0]}, but the recipe is for {wanted}",
        "Ask for another version, or add PyTorch's own index under [python]:\n"
        f'indexes = ["https://download.pytorch.org/whl/{folder}"]',
    )


def _kind_of_torch(wheels: Sequence[Wheel]) -> str:
    """Empty if there is none. PyPI's builds tell only by the CUDA runtime that they require."""
    if not (version := next((one.version for one in wheels if one.name == "torch"), None)):
        return ""
    if local := re.search(r"\+(?:cu(\d\d)|(rocm))?", version):
        return f"CUDA {local[1]}" if local[1] else "ROCm" if local[2] else "the CPU"
    majors = {one.version.split(".")[0] for one in wheels if one.name.startswith(RUNTIME.wheel)}
    return f"CUDA {min(majors)}" if majors else "the CPU"


def _nvidias(section: Section, uses_torch: bool) -> list[str]:
    """NVIDIA's wheels for the libraries that the build can link. PyTorch pins its own."""
    cuda = section.needs.cuda
    versions = {one.name: one.version for one in section.packages}
    asked = {*map(name_in, section.needs.requires)}
    specs = [] if uses_torch or not cuda else [f"{RUNTIME.wheel_for(cuda)}=={cuda}.*"]
    for part in PARTS if cuda else ():
        if part.wheel and part != RUNTIME and asked & {part.to_build, part.to_run}:
            major, minor, *_ = versions[part.to_run or ""].split(".")
            specs.append(f"{part.wheel_for(cuda)}=={major}.{'' if uses_torch else f'{minor}.'}*")
    return specs
