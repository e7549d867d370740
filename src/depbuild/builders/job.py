"""What any build system runs in: the caches, the job slots and the cluster; and what it did."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from depbuild.base import console, machine
from depbuild.base.errors import BuildError
from depbuild.base.files import read_state, write_state
from depbuild.base.process import Argv
from depbuild.builders import cross
from depbuild.builders.failure import run_or_explain
from depbuild.builders.python_environment import python_environment
from depbuild.compiler import account, events, protocol
from depbuild.compiler.cache.service import Records, all_cached
from depbuild.compiler.cache.settings import CompilerCache
from depbuild.compiler.cluster.broker import Broker
from depbuild.compiler.cluster.client import Cluster
from depbuild.compiler.counts import CompileFailed, Counts
from depbuild.compiler.flag_check import FlagCheck
from depbuild.compiler.slots import any_slot_is_taken
from depbuild.compiler.times import Times
from depbuild.plan.model import Plan
from depbuild.plan.values import Values, values_of
from depbuild.sandbox.folder import SCRATCH_PARTS, Sandbox
from depbuild.sandbox.seal import Seal, sealed
from depbuild.toolchain.model import PackageSources

_SEARCH_FLAGS = ("CFLAGS", "CXXFLAGS", "CUDAFLAGS", "HIPFLAGS", "LDFLAGS")
_OBJECTS = (events.LOCAL, events.REMOTE, events.CACHED)


@dataclass(frozen=True)
class Job:
    """All that a builder is given."""

    plan: Plan
    sandbox: Sandbox
    values: Values  # with this build's prefix and jobs
    env: Mapping[str, str]
    jobs: int  # commands to keep going at once; the launcher lets fewer run on this machine
    times: Times
    failed_before: frozenset[str]  # the sources that stopped the last build
    flag_check: FlagCheck
    seal: Seal

    @property
    def source(self) -> Path:
        """Where in the source the build starts."""
        return self.sandbox.src / os.path.normpath(self.plan.recipe.build.directory)

    @property
    def folder(self) -> Path:
        """Where it builds."""
        is_in_source = self.plan.recipe.build.system in ("script", "python")
        return self.source if is_in_source else self.sandbox.build

    @property
    def log(self) -> Path:
        return self.plan.work.log("compile")

    def run(
        self, doing: str, command: Argv, on_line: Callable[[str], None] = lambda _: None
    ) -> None:
        run_or_explain(doing, command, log=self.log, cwd=self.folder, env=self.env, on_line=on_line)
        self.seal.check()

    def install(self, command: Argv) -> None:
        """What this puts into the source or build folder is lost, unless [install] takes it."""
        for name in () if self.plan.recipe.install else SCRATCH_PARTS:
            (self.sandbox.way_back / name).unlink()
        self.run("installing", command)


@contextmanager
def job_in(
    plan: Plan,
    sandbox: Sandbox,
    sources: PackageSources,
    jobs: int,
    cache: CompilerCache,
    cluster: Cluster | None,
    *,
    by_hand: bool,
) -> Iterator[Job]:
    times = Times(plan.files, sandbox)
    slots = str(machine.slots_folder())
    groups = " ".join(",".join(f"compute_{one}" for one in its) for its in plan.targets.ptx_groups)
    env = {protocol.SLOTS: slots, protocol.JOBS: str(jobs), protocol.SHARE_PTX: groups}
    if any_slot_is_taken(slots, jobs):
        console.say(f"{plan.name}: sharing {jobs} jobs with another build")

    with ExitStack() as stack:
        if cluster and sandbox.toolchain.system:
            console.warn(f"{plan.name} compiles here: workers have no system toolchain")
        elif cluster:
            broker = Broker(cluster, sandbox, times, sources, groups, cached=bool(cache.folder))
            stack.enter_context(broker.serving())
            jobs = cluster.jobs()
        values = values_of(
            plan.recipe,
            plan.targets,
            str,
            prefix=str(sandbox.install_prefix),
            deps_prefix=str(sandbox.prefix),
            toolkit_root=str(sandbox.toolkit),
            jobs=jobs,
        )
        env |= _environment(plan, sandbox, values, jobs)
        name = f"{plan.name} {plan.platform}{' trial' * plan.request.is_trial}"
        records = None if by_hand else Records(name, plan.work.state("last-build"))
        # While one command waits for a server's answer, another can have its job slot.
        commands = jobs * 2 if cache.server and not cluster else jobs
        flag_check = FlagCheck(plan, sandbox, is_final=not by_hand)
        failures = plan.work.state("failed.json")
        failed = frozenset(str(sandbox.root / name) for name in read_state(failures))
        is_whole = False
        try:
            with (
                sealed(plan, sandbox, offline=sources.offline, by_hand=by_hand) as seal,
                all_cached(sandbox, cache, flag_check.judge, seal.admit, records),
                flag_check.open(refused_downloads=seal.addresses),
            ):
                yield Job(plan, sandbox, values, env, commands, times, failed, flag_check, seal)
            is_whole = True
            if not by_hand:
                failures.unlink(missing_ok=True)
        except BuildError as error:
            if files := [event.file for event in _events(sandbox, events.FAILED)]:
                with suppress(OSError):  # the disk may be what failed
                    write_state(failures, {os.path.relpath(one, sandbox.root): 1 for one in files})
            raise CompileFailed(error.cause, error.fix, counts_in(sandbox)) from None
        finally:
            # Hits too: a cached object knows its time, so a shared cache teaches a new machine.
            if not plan.request.quick:
                times.record({one.file: one.seconds for one in _events(sandbox, *_OBJECTS)})
            if not by_hand:
                account.write(plan.work, sandbox, is_whole=is_whole)
    if cache.server or counts_in(sandbox).seconds:
        cache.trim(cache.max_bytes)


def _environment(plan: Plan, sandbox: Sandbox, values: Values, jobs: int) -> dict[str, str]:
    vendor, env = plan.toolkit.vendor, sandbox.environment()
    env |= {f"{vendor.language}ARCHS": plan.targets.cmake, vendor.torch_list: plan.targets.torch}
    # With no GPU in sight, the setup.py of many an extension would leave its kernels out.
    env |= {"FORCE_CUDA": "1", "MAX_JOBS": str(jobs), **cross.environment(sandbox)}
    env |= {protocol.QUICK: "1"} if plan.request.quick else {}
    search = {name: env.pop(name) for name in _SEARCH_FLAGS if name in env}
    env |= values.env
    if plan.recipe.build.system == "python":
        env = python_environment(plan, sandbox, values, env)
    if plan.recipe.build.system == "cmake":
        env |= {name: f"{flags} {env.get(name, '')}".rstrip() for name, flags in search.items()}
        env |= {protocol.RUN_PATH: "1"} if "LDFLAGS" in search else {}
    elif "CFLAGS" in search:
        env[protocol.SEARCH] = "1"
    define = str(values.defines.get("CMAKE_POSITION_INDEPENDENT_CODE")).upper()
    if not plan.recipe.position_independent or define in ("0", "OFF", "NO", "FALSE"):
        env[protocol.NOT_PIC] = "1"
    return env


def counts_in(sandbox: Sandbox) -> Counts:
    objects = _events(sandbox, *_OBJECTS)
    kinds = [event.kind for event in objects]
    causes = Counter(sorted(event.cause[1] for event in objects if event.kind != events.CACHED))
    ((cause, count),) = causes.most_common(1) or [("", 0)]
    return Counts(
        local=kinds.count(events.LOCAL),
        remote=kinds.count(events.REMOTE),
        cached=kinds.count(events.CACHED),
        target_steps_reused=sum(event.steps_reused for event in objects),
        seconds={
            os.path.relpath(event.file, sandbox.src): event.seconds
            for event in objects
            if event.kind != events.CACHED
        },
        commonest_cause=cause,
        with_that_cause=count,
    )


def warn_of_changing_bytes(sandbox: Sandbox, stage: Path) -> None:
    """Name what the launcher could not keep the folder or chance out of."""
    installed = {path.name for path in stage.rglob("*")}
    if alone := [event.file for event in _events(sandbox, events.NOT_REPRODUCIBLE)]:
        console.warn(
            f"{console.some(os.path.relpath(file, sandbox.src) for file in alone)}: nvcc ran "
            "without depbuild's control, as it must with -v or --time, so its bytes will vary"
        )
    linked = {os.path.basename(event.file) for event in _events(sandbox, events.OWN_RPATH)}
    if linked & installed:
        console.warn(
            f"{console.some(sorted(linked & installed))}: was linked with a path of this build as "
            "its RPATH, so a build in another folder may give other bytes. Setting "
            "CMAKE_BUILD_WITH_INSTALL_RPATH = true in [cmake.defines] usually avoids that"
        )


def _events(sandbox: Sandbox, *kinds: str) -> list[events.Event]:
    return [event for event in events.read_events(str(sandbox.root)) if event.kind in kinds]
