"""Running a build system's configure, or Make's dry run, and reading what it would build."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from depbuild.arch.flags import code_of_command
from depbuild.base.errors import BuildError
from depbuild.base.process import output_of, run_logged
from depbuild.builders import cmake, meson
from depbuild.builders.job import Job
from depbuild.compiler.command import words_of
from depbuild.compiler.compile_commands import CompileCommand
from depbuild.compiler.flag_check import FlagCheck
from depbuild.scaffold.guess.model import Answer, Product
from depbuild.scaffold.guess.source_files import is_aside

TRACE = "tmp/trace.json"

_SOURCE = re.compile(r"[^-].*\.(c|cc|cpp|cxx|cu)")
_LINKS = re.compile(r"(.*[/-])?(nvcc|g?cc|[gc]\+\+|mpi\w+\+*|ar)")
_MAKES_NO_PROGRAM = {"-c", "-dc", "-dlink", "-E", "-M", "-MM", "-S"}
_FOLDER = re.compile(r"make(?:\[\d+\])?: (Entering|Leaving) directory '(.*)'")
_FINDCUDAS_FLAGS = re.compile(r"(?m)^set\((?:source_file|CUDA_NVCC_FLAGS(?:_RELEASE)?) (.*)\)")

Run = tuple[str, str]  # a command's folder and text


def ask(job: Job) -> Answer:
    """Raises BuildError if the build system does not get that far."""
    system, sandbox = job.plan.recipe.build.system, job.sandbox
    if system == "script":
        runs = list(_dry_run(job))
        said = re.findall(r"(?m)^\s*(?:echo|printf) (.*)", _text(job.log))
        if said and all(re.fullmatch(r"\s*((exit|false)\b.*)?", text) for _, text in runs):
            raise BuildError("make would build nothing, and only print this", "\n".join(said[:9]))
        outputs = [*dict.fromkeys(_made_by(job, runs))]
        return replace(_of_commands(job, runs), outputs=outputs)
    if system == "cmake":
        (query := sandbox.build / ".cmake/api/v1/query").mkdir(parents=True)
        (query / "codemodel-v2").touch()
        trace = f"--trace-redirect={sandbox.root / TRACE}"
        cmake.configure(job, "--trace-expand", "--trace-format=json-v1", trace)
    else:
        meson.configure(job)
    tool = [str(sandbox.program("ninja")), "-t", "compdb-targets", "-x", "all"]
    rows = json.loads(output_of(tool, cwd=sandbox.build, env=job.env))
    runs = [(str(sandbox.build), _with_findcuda(job, row["command"])) for row in rows]
    built = {os.path.basename(row["output"]).partition(".so")[0] for row in rows}
    targets = _cmake_targets(job) if system == "cmake" else _meson_targets(job)
    return replace(
        _of_commands(job, runs),
        outputs=[one for one in targets if one.name.partition(".so")[0] in built],
        installs_files=(cmake if system == "cmake" else meson).installs_files(job),
    )


def _of_commands(job: Job, runs: list[Run]) -> Answer:
    answer, compiles = Answer(commands=[text for _, text in runs]), []
    for folder, text in runs:
        words = words_of(text)
        paths = [os.path.join(folder, word) for word in words if _SOURCE.fullmatch(word)]
        sources = [os.path.relpath(path, job.sandbox.src) for path in paths]
        answer.sources += sources
        compiles += [CompileCommand(path, "", text) for path in paths[:1] if "-c" in words]
        if re.search(r"\bnvcc\b", text) and sources:
            is_cuda = re.search(r" --?x[ =]cu\b", text)
            answer.kernels += [one for one in sources if is_cuda or one.endswith(".cu")]
            code = code_of_command(words)
            names_some = code is None or code.cubins or code.ptx
            answer.has_own_targets |= bool(names_some and code != job.plan.targets.code)
    lenient = replace(job.plan, recipe=replace(job.plan.recipe, allow_native_cpu=True))
    check = FlagCheck(lenient, job.sandbox, is_final=False)
    with suppress(BuildError):  # about the targets, which it judges last
        check.check(compiles)
    answer.cpu = "native" if check.cpu.beyond_all_levels else check.cpu.level
    return answer


def _with_findcuda(job: Job, command: str) -> str:
    """FindCUDA keeps each file's nvcc command in a script of its own."""
    if not (script := re.search(r"-P (\S+_generated_\S+\.cmake)", command)):
        return command
    flags = " ".join(_FINDCUDAS_FLAGS.findall(_text(job.sandbox.build / script[1])))
    return "nvcc -x cu " + re.sub('[;"]', " ", flags)


def _cmake_targets(job: Job) -> Iterator[Product]:
    for file in sorted(job.sandbox.build.glob(".cmake/api/v1/reply/target-*.json")):
        target: dict[str, Any] = json.loads(_text(file))
        if target["type"] != "OBJECT_LIBRARY" and target.get("artifacts"):
            places = target.get("install", {}).get("destinations", ())
            yield _output(
                job,
                job.sandbox.build / target["artifacts"][0]["path"],
                [one["path"] for one in target["sources"] if _SOURCE.fullmatch(one["path"])],
                any(not one["path"].startswith(str(job.sandbox.src)) for one in places),
                target["name"],
            )


def _meson_targets(job: Job) -> Iterator[Product]:
    for target in json.loads(_text(job.sandbox.build / "meson-info/intro-targets.json")):
        if target["type"] == "executable" or "library" in target["type"]:
            defined = os.path.relpath(target["defined_in"], job.sandbox.src)
            yield _output(job, Path(target["filename"][0]), [defined], target["installed"])


def _dry_run(job: Job) -> Iterator[Run]:
    command = [*job.values.commands[0], "--dry-run", "--keep-going", "--print-directory", "-j1"]
    status = run_logged(command, log=job.log, cwd=job.folder, env=job.env)
    lines = _text(job.log).splitlines(keepends=True)[1:]  # the first is the command
    # A dry run may lack a file that another Makefile would have made by then.
    if status and not any(" -o" in line for line in lines):
        raise BuildError("make's dry run failed", "".join(lines[-5:]))
    folders = [str(job.folder)]
    for line in "".join(lines).replace("\\\n", " ").splitlines():
        if found := _FOLDER.fullmatch(line):
            folders = [*folders, found[2]] if found[1] == "Entering" else folders[:-1] or folders
            continue
        folder = folders[-1]
        for part in re.split(r"&&|;\s", line):
            if moved := re.match(r"[\s(]*cd (\S+)", part):
                folder = os.path.join(folder, moved[1])
            elif not re.match(r"\s*(echo|printf|make\b.*:) ", part):
                yield folder, part


def _made_by(job: Job, runs: list[Run]) -> Iterator[Product]:
    """With no object from nvcc, a file of GPU code is one that a program loads as it runs."""
    has_objects = any(re.search(r"\bnvcc\b.* -d?c ", text) for _, text in runs)
    parts = (".o", ".d", *((".ptx", ".cubin", ".fatbin") if has_objects else ()))
    for folder, text in runs:
        words = words_of(text)
        if any(map(_LINKS.fullmatch, words[:2])) and _MAKES_NO_PROGRAM.isdisjoint(words):
            made = (
                words[words.index("-o") + 1 :] if "-o" in words else re.findall(r"\S+\.a\b", text)
            )
            if made and not made[0].endswith(parts):
                inputs = (os.path.join(folder, one) for one in words if one.endswith((".o", ".cu")))
                sources = [os.path.relpath(one, job.sandbox.src) for one in inputs]
                yield _output(job, Path(folder, made[0]), sources, False)


def _output(
    job: Job, path: Path, sources: list[str], is_installed: bool, name: str = ""
) -> Product:
    roots = (job.folder, job.source, job.sandbox.src)  # as [install] tries them
    places = [os.path.relpath(path, root) for root in roots]
    place = next((one for one in places if not one.startswith("..")), path.name)
    by_sources = bool(sources) and all(map(is_aside, sources))
    by_name = re.search(r"(?i)(^|[-_.])(test|example|sample|demo|bench)", path.name)
    is_program = Product(place).is_program
    return Product(
        place, is_aside(place) or by_sources or bool(is_program and by_name), is_installed, name
    )


def _text(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""
