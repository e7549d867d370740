"""A sandbox: a new folder with all that a library's build may use, and its clean environment.

    src/  build/    the library's source, and an empty folder to build in
    locked          a link to the locked environment
    toolchain       the same, with the project's own packages laid over it if it requires any;
                    in a cross-build, its tools/ has the programs for this machine
    bin/            the compilers, each with the launcher in front of it
    cuda/           the toolkit in NVIDIA's usual layout, with the launcher as its nvcc; or
    rocm/           the same for ROCm and hipcc
    installed       a link to the install prefix, whose own name is padded to a fixed length
    tmp/

Every path in a command is inside the sandbox and can be made relative, whatever the machine.
"""

import os
import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from depbuild.base import reproducible, settings
from depbuild.base.files import digest_of, remove, sha256_of, write_script, write_whole
from depbuild.base.platforms import CUDA_TARGETS, TRIPLES
from depbuild.base.process import WORK_MARKER, output_of
from depbuild.sandbox import emulator, layout, observation
from depbuild.toolchain.environment import TOOLS
from depbuild.toolchain.model import SYSTEM_PATH, Compilers, PackageSources, Toolchain
from depbuild.toolchain.own_packages import lay_over

SCRATCH_PARTS = ("src", "build", "tmp")  # where a sub-build may install to
_PARTS_WITH_INPUTS = ("src", "build", layout.INSTALLED)
# What compilers, linkers and Ninja write while a build runs. Nothing includes these.
_BY_PRODUCTS = (".o", ".d", ".a", ".so", ".dwo", ".gcno", ".rsp", ".steps")
_BINUTILS = ("ar", "as", "c++filt", "cpp", "ld", "nm", "objcopy", "ranlib", "strip")
_COMPILER_RUNTIMES = ("libstdc++.so.6", "libgcc_s.so.1", "libgomp.so.1")
_SYSTEM_INCLUDES = (Path("/usr/include"), Path("/usr/local/include"))
_PYTHON = Path(sys.executable)


class Sandbox:
    def __init__(self, root: Path, toolchain: Toolchain, epoch: int) -> None:
        self.root, self.toolchain, self.epoch = root, toolchain, epoch
        self.src = root / "src"
        self.build = root / "build"
        self.bin = root / "bin"
        self.tmp = root / "tmp"
        self.prefix = root / "toolchain"  # outside `build`, or CMake could not export its paths
        # A real folder, for scripts that ignore DESTDIR. It is as long as conda's placeholder,
        # which can therefore take its place in a binary.
        padded = os.fsencode(root) + b"/prefix" + reproducible.PADDING.encode() * 25
        self.install_prefix = Path(os.fsdecode(padded[: len(reproducible.PLACEHOLDER)]))
        self.destdir = self.tmp / "destdir"  # catches what is installed to an absolute path
        # The sandbox as DESTDIR sees it. Links there lead to the parts that a build writes to.
        self.way_back = self.destdir / root.relative_to("/")
        self._triple = TRIPLES[toolchain.platform]
        self._tools = self.prefix / TOOLS if toolchain.is_cross else self.prefix
        self.sysroot = self._tools / self._triple / "sysroot"
        self.emulator = self.bin / "depbuild-emulator"  # only in a cross-build

        real = toolchain.system or self._locked_compilers()
        self._real_gpu_compiler = Path(real.gpu)
        self.real_cc, self.real_cxx = Path(real.cc), Path(real.cxx)
        self.cc, self.cxx = self.bin / self.real_cc.name, self.bin / self.real_cxx.name
        # Libraries look for the toolkit's other programs and folders beside its compiler.
        self.toolkit = root / toolchain.vendor.key
        self.gpu_compiler = self.toolkit / "bin" / toolchain.vendor.compiler
        # For the GPU's language, CMake refuses hipcc, and wants the Clang behind it.
        self.cmake_compiler = self.bin / "clang++" if toolchain.hip else self.gpu_compiler

        self.toolkit_root = Path(real.root)  # has the toolkit's own `include/` and `lib/`
        include, lib, lib64 = (self.toolkit_root / name for name in ("include", "lib", "lib64"))
        # conda keeps these elsewhere than NVIDIA's installer does.
        self.toolkit_parts = {} if toolchain.system else {"include": include, "lib64": lib}
        self.system_includes = _SYSTEM_INCLUDES if toolchain.system else ()
        self.system_libraries = f"{lib64}:{lib}" if toolchain.system else ""  # a search path

    def _locked_compilers(self) -> Compilers:
        names = ("nvcc", f"{self._triple}-gcc", f"{self._triple}-g++")
        gpu, cc, cxx = (str(self.program(name)) for name in names)
        root = str(self.prefix / CUDA_TARGETS[self.toolchain.platform])
        return Compilers(f"{root}/bin/nvcc" if self.toolchain.is_from_pypi else gpu, cc, cxx, root)

    def program(self, name: str) -> Path:
        is_emulated = self.toolchain.is_cross and name.startswith("python")
        return self.bin / name if is_emulated else self._tools / "bin" / name

    def to_run(self, program: Path) -> list[str | Path]:
        """For one that is for the package's platform, or is a script."""
        is_emulated = self.toolchain.is_cross and _is_binary(program)
        return [self.emulator, program] if is_emulated else [program]

    def files(self) -> list[str]:
        """The files and links that a compile could read, the toolchain aside."""
        found = []
        waiting = [part for part in _PARTS_WITH_INPUTS if (self.root / part).is_dir()]
        while waiting:
            folder = waiting.pop()
            try:
                entries = list(os.scandir(self.root / folder))
            except OSError:  # the build is at work
                continue
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    waiting += [] if entry.name.endswith(".steps") else [f"{folder}/{entry.name}"]
                elif not entry.name.endswith(_BY_PRODUCTS) and not entry.name.startswith(".ninja_"):
                    found.append(f"{folder}/{entry.name}")
        return found

    def make_anew(self, sources: PackageSources, compilers: Mapping[Path, str]) -> None:
        """`compilers` has a script for each compiler's path, less the arguments at its end."""
        installed = self.toolchain.ensure(sources)
        remove(self.root)
        folders = (self.build, self.bin, self.toolkit / "bin", self.install_prefix, self.way_back)
        for folder in folders:
            folder.mkdir(parents=True)
        (self.root / layout.LOCKED).symlink_to(installed)
        if own := [sources.archive_of(package.name) for package in self.toolchain.own]:
            lay_over(own, installed, self.prefix)
        else:
            self.prefix.symlink_to(installed)
        (self.root / layout.INSTALLED).symlink_to(self.install_prefix)
        for name in (self.install_prefix.name, layout.INSTALLED, *SCRATCH_PARTS):
            (self.way_back / name).symlink_to(self.root / name)
        for script, text in {**self._programs(), **self._emulated(), **compilers}.items():
            write_script(script, text)
        is_whole = self.toolchain.system or self.toolchain.is_from_pypi
        top = self.toolkit_root if is_whole else self.prefix
        links = {str(path.relative_to(top)): path for path in [*top.glob("*"), *top.glob("bin/*")]}
        for name, path in (links | self.toolkit_parts).items():
            is_ours = name.partition("/")[0] == "bin" and (self.root / name).exists()
            if not is_ours:  # the toolkit's bin/ is first on PATH, and must hide none of these
                (self.toolkit / name).symlink_to(path)
        if hip := self.toolchain.hip:  # ROCm's CMake files look for Clang's runtime beside it
            (self.root / "lib").mkdir()
            (self.root / "lib/clang").symlink_to(Path(hip.clang).resolve().parents[1] / "lib/clang")
        for name in () if self.toolchain.system else _COMPILER_RUNTIMES:
            (self.bin / name).symlink_to(installed / "lib" / name)
        # Meson passes over a toolkit whose version it cannot read, and takes the machine's.
        for package in () if self.toolchain.system else self.toolchain.locked.packages:
            if package.name == "cuda-nvcc":
                write_whole(self.toolkit / "version.txt", f"CUDA Version {package.version}\n")
        self.add_observer()
        if self.toolchain.is_cross:
            source, flags = Path(__file__).with_name("emulating.c"), ("-shared", "-fPIC", "-ldl")
            self.add_compiled(self.bin / observation.EMULATING, source, *flags)
            self.add_compiled(self.bin / emulator.IN_EMULATED, source, *flags, is_emulated=True)

    def add_observer(self) -> None:
        source = Path(__file__).with_name("observer.c")
        self.add_compiled(self.bin / observation.LIBRARY, source, "-shared", "-fPIC", "-ldl")

    def add_compiled(
        self, target: Path, source: Path, *flags: str, is_emulated: bool = False
    ) -> None:
        """A part of depbuild that is C. Each toolchain compiles it once, into the cache."""
        libc = os.confstr("CS_GNU_LIBC_VERSION")
        key = digest_of([sha256_of(source), self.toolchain.identity, libc, is_emulated])
        memo = settings.cache_folder() / "toolchains" / "helpers" / key[:24]
        known = b""
        with suppress(OSError):
            known = memo.read_bytes()
        if known[:32] == sha256(known[32:]).digest():
            target.write_bytes(known[32:])
            target.chmod(0o755)
            return
        is_other = self.toolchain.is_cross and not is_emulated
        cc = self._for_this_machine("gcc") if is_other else self.real_cc
        env = self.environment() | {"LD_PRELOAD": ""}
        output_of([cc, "-O1", source, *flags, "-o", target], env=env)
        with suppress(OSError):  # only speed is lost, as in a read-only cache
            write_whole(memo, sha256(built := target.read_bytes()).digest() + built)

    def environment(self) -> dict[str, str]:
        """All that a build sees. Nothing comes from the user's shell."""
        # Makefiles find the toolkit above `which nvcc`.
        path = [self.toolkit / "bin", self.bin, self._tools / "bin", SYSTEM_PATH]
        variables = {
            WORK_MARKER: str(self.root.parent),
            "HOME": str(self.tmp),
            "TMPDIR": str(self.tmp),
            "DESTDIR": str(self.destdir),
            "CC": str(self.cc),
            "CXX": str(self.cxx),
            **self._toolkit_variables(),
            "LC_ALL": "C",
            "TZ": "UTC",
            "SOURCE_DATE_EPOCH": str(self.epoch),
            "PYTHONHASHSEED": "0",
            "PYTHONDONTWRITEBYTECODE": "1",
            # Or `git describe` in the source would describe the user's project.
            "GIT_CEILING_DIRECTORIES": str(self.root),
            "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
            "CMAKE_INSTALL_ALWAYS": "1",  # or it skips a file whose time equals one in its place
            "CCACHE_DISABLE": "1",  # for a library that finds ccache and puts it in front of ours
        }
        if (self.toolchain.environment.prefix / "site-packages/bin").is_dir():  # PATH is in keys
            path.insert(-1, self.prefix / "site-packages/bin")
        if self.toolchain.system:
            path.insert(-1, self.real_cxx.parent)
        if self.toolchain.is_cross:
            path.insert(-1, self.prefix / "bin")  # for its scripts
            variables |= {
                "CC_FOR_BUILD": str(self._for_this_machine("gcc")),
                "CXX_FOR_BUILD": str(self._for_this_machine("g++")),
                "build_alias": TRIPLES[self.toolchain.host],  # as autoconf's --build and --host
                "host_alias": self._triple,
                "LD_PRELOAD": str(self.bin / observation.EMULATING),
            }
        if self.toolchain.own:  # the lock's Python looks only in its own folder
            folders = self.prefix.glob("lib/python3.[0-9][0-9]/site-packages")
            variables["PYTHONPATH"] = os.pathsep.join(map(str, sorted(folders)))
        if self.toolchain.own or not self.toolchain.system:
            include = f'-isystem "{self.prefix}/include"'
            libraries = (self.prefix / "lib", self.toolkit_root / "lib")
            flags = f"{self.toolchain.vendor.language}FLAGS"
            listed = "PKG_CONFIG_PATH" if self.toolchain.system else "PKG_CONFIG_LIBDIR"
            variables |= {
                "CFLAGS": include,
                "CXXFLAGS": include,
                flags: f"{variables.get(flags, '')} {include}".lstrip(),
                "LDFLAGS": " ".join(f'"-L{lib}" "-Wl,-rpath-link,{lib}"' for lib in libraries),
                listed: f"{self.prefix}/lib/pkgconfig:{self.prefix}/share/pkgconfig",
                # For programs that a library builds and runs while it is built.
                "LD_LIBRARY_PATH": str(self.bin),
            }
        return variables | {"PATH": os.pathsep.join(map(str, path))}

    def _toolkit_variables(self) -> dict[str, str]:
        compiler, toolkit = str(self.gpu_compiler), str(self.toolkit)
        if not (hip := self.toolchain.hip):
            names = ["CUDACXX", "CUDA_NVCC_EXECUTABLE"]  # or FindCUDA passes the launcher by
            return dict.fromkeys(names, compiler) | {"CUDA_HOME": toolkit, "CUDA_PATH": toolkit}
        return dict.fromkeys(["ROCM_PATH", "ROCM_HOME", "HIP_PATH"], toolkit) | {
            layout.REAL_ROCM: str(self.toolkit_root),
            "HIPCC": compiler,
            "HIPCXX": str(self.cmake_compiler),
            "HIPFLAGS": shlex.join(hip.flags),
            "HIP_DEVICE_LIB_PATH": hip.bitcode,  # Debian 13's is not below ROCM_PATH
            "HIP_PLATFORM": "amd",  # or hipcc calls any nvcc that it finds
        }

    def _programs(self) -> dict[Path, str]:
        """Sub-builds and custom commands ask for these, and must not get the machine's."""
        has_python = (self.prefix / "bin/python").exists()
        real = {} if has_python else {"python": _PYTHON, "python3": _PYTHON}
        for name in () if self.toolchain.system else _BINUTILS:
            real[name] = self.program(f"{self._triple}-{name}")
        return {self.bin / name: f"exec {shlex.quote(str(path))}" for name, path in real.items()}

    def _for_this_machine(self, compiler: str) -> Path:
        return self.program(f"{TRIPLES[self.toolchain.host]}-{compiler}")

    def _emulated(self) -> dict[Path, str]:
        """A cross-build's emulator, and a stand-in for each program that this machine cannot run.

        Python is always the package's own, since its answers are for the processor that it runs on.
        """
        if not self.toolchain.is_cross:
            return {}
        scripts = {self.emulator: emulator.script(self.root, self.sysroot)}
        for path in filter(_is_binary, self.prefix.glob("bin/*")):
            script, own = self.bin / path.name, self.program(path.name)
            is_tool = own != script and own.exists()
            words = [own] if is_tool else [self.emulator, "-0", script, path]
            scripts[script] = f"exec {shlex.join(map(str, words))}"
        return scripts

    def compilers(self) -> dict[Path, list[Path]]:
        """Each real one, and the paths by which a build calls it."""
        compilers = {
            self._real_gpu_compiler: [self.gpu_compiler, self.bin / self.gpu_compiler.name],
            self.real_cc: [self.cc, self.bin / "cc", self.bin / "gcc"],
            self.real_cxx: [self.cxx, self.bin / "c++", self.bin / "g++"],
        }
        if not self.toolchain.system:  # mpicc and mpicxx call them by these names
            compilers[self.real_cc].append(self.bin / f"{self._triple}-cc")
            compilers[self.real_cxx].append(self.bin / f"{self._triple}-c++")
        if hip := self.toolchain.hip:
            names = (self.cmake_compiler, self.bin / "amdclang++")
            compilers.setdefault(Path(hip.clang), []).extend(names)
        return compilers


def _is_binary(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(4) == b"\x7fELF"
    return False
