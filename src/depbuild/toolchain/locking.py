"""From what a recipe needs to a solved lock."""

import re
from collections.abc import Sequence
from functools import partial

from depbuild import arch
from depbuild.base.errors import BuildError
from depbuild.base.platforms import NEWEST_GLIBC
from depbuild.conda import installer
from depbuild.recipe.lock import Needs, Package, Section, name_in

# CMake knows the `f` targets from 3.31.8 and 4.0.2. The rest are the oldest that have our options.
BUILD_TOOLS = ("cmake >=3.31.8,<4|>=4.0.2", "ninja >=1.13", "patchelf")
# A wheel uses the machine's libstdc++. This GCC's is that of Ubuntu 22.04, and of manylinux_2_35.
GCC_FOR_WHEELS = 12
# A cross-build takes these for the machine that builds. Any other program runs under an emulator.
_TOOL = re.compile(
    "autoconf|automake|bison|cmake|flex|git|libtool|m4|make|meson|ninja|patchelf|perl|pkg-config"
    r"|swig|.*_linux-(64|aarch64)"
)
_NO_CUDA = "cuda-version <0.0a0"  # a second toolkit's libraries would hide those of the wheels


def solve_section(
    needs: Needs,
    platform: str,
    channels: Sequence[str] = (),
    asked_below: Sequence[str] = (),
    host: str | None = None,
) -> Section:
    """`channels` are those of `needs`, with logins. `asked_below` is what the recipes that this
    one requires ask for: a package that both get should be of one version. `host` is the platform
    of the machine that builds, if that is another.
    """
    named = {"cmake", *(name_in(spec) for spec in needs.requires if spec != name_in(spec))}
    solve = partial(installer.solve, platform=platform, channels=channels, cuda=needs.cuda or None)
    limits = [spec for spec in asked_below if name_in(spec) not in named]
    specs, host = _specs_for(needs, platform), host or platform
    toolkit: tuple[Package, ...] = ()
    tools: tuple[Package, ...] = ()
    if needs.toolchain == "pypi":
        from depbuild.toolchain.toolkit_locking import is_from_wheels, solve_toolkit

        toolkit = solve_toolkit(needs, platform, host)
        specs = [spec for spec in specs if not is_from_wheels(spec)]
        limits.append(_NO_CUDA)
    if host != platform:
        # depbuild has parts in C, and a library may build a generator, for the machine that builds.
        wanted = [*filter(_is_tool, specs), f"gxx_{host}", f"sysroot_{host} <={NEWEST_GLIBC}"]
        tools = solve(wanted, platform=host)
        gcc = next(one.version for one in tools if one.name == f"gxx_{platform}").partition(".")[0]
        specs = [spec for spec in specs if not _is_tool(spec)]
        specs += [f"{runtime} >={gcc}" for runtime in ("libgcc", "libgomp", "libstdcxx")]
    try:
        packages = solve(specs, constraints=limits)
    except BuildError as error:
        if toolkit and "cuda-version" in error.fix:
            error.fix += (
                '\nWith toolchain = "pypi", no conda package may need CUDA. NVIDIA\'s wheels '
                "stand in only for its shared libraries and their headers."
            )
        raise
    # A test loads its packages beside the toolchain's, so one in both must be the same.
    pins = [f"{one.name} =={one.version} {one.build}" for one in packages]
    pins += [_NO_CUDA] if toolkit else []
    for_test = solve(needs.test_requires, constraints=pins) if needs.test_requires else ()
    return Section(needs, tuple(sorted((*packages, *toolkit))), for_test, tools=tools)


def _is_tool(spec: str) -> bool:
    return bool(_TOOL.fullmatch(name_in(spec)))


def _specs_for(needs: Needs, platform: str) -> list[str]:
    specs, named = [*BUILD_TOOLS, *needs.requires], {*map(name_in, needs.requires)}
    if "python" in named:
        specs.append("python_abi")  # which its run_exports name
    if needs.toolchain != "system":
        newest_gcc = arch.toolkit(needs.cuda).newest_gcc
        if needs.for_wheel and not any(name.startswith("gxx_") for name in named):
            newest_gcc = min(newest_gcc, GCC_FOR_WHEELS)
        specs += [f"gxx_{platform} <{newest_gcc + 1}", f"sysroot_{platform} <={NEWEST_GLIBC}"]
    if needs.toolchain == "conda":
        specs += [f"cuda-version {needs.cuda}.*", f"cuda-nvcc {needs.cuda}.*"]
        if needs.cuda != "12.0":  # conda-forge has none for it
            specs.append("cuda-cuobjdump")
    return specs
