"""Letting a target take a lower one's PTX, where cicc itself gives both the same device code.

Unoptimised, cicc takes a small part of its usual time. Two targets share only if that PTX is equal,
and the device code as cicc's front end wrote it down. Only that shows hints to the optimiser, such
as `__builtin_assume`.
"""

import os
import re
import shlex
import threading
from collections.abc import Callable
from hashlib import sha256

from depbuild.compiler import protocol
from depbuild.compiler.command import option_value
from depbuild.compiler.nvcc.dryrun import MAKE_MODULE_ID, NvccStep
from depbuild.compiler.nvcc.tools import Tools
from depbuild.compiler.spawn import Ran, content_of, write_file

# Below this many bytes of PTX, asking costs about as much as compiling each target.
SMALLEST_SHARED = 150_000
_TARGET_LINE = re.compile(rb"(?m)^(\.target sm_)\d+")
# The front end's text names lines of the preprocessed text, which move with CUDA's own headers.
_LINE_NUMBERS = re.compile(rb"(?m)^# \d.*\n|(?<=__cuda_local_var_)\d+")


class SharedPtx:
    """For the steps of one command, each known by its place in the list."""

    def __init__(self, steps: list[NvccStep], tools: Tools) -> None:
        self.asked: list[Ran] = []  # the unoptimised runs, whose messages are not shown
        self._tools = tools
        self._steps = steps
        self._folder = tools.folder
        self._groups = [group.split(",") for group in os.getenv(protocol.SHARE_PTX, "").split()]
        self._digests: dict[int, bytes | None] = {}
        self._locks = [threading.Lock() for _ in steps]

    def candidates(self, at: int) -> list[int]:
        """The runs of cicc that differ from this one only in a lower target of its group."""
        step = self._steps[at]
        target = _target_of(step)
        is_for_lto = any(word.endswith(".ltoir") for word in step.words)
        makes_ptx = step.output.endswith(".ptx") and not is_for_lto
        if not makes_ptx or step.makes_module_id or not step.stays_in(self._folder):
            return []
        lower = next(
            (group[: group.index(target)] for group in self._groups if target in group), []
        )
        return [
            place
            for name in lower
            for place, other in enumerate(self._steps)
            if _target_of(other) == name and self._neutral(other) == self._neutral(step)
        ]

    def leader(self, at: int, succeeds: Callable[[int], bool]) -> int | None:
        """The step whose PTX this one takes, once that has ended. The texts must be there."""
        lower = self.candidates(at)
        if not (lower and succeeds(lower[0])):
            return None
        if os.path.getsize(self._steps[lower[0]].output) < SMALLEST_SHARED:
            return None
        if not (ours := self._unoptimised(at)):
            return None
        found = next((one for one in lower if self._unoptimised(one) == ours), None)
        return found if found is not None and succeeds(found) else None

    def follow(self, leader: int, at: int) -> Ran:
        """Write what this step would. PTX for one target is valid PTX for any later one."""
        theirs, ours = self._steps[leader], self._steps[at]
        files = (step.files_in(self._folder) for step in (theirs, ours))
        number = _target_of(ours).removeprefix("compute_").encode()
        for made, wanted in zip(*files, strict=True):
            if os.path.exists(made) and not (wanted.endswith(".ii") or os.path.exists(wanted)):
                content = content_of(made)
                if wanted.endswith(".ptx"):
                    content = _TARGET_LINE.sub(rb"\g<1>" + number, content, count=1)
                write_file(wanted, content)
        return Ran(0)

    def _unoptimised(self, at: int) -> bytes | None:
        """The digest of a target's code; None if cicc fails."""
        with self._locks[at]:
            if at not in self._digests:
                step = self._aside(self._steps[at])
                ptx = step.output
                device = option_value(step.words, "--gen_device_file_name") or ""
                self.asked.append(ran := self._tools.run(step, wanted=[ptx, device]))
                self._digests[at] = None
                if not ran.status and os.path.exists(device):
                    code = _TARGET_LINE.sub(b"", content_of(ptx))
                    code += _LINE_NUMBERS.sub(b"", content_of(device))
                    self._digests[at] = sha256(code).digest()
            return self._digests[at]

    def _aside(self, step: NvccStep) -> NvccStep:
        """The step with no optimisation, and other names for what it writes."""
        written = {
            path: path.replace(f"{self._folder}/", f"{self._folder}/unoptimised.", 1)
            for path in step.files_in(self._folder)
            if not path.endswith((".ii", ".module_id"))
        }
        words = [written.get(word, word) for word in step.words[1:] if word != MAKE_MODULE_ID]
        return NvccStep(f'"{step.words[0]}" {shlex.join(words)} -O0')

    def _neutral(self, step: NvccStep) -> list[str]:
        own = f"{self._folder}/{_target_of(step)}."
        words = (word for word in step.words if word not in (MAKE_MODULE_ID, _target_of(step)))
        return [word.removeprefix(own) for word in words]


def _target_of(step: NvccStep) -> str:
    return (step.tool == "cicc" and option_value(step.words, "-arch")) or ""
