"""All that a draft says about how a library is built."""

import os
import re

from depbuild.base import console
from depbuild.base.errors import DepbuildError
from depbuild.scaffold.guess.asking import Asker
from depbuild.scaffold.guess.edits import RUNTIME_NEEDS, WHOLE_RUNTIME, sed_commands
from depbuild.scaffold.guess.gpu_list import HARD_CODED, gpu_variable, is_named_for_gpus
from depbuild.scaffold.guess.install import guess_install
from depbuild.scaffold.guess.make_reader import PREFIXES
from depbuild.scaffold.guess.model import Answer, Findings, Guess, Product, Reading
from depbuild.scaffold.guess.needs import guess_needs, includes
from depbuild.scaffold.guess.source_files import SourceFiles, is_aside, joined
from depbuild.scaffold.guess.switches import Choice, cuda_lines, find_switches, has_kernels, spelled

_TABLES = {"cmake": "cmake.defines", "meson": "meson.options"}
_CONFIGURE_SWITCH = re.compile(r"--(enable|with)-cuda(?![\w-])(\[?=)?")
_TOOLKIT_FOLDER = re.compile(
    r"(?i)CUDA_?(TOOLKIT|INSTALL)?_?(PATH|HOME|DIR|ROOT|PREFIX|BASE)(_DIR)?"
)
_CUDAS = re.compile(r"cuda\w*\.h|(thrust|cub|cuda)/")
_OLD_STANDARD = re.compile(r"\bnvcc\b.* --?std[ =]c\+\+(03|11|14)")
_PARTIAL_RUNTIME = re.compile(r"^(?!.*\bnvcc )(?!(?=.*\Wl(ib)?dl\b).*pthread).*-lcudart_static")
_CUSTOM_TARGET = re.compile(r"^add_custom_target\(\S+ ALL\b")
_CCCL = re.compile(r"(thrust|cub|cuda)/")
_WORRIES = {
    re.compile(r"^(?!check_).*-march=native"): (
        "has -march=native, which a build refuses: turn it off, or remove it with a patch"
    ),
    re.compile(r"^(fetchcontent_declare|externalproject_add|cpmaddpackage)\(|^file\(DOWNLOAD"): (
        "may download what the recipe does not pin: give it in extra_sources"
    ),
}


def guess_build(
    files: SourceFiles, choice: Choice | None, found: Findings, asker: Asker | None
) -> None:
    if not choice:
        found.first.append(
            "the source has no CMakeLists.txt, meson.build, configure, Makefile or setup.py: "
            "add one with a patch, or give the commands in [build]"
        )
        return
    if choice.reading.system == "make":
        _point_at_toolkit(choice)
    if asker and choice.reading.system != "configure":
        try:
            _ask(files, choice, asker)
        except DepbuildError as error:
            found.to_do.append(f"drafted from the text of {choice.file} alone: {error.cause}")
    reading = choice.reading
    guess_needs(files, reading, found)
    if reading.system != "cmake":
        system = "meson" if reading.system == "meson" else "script"
        found.guess("build", "system", system, f"found {choice.file}")
    if reading.folder != ".":
        found.guess("build", "directory", reading.folder, f"{choice.file} builds the library")
    settings = guess_settings(choice, found)
    if reading.system in _TABLES:
        found.guesses += settings
    else:
        found.guess("build", "commands", *_commands(files, reading, settings))
    products = guess_install(files, reading, found)
    if reading.answer and reading.answer.failure:
        found.first.append(f"mend this: {reading.answer.failure}")
    elif not cuda_lines(reading) and not (reading.answer and includes(files, reading, _CUDAS)):
        found.first.append(
            f"found no use of CUDA in {choice.file}, nor a switch that turns it on: set its switch"
        )
    elif reading.answer:
        _guess_gpu_code(files, reading, reading.answer, products, found)
    if answer := reading.configured:
        _guess_flags(files, reading, answer, found)
        _guess_targets(reading, products, found)
    elif not reading.answer:
        point_at_worries(reading, found)


def _point_at_toolkit(choice: Choice) -> None:
    """A Makefile seldom searches for it."""
    for name, value in choice.reading.variables.items():
        if _TOOLKIT_FOLDER.fullmatch(name) and (value or name not in ("CUDA_HOME", "CUDA_PATH")):
            choice.take({name: "{{ toolkit_root }}"}, "names the toolkit", choice.reading)
        elif re.fullmatch(r"/[\w./-]*/nvcc", value.strip()):
            choice.take({name: "nvcc"}, "names nvcc by a fixed path", choice.reading)


def _ask(files: SourceFiles, choice: Choice, asker: Asker) -> None:
    """Go on from the switches that the text shows."""
    choice.take({}, "", asker.read(choice.file, choice.switched))
    find_switches(files, choice, asker.read)
    said = choice.reading.answer.failure if choice.reading.answer else ""
    one = "sm_" * bool(re.search(r"\bsm_", said)) + "{{ cubins[0] }}"
    asked = filter(is_named_for_gpus, re.findall(r"\w+", said))
    lowest = (Guess("", name, one, "the configure asks for one") for name in asked)
    if variable := gpu_variable(choice.reading, "") or next(lowest, None):
        change = {variable.key: str(variable.value)}
        after = asker.read(choice.file, choice.switched | change)
        if after.configured or not choice.reading.configured:
            choice.take(change, variable.why, after)
    choice.take({}, "", asker.settle(choice.file, choice.switched, choice.reading))


def _guess_gpu_code(
    files: SourceFiles, reading: Reading, answer: Answer, products: list[Product], found: Findings
) -> None:
    has_extras = any(one.is_aside for one in products)
    if any(has_extras or not is_aside(path) for path in answer.kernels):
        return
    if has_kernels(files, reading):
        found.first.append(
            "the build compiles none of the source's .cu files: set the switch that adds them, "
            "or else gpu_code = false in [verify]"
        )
    else:
        found.guess("verify", "gpu_code", False, "it compiles no kernel into the package")


def _guess_flags(files: SourceFiles, reading: Reading, answer: Answer, found: Findings) -> None:
    is_partial = any(map(_PARTIAL_RUNTIME.search, answer.commands))
    is_cmake = reading.system == "cmake"  # a Makefile's own LDFLAGS would hide ours
    edits = answer.edits + [WHOLE_RUNTIME] * (is_partial and not is_cmake)
    if commands := sed_commands(files, edits):
        found.guess("", "prepare", commands, "its build files assume their author's machine")
    links = [one for one in answer.commands if re.search(r" -shared\b.*\.cu\.o\b", one)]
    lacks_openmp = any(not re.search("-fopenmp|gomp", one) for one in links)
    lacking = ["-fopenmp"] if lacks_openmp and reading.first(re.compile("-fopenmp")) else []
    lacking += [RUNTIME_NEEDS] * is_partial
    if lacking and is_cmake:
        found.guess("build.env", "LDFLAGS", " ".join(lacking), "it links without what it uses")
    if answer.cpu in ("x86-64-v2", "x86-64-v3"):
        found.guess("", "cpu", answer.cpu, "its flags need such a processor")
    elif answer.cpu != "x86-64":
        found.first.append(
            "its flags ask for instructions that many processors lack: "
            "turn them off, or set cpu, or cpu_dispatch in [verify]"
        )
    is_old = any(_OLD_STANDARD.search(one) for one in answer.commands)
    if is_old and includes(files, reading, _CCCL):
        why = "from CUDA 13 on, Thrust and CUB need C++17"
        found.guess("build.env", "NVCC_APPEND_FLAGS", "-std=c++17", why)


def _guess_targets(reading: Reading, products: list[Product], found: Findings) -> None:
    """A custom target may make a file that is installed, and then all must be built."""
    has_extras = any(one.is_aside and one not in products for one in reading.outputs)
    names = [one.target for one in products]
    is_plain = all(re.fullmatch(r"\w[\w.+-]*", name, re.ASCII) for name in names)
    if has_extras and names and is_plain and not reading.first(_CUSTOM_TARGET):
        found.guess("cmake", "targets", names, "leaves out tests and examples")


def point_at_worries(reading: Reading, found: Findings) -> None:
    for pattern, worry in _WORRIES.items():
        if lines := [line for line, _ in reading.search(pattern)]:
            places = dict.fromkeys(line.place for line in lines)
            found.worry(f"{console.some(places, 3)} {worry}", lines)


def guess_settings(choice: Choice, found: Findings) -> list[Guess]:
    reading, table = choice.reading, _TABLES.get(choice.reading.system, "")
    values = spelled(reading, choice.switched)
    settings = [Guess(table, name, value, choice.why[name]) for name, value in values.items()]
    line = next((line for line, _ in reading.search(HARD_CODED) if line.number), None)
    is_fixed = bool(line)
    if answer := reading.answer:
        is_fixed = answer.has_own_targets or (is_fixed and bool(answer.failure))
    elif variable := gpu_variable(reading, table):
        settings.append(variable)
        is_fixed = False
        if "cubins" in str(variable.value):
            found.to_do.append(
                f"{variable.key} cannot say which targets get PTX: "
                "if the build objects to nvcc's targets, set force_archs = true in [build]"
            )
    if is_fixed:
        place = line.place if line else choice.file
        found.guess("build", "force_archs", True, f"{place} sets its own targets")
    return settings


def _commands(
    files: SourceFiles, reading: Reading, settings: list[Guess]
) -> tuple[list[list[str]], str]:
    make = ["make", "-j{{ jobs }}"]
    if reading.system == "configure":
        script = joined(reading.folder, "configure")
        first = [] if script in files.paths else [["autoreconf", "-fi"]]
        shell = [] if first or os.access(files.root / script, os.X_OK) else ["sh"]
        cuda = [
            f"--{match[1]}-cuda" + "={{ toolkit_root }}" * bool(match[1] == "with" and match[2])
            for _, match in reading.search(_CONFIGURE_SWITCH)
        ][:1]
        configure = [*shell, "./configure", "--prefix={{ prefix }}", *cuda]
        return [*first, configure, make, ["make", "install"]], "the usual steps"
    words = [f"{setting.key}={setting.value}" for setting in settings]
    why = "; ".join(f"{setting.key}: {setting.why}" for setting in settings) or "the usual steps"
    if not reading.installs:
        return [[*make, *words, *reading.goals]], why
    *goals, installer = reading.goals
    words.append(next(f"{name}={{{{ prefix }}}}" for name in PREFIXES if name in reading.variables))
    return [[*make, *words, *goals], ["make", *words, installer]], why
