"""Finding the machine's own CUDA toolkit and GCC, for `toolchain = "system"`."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from depbuild import arch
from depbuild.base.errors import InputError
from depbuild.base.process import output_of
from depbuild.toolchain.model import SYSTEM_PATH, Compilers


def _found(program: str, fix: str, recipe_file: str) -> str:
    if not (path := shutil.which(program)):
        raise InputError(f'{recipe_file}: toolchain: is "system", but there is no {program}', fix)
    return os.path.abspath(path)


def host_compilers(recipe_file: str) -> tuple[str, str]:
    cc, cxx = (
        _found(os.environ.get(name) or default, f"Install GCC, or name one in {name}.", recipe_file)
        for name, default in (("CC", "gcc"), ("CXX", "g++"))
    )
    return cc, cxx


def find_compilers(recipe_file: str, _version: str) -> Compilers:
    home, fix = os.environ.get("CUDA_HOME"), "Set CUDA_HOME to the toolkit, or put nvcc on PATH."
    nvcc = _found(f"{home}/bin/nvcc" if home else "nvcc", fix, recipe_file)
    cc, cxx = host_compilers(recipe_file)
    # nvcc finds its toolkit from the path that it was called by, so a link would mislead it.
    nvcc = os.path.realpath(nvcc)
    if not (here := _settings_of(nvcc, cxx).get("_HERE_")):
        raise InputError(
            f'{recipe_file}: toolchain: is "system", but `{nvcc} --dryrun` does not work',
            "Set CUDA_HOME to a whole toolkit, and CXX to a GCC that it can run.",
        )
    return Compilers(nvcc, cc, cxx, os.path.dirname(os.path.realpath(here)))


def _settings_of(nvcc: str, cxx: str) -> dict[str, str]:
    """Where the real nvcc says that it is, and looks for its tools."""
    command = [nvcc, "-ccbin", cxx, "--dryrun", "-E", "probe.cu"]
    told = subprocess.run(command, env={"PATH": SYSTEM_PATH}, capture_output=True).stderr
    return dict(re.findall(r"(?m)^#\$ (\w+)=(.*)", os.fsdecode(told)))


def check_versions(compilers: Compilers, cuda: str, recipe_file: str) -> None:
    release = re.search(r"release (\d+\.\d+)", output_of([compilers.gpu, "--version"]))
    if not release or release[1] != cuda:
        raise InputError(
            f"{recipe_file}: cuda: is {cuda}, but {compilers.gpu} is "
            + (f"CUDA {release[1]}" if release else "of no known version"),
            f"Set CUDA_HOME to a CUDA {cuda} toolkit.",
        )
    kit = arch.toolkit(cuda)
    gcc = output_of([compilers.cxx, "-dumpversion"]).strip().partition(".")[0]
    is_gcc = "clang" not in output_of([compilers.cxx, "--version"])
    if kit.is_known and is_gcc and gcc.isdecimal() and int(gcc) > kit.newest_gcc:
        raise InputError(
            f"{recipe_file}: cuda: CUDA {cuda} accepts GCC up to {kit.newest_gcc}, "
            f"but {compilers.cxx} is GCC {gcc}",
            "Name an older GCC in CC and CXX.",
        )


def programs_behind(compilers: Compilers) -> list[str]:
    """Every file whose change could change an object, headers aside."""
    told = _settings_of(compilers.gpu, compilers.cxx)
    paths = [Path(compilers.gpu)]
    paths += [Path(told["_HERE_"], name) for name in ("nvcc", "nvcc.profile")]
    searched = os.pathsep.join(told[name] for name in ("CICC_PATH", "PATH") if name in told)
    for name in ("cudafe++", "cicc", "ptxas", "fatbinary", "nvlink"):
        paths.append(Path(shutil.which(name, path=searched) or told["_HERE_"]))
    paths += sorted(Path(told.get("NVVMIR_LIBRARY_DIR", told["_HERE_"])).glob("*.bc"))
    return [str(path) for path in paths if path.is_file()] + host_programs(compilers)


def host_programs(compilers: Compilers) -> list[str]:
    paths = [Path(compilers.cc), Path(compilers.cxx)]
    for driver, name in ((compilers.cc, "cc1"), (compilers.cxx, "cc1plus"), (compilers.cxx, "as")):
        program = output_of([driver, f"-print-prog-name={name}"]).strip()
        paths.append(Path(shutil.which(program) or program))
    return [str(path) for path in paths if path.is_file()]
