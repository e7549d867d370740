"""Letting a target take a lower one's PTX, where their device code is the same."""

import os
import re
import threading
from functools import cache

from depbuild import launcher
from depbuild.launcher.command import option_value
from depbuild.launcher.device_code import DeviceCode
from depbuild.launcher.dryrun import MAKE_MODULE_ID, NvccStep
from depbuild.launcher.spawn import Ran, content_of, write_file
from depbuild.launcher.tools import Tools


class Sharing:
    """For the steps of one command, each known by its place in the list."""

    def __init__(
        self, steps: list[NvccStep], folder: str, variables: dict[str, str], tools: Tools
    ) -> None:
        self._tools = tools
        self._steps = steps
        self._folder = folder
        self._toolkit = os.path.realpath(f"{variables.get('TOP', os.devnull)}/include") + "/"
        self._groups = [group.split(",") for group in os.getenv(launcher.SHARE_PTX, "").split()]
        self._leaders: dict[int, int] = {}
        self._code_of = cache(lambda text: DeviceCode(text, self._is_toolkits))
        self._lock = threading.RLock()

    def candidates(self, at: int) -> list[int]:
        """The runs of cicc that differ from this one only in a lower target of its group."""
        step = self._steps[at]
        target = _target_of(step)
        makes_ptx = (option_value(step.words, "-o") or "").endswith(".ptx")
        is_for_lto = any(word.endswith(".ltoir") for word in step.words)
        if not makes_ptx or is_for_lto or step.makes_module_id or not step.stays_in(self._folder):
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

    def leader(self, at: int) -> int:
        """The step whose PTX this one takes; itself if none. The texts must be there by now."""
        with self._lock:
            if at not in self._leaders:
                leaders = (one for one in self.candidates(at) if self.leader(one) == one)
                alike = (one for one in leaders if self._have_same_code(one, at))
                self._leaders[at] = next(alike, at)
            return self._leaders[at]

    def follow(self, leader: int, at: int) -> Ran:
        """Write what this step would. PTX for one target is valid PTX for any later one."""
        theirs, ours = self._steps[leader], self._steps[at]
        files = (step.files_in(self._folder) for step in (theirs, ours))
        number = _target_of(ours).removeprefix("compute_").encode()
        for made, wanted in zip(*files, strict=True):
            if os.path.exists(made) and not os.path.exists(wanted):
                content = content_of(made)
                if wanted.endswith(".ptx"):
                    content = re.sub(
                        rb"(?m)^(\.target sm_)\d+", rb"\g<1>" + number, content, count=1
                    )
                write_file(wanted, content)
        return Ran(0)

    def _neutral(self, step: NvccStep) -> list[str]:
        own = f"{self._folder}/{_target_of(step)}."
        words = (word for word in step.words if word not in (MAKE_MODULE_ID, _target_of(step)))
        return [word.removeprefix(own) for word in words]

    def _have_same_code(self, *places: int) -> bool:
        """Comparing takes a small file as long as cicc, and a new target's text is seldom new."""
        words = (word for at in places for word in self._steps[at].words)
        one, other = (content_of(word) for word in words if word.endswith(".ii"))
        return self._tools.verdict(
            "same device code",
            [one, other],
            lambda: self._code_of(one).equals(self._code_of(other)),
        )

    def _is_toolkits(self, folder: bytes) -> bool:
        name = os.fsdecode(folder)
        if name.startswith(f"{launcher.FIXED_ROOT}/"):
            name = os.environ[launcher.SITE] + name.removeprefix(launcher.FIXED_ROOT)
        return f"{os.path.realpath(name)}/".startswith(self._toolkit)


def _target_of(step: NvccStep) -> str:
    return (step.tool == "cicc" and option_value(step.words, "-arch")) or ""
