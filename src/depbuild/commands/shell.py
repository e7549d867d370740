"""A shell, or one command, where a recipe is built."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from depbuild.base import console
from depbuild.base.errors import DepbuildError, InputError
from depbuild.base.process import starter
from depbuild.builders.systems import BUILDERS
from depbuild.engine.run import run_before_compile
from depbuild.plan.model import Plan
from depbuild.sandbox.folder import Sandbox
from depbuild.sandbox.layout import LOCKED
from depbuild.steps import compile, test, toolchain
from depbuild.steps.options import Options
from depbuild.steps.stale_patch import patch_command
from depbuild.workspace.folder import STEPS_WITH_SANDBOXES
from depbuild.workspace.lock import busy


def open_shell(
    plans: Sequence[Plan], options: Options, command: Sequence[str], *, fresh: bool
) -> int:
    """For the last plan of a stack: in the sandbox that a step or a shell left last, or else in
    a new one. Returns its status.
    """
    plan = plans[-1]
    with busy(plan.work):
        made = {step: plan.work.sandbox(step) / LOCKED for step in STEPS_WITH_SANDBOXES}
        left = [step for step, link in made.items() if link.is_symlink() and not fresh]
        step = max(left, key=lambda step: made[step].lstat().st_mtime_ns, default="compile")
        if left:
            sandbox = Sandbox(plan.work.sandbox(step), toolchain.run(plan, options), plan.epoch)
            console.say(f"{plan.name}: the {step} step's folder, as it was left; --fresh renews it")
        elif isinstance(results := run_before_compile(plans, options), DepbuildError):
            return results.exit_status
        else:
            sandbox = compile.new_sandbox(plan, options, *results)

        if step == "patch":
            return _run(plan, command, sandbox.src, sandbox.environment())
        if step == "test":
            return _run(plan, command, sandbox.build, test.environment(sandbox))
        with compile.job_for(plan, options, sandbox, by_hand=True) as job:
            try:
                if not left:
                    BUILDERS[plan.recipe.build.system].configure(job)
            except DepbuildError as error:  # that may be what the shell is wanted for
                console.warn(str(error))
            return _run(plan, command, job.folder if job.folder.is_dir() else sandbox.root, job.env)


def _run(plan: Plan, command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> int:
    if not command:
        command = [os.environ.get("SHELL") or "/bin/sh"]
        edit = plan.files.shown(plan.work.src)
        console.say(
            f"The next build removes this folder. For `{patch_command(plan)}`, edit {edit}."
        )
    try:
        env = {**env, "TERM": os.getenv("TERM", "dumb")}
        status: int = starter.get()(
            command[0], env, lambda env: subprocess.call(command, cwd=cwd, env=env)
        )
    except OSError as error:
        raise InputError(
            f"cannot run {command[0]}: {error.strerror}", "Give a program and its words after --."
        ) from None
    return status if status >= 0 else 128 - status
