"""Running Ninja on our manifest, and reading what it and the launcher did."""

import json
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from depbuild.base import console
from depbuild.base.errors import InputError, did_you_mean
from depbuild.base.files import write_whole
from depbuild.base.process import output_of
from depbuild.builders import manifest
from depbuild.builders.failure import run_or_explain
from depbuild.toolchain.site import Tools


@dataclass(frozen=True)
class Event:
    """A file that the launcher compiled."""

    where: str  # "local" or "remote"
    seconds: float
    steps_reused: int
    output: str


class Ninja:
    def __init__(self, tools: Tools, label: str, log: Path) -> None:
        self._tools = tools
        self._label = label
        self._log = log
        self._folder = tools.work.cmake

    def check_targets(self, targets: Sequence[str], origin: str) -> None:
        listed = self._tool("build.ninja", "targets", "all").splitlines()
        known = [line.rpartition(": ")[0] for line in listed]
        for target in sorted({*targets} - {*known}):
            names = [name for name in known if "/" not in name]
            raise InputError(
                f"{origin}: cmake.targets: the library has no target {target!r}",
                did_you_mean(target, names) or f"It has {console.some(names, 12)}.",
            )

    def inputs_of(self, targets: Sequence[str]) -> set[str]:
        """Every file that building these targets reads or makes on the way."""
        return set(self._tool("build.ninja", "inputs", "--no-shell-escape", *targets).splitlines())

    def cuda_commands(self, outputs: set[str]) -> Iterator[tuple[str, list[str]]]:
        """The source and the nvcc command of these objects."""
        rules = [
            rule for rule in self._tool(manifest.NAME, "rules").split() if "CUDA_COMPILER__" in rule
        ]
        for entry in json.loads(self._tool(manifest.NAME, "compdb", *rules)) if rules else []:
            if entry["output"] in outputs:
                words = shlex.split(entry["command"])
                start = next((at for at, word in enumerate(words) if word.endswith("nvcc")), 0)
                yield entry["file"], words[start:]

    def outputs(self) -> set[Path]:
        """Every file that Ninja has made here."""
        log = self._folder / ".ninja_log"
        lines = log.read_text(errors="replace").splitlines() if log.exists() else []
        names = [fields[3] for line in lines if len(fields := line.split("\t")) == 5]
        return {(self._folder / name).resolve() for name in names}

    def made_by(self, rules: str) -> set[Path]:
        """The outputs of the rules whose names match a regular expression."""
        listed = self._tool(manifest.NAME, "targets", "all").splitlines()
        rows = (line.rpartition(": ") for line in listed)
        return {self._folder / name for name, _, rule in rows if re.search(rules, rule)}

    def forget(self, outputs: set[Path]) -> None:
        """Have Ninja make these again, without deleting them."""
        log = self._folder / ".ninja_log"
        if outputs and log.exists():
            rows = [line.split(b"\t") for line in log.read_bytes().splitlines(keepends=True)]
            kept = [
                r for r in rows if len(r) != 5 or self._folder / os.fsdecode(r[3]) not in outputs
            ]
            write_whole(log, b"".join(map(b"\t".join, kept)))

    def forget_everything(self) -> None:
        (self._folder / ".ninja_log").unlink(missing_ok=True)

    def remove_dead_outputs(self) -> None:
        self._tool(manifest.NAME, "cleandead")

    def build(
        self,
        targets: Sequence[str],
        *,
        jobs: int,
        env: Mapping[str, str],
        on_progress: Callable[[], None],
    ) -> None:
        command: list[str | Path] = [self._tools.program("ninja"), "-f", manifest.NAME]
        with console.progress(self._label, None, "file") as bar:

            def follow(line: str) -> None:
                if counted := re.match(r"\[(\d+)/(\d+)\] ", line):
                    bar.total = int(counted[2])
                    bar.update(int(counted[1]) - bar.n)
                    on_progress()

            run_or_explain(
                "compiling",
                [*command, "-j", str(jobs), "--", *targets],
                log=self._log,
                cwd=self._folder,
                env=env,
                on_line=follow,
            )

    def _tool(self, file: str, *words: str) -> str:
        command: list[str | Path] = [self._tools.program("ninja"), "-f", file, "-t", *words]
        return output_of(command, cwd=self._folder, env=self._tools.environment())


def read_events(path: Path) -> list[Event]:
    lines = path.read_text(errors="replace").splitlines() if path.exists() else []
    rows = [fields for line in lines if len(fields := line.split("\t", 3)) == 4]
    return [Event(where, float(seconds), int(reused), out) for where, seconds, reused, out in rows]
