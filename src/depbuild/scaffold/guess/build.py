"""All that a draft says about how a library is built."""

import os
import re

from depbuild.base import console
from depbuild.scaffold.guess.choice import Choice, cuda_lines
from depbuild.scaffold.guess.gpu_list import HARD_CODED, gpu_variable
from depbuild.scaffold.guess.install import guess_install
from depbuild.scaffold.guess.make_reader import PREFIXES, word_for
from depbuild.scaffold.guess.model import Findings, Guess, Reading
from depbuild.scaffold.guess.needs import guess_needs
from depbuild.scaffold.guess.source_files import SourceFiles, joined

_TABLES = {"cmake": "cmake.defines", "meson": "meson.options"}
_CONFIGURE_SWITCH = re.compile(r"--(enable|with)-cuda(?![\w-])")
_WORRIES = {
    re.compile(r"^(?!check_).*-march=native"): (
        "has -march=native, which a build refuses: turn it off, or remove it with a patch"
    ),
    re.compile(r"^(fetchcontent_declare|externalproject_add|cpmaddpackage)\(|^file\(DOWNLOAD"): (
        "may download what the recipe does not pin: give it in extra_sources"
    ),
}


def guess_build(files: SourceFiles, choice: Choice | None, found: Findings) -> None:
    if not choice:
        found.first.append(
            "the source has no CMakeLists.txt, meson.build, configure, Makefile or setup.py: "
            "add one with a patch, or give the commands in [build]"
        )
        return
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
    if not reading.installs:
        guess_install(files, reading, found)
    if not cuda_lines(reading):
        found.first.append(
            f"found no use of CUDA in {choice.file}, nor a switch that turns it on: set its switch"
        )
    point_at_worries(reading, found)


def point_at_worries(reading: Reading, found: Findings) -> None:
    for pattern, worry in _WORRIES.items():
        if lines := [line for line, _ in reading.search(pattern)]:
            places = dict.fromkeys(line.place for line in lines)
            found.worry(f"{console.some(places, 3)} {worry}", lines)


def guess_settings(choice: Choice, found: Findings) -> list[Guess]:
    reading, settings = choice.reading, []
    table = _TABLES.get(reading.system, "")
    for name, on in choice.switched.items():
        default = reading.variables.get(name, "")
        value: object = on
        if reading.system == "make":
            value = word_for(on, default)
        elif reading.system == "meson" and default in ("auto", "enabled", "disabled"):
            value = "enabled" if on else "disabled"
        settings.append(Guess(table, name, value, choice.why[name]))
    if variable := gpu_variable(reading, table):
        settings.append(variable)
        if "cubins" in str(variable.value):
            found.to_do.append(
                f"{variable.key} cannot say which targets get PTX: "
                "if the build objects to nvcc's targets, set force_archs = true in [build]"
            )
    elif line := reading.first(HARD_CODED):
        found.guess("build", "force_archs", True, f"{line.place} sets its own targets")
    return settings


def _commands(
    files: SourceFiles, reading: Reading, settings: list[Guess]
) -> tuple[list[list[str]], str]:
    make = ["make", "-j{{ jobs }}"]
    if reading.system == "configure":
        script = joined(reading.folder, "configure")
        first = [] if script in files.paths else [["autoreconf", "-fi"]]
        shell = [] if first or os.access(files.root / script, os.X_OK) else ["sh"]
        cuda = [match[0] for _, match in reading.search(_CONFIGURE_SWITCH)][:1]
        configure = [*shell, "./configure", "--prefix={{ prefix }}", *cuda]
        return [*first, configure, make, ["make", "install"]], "the usual steps"
    words = [f"{setting.key}={setting.value}" for setting in settings]
    why = "; ".join(f"{setting.key}: {setting.why}" for setting in settings) or "the usual steps"
    if not reading.installs:
        return [[*make, *words, *reading.goals]], why
    *goals, installer = reading.goals
    words.append(next(f"{name}={{{{ prefix }}}}" for name in PREFIXES if name in reading.variables))
    return [[*make, *words, *goals], ["make", *words, installer]], why
