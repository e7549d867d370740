"""Finding the machine's ROCm, in AMD's layout or in Debian's. It is never locked."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from depbuild.arch.vendor import ROCM
from depbuild.base.errors import InputError
from depbuild.toolchain.model import SYSTEM_PATH, Compilers, Hip
from depbuild.toolchain.system import host_compilers, host_programs

_USUAL_ROOT = "/opt/rocm"
_HOW_TO_GET = (
    "Install AMD's package rocm-hip-sdk, and set ROCM_PATH if it is not in /opt/rocm. "
    "Debian and Ubuntu have one version of their own: apt install hipcc libamdhip64-dev."
)
# What hipcc tells its Clang about ROCm's whereabouts. CMake calls that Clang by itself.
_WHEREABOUTS = re.compile(r"--(rocm-path|hip-version|(hip|rocm)-device-lib-path)=")
_HIP_HEADER = "include/hip/hip_version.h"
_DEFINED = r"(?s)#define {0}_VERSION_MAJOR\s+(\d+).*?#define {0}_VERSION_MINOR\s+(\d+)"
# HIP's version may differ from ROCm's, so it comes last. Debian's packages record no other.
_VERSION_FILES = {
    ".info/version": r"^(\d+)\.(\d+)",
    "include/rocm-core/rocm_version.h": _DEFINED.format("ROCM"),
    "include/rocm_version.h": _DEFINED.format("ROCM"),
    _HIP_HEADER: _DEFINED.format("HIP"),
}


def find_compilers(recipe_file: str, version: str = "") -> Compilers:
    """AMD's packages can put several versions side by side, and a stack may need two of them."""
    home, usual = os.environ.get("ROCM_PATH"), Path(_USUAL_ROOT)
    own = sorted(usual.parent.glob(f"{usual.name}-{version}.*/bin"), reverse=True)
    places = [f"{home}/bin"] if home else [*map(str, own), os.getenv("PATH", ""), f"{usual}/bin"]
    if not (found := shutil.which("hipcc", path=os.pathsep.join(places))):
        where = f"{home}/bin, where ROCM_PATH leads" if home else f"{_USUAL_ROOT} or on PATH"
        raise InputError(f"{recipe_file}: rocm: there is no hipcc in {where}", _HOW_TO_GET)
    hipcc = Path(found).resolve()
    root = hipcc.parents[1]
    command = [str(hipcc), "--offload-arch=gfx90a", "-###", "-c", "-x", "hip", os.devnull]
    env = {"PATH": SYSTEM_PATH, "HIP_PLATFORM": "amd", "HIPCC_VERBOSE": "1"}
    env |= {"ROCM_PATH": str(root)} if root != Path("/usr") else {}
    told = subprocess.run(command, env=env, capture_output=True, errors="replace")
    if not (called := re.search(r"(?m)^hipcc-cmd: (.+)", told.stdout)) or told.returncode:
        said = "\n".join(told.stderr.strip().splitlines()[-3:])[-500:]
        raise InputError(f"{recipe_file}: rocm: {hipcc} does not work", f"{said}\n{_HOW_TO_GET}")
    clang, *words = shlex.split(called[1])
    bitcode = re.search(r'"(/[^"]+)/\w+\.bc"', told.stderr)
    hip = Hip(clang, tuple(filter(_WHEREABOUTS.match, words)), bitcode[1] if bitcode else "")
    return Compilers(str(hipcc), *host_compilers(recipe_file), str(root), hip)


def check_versions(compilers: Compilers, version: str, recipe_file: str) -> None:
    header = Path(compilers.root, _HIP_HEADER)
    if not header.is_file():
        raise InputError(f"{recipe_file}: rocm: {header} is missing", _HOW_TO_GET)
    if (present := _version_in(Path(compilers.root), recipe_file)) != version:
        raise InputError(
            f"{recipe_file}: rocm: is {version}, but {compilers.gpu} is {ROCM.title} {present}",
            f"Install ROCm {version} from AMD, and set ROCM_PATH to it. "
            f"Or add a recipe for this one: depbuild new LIB --rocm {present}",
        )


def _version_in(root: Path, recipe_file: str) -> str:
    for name, pattern in _VERSION_FILES.items():
        file = root / name
        if found := file.is_file() and re.search(pattern, file.read_text(errors="replace")):
            return f"{found[1]}.{found[2]}"
    raise InputError(f"{recipe_file}: rocm: no file in {root} gives its version", _HOW_TO_GET)


def programs_behind(compilers: Compilers) -> list[str]:
    """Every file whose change could change an object, headers aside."""
    assert compilers.hip
    command = [compilers.hip.clang, *compilers.hip.flags, "--offload-arch=gfx90a", "-###"]
    told = subprocess.run([*command, "-c", "-x", "hip", os.devnull], capture_output=True).stderr
    steps = [Path(os.fsdecode(word)) for word in re.findall(rb'(?m)^ "(/[^"]+)"', told)]
    libraries = Path(compilers.hip.clang).resolve().parents[1] / "lib"
    paths = [*Path(compilers.gpu).parent.glob("hipcc*"), Path(compilers.hip.clang), *steps]
    paths += [*libraries.glob("libLLVM*.so*"), *libraries.glob("libclang-cpp.so*")]
    paths += Path(compilers.hip.bitcode).glob("*.bc") if compilers.hip.bitcode else ()
    programs = sorted({str(path.resolve()) for path in paths if path.is_file()})
    return programs + host_programs(compilers)
