"""All that a draft says about how a Python project is built into a wheel."""

import posixpath
import re
from dataclasses import replace

from depbuild.scaffold.guess.build import guess_settings, point_at_worries
from depbuild.scaffold.guess.choice import drawbacks, switched_build
from depbuild.scaffold.guess.gpu_list import gpu_variable, is_named_for_gpus
from depbuild.scaffold.guess.metadata import pyproject
from depbuild.scaffold.guess.model import Findings, Line, Reading
from depbuild.scaffold.guess.needs import guess_needs
from depbuild.scaffold.guess.python_needs import guess_python_needs, stated_needs
from depbuild.scaffold.guess.setup_reader import SetupScript, read_setup
from depbuild.scaffold.guess.source_files import SourceFiles, is_aside, joined
from depbuild.scaffold.guess.switches import NEGATIVE, Choice
from depbuild.toolchain.cuda_parts import part_with_library

_GIVEN = ("FORCE_CUDA", "TORCH_CUDA_ARCH_LIST")  # to every build
_FORCES_BUILD = re.compile(r"\w*(FORCE_(SOURCE_)?(BUILD|COMPILE)|FROM_SOURCE|NO_PREBUILT\w*)")
_TURNS_CUDA_ON = re.compile(r"\w+_(CUDA|GPU)|\w*CUDA_(EXT\w*|OPS|KERNELS|ENABLED?|SUPPORT)")
_OTHER_SWITCH = re.compile(rf"{NEGATIVE}|\b(ONLY|DEBUG|VERBOSE|DEPBUILD|PATH|DIR)\b")
_ON = {"": "1", "0": "1", "false": "true", "off": "on", "no": "yes"}  # by the word for off
_OWN_TARGETS = re.compile(
    r"(^|\s)(--?(gencode|generate-code|gpu-architecture)|-arch(=| sm_))|^(arch=compute|sm)_"
)
_USUAL = {"ARCH_LIST": "8.0", "CUDAARCHS": "80-real"}  # names from PyTorch and CMake, as they spell
_IS_GPU_CODE = re.compile(r"\bLANGUAGE (CUDA|HIP)\b|^-x([ =]?cu\b|$)")


def python_file(files: SourceFiles) -> str | None:
    """What makes a Python project of the source's top, or of a folder just below it."""
    for path in files.paths:
        folder, name = posixpath.split(path)
        if "/" not in folder and not is_aside(path):
            tables = pyproject(files, folder).keys() if name == "pyproject.toml" else set()
            if name == "setup.py" or tables & {"build-system", "project"}:
                return path
    return None


def is_the_product(files: SourceFiles, path: str, native: Choice | None) -> bool:
    """Whether the source is there for this Python project, and not for a library of its own."""
    if not native or any(drawbacks(native)):
        return True
    is_extension = "torch" in read_setup(files, posixpath.dirname(path) or ".").imports
    is_as_near = path.count("/") <= native.file.count("/")
    return is_as_near and (is_extension or not (native.reading.installs or native.reading.outputs))


def guess_python_build(files: SourceFiles, path: str, found: Findings) -> None:
    folder = posixpath.dirname(path) or "."
    script, stated = read_setup(files, folder), stated_needs(files, folder)
    found.guess("", "formats", ["wheel"])
    found.guess("build", "system", "python", f"found {path}")
    if folder != ".":
        found.guess("build", "directory", folder, f"found {path}")
    _guess_switches(script, found)
    reading, own_targets = Reading("python", "."), script.reading.first(_OWN_TARGETS)
    why_forced = own_targets and f"{own_targets.place} sets its own targets"
    if inner := _inner_build(files, script, stated.backend):
        reading, settings = inner.reading, guess_settings(inner, found)
        is_passed_on = "skbuild" in script.imports or "CMAKE_ARGS" in script.reading.variables
        if is_passed_on or not stated.backend.startswith("setuptools"):
            found.guesses += settings
        else:
            why_forced = why_forced or "setup.py passes no GPU list on to CMake"
            if names := ", ".join(setting.key for setting in settings):
                found.to_do.append(f"check how setup.py sets CMake's {names}")
    if why_forced and not any(guess.key == "force_archs" for guess in found.guesses):
        found.guess("build", "force_archs", True, why_forced)
    _guess_gpu_list(script, found)

    reading = replace(reading, lines=[*reading.lines, *map(_as_flag, script.reading.lines)])
    packages = guess_python_needs(files, script, stated, reading, found)
    guess_needs(files, reading, found, from_pypi=packages)
    point_at_worries(reading, found)
    if not (any(p.endswith((".cu", ".hip")) for p in files.paths) or reading.first(_IS_GPU_CODE)):
        found.first.append(
            "the source has no .cu file: if its sdist leaves them out, draft it again with --git; "
            "if it has no GPU code, set gpu_code = false in [verify]"
        )


def _inner_build(files: SourceFiles, script: SetupScript, backend: str) -> Choice | None:
    """The CMake or Meson build that the backend runs."""
    runs_cmake = "skbuild" in script.imports or script.reading.first(re.compile(r"^cmake\b"))
    if backend.startswith("setuptools") and not runs_cmake:
        return None
    name = "meson.build" if backend == "mesonpy" else "CMakeLists.txt"
    path = joined(script.reading.folder, name)
    return switched_build(files, path, for_python=True) if path in files.paths else None


def _guess_switches(script: SetupScript, found: Findings) -> None:
    is_forced = False
    for name, default in script.reading.variables.items():
        forces = bool(_FORCES_BUILD.fullmatch(name))
        is_forced |= forces
        words = name.replace("_", " ")
        is_cudas = _TURNS_CUDA_ON.fullmatch(name) and not _OTHER_SWITCH.search(words)
        if (forces or is_cudas) and name not in _GIVEN and (on := _ON.get(default.lower())):
            tested = (
                word for word in script.compared.get(name, ()) if word.lower() in _ON.values()
            )
            usual = on.upper() if default.isupper() else on.title() if default.istitle() else on
            why = "builds in place of downloading a wheel" if forces else "turns CUDA on"
            found.guess("build.env", name, next(tested, usual), why)
    if script.download and not is_forced:
        found.first.append(
            f"{script.download} may download a prebuilt file, which a build refuses: "
            "turn that off in [build.env], or remove it with a patch"
        )


def _guess_gpu_list(script: SetupScript, found: Findings) -> None:
    for name, default in script.reading.variables.items():
        if name in _GIVEN or not is_named_for_gpus(name):
            continue
        usual = next((one for end, one in _USUAL.items() if name.endswith(end)), "")
        is_list = name.endswith(("LIST", "S")) or re.search("[;, ]", default)
        alone = Reading("python", ".", variables={name: default or usual})
        if is_list and (variable := gpu_variable(alone, "build.env")):
            found.guesses.append(variable if default else replace(variable, why="its name says so"))
        else:
            found.to_do.append(f"the build reads {name}: if it needs it, set it in [build.env]")


def _as_flag(line: Line) -> Line:
    """setuptools takes libraries by their bare names."""
    return replace(line, text=f"-l{line.text}") if part_with_library(line.text) else line
