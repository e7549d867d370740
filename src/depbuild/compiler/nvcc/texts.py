"""Preprocessing a file for a target only when a step that reads the text has to run.

nvcc defines the whole list of targets in every step, but few files use it. So the list is replaced
by a trap, which is an error wherever it is expanded. A text that comes out all the same does not
depend on the list. The cache keeps its digest, which is all that later steps' keys need.
"""

import os
import re
import shlex
import threading
import time
from functools import cache, partial
from hashlib import sha256

from depbuild.base.reproducible import FIXED_ROOT
from depbuild.compiler import protocol
from depbuild.compiler.command import is_native
from depbuild.compiler.nvcc.dryrun import NvccStep
from depbuild.compiler.nvcc.tools import PutOff, Tools
from depbuild.compiler.spawn import Ran, content_of, write_file

_LIST = re.compile(r"(?<= )-D__CUDA_ARCH_LIST__=[\w,]+(?= )")
_TRAP = "__depbuild_takes_one"
_TRAPPED = shlex.join([f"-D__CUDA_ARCH_LIST__={_TRAP}(1,2)", f"-D{_TRAP}(x)=", "-Wfatal-errors"])
_LINE_OPTIONS = {"-generate-line-info", "-g"}
_LINE_MARKER = re.compile(rb'(?m)^(# \d+ ")([^"]*)')


class Texts:
    """Those of one command."""

    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        self._uses_list = False
        # The others learn from the first whether to try the trap.
        self._first, self._has_tried = threading.Lock(), threading.Event()

    def make(self, step: NvccStep, reader: NvccStep) -> Ran:
        has_lines = reader.tool == "cicc" and not _LINE_OPTIONS.isdisjoint(reader.words)
        line, count = _LIST.subn(_TRAPPED, step.line)
        is_plain = count == 1 and not re.search(r"[$`]", line)  # or the shell has a say
        if is_plain and step.stays_in(self._tools.folder) and not is_native(step.words):
            if not self._first.acquire(blocking=False):
                self._has_tried.wait()
            try:
                ran = None if self._uses_list else self._trapped(step, NvccStep(line), has_lines)
            finally:
                self._has_tried.set()
            if ran:
                return ran
        return self._run(step, has_lines)

    def _trapped(self, step: NvccStep, trapped: NvccStep, has_lines: bool) -> Ran | None:
        text, started_ns = step.output, time.time_ns()
        key = self._tools.key("preprocess", [*trapped.words, str(has_lines)], [])
        if ran := self._tools.recall(key):
            digest = content_of(f"{text}.digest")
            self._tools.put_off[text] = PutOff(digest, partial(self._run, step, has_lines))
            return ran
        ran = self._run(trapped, has_lines)
        content = b"" if ran.status else content_of(text)  # with -g3, it lists the macros
        if ran.status or _TRAP.encode() in content or b"__CUDA_ARCH_LIST__" in ran.errors:
            self._uses_list = True
            return None
        write_file(f"{text}.digest", sha256(content).digest())
        small = [f"{text}.digest", *({*step.files_in(self._tools.folder)} - {text})]
        sandbox = os.fsencode(os.environ[protocol.SANDBOX])
        if not any(sandbox in one for one in (content, *map(content_of, small))):
            self._tools.keep(key, ran, started_ns, [text, *small], small)
        return ran

    def _run(self, step: NvccStep, has_lines: bool) -> Ran:
        if not (ran := self._tools.here(step)).status:
            _fix_line_markers(step.output, has_lines)
        return ran


def _fix_line_markers(path: str, has_lines: bool) -> None:
    """Keep real paths out of the preprocessed text that cicc or cudafe++ will read.

    An absolute one would get into debug information. And with line information, ptxas records
    the time of each source that it can find, even by a relative path.
    """
    sandbox, text = os.environ[protocol.SANDBOX], content_of(path)

    @cache
    def fixed(name: bytes) -> bytes:
        whole = os.path.abspath(os.fsdecode(name))
        is_file = not name.startswith(b"<") and (has_lines or name.startswith(b"/"))
        if not (is_file and whole.startswith(f"{sandbox}/")):
            return name
        return os.fsencode(FIXED_ROOT + whole.removeprefix(sandbox))

    if has_lines or os.fsencode(sandbox) in text:
        write_file(path, _LINE_MARKER.sub(lambda found: found[1] + fixed(found[2]), text))
