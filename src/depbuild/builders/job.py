"""What any build system runs in: the caches, the job slots and the cluster; and what it did."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from depbuild import launcher
from depbuild.base import console
from depbuild.base.errors import BuildError
from depbuild.base.files import read_state, write_state
from depbuild.builders.counts import CompileFailed, Counts
from depbuild.builders.gate import Gate
from depbuild.builders.network import watched
from depbuild.builders.times import Times
from depbuild.launcher import events
from depbuild.launcher.compiler_cache import Ccache, CompilerCache
from depbuild.launcher.slots import any_slot_is_taken
from depbuild.plan.model import Plan
from depbuild.plan.options import Options
from depbuild.recipe.model import Recipe
from depbuild.toolchain import machine
from depbuild.toolchain.site import Site


@dataclass(frozen=True)
class Job:
    """All that a builder is given."""

    site: Site
    env: Mapping[str, str]
    jobs: int  # commands to keep going at once; the launcher lets fewer run on this machine
    times: Times
    failed_before: frozenset[str]  # the sources that stopped the last build
    gate: Gate
    label: str
    log: Path
    on_progress: Callable[[], None]


@contextmanager
def job_in(plan: Plan, options: Options, site: Site) -> Iterator[Job]:
    cache = options.compiler_cache or CompilerCache.from_environment()
    ccache = Ccache(cache, site.tmp / "ccache")
    times = Times(plan.files.library, site.src)
    jobs = options.jobs or machine.job_count(plan.recipe.memory_per_job)
    slots = str(machine.slots_folder())
    env = site.environment() | ccache.variables()
    env |= {launcher.SLOTS: slots, launcher.JOBS: str(jobs)}
    if not _is_position_independent(plan.recipe):
        env[launcher.NOT_PIC] = "1"
    if any_slot_is_taken(slots, jobs):
        console.say(f"{plan.name}: sharing {jobs} jobs with another build")

    with ExitStack() as stack:
        if options.cluster and site.toolchain.system:
            console.warn(f"{plan.name} compiles here: workers have no system toolchain")
        elif options.cluster:
            from depbuild.cluster.broker import Broker

            broker = Broker(options.cluster, site, times, cached=cache.folder is not None)
            stack.enter_context(broker.serving())
            env[launcher.BROKER], jobs = "1", options.cluster.jobs()
        gate, failures = Gate(plan, site), plan.work.state("failed.json")
        failed = frozenset(str(site.root / name) for name in read_state(failures))
        try:
            with watched(site, plan.name, offline=options.offline) as proxies, gate.open():
                log = plan.work.log("compile")
                yield Job(
                    site, env | proxies, jobs, times, failed, gate, plan.name, log, ccache.watch
                )
            failures.unlink(missing_ok=True)
        except BuildError as error:
            noted = events.read_events(str(site.root))
            if files := [event.file for event in noted if event.kind == events.FAILED]:
                with suppress(OSError):  # the disk may be what failed
                    write_state(failures, {os.path.relpath(file, site.root): 1 for file in files})
            raise CompileFailed(error.cause, error.fix, counts_in(site)) from None
        finally:
            # Hits too: a cached object knows its time, so a shared cache teaches a new machine.
            times.record({event.file: event.seconds for event in _objects(site)})
    if counts_in(site).seconds:
        cache.trim(cache.max_bytes)


def _is_position_independent(recipe: Recipe) -> bool:
    define = recipe.cmake.defines.get("CMAKE_POSITION_INDEPENDENT_CODE", True)
    return recipe.position_independent and str(define).upper() not in ("0", "OFF", "NO", "FALSE")


def counts_in(site: Site) -> Counts:
    objects = _objects(site)
    kinds = [event.kind for event in objects]
    return Counts(
        local=kinds.count(events.LOCAL),
        remote=kinds.count(events.REMOTE),
        cached=kinds.count(events.CACHED),
        target_steps_reused=sum(event.steps_reused for event in objects),
        seconds={
            os.path.relpath(event.file, site.src): event.seconds
            for event in objects
            if event.kind != events.CACHED
        },
    )


def warn_of_changing_bytes(site: Site, stage: Path) -> None:
    """Name what the launcher could not keep the folder or chance out of."""
    noted = events.read_events(str(site.root))
    installed = {path.name for path in stage.rglob("*")}
    if alone := [event.file for event in noted if event.kind == events.NOT_REPRODUCIBLE]:
        console.warn(
            f"{console.some(os.path.relpath(file, site.src) for file in alone)}: nvcc ran "
            "without depbuild's control, as it must with -v or --time, so its bytes will vary"
        )
    linked = {os.path.basename(event.file) for event in noted if event.kind == events.OWN_RPATH}
    if linked & installed:
        console.warn(
            f"{console.some(sorted(linked & installed))}: was linked with a path of this build as "
            "its RPATH, so a build in another folder may give other bytes. Setting "
            "CMAKE_BUILD_WITH_INSTALL_RPATH = true in [cmake.defines] usually avoids that"
        )


def _objects(site: Site) -> list[events.Event]:
    kinds = (events.LOCAL, events.REMOTE, events.CACHED)
    return [event for event in events.read_events(str(site.root)) if event.kind in kinds]
