"""Running nvcc's steps ourselves: side by side, and none that a cache or another target spares."""

import os
import re
import shlex
import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from hashlib import sha256

from depbuild.base.reproducible import FIXED_ROOT
from depbuild.compiler import protocol
from depbuild.compiler.command import Command, option_value
from depbuild.compiler.nvcc import host_half, module_id
from depbuild.compiler.nvcc.dryrun import NvccStep, named_by_target, steps_of, waits_of
from depbuild.compiler.nvcc.shared_ptx import SharedPtx
from depbuild.compiler.nvcc.texts import Texts
from depbuild.compiler.nvcc.tools import Tools
from depbuild.compiler.spawn import Ran, content_of, together, write_file
from depbuild.sandbox.observation import RELATIVE, WROTE, not_below


def replay(command: Command, host_flags: list[str], *, on_cluster: bool) -> Ran | None:
    """None if nvcc had better run itself."""
    # Named after the object: its name ends up in debug information, so it cannot be random.
    name = command.output or sha256(ascii(command.words).encode()).hexdigest()[:16]
    scratch = f"{name}.steps"
    kept = (option_value(command.words, "-keep-dir") or ".") if "-keep" in command.words else None
    if os.path.isabs(name) or not (found := steps_of(command, kept or scratch)):
        return None
    variables, steps, asked = found
    steps, stubs = (steps, {}) if kept else named_by_target(steps, scratch)
    steps, lists = _amended(steps, command, scratch, host_flags)
    takes_seed = module_id.takes_seed(steps)
    tools = Tools(command.subject, scratch, variables, on_cluster=on_cluster, takes_seed=takes_seed)
    shutil.rmtree(scratch, ignore_errors=True)
    os.mkdir(scratch)
    try:
        ran = together([asked, _Replay(command, steps, stubs, tools).run()])
        notes = not_below(os.getcwd() + RELATIVE + scratch, ran.notes)
        if command.depfile and not ran.status:
            _merge_dependencies(command, lists, command.depfile)
            notes.append((WROTE, "", "", os.path.join(os.getcwd(), ".", command.depfile)))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return ran._replace(notes=notes)


class _Replay:
    """Each step has a thread, which waits for the steps that it needs and then for a job slot."""

    def __init__(
        self, command: Command, steps: list[NvccStep], stubs: dict[str, str], tools: Tools
    ) -> None:
        self._command = command
        self._stubs = stubs
        self._steps = steps
        self._tools = tools
        self._texts = Texts(tools)
        self._sharing = SharedPtx(steps, tools)
        self._waits = waits_of(steps, tools.folder)
        self._ends: list[Future[Ran | None]] = [Future() for _ in steps]  # None: never started

    def run(self) -> Ran:
        """What the steps said, in nvcc's order and up to the first that failed."""
        with ThreadPoolExecutor(len(self._steps) or 1) as pool:
            list(pool.map(self._finish, range(len(self._steps))))
        told: list[Ran] = []
        for ran in filter(None, map(Future.result, self._ends)):
            told.append(ran)
            if ran.status:
                break
        return together([*told, *map(Ran.silenced, self._sharing.asked)])

    def _finish(self, at: int) -> None:
        ran = None
        try:
            ran = self._run(at)
        finally:
            self._ends[at].set_result(ran)

    def _run(self, at: int) -> Ran | None:
        step, lower = self._steps[at], self._sharing.candidates(at)
        if not self._succeed(self._waits[at].union(*(self._waits[one] for one in lower))):
            return None
        if (leader := self._sharing.leader(at, lambda one: self._succeed({one}))) is not None:
            return self._sharing.follow(leader, at)
        if step.is_host_compile and "-c" in step.words:
            host_half.copy_stubs(self._stubs)
        if host_half.can_be_cut(self._command, step, self._tools.folder):
            return host_half.run_in_parts(step, self._tools)
        text = step.output if "-E" in step.words else None
        for reader in self._steps[at + 1 :]:
            if reader.tool in ("cicc", "cudafe++") and text in reader.words:
                return self._texts.make(step, reader)
        return self._tools.run(step)

    def _succeed(self, places: set[int]) -> bool:
        return all((ran := self._ends[at].result()) and not ran.status for at in places)


def _amended(
    steps: list[NvccStep], command: Command, folder: str, host_flags: list[str]
) -> tuple[list[NvccStep], list[str]]:
    """The steps as we run them, and the dependency files that they then write."""
    sandbox, found = os.environ[protocol.SANDBOX], []
    lists: list[str] = []
    for step in steps:
        line = step.line
        # Anonymous namespaces and the module are named from the source's real path.
        real = option_value(step.words, "--orig_src_path_name") or ""
        if real.startswith(f"{sandbox}/"):
            line = line.replace(f'"{real}"', f'"{FIXED_ROOT}{real.removeprefix(sandbox)}"')
        if step.is_host_compile:
            line += f" {shlex.join(host_flags)}"
            # Each target may include other headers, so each lists its own.
            if command.depfile and command.sources[0] in step.words:
                stem = step.output if step.stays_in(folder) else f"{folder}/{len(lists)}"
                lists.append(f"{stem}.d")
                line += f" -MD -MT x -MF {shlex.quote(lists[-1])}"
        found.append(step if line == step.line else NvccStep(line))
    return found, lists


def _prerequisites(depfile: bytes) -> list[bytes]:
    """The paths in a dependency file's first rule, still escaped as Make wants them."""
    rule = depfile.replace(b"\\\n", b" ").partition(b"\n")[0]
    return re.findall(rb"(?:\\.|\S)+", rule.partition(b": ")[2])


def _merge_dependencies(command: Command, lists: list[str], depfile: str) -> None:
    paths = dict.fromkeys(path for one in lists for path in _prerequisites(content_of(one)))
    target = option_value(command.words, "-MT") or command.output or ""
    head = os.fsencode(target).replace(b" ", b"\\ ") + b":"
    write_file(depfile, b" \\\n ".join([head, *paths]) + b"\n")
