"""A command's GPU targets: giving it the recipe's, judging its own, and asking the compiler."""

import os
import re
import subprocess
from collections.abc import Sequence
from functools import cache

from depbuild.arch.flags import code_of_command, preset_in, without_targets
from depbuild.arch.hip_flags import code_of_hip_command, without_hip_targets, without_native
from depbuild.arch.target import ArchError, Code
from depbuild.arch.vendor import CUDA, ROCM, Release
from depbuild.base.errors import InputError
from depbuild.base.nvcc_flags import COMPILE, FOR_ONE_TARGET, LTO, PREPROCESS, short_names
from depbuild.compiler import protocol
from depbuild.compiler.command import Command
from depbuild.gpucode.check import Expectation, check_compiles
from depbuild.plan.model import Plan
from depbuild.sandbox.folder import Sandbox

_ONE_SIDE = {f"--{kind}-{side}-only" for kind in ("cuda", "offload") for side in ("device", "host")}
# With one of these, a command makes no object, or more of its flags are in a file.
_UNJUDGED = {*FOR_ONE_TARGET, *PREPROCESS, *_ONE_SIDE, "-fatbin", "-optf", "--genco"}
_LEFT_ALONE = {*FOR_ONE_TARGET, *LTO, "-E", "-optf"}
# One that names no target has another cause, such as a full disk, which the build will show.
_REFUSAL = re.compile(r"(?m)^(?:nvcc fatal|\S+: error:).*\b(?:compute_|sm_|gfx)\d.*")


def with_targets(command: Command, flags: tuple[str, ...], *, force: bool) -> list[str]:
    """A command that names no target gets these flags; with `force`, every one does.

    Left to itself, hipcc would build for the GPUs of this machine.
    """
    words = command.words
    bare = without_targets(words) if command.is_nvcc else without_hip_targets(words)
    is_left_alone = command.is_nvcc and (
        _LEFT_ALONE & short_names(words) or re.search(r"[=\[,]lto_", " ".join(words))
    )
    return words if is_left_alone or (len(bare) < len(words) and not force) else [*bare, *flags]


def with_preset_spelt_out(words: list[str], toolkit: Release) -> tuple[list[str], str | None]:
    """The words with flags in place of -arch=all, all-major or native; and which one it was."""
    if toolkit.vendor == CUDA:
        preset, rest = preset_in(words), without_targets(words, ["-arch"])
    else:
        rest = without_native(words)
        preset = "native" if len(rest) < len(words) else None
    return [*rest, *_flags_of(preset, toolkit)] if preset else words, preset


@cache
def _flags_of(preset: str, toolkit: Release) -> tuple[str, ...]:
    try:
        return toolkit.resolve(preset).flags
    except ArchError:  # native, on a machine with no GPU that the toolkit knows
        return ()


def check_commands(commands: Sequence[tuple[str, list[str]]], expected: Expectation) -> None:
    """Raise BuildError if a source's command is sure to compile for other targets."""
    codes = [(source, _code_of(source, words)) for source, words in commands]
    if judged := [(source, code) for source, code in codes if code is not None]:
        check_compiles(judged, os.path.basename(commands[0][1][0]), expected)


def _code_of(source: str, words: list[str]) -> Code | None:
    """None unless the command makes an object with GPU code, and its flags tell which."""
    names, has_more_flags = short_names(words), any(word.startswith("@") for word in words)
    if COMPILE.isdisjoint(names) or _UNJUDGED & names or has_more_flags:
        return None
    if Command(words).compiles_hip:
        return code_of_hip_command(words)
    is_cuda = source.endswith(".cu") or re.search(r" --?x[ =]cu( |$)", " ".join(words))
    return code_of_command(words) if is_cuda else None


def ask_compiler(plan: Plan, sandbox: Sandbox) -> None:
    """Our data may be older than the toolkit, so its compiler has the last word."""
    vendor = plan.toolkit.vendor
    question = {
        CUDA: [f"-ccbin={sandbox.cxx}", "--dryrun", "-c", "probe.cu"],
        ROCM: ["-###", "-c", "-x", "hip", os.devnull],
    }
    asked = subprocess.run(
        [sandbox.gpu_compiler, *plan.targets.flags, *question[vendor]],
        cwd=sandbox.root.parent,
        env=sandbox.environment() | {protocol.INSIDE: "1"},
        capture_output=True,
        errors="replace",
    )
    if refusals := _REFUSAL.findall(asked.stderr):
        raise InputError(
            f"{plan.files.shown(plan.files.own)}: archs: "
            f"the {vendor.compiler} of {plan.toolkit} refuses {plan.targets.spec}",
            "\n".join([*dict.fromkeys(refusals), "Take that target out of the list."]),
        )
