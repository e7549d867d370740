"""Telling CMake and Meson that a build is for another processor."""

from depbuild.base.files import write_whole
from depbuild.base.platforms import MACHINES
from depbuild.sandbox.folder import Sandbox


def cmake_defines(sandbox: Sandbox) -> dict[str, str]:
    if not sandbox.toolchain.is_cross:
        return {}
    return {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": MACHINES[sandbox.toolchain.platform],
        "CMAKE_CROSSCOMPILING_EMULATOR": str(sandbox.emulator),
    }


def environment(sandbox: Sandbox) -> dict[str, str]:
    """For a CMake that depbuild does not start itself, as in a script or a sub-build."""
    if not (defines := cmake_defines(sandbox)):
        return {}
    file = sandbox.bin / "cross.cmake"
    write_whole(file, "".join(f"set({name} [[{text}]])\n" for name, text in defines.items()))
    return {"CMAKE_TOOLCHAIN_FILE": str(file)}


def meson_arguments(sandbox: Sandbox) -> list[str]:
    if not sandbox.toolchain.is_cross:
        return []
    file, machine = sandbox.bin / "cross.ini", MACHINES[sandbox.toolchain.platform]
    # By name, since PATH leads to each, and Meson's text cannot hold every path.
    programs = {"c": sandbox.cc.name, "cpp": sandbox.cxx.name, "cuda": "nvcc"}
    programs |= {name: name for name in ("ar", "cmake", "pkg-config", "strip")}
    programs["exe_wrapper"] = sandbox.emulator.name
    host = {"system": "linux", "cpu_family": machine, "cpu": machine, "endian": "little"}
    lines = ["[properties]", "needs_exe_wrapper = true"]  # an emulated Meson thinks itself native
    for title, table in {"binaries": programs, "host_machine": host}.items():
        lines += [f"[{title}]", *(f"{name} = '{text}'" for name, text in table.items())]
    write_whole(file, "\n".join([*lines, ""]))
    return [f"--cross-file={file}"]
