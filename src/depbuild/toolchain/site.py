"""The compilers of a build, and the clean environment that they run in."""

import os
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from depbuild import launcher as nvcc
from depbuild.base.files import remove, write_whole
from depbuild.base.process import WORK_MARKER
from depbuild.recipe.work import Work

LAUNCHER = "depbuild-launcher"
SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
_TRIPLES = {"linux-64": "x86_64-conda-linux-gnu", "linux-aarch64": "aarch64-conda-linux-gnu"}
_CUDA_TARGETS = {"linux-64": "x86_64-linux", "linux-aarch64": "sbsa-linux"}
_BINUTILS = ("ar", "as", "ld", "nm", "objcopy", "ranlib", "strip")
_COMPILER_RUNTIMES = ("libstdc++.so.6", "libgcc_s.so.1", "libgomp.so.1")


@dataclass(frozen=True)
class SystemCompilers:
    nvcc: str
    cc: str
    cxx: str


@dataclass(frozen=True)
class Tools:
    work: Work
    prefix: Path  # the locked environment
    platform: str
    identity: str  # changes with anything in the compilers that could change an object
    epoch: int
    system: SystemCompilers | None = None

    def program(self, name: str) -> Path:
        return self.work.toolchain / "bin" / name

    @property
    def nvcc(self) -> Path:
        return Path(self.system.nvcc) if self.system else self.program("nvcc")

    @property
    def cc(self) -> Path:
        return Path(self.system.cc) if self.system else self.program(f"{self._triple}-gcc")

    @property
    def cxx(self) -> Path:
        return Path(self.system.cxx) if self.system else self.program(f"{self._triple}-g++")

    @property
    def cuda_root(self) -> Path:
        """The folder with CUDA's own `include/` and `lib/`."""
        if self.system:
            return self.nvcc.parent.parent
        return self.work.toolchain / "targets" / _CUDA_TARGETS[self.platform]

    @property
    def sysroot(self) -> Path:
        return self.work.toolchain / self._triple / "sysroot"

    @property
    def _triple(self) -> str:
        return _TRIPLES[self.platform]

    def set_up(self) -> None:
        """Put the toolchain's link and our helper programs into the work folder."""
        work = self.work
        if not work.toolchain.is_symlink() or work.toolchain.readlink() != self.prefix:
            remove(work.cmake)  # Ninja goes by times, which say nothing across toolchains
            work.cmake.mkdir(parents=True)
            work.toolchain.symlink_to(self.prefix)
        for scratch in (work.tmp, work.bin):
            remove(scratch)
            scratch.mkdir()
        launcher = Path(nvcc.__file__).with_name("__main__.py")
        scripts: dict[str, list[str | Path]] = {LAUNCHER: [sys.executable, "-I", "-S", launcher]}
        scripts |= {name: [sys.executable] for name in ("python", "python3")}
        # Sub-builds and custom commands ask for these, and must not get the machine's.
        scripts |= {"cc": [self.cc], "gcc": [self.cc], "c++": [self.cxx], "g++": [self.cxx]}
        for name in () if self.system else _BINUTILS:
            scripts[name] = [self.program(f"{self._triple}-{name}")]
        for name, words in scripts.items():
            script = f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n'
            write_whole(work.bin / name, os.fsencode(script))
            (work.bin / name).chmod(0o755)
        if not self.system:
            for name in _COMPILER_RUNTIMES:
                (work.bin / name).symlink_to(self.prefix / "lib" / name)

    def environment(self) -> dict[str, str]:
        """All that a build sees. Nothing comes from the user's shell."""
        link = self.work.toolchain
        path = [link / "bin", self.work.bin, *SYSTEM_PATH]
        variables = {
            WORK_MARKER: str(self.work.root),
            "DEPBUILD_TOOLS": self.identity,
            "HOME": str(self.work.tmp),
            "TMPDIR": str(self.work.tmp),
            "LC_ALL": "C",
            "TZ": "UTC",
            "SOURCE_DATE_EPOCH": str(self.epoch),
            "PYTHONHASHSEED": "0",
            "PYTHONDONTWRITEBYTECODE": "1",
            # Or `git describe` in the work tree would describe the user's project.
            "GIT_CEILING_DIRECTORIES": str(self.work.root),
            "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
        }
        if self.system:
            path[2:2] = [self.nvcc.parent, self.cxx.parent]
        else:
            include = f'-isystem "{link}/include"'
            folders = (link / "lib", self.cuda_root / "lib")
            variables |= {
                "CFLAGS": include,
                "CXXFLAGS": include,
                "CUDAFLAGS": include,
                "LDFLAGS": " ".join(f'"-L{lib}" "-Wl,-rpath-link,{lib}"' for lib in folders),
                # For programs that a library builds and runs while it is built.
                "LD_LIBRARY_PATH": str(self.work.bin),
            }
        return variables | {"PATH": os.pathsep.join(map(str, path))}
