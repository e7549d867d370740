"""From what a recipe needs to a solved lock."""

from depbuild import arch
from depbuild.recipe.lock import Needs, Section
from depbuild.toolchain import conda

# CMake knows the `f` targets from 4.0.2; the rest are the oldest with the options that we use.
BUILD_TOOLS = ("cmake >=4.0.2", "ninja >=1.13", "ccache >=4.13", "patchelf")
NEWEST_GLIBC = "2.28"


def solve_section(needs: Needs, platform: str) -> Section:
    return Section(needs, conda.solve(specs_for(needs, platform), platform))


def specs_for(needs: Needs, platform: str) -> list[str]:
    specs = [*BUILD_TOOLS, *needs.requires]
    if needs.toolchain == "conda":
        specs += [
            f"cuda-version {needs.cuda}.*",
            f"cuda-nvcc {needs.cuda}.*",
            f"gxx_{platform} <{arch.toolkit(needs.cuda).newest_gcc + 1}",
            f"sysroot_{platform} <={NEWEST_GLIBC}",
        ]
        if needs.cuda != "12.0":  # conda-forge has none for it
            specs.append("cuda-cuobjdump")
    return specs
