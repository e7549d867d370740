"""Getting one step of nvcc's done: from the cache, on the cluster, or here in a job slot."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from hashlib import sha256

from depbuild.compiler import protocol, spawn
from depbuild.compiler.events import ON_CLUSTER, Bar
from depbuild.compiler.nvcc import module_id
from depbuild.compiler.nvcc.dryrun import CACHED, PER_TARGET, NvccStep
from depbuild.compiler.request import request
from depbuild.compiler.slots import in_slot
from depbuild.compiler.spawn import Ran, content_of, together, write_file
from depbuild.sandbox.observation import READ, RELATIVE, WROTE, Note, names_of, not_below

Made = tuple[dict[str, bytes], tuple[int, bytes, bytes, float]]  # the files written, and a Ran
# A line, nvcc's variables, the files that it reads, and the names of those that it may write.
RemoteStep = tuple[str, dict[str, str], dict[str, bytes], list[str]]


def run_line(step: NvccStep, env: Mapping[str, str], cwd: str = ".") -> Ran:
    # Through a shell, as nvcc does; with exec, the tool has the shell's process number.
    ran = spawn.run(["/bin/sh", "-c", f"exec {step.line}"], env, cwd, name=step.tool)
    # A recent cicc, such as CUDA 13.5's, makes the names of its own files absolute.
    folder = os.path.realpath(cwd)
    own = {f"{folder}/{word}": folder + RELATIVE + word for word in step.words if ".steps/" in word}
    return ran._replace(notes=[(*note[:3], own.get(note[3], note[3])) for note in ran.notes])


def beyond_files(notes: list[Note], cwd: str, named: list[str]) -> list[Note]:
    """Without those about the files that a step names, which its key or its result holds."""
    paths = {cwd + RELATIVE + path for path in named}
    return [note for note in notes if note[3] not in paths]


class PutOff:
    """A file that a step would have made, and of which we have only the digest."""

    def __init__(self, digest: bytes, make: Callable[[], Ran]) -> None:
        self.digest, self.make, self.lock = digest, make, threading.Lock()


class Tools:
    def __init__(
        self,
        source: str,
        folder: str,
        variables: dict[str, str],
        *,
        on_cluster: bool,
        takes_seed: bool,
    ) -> None:
        """`folder` has the steps' files, and `variables` are those that nvcc sets."""
        self._source = source
        self.folder = folder
        self.put_off: dict[str, PutOff] = {}  # by path
        self._variables = variables
        self._env = os.environ | variables
        self._on_cluster = on_cluster
        self._takes_seed = takes_seed
        self._sandbox = os.environ[protocol.SANDBOX]
        self._cache = partial(request, self._sandbox, protocol.CACHE_SOCKET)

    def run(self, step: NvccStep, wanted: list[str] | None = None) -> Ran:
        """With `wanted`, only those of its files are cached."""
        files = step.files_in(self.folder)
        if not (wanted or (step.tool in CACHED and step.stays_in(self.folder))):
            before = self._catch_up(files)
            return before if before.status else together([before, self.here(step)])
        inputs = [path for path in files if path in self.put_off or os.path.isfile(path)]
        outputs = wanted or [path for path in files if path not in inputs]
        return self.cached(step, step.words, list(dict.fromkeys(inputs)), outputs)

    def cached(
        self, step: NvccStep, words: list[str], inputs: list[str], outputs: list[str]
    ) -> Ran:
        """The step's key is these words, where it runs, these inputs, and what else it is seen to
        use. It may write the `outputs`.
        """
        is_whole, started_ns = self.put_off.keys().isdisjoint(inputs), time.time_ns()
        if found := self.recall(key := self.key(step.tool, words[1:], inputs)):
            return found._replace(steps_reused=int(step.tool in PER_TARGET))
        if (before := self._catch_up(inputs)).status:
            return before
        key = key if is_whole else self.key(step.tool, words[1:], inputs)  # a header may be newer

        ran = self._remotely(step, inputs, outputs) or self.here(step)
        named = [*inputs, *outputs, *step.files_in(self.folder)]
        # The host half reads other steps' files, but its key has all their text.
        self.keep(key, ran, started_ns, named, outputs, may_read_more=step.tool not in CACHED)
        return together([before, ran])

    def key(self, tool: str, words: list[str], inputs: list[str]) -> str:
        parts: list[object] = [os.getcwd().removeprefix(self._sandbox), tool]
        parts += [[word.replace(f"-map={self._sandbox}=", "-map==") for word in words]]
        for path in inputs:
            text = self.put_off.get(path)
            parts.append(text.digest if text else sha256(content_of(path)).digest())
        return sha256(ascii(parts).encode()).hexdigest()

    def recall(self, key: str) -> Ran | None:
        """Write the files that are cached under this key."""
        found = self._cache("get", key, self._env)
        return _unpacked(*found) if found else None

    def keep(
        self,
        key: str,
        ran: Ran,
        started_ns: int,
        named: list[str],
        outputs: list[str],
        *,
        may_read_more: bool = False,
    ) -> None:
        """Unless it failed, or used other files of the steps than the `named` ones."""
        notes = beyond_files(ran.notes, os.getcwd(), named)
        rest = not_below(os.getcwd() + RELATIVE + self.folder, notes)
        reads_more = not may_read_more and names_of(notes, READ) != names_of(rest, READ)
        if not (ran.status or reads_more or names_of(notes, WROTE)):
            made = {path: content_of(path) for path in outputs if os.path.isfile(path)}, ran[:4]
            self._cache("put", key, self._env, rest, started_ns, made)

    def _catch_up(self, files: list[str]) -> Ran:
        """Make those that were put off. Their time and their warnings have been counted."""
        notes: list[Note] = []
        for path in files:
            if text := self.put_off.get(path):
                with text.lock:
                    if path in self.put_off:
                        if (ran := text.make()).status:
                            return ran
                        notes += ran.notes
                        del self.put_off[path]
        return Ran(0, notes=notes)

    def _remotely(self, step: NvccStep, inputs: list[str], outputs: list[str]) -> Ran | None:
        if not (self._on_cluster and step.tool in PER_TARGET and not step.makes_module_id):
            return None
        cwd = os.path.relpath(".", self._sandbox)
        work = step.line, self._variables, {path: content_of(path) for path in inputs}, outputs
        start = time.time()
        found = request(self._sandbox, protocol.BROKER_SOCKET, "step", cwd, work, self._env)
        if not found:
            return None
        Bar(ON_CLUSTER, start, time.time(), self._source, step.label).note(self._sandbox)
        return _unpacked(*found)._replace(is_remote=True)

    def here(self, step: NvccStep) -> Ran:
        if seed := step.makes_module_id and module_id.seed_for(step, self.folder):
            step = module_id.seeded(step, seed) if self._takes_seed else step
        ran = in_slot(self._source, step.label, partial(run_line, step, self._env))
        if seed and not ran.status and (again := module_id.settled(step, ran.pid, seed)):
            return together([ran.silenced(), self.here(again)])
        return ran


def _unpacked(made: Made, notes: list[Note]) -> Ran:
    for path, content in made[0].items():
        write_file(path, content)
    return Ran(*made[1], notes)
