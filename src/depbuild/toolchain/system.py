"""Finding the machine's own CUDA toolkit and GCC, for `toolchain = "system"`."""

import os
import re
import shutil
from pathlib import Path

from depbuild import arch
from depbuild.base.errors import InputError
from depbuild.base.process import output_of
from depbuild.toolchain.model import SystemCompilers


def find_compilers(recipe_file: str) -> SystemCompilers:
    def found(program: str, fix: str) -> str:
        if not (path := shutil.which(program)):
            raise InputError(
                f'{recipe_file}: toolchain: is "system", but there is no {program}', fix
            )
        return os.path.abspath(path)

    home = os.environ.get("CUDA_HOME")
    nvcc = found(
        f"{home}/bin/nvcc" if home else "nvcc", "Set CUDA_HOME to the toolkit, or put nvcc on PATH."
    )
    cc, cxx = (
        found(os.environ.get(variable) or default, f"Install GCC, or name one in {variable}.")
        for variable, default in (("CC", "gcc"), ("CXX", "g++"))
    )
    # nvcc finds its toolkit from the path that it was called by, so a link would mislead it.
    return SystemCompilers(os.path.realpath(nvcc), cc, cxx)


def check_versions(compilers: SystemCompilers, cuda: str, recipe_file: str) -> None:
    release = re.search(r"release (\d+\.\d+)", output_of([compilers.nvcc, "--version"]))
    if not release or release[1] != cuda:
        raise InputError(
            f"{recipe_file}: cuda: is {cuda}, but {compilers.nvcc} is "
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


def programs_behind(compilers: SystemCompilers) -> list[str]:
    """Every file whose change could change an object, headers aside."""
    root = Path(compilers.nvcc).parent.parent
    names = ("nvcc", "nvcc.profile", "cudafe++", "ptxas", "fatbinary", "nvlink")
    paths = [root / "bin" / name for name in names]
    paths += [root / "nvvm/bin/cicc", *root.glob("nvvm/libdevice/*"), Path(compilers.cc)]
    paths.append(Path(compilers.cxx))
    for driver, name in ((compilers.cc, "cc1"), (compilers.cxx, "cc1plus"), (compilers.cxx, "as")):
        told = output_of([driver, f"-print-prog-name={name}"]).strip()
        paths.append(Path(shutil.which(told) or told))
    return [str(path) for path in paths if path.is_file()]
