"""Running nvcc's steps ourselves, so that those of one GPU target can come from the cache."""

import os
import re
import shlex
import shutil
import subprocess
import time
from functools import cache
from hashlib import sha256
from itertools import pairwise

from depbuild import launcher
from depbuild.launcher import FIXED_ROOT, spawn
from depbuild.launcher.command import Command, option_value
from depbuild.launcher.dryrun import PER_TARGET, NvccStep, named_by_target, steps_of
from depbuild.launcher.lookups import prerequisites
from depbuild.launcher.receipt import Receipt
from depbuild.launcher.spawn import content_of
from depbuild.launcher.store import Store

_SOURCE_NAME_OPTIONS = ("--orig_src_file_name", "--orig_src_path_name")
_LINE_OPTIONS = {"-generate-line-info", "-g"}
_LINE_MARKER = re.compile(rb'(?m)^(# \d+ ")([^"]*)')


def run_nvcc(command: Command, host_flags: list[str], receipt: Receipt) -> tuple[int, bytes]:
    """The exit status and the messages. What the cache saved is added to the receipt."""
    # Named after the object: its name ends up in debug information, so it cannot be random.
    name = command.output or sha256(ascii(command.words).encode()).hexdigest()[:16]
    scratch = f"{name}.steps"
    kept = (option_value(command.words, "-keep-dir") or ".") if "-keep" in command.words else None
    if not os.path.isabs(name) and (found := steps_of(command, kept or scratch)):
        variables, steps = found
        shutil.rmtree(scratch, ignore_errors=True)
        os.mkdir(scratch)
        try:
            replay = _Replay(command, scratch, variables, receipt)
            return replay.run(steps if kept else named_by_target(steps, scratch), host_flags)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    receipt.is_reproducible = False
    return spawn.run(command.words, dict(os.environ), capture=2)


class _Replay:
    def __init__(
        self, command: Command, folder: str, variables: dict[str, str], receipt: Receipt
    ) -> None:
        self._command = command
        self._folder = folder
        self._environment = os.environ | variables
        self._receipt = receipt
        self._site = os.environ[launcher.SITE]
        cache = os.environ.get(launcher.TARGET_CACHE)
        read_only = launcher.TARGET_CACHE_READONLY in os.environ
        self._store = Store(cache, read_only) if cache else None

    def run(self, steps: list[NvccStep], host_flags: list[str]) -> tuple[int, bytes]:
        depfile = self._command.depfile
        lists: list[str] = []
        messages = b""
        for step in map(self._with_fixed_source_path, steps):
            if step.is_host_compile:
                flags = host_flags
                # Each target may include other headers, so each lists its own.
                if depfile and self._command.sources[0] in step.words:
                    lists.append(f"{self._folder}/{len(lists)}.d")
                    flags = [*flags, "-MD", "-MT", "x", "-MF", lists[-1]]
                step = NvccStep(f"{step.line} {shlex.join(flags)}")
            elif step.tool in ("cicc", "cudafe++"):
                self._fix_line_markers(step)
            is_ours = (option_value(step.words, "-o") or "").startswith(f"{self._folder}/")
            run = self._cached if step.tool in PER_TARGET and is_ours else self._execute
            status, output, errors = run(step)
            spawn.write(1, output)
            messages += errors
            if status:
                return spawn.reported(status, step.tool), messages
        if depfile:
            self._merge_dependencies(lists, depfile)
        return 0, messages

    def _with_fixed_source_path(self, step: NvccStep) -> NvccStep:
        """Anonymous namespaces and the module are named from the source's real path."""
        real = option_value(step.words, "--orig_src_path_name")
        if not real or not real.startswith(self._site + "/"):
            return step
        fixed = FIXED_ROOT + real.removeprefix(self._site)
        return NvccStep(step.line.replace(f'"{real}"', f'"{fixed}"'))

    def _execute(self, step: NvccStep) -> tuple[int, bytes, bytes]:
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
            return self._execute(NvccStep(step.line.replace(" --gen_module_id_file", "", 1)))
        return 0, output, errors

    def _settle_module_id(self, step: NvccStep, pid: int) -> bool:
        """A file with no public symbol gets a name made of a process number. Make it stable."""
        path = option_value(step.words, "--module_id_file_name") or ""
        name = content_of(path) if os.path.exists(path) else b""  # `nvcc -ptx` writes none
        random = re.fullmatch(rb"(.*)_[0-9a-f]{8}_%d\s*" % pid, name)
        if random:
            unique = sha256(os.fsencode(self._folder)).hexdigest()[:8]
            _write(path, b"%s_%s" % (random[1], unique.encode()))
        return bool(random)

    def _fix_line_markers(self, step: NvccStep) -> None:
        """Keep real paths out of the preprocessed text that cicc or cudafe++ is about to read.

        An absolute one would get into debug information. And with line information, ptxas records
        the time of each source that it can find, even by a relative path.
        """
        has_lines = step.tool == "cicc" and not _LINE_OPTIONS.isdisjoint(step.words)

        @cache
        def fixed(name: bytes) -> bytes:
            path = os.path.abspath(os.fsdecode(name))
            is_file = not name.startswith(b"<") and (has_lines or name.startswith(b"/"))
            if not (is_file and path.startswith(self._site + "/")):
                return name
            return os.fsencode(FIXED_ROOT + path.removeprefix(self._site))

        for path in step.words:
            if path.endswith(".ii") and os.path.isfile(path):
                text = content_of(path)
                if has_lines or os.fsencode(self._site) in text:
                    _write(path, _LINE_MARKER.sub(lambda found: found[1] + fixed(found[2]), text))

    def _cached(self, step: NvccStep) -> tuple[int, bytes, bytes]:
        if not self._store:
            return self._execute(step)
        key = self._key(step)
        if stored := self._store.get(key):
            files, output, errors, seconds = stored
            for name, content in files.items():
                _write(f"{self._folder}/{name}", content)
            self._receipt.steps_reused += 1
            self._receipt.seconds += seconds
            return 0, output, errors

        started, before = time.monotonic(), set(os.listdir(self._folder))
        status, output, errors = self._execute(step)
        if status == 0:
            written = set(os.listdir(self._folder)) - before
            files = {name: content_of(f"{self._folder}/{name}") for name in written}
            self._store.put(key, (files, output, errors, time.monotonic() - started))
        return status, output, errors

    def _key(self, step: NvccStep) -> str:
        """A step is its words, where it runs, and the content of every file that they name."""
        parts: list[object] = [launcher.LAUNCHER_FORMAT, os.environ.get(launcher.TOOLS)]
        parts += [os.getcwd().removeprefix(self._site), step.tool, step.words[1:]]
        for before, word in pairwise(step.words):
            if before not in _SOURCE_NAME_OPTIONS:
                named = filter(os.path.isfile, [word, *re.split("[=,]", word)[1:]])
                parts += [sha256(content_of(path)).digest() for path in named]
        return sha256(ascii(parts).encode()).hexdigest()

    def _merge_dependencies(self, lists: list[str], depfile: str) -> None:
        paths = dict.fromkeys(path for one in lists for path in prerequisites(content_of(one)))
        target = option_value(self._command.words, "-MT") or self._command.output or ""
        head = os.fsencode(target).replace(b" ", b"\\ ") + b":"
        _write(depfile, b" \\\n ".join([head, *paths]) + b"\n")


def _write(path: str, content: bytes) -> None:
    with open(path, "wb") as file:
        file.write(content)
