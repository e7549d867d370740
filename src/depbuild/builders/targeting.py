"""Giving a command the recipe's GPU targets, and asking the real compiler whether it has them."""

import os
import re
import subprocess

from depbuild import launcher
from depbuild.arch.flags import without_targets
from depbuild.arch.hip_flags import without_hip_targets
from depbuild.arch.vendor import CUDA, ROCM
from depbuild.base.errors import InputError
from depbuild.launcher.command import Command
from depbuild.plan.model import Plan
from depbuild.toolchain.site import Site

# With one of these, nvcc makes something for one target alone, or takes more flags from a file.
_LEFT_ALONE = re.compile(
    r"--?(E|ptx|cubin|optix-ir|ltoir|d?lto|dlink-time-opt|optf)|.*[=\[,]lto_.*"
)
_REFUSAL = re.compile(r"(?m)^(?:nvcc fatal|\S+: error:).*")


def with_targets(command: Command, flags: tuple[str, ...], *, force: bool) -> list[str]:
    """A command that names no target gets these flags; with `force`, every one does.

    Left to itself, hipcc would build for the GPUs of this machine.
    """
    words = command.words
    bare = without_targets(words) if command.is_nvcc else without_hip_targets(words)
    is_left_alone = command.is_nvcc and any(map(_LEFT_ALONE.fullmatch, words))
    return words if is_left_alone or (len(bare) < len(words) and not force) else [*bare, *flags]


def ask_compiler(plan: Plan, site: Site) -> None:
    """Our data may be older than the toolkit, so its compiler has the last word."""
    vendor = plan.toolkit.vendor
    question = {
        CUDA: [f"-ccbin={site.cxx}", "--dryrun", "-c", "probe.cu"],
        ROCM: ["-###", "-c", "-x", "hip", os.devnull],
    }
    asked = subprocess.run(
        [site.gpu_compiler, *plan.targets.flags, *question[vendor]],
        cwd=site.root.parent,
        env=site.environment() | {launcher.INSIDE: "1"},
        capture_output=True,
        errors="replace",
    )
    if refusals := _REFUSAL.findall(asked.stderr):
        raise InputError(
            f"{plan.files.shown(plan.files.own)}: archs: "
            f"the {vendor.compiler} of {plan.toolkit} refuses {plan.targets.spec}",
            "\n".join([*dict.fromkeys(refusals), "Take that target out of the list."]),
        )
