"""Installing NVIDIA's wheels as if they were conda's packages, so that no later step can tell."""

import os
import re
from collections.abc import Sequence
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Any

from depbuild.base.files import names_below, write_state
from depbuild.base.platforms import CUDA_TARGETS, TRIPLES
from depbuild.base.process import output_of
from depbuild.recipe.lock import Package, Wheel, name_in
from depbuild.toolchain.cuda_parts import PARTS, RUNTIME, conda_name_of

# By the library that the driver brings: its headers, its functions, and what a stub returns.
_STUBS = {
    "cuda": ("cuda*.h", rb"\bcu[A-Z]\w+", 34),
    "nvidia-ml": ("nvml.h", rb"\bnvml[A-Z]\w+(?=\()", 9),
}


def install(packages: Sequence[Package], store: Path, prefix: Path, tools: Path) -> dict[str, Any]:
    """From the unpacked wheels in `store`. Returns their facts, as `Environment.facts` has them.

    `tools` is the prefix that has GCC.
    """
    facts: dict[str, Any] = {}
    for package in packages:
        unpacked = store / Wheel(package.wheel, package.sha256).stem
        files = _lay_out(unpacked, CUDA_TARGETS[package.subdir], prefix)
        required = PathDistribution(next(unpacked.glob("*.dist-info"))).requires or ()
        depends = [conda_name_of(name_in(spec)) for spec in required]
        depends += ["libgcc", "libstdcxx"] if any(".so." in name for name in files) else []
        facts[package.name] = {"depends": depends, "run_exports": {}}
        for part in (part for part in PARTS if part.to_run == package.name):
            following = int(package.version.partition(".")[0]) + 1
            held = {"weak": [f"{package.name} >={package.version},<{following}.0a0"]}
            brought = [package.name, *(("cuda-cccl", "cuda-crt") if part == RUNTIME else ())]
            facts.setdefault(part.to_build, {"depends": brought})["run_exports"] = held
        _record(package, files, prefix)
    for platform in (one.subdir for one in packages if one.name == "cuda-nvcc"):
        _complete(prefix, CUDA_TARGETS[platform], tools / f"bin/{TRIPLES[platform]}-gcc")
    return facts


def _complete(prefix: Path, target: str, compiler: Path) -> None:
    """Add what NVIDIA's installer has and its wheels lack."""
    root = prefix / target
    (root / target).mkdir(parents=True)  # where CMake looks when it cross-builds
    for name in ("include", "lib"):
        (root / target / name).symlink_to(f"../../{name}")
    (root / "lib64").symlink_to("lib")
    (stubs := root / "lib/stubs").mkdir(exist_ok=True)
    for library, (headers, function, status) in _STUBS.items():
        text = b"".join(path.read_bytes() for path in root.glob(f"include/{headers}"))
        found = {name.decode() for name in re.findall(function, text)}
        # Macros add these endings, for a default stream that is each thread's own.
        names = sorted({name + ending for name in found for ending in ("", "_ptds", "_ptsz")})
        if names and not (stub := stubs / f"lib{library}.so").exists():
            source = stubs / "stub.c"
            source.write_text("".join(f"int {n}(void) {{ return {status}; }}\n" for n in names))
            flags = ["-shared", "-nostdlib", "-fPIC", f"-Wl,-soname,{stub.name}.1"]
            output_of([compiler, *flags, source.name, "-o", stub], cwd=stubs, env={"PATH": ""})
            source.unlink()


def _lay_out(unpacked: Path, target: str, prefix: Path) -> list[str]:
    """The toolkit's own parts go below `target`, and such as NCCL to the top."""
    files: dict[str, Path | str] = {}  # a file to link to, or the text of a symbolic link
    for name in sorted(names_below(unpacked)):
        found = re.fullmatch(r"(nvidia/cu\d+/)?.*?\b((?:bin|include|lib|nvvm)/.*)", name)
        if not found or name.endswith(".py"):
            continue
        files[place := f"{target}/{found[2]}" if found[1] else found[2]] = unpacked / name
        if library := re.fullmatch(r"lib/(lib[^/]+\.so)\.[\d.]+", found[2]):
            files[f"{os.path.dirname(place)}/{library[1]}"] = os.path.basename(place)
            if found[1]:
                files[found[2]] = files[f"lib/{library[1]}"] = f"../{place}"
    for name, source in files.items():
        if not os.path.lexists(path := prefix / name):
            path.parent.mkdir(parents=True, exist_ok=True)
            (os.link if isinstance(source, Path) else os.symlink)(source, path)
    return list(files)


def _record(package: Package, files: list[str], prefix: Path) -> None:
    paths = [{"_path": name, "path_type": "hardlink"} for name in files]
    record = {key: getattr(package, key) for key in ("name", "version", "build", "subdir")}
    record |= {"build_number": 0, "fn": package.file_name, "url": f"file:///{package.file_name}"}
    record |= {"channel": "pypi", "files": files}
    record |= {"paths_data": {"paths": paths, "paths_version": 1}}
    write_state(prefix / f"conda-meta/{package.stem}.json", record)
