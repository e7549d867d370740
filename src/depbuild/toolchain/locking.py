"""From what a recipe needs to a solved lock."""

from collections.abc import Sequence
from functools import partial

from depbuild import arch
from depbuild.conda import installer
from depbuild.recipe.lock import Needs, Section, name_in

# CMake knows the `f` targets from 3.31.8 and 4.0.2. The rest are the oldest that have our options.
BUILD_TOOLS = ("cmake >=3.31.8,<4|>=4.0.2", "ninja >=1.13", "patchelf")
NEWEST_GLIBC = "2.28"
# A wheel uses the machine's libstdc++. This GCC's is that of Ubuntu 22.04, and of manylinux_2_35.
GCC_FOR_WHEELS = 12


def solve_section(
    needs: Needs, platform: str, channels: Sequence[str] = (), asked_below: Sequence[str] = ()
) -> Section:
    """`channels` are those of `needs`, with logins. `asked_below` is what the recipes that this
    one requires ask for: a package that both get should be of one version.
    """
    named = {"cmake", *(name_in(spec) for spec in needs.requires if spec != name_in(spec))}
    solve = partial(installer.solve, platform=platform, channels=channels, cuda=needs.cuda or None)
    below = [spec for spec in asked_below if name_in(spec) not in named]
    packages = solve(_specs_for(needs, platform), constraints=below)
    # A test loads its packages beside the toolchain's, so one in both must be the same.
    pins = [f"{one.name} =={one.version} {one.build}" for one in packages]
    for_test = solve(needs.test_requires, constraints=pins) if needs.test_requires else ()
    return Section(needs, packages, for_test)


def _specs_for(needs: Needs, platform: str) -> list[str]:
    specs, named = [*BUILD_TOOLS, *needs.requires], {*map(name_in, needs.requires)}
    if "python" in named:
        specs.append("python_abi")  # which its run_exports name
    if needs.toolchain == "conda":
        newest_gcc = arch.toolkit(needs.cuda).newest_gcc
        if needs.for_wheel and f"gxx_{platform}" not in named:
            newest_gcc = min(newest_gcc, GCC_FOR_WHEELS)
        specs += [
            f"cuda-version {needs.cuda}.*",
            f"cuda-nvcc {needs.cuda}.*",
            f"gxx_{platform} <{newest_gcc + 1}",
            f"sysroot_{platform} <={NEWEST_GLIBC}",
        ]
        if needs.cuda != "12.0":  # conda-forge has none for it
            specs.append("cuda-cuobjdump")
    return specs
