"""Running nvcc's steps ourselves, so that those of one GPU target can come from the cache."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from hashlib import sha256

from depbuild.launcher import ANY_CWD, LAUNCHER_FORMAT
from depbuild.launcher.command import option_value, reported
from depbuild.launcher.dryrun import Step, steps_of
from depbuild.launcher.store import Store

# Stands for the work folder where a tool insists on an absolute path.
FIXED_ROOT = "/depbuild"
SCRATCH_SUFFIX = ".steps"
_SOURCE_NAME_OPTIONS = ("--orig_src_file_name", "--orig_src_path_name")


class Replay:
    def __init__(
        self, command: list[str], folder: str, variables: dict[str, str], steps: list[Step]
    ) -> None:
        self._command = command
        self._folder = folder
        self._environment = os.environ | variables
        self._steps = steps
        self._root = os.path.dirname(os.getcwd())
        cache = os.environ.get("DEPBUILD_TARGET_CACHE")
        read_only = "DEPBUILD_TARGET_CACHE_READONLY" in os.environ
        self._store = Store(cache, read_only) if cache else None
        self.steps_reused = 0
        self.seconds_saved = 0.0

    @classmethod
    def of(cls, command: list[str]) -> "Replay | None":
        """None for a command that must go to nvcc unchanged."""
        output = option_value(command, "-o")
        if not output:
            return None
        # Named after the object: its name ends up in debug information, so it cannot be random.
        folder = output + SCRATCH_SUFFIX
        shutil.rmtree(folder, ignore_errors=True)
        try:
            os.mkdir(folder)
        except OSError:
            return None
        if found := steps_of(command, folder):
            return cls(command, folder, *found)
        shutil.rmtree(folder)
        return None

    def run(self) -> int:
        depfile = option_value(self._command, "-MF")
        lists: list[str] = []
        try:
            for step in self._steps:
                if step.tool == "rm":
                    continue
                step = self._with_fixed_source_path(step)
                if depfile and step.is_host_compiler and "-E" in step.words:
                    # Each target may include other headers, so each lists its own.
                    lists.append(f"{self._folder}/{len(lists)}.d")
                    kind = "-MMD" if "-MMD" in self._command else "-MD"
                    step = Step(f"{step.line} {kind} -MT x -MF {shlex.quote(lists[-1])}")
                cacheable = step.tool in ("cicc", "ptxas")
                status, output, errors = self._cached(step) if cacheable else self._execute(step)
                sys.stdout.buffer.write(output)
                sys.stderr.buffer.write(errors)
                if status:
                    return reported(status, step.tool)
            if depfile:
                self._merge_dependencies(lists, depfile)
            return 0
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _with_fixed_source_path(self, step: Step) -> Step:
        """Anonymous namespaces and the module are named from the source's real path."""
        real = option_value(step.words, "--orig_src_path_name")
        if not real or not real.startswith(self._root + "/"):
            return step
        fixed = FIXED_ROOT + real.removeprefix(self._root)
        return Step(step.line.replace(f'"{real}"', f'"{fixed}"'))

    def _execute(self, step: Step) -> tuple[int, bytes, bytes]:
        # Through a shell, as nvcc does; with exec, the tool has the shell's process number.
        with subprocess.Popen(
            f"exec {step.line}",
            shell=True,
            env=self._environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as tool:
            output, errors = tool.communicate()
        if tool.returncode:
            return tool.returncode, output, errors
        if "--gen_module_id_file" in step.words and self._settle_module_id(step, tool.pid):
            return self._execute(Step(step.line.replace(" --gen_module_id_file", "", 1)))
        if step.tool == "cicc":
            self._fix_line_information(step)
        return 0, output, errors

    def _settle_module_id(self, step: Step, pid: int) -> bool:
        """A file with no public symbol gets a name made of a process number. Make it stable."""
        path = option_value(step.words, "--module_id_file_name") or ""
        random = re.fullmatch(rb"(.*)_[0-9a-f]{8}_%d\s*" % pid, _read(path))
        if random:
            unique = sha256(os.fsencode(self._folder)).hexdigest()[:8]
            _write(path, b"%s_%s" % (random[1], unique.encode()))
        return bool(random)

    def _fix_line_information(self, step: Step) -> None:
        """ptxas records the time of each source that the PTX names, if it can find the file."""

        def fixed(directive: re.Match[bytes]) -> bytes:
            source = os.path.abspath(os.fsdecode(directive[2]).removeprefix(ANY_CWD + "/"))
            if not source.startswith(self._root + "/"):
                return directive[0]
            return directive[1] + os.fsencode(FIXED_ROOT + source.removeprefix(self._root))

        path = option_value(step.words, "-o") or ""
        if os.path.isfile(path) and b".file" in (ptx := _read(path)):
            _write(path, re.sub(rb'(?m)^([ \t]*\.file\s+\d+\s+")([^"]*)', fixed, ptx))

    def _cached(self, step: Step) -> tuple[int, bytes, bytes]:
        if not self._store:
            return self._execute(step)
        key, outputs = self._key_and_outputs(step)
        if result := self._store.get(key):
            files, output, errors, seconds = result
            for position, content in files.items():
                _write(outputs[position], content)
            self.steps_reused += 1
            self.seconds_saved += seconds
            return 0, output, errors

        started, before = time.monotonic(), set(os.listdir(self._folder))
        status, output, errors = self._execute(step)
        written = {f"{self._folder}/{name}" for name in set(os.listdir(self._folder)) - before}
        if status == 0 and written and written <= {*outputs.values()}:
            files = {at: _read(path) for at, path in outputs.items() if path in written}
            self._store.put(key, (files, output, errors, time.monotonic() - started))
        return status, output, errors

    def _key_and_outputs(self, step: Step) -> tuple[str, dict[int, str]]:
        """A step is its words and the content of every file that they name.

        The names of scratch files stay out, because they change with the other targets.
        """
        parts: list[object] = [LAUNCHER_FORMAT, os.environ.get("DEPBUILD_TOOLS"), step.tool]
        outputs = {}
        for position, word in enumerate(step.words[1:], 1):
            if not word.startswith(self._folder + "/"):
                parts.append(word)
                if step.words[position - 1] not in _SOURCE_NAME_OPTIONS:
                    named = filter(os.path.isfile, [word, *re.split("[=,]", word)[1:]])
                    parts += [sha256(_read(path)).digest() for path in named]
            elif os.path.exists(word):
                parts.append(sha256(_read(word)).digest())
            else:
                parts.append(None)
                outputs[position] = word
        return sha256(ascii(parts).encode()).hexdigest(), outputs

    def _merge_dependencies(self, lists: list[str], depfile: str) -> None:
        paths = dict.fromkeys(path for one in lists for path in prerequisites(_read(one)))
        target = option_value(self._command, "-MT") or option_value(self._command, "-o") or ""
        head = os.fsencode(target).replace(b" ", b"\\ ") + b":"
        _write(depfile, b" \\\n ".join([head, *paths]) + b"\n")


def prerequisites(depfile: bytes) -> list[bytes]:
    """The paths in a dependency file, still escaped as Make wants them."""
    return re.findall(rb"(?:\\.|\S)+", depfile.partition(b":")[2].replace(b"\\\n", b" "))


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _write(path: str, content: bytes) -> None:
    with open(path, "wb") as file:
        file.write(content)
