"""Getting one step of nvcc's done: from the cache, on the cluster, or here in a job slot."""

import os
import re
import time
from collections.abc import Mapping
from functools import partial
from hashlib import sha256

from depbuild.compiler import protocol, spawn
from depbuild.compiler.command import option_value
from depbuild.compiler.nvcc.dryrun import CACHED, MAKE_MODULE_ID, PER_TARGET, NvccStep
from depbuild.compiler.request import request
from depbuild.compiler.slots import slot
from depbuild.compiler.spawn import Ran, content_of, together, write_file
from depbuild.sandbox.observation import READ, RELATIVE, WROTE, Note, names_of, not_below

Made = tuple[dict[str, bytes], tuple[int, bytes, bytes, float]]  # the files written, and a Ran
# A line, nvcc's variables, the files that it reads, and the names of those that it may write.
RemoteStep = tuple[str, dict[str, str], dict[str, bytes], list[str]]


def run_line(step: NvccStep, env: Mapping[str, str], cwd: str = ".") -> tuple[Ran, int]:
    # Through a shell, as nvcc does; with exec, the tool has the shell's process number.
    return spawn.run(["/bin/sh", "-c", f"exec {step.line}"], env, cwd, name=step.tool)


def beyond_files(notes: list[Note], cwd: str, named: list[str]) -> list[Note]:
    """Without those about the files that a step names, which its key or its result holds."""
    paths = {cwd + RELATIVE + path for path in named}
    return [note for note in notes if note[3] not in paths]


class Tools:
    def __init__(self, folder: str, variables: dict[str, str], *, on_cluster: bool) -> None:
        """`folder` has the steps' files, and `variables` are those that nvcc sets."""
        self.reused: list[NvccStep] = []  # of single targets
        self.sent: list[NvccStep] = []
        self._folder = folder
        self._variables = variables
        self._env = os.environ | variables
        self._on_cluster = on_cluster
        self._sandbox = os.environ[protocol.SANDBOX]
        self._cache = partial(request, self._sandbox, protocol.CACHE_SOCKET)

    def run(self, step: NvccStep) -> Ran:
        if not (step.tool in CACHED and step.stays_in(self._folder)):
            return self._here(step)
        inputs = self._inputs_of(step)
        outputs = [path for path in step.files_in(self._folder) if path not in inputs]
        ran, is_reused = self.cached(step, step.words, inputs, outputs)
        self.reused += [step] if is_reused and step.tool in PER_TARGET else []
        return ran

    def run_for(self, outputs: list[str], step: NvccStep) -> Ran:
        """A step of which only these files are wanted."""
        return self.cached(step, step.words, self._inputs_of(step), outputs)[0]

    def cached(
        self, step: NvccStep, words: list[str], inputs: dict[str, bytes], outputs: list[str]
    ) -> tuple[Ran, bool]:
        """A step is these words, where it runs, these inputs, and what else it is seen to use. It
        may write the `outputs`. Also returns whether it came from the cache.
        """
        key, started_ns = self._key(step.tool, words[1:], inputs), time.time_ns()
        if found := self._cache("get", key, self._env):
            return _unpacked(*found), True

        if found := self._elsewhere(step, inputs, outputs):
            self.sent.append(step)
            ran = _unpacked(*found)
        else:
            ran = self._here(step)
        notes = beyond_files(
            ran.notes, os.getcwd(), [*inputs, *outputs, *step.files_in(self._folder)]
        )
        rest = not_below(os.getcwd() + RELATIVE + self._folder, notes)
        # The host half reads other steps' files, but its key has all their text.
        reads_more = names_of(notes, READ) != names_of(rest, READ) and step.tool in CACHED
        if not (ran.status or reads_more or names_of(notes, WROTE)):
            made = {path: content_of(path) for path in outputs if os.path.isfile(path)}, ran[:4]
            self._cache("put", key, self._env, (rest, started_ns), made)
        return ran, False

    def _inputs_of(self, step: NvccStep) -> dict[str, bytes]:
        return {
            path: content_of(path) for path in step.files_in(self._folder) if os.path.isfile(path)
        }

    def _key(self, tool: str, words: list[str], inputs: dict[str, bytes]) -> str:
        parts: list[object] = [os.getcwd().removeprefix(self._sandbox), tool]
        parts += [[word.replace(f"-map={self._sandbox}=", "-map==") for word in words]]
        parts += [sha256(content).digest() for content in inputs.values()]
        return sha256(ascii(parts).encode()).hexdigest()

    def _elsewhere(
        self, step: NvccStep, inputs: dict[str, bytes], outputs: list[str]
    ) -> tuple[Made, list[Note]] | None:
        if not (self._on_cluster and step.tool in PER_TARGET and not step.makes_module_id):
            return None
        cwd = os.path.relpath(".", self._sandbox)
        work = step.line, self._variables, inputs, outputs
        found: tuple[Made, list[Note]] | None = request(
            self._sandbox, protocol.BROKER_SOCKET, "step", cwd, work, self._env
        )
        return found

    def _here(self, step: NvccStep) -> Ran:
        with slot():
            ran, pid = run_line(step, self._env)
        if not ran.status and step.makes_module_id and self._settle_module_id(step, pid):
            again = self._here(NvccStep(step.line.replace(f" {MAKE_MODULE_ID}", "", 1)))
            return together([ran.silenced(), again])
        return ran

    def _settle_module_id(self, step: NvccStep, pid: int) -> bool:
        """A file with no public symbol gets a name made of a process number. Make it stable."""
        path = option_value(step.words, "--module_id_file_name") or ""
        name = content_of(path) if os.path.exists(path) else b""  # `nvcc -ptx` writes none
        random = re.fullmatch(rb"(.*)_[0-9a-f]{8}_%d\s*" % pid, name)
        if random:
            unique = sha256(os.fsencode(self._folder)).hexdigest()[:8]
            write_file(path, b"%s_%s" % (random[1], unique.encode()))
        return bool(random)


def _unpacked(made: Made, notes: list[Note]) -> Ran:
    for path, content in made[0].items():
        write_file(path, content)
    return Ran(*made[1], notes)
