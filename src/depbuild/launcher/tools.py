"""Getting one step of nvcc's done: from the cache, on the cluster, or here in a job slot."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from hashlib import sha256
from itertools import pairwise

from depbuild import launcher
from depbuild.launcher import spawn
from depbuild.launcher.asking import ask
from depbuild.launcher.command import option_value
from depbuild.launcher.dryrun import CACHED, MAKE_MODULE_ID, PER_TARGET, NvccStep
from depbuild.launcher.slots import slot
from depbuild.launcher.spawn import Ran, content_of, write_file

Made = tuple[dict[str, bytes], tuple[int, bytes, bytes, float]]  # the files written, and a Ran
# A line, nvcc's variables, the files that it reads, and the names of those that it may write.
Errand = tuple[str, dict[str, str], dict[str, bytes], list[str]]
_SOURCE_NAME_OPTIONS = ("--orig_src_file_name", "--orig_src_path_name")


def run_line(step: NvccStep, env: Mapping[str, str], cwd: str = ".") -> tuple[Ran, int]:
    # Through a shell, as nvcc does; with exec, the tool has the shell's process number.
    return spawn.run(["/bin/sh", "-c", f"exec {step.line}"], env, cwd, name=step.tool)


class Tools:
    def __init__(self, folder: str, variables: dict[str, str], *, on_cluster: bool) -> None:
        """`folder` has the steps' files, and `variables` are those that nvcc sets."""
        self.reused: list[NvccStep] = []  # of single targets
        self.sent: list[NvccStep] = []
        self._folder = folder
        self._variables = variables
        self._on_cluster = on_cluster
        self._site = os.environ[launcher.SITE]

    def run(self, step: NvccStep) -> Ran:
        if not (step.tool in CACHED and step.stays_in(self._folder)):
            return self._here(step)
        inputs = _inputs_of(step)
        outputs = [path for path in step.files_in(self._folder) if path not in inputs]
        return self.cached(step, step.words, inputs, outputs)

    def cached(
        self, step: NvccStep, words: list[str], inputs: dict[str, bytes], outputs: list[str]
    ) -> Ran:
        """A step is these words, where it runs, and these inputs. It may write the `outputs`."""
        key = self._key(step.tool, words[1:], inputs.values())
        if made := ask(self._site, launcher.CACHE_SOCKET, "get", key):
            if step.tool in PER_TARGET:
                self.reused.append(step)
            return _unpacked(*made)

        if made := self._elsewhere(step, inputs, outputs):
            self.sent.append(step)
            ran = _unpacked(*made)
        elif not (ran := self._here(step)).status:
            made = {path: content_of(path) for path in outputs if os.path.isfile(path)}, (*ran,)
        if made:
            ask(self._site, launcher.CACHE_SOCKET, "put", key, made)
        return ran

    def verdict(self, question: str, inputs: list[bytes], find: Callable[[], bool]) -> bool:
        """Kept like a step's files. `find` must depend on these inputs alone."""
        key = self._key(question, [], inputs)
        if (answer := ask(self._site, launcher.CACHE_SOCKET, "get", key)) is None:
            ask(self._site, launcher.CACHE_SOCKET, "put", key, answer := find())
        return bool(answer)

    def _key(self, tool: str, words: list[str], inputs: Iterable[bytes]) -> str:
        parts: list[object] = [launcher.LAUNCHER_FORMAT, os.environ.get(launcher.TOOLS)]
        parts += [os.getcwd().removeprefix(self._site), tool]
        parts += [[word.replace(f"-map={self._site}=", "-map==") for word in words]]
        parts += [sha256(content).digest() for content in inputs]
        return sha256(ascii(parts).encode()).hexdigest()

    def _elsewhere(
        self, step: NvccStep, inputs: dict[str, bytes], outputs: list[str]
    ) -> Made | None:
        can_go = step.tool in PER_TARGET and not step.makes_module_id
        if not (self._on_cluster and can_go and inputs.keys() <= {*step.files_in(self._folder)}):
            return None
        cwd, errand = (
            os.path.relpath(".", self._site),
            (step.line, self._variables, inputs, outputs),
        )
        made: Made | None = ask(self._site, launcher.BROKER_SOCKET, "step", cwd, errand)
        return made

    def _here(self, step: NvccStep) -> Ran:
        with slot():
            ran, pid = run_line(step, os.environ | self._variables)
        if not ran.status and step.makes_module_id and self._settle_module_id(step, pid):
            return self._here(NvccStep(step.line.replace(f" {MAKE_MODULE_ID}", "", 1)))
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


def _inputs_of(step: NvccStep) -> dict[str, bytes]:
    return {
        path: content_of(path)
        for before, word in pairwise(step.words)
        if before not in _SOURCE_NAME_OPTIONS
        for path in filter(os.path.isfile, [word, *re.split("[=,]", word)[1:]])
    }


def _unpacked(files: dict[str, bytes], ran: tuple[int, bytes, bytes, float]) -> Ran:
    for path, content in files.items():
        write_file(path, content)
    return Ran(*ran)
