"""The work of the compile step. It is apart so that an up-to-date build need not import it."""

import subprocess
from contextlib import ExitStack
from fnmatch import fnmatchcase

from depbuild.base import console
from depbuild.base.errors import BuildError, InputError
from depbuild.base.files import digest_of, read_state, remove, write_state
from depbuild.builders import cmake, manifest
from depbuild.builders.failure import run_or_explain
from depbuild.builders.generated import regenerating, shadowing_headers
from depbuild.builders.manifest import Compile, Manifest
from depbuild.builders.ninja import Ninja, read_events
from depbuild.builders.times import Times
from depbuild.launcher import LAUNCHER_FORMAT
from depbuild.launcher.cache import Ccache, CompilerCache
from depbuild.launcher.slots import any_slot_is_taken
from depbuild.package.relocate import PLACEHOLDER
from depbuild.patching.worktree import WorkTree
from depbuild.steps import toolchain, verify
from depbuild.steps.build import Build
from depbuild.toolchain import machine as limits
from depbuild.toolchain.site import Tools


class Compilation:
    def __init__(self, build: Build, tools: Tools) -> None:
        self._build = build
        self._tools = tools
        self._work = build.work
        self._log = build.work.log("compile")
        self._ninja = Ninja(tools, build.name, self._log)
        self._targets = build.plan.recipe.cmake.targets or ("all",)
        self._times = Times(build.files.library, build.work.src)
        self._cache = build.options.compiler_cache or CompilerCache.from_environment()
        self._jobs = build.options.jobs or limits.job_count(build.plan.recipe.memory_per_job)
        self._tree = WorkTree(build.work)

    def run(self) -> None:
        self._ask_nvcc()
        tree = self._tree

        def is_declared(path: str) -> bool:
            return any(fnmatchcase(path, glob) for glob in self._build.plan.recipe.rewrites)

        def is_configured(path: str) -> bool:
            """Configuring takes seconds, so a change in that time is most likely its own."""
            if not is_declared(path):
                tree.rescue([path], "changed while configuring, and is not in `rewrites`")
            return True

        def is_built(path: str) -> bool:
            return is_declared(path) or self._work.src / path in self._ninja.outputs()

        with tree.building(may_rewrite=is_configured), regenerating(self._work, tree.laid):
            self._configure()
        compiles = self._write_manifest()
        verify.check_commands(self._build, self._ninja.cuda_commands({c.output for c in compiles}))
        with tree.building(may_rewrite=is_built):
            self._compile(compiles)
            self._install()
        if edits := tree.edits(tree.scan()):  # made while we compiled
            refusal = tree.refusal(edits, self._build.name)
            hint = "If the library's own build changes them, list them in the recipe's `rewrites`."
            raise InputError(refusal.cause, f"{refusal.fix}\n{hint}")

    def _ask_nvcc(self) -> None:
        """Our data may be older than the toolkit, so the real nvcc has the last word."""
        tools, targets = self._tools, self._build.plan.targets
        asked = subprocess.run(
            [tools.nvcc, f"-ccbin={tools.cxx}", *targets.nv_sm, "--dryrun", "-c", "probe.cu"],
            env=tools.environment(),
            capture_output=True,
            errors="replace",
        )
        if refusals := [
            line for line in asked.stderr.splitlines() if line.startswith("nvcc fatal")
        ]:
            raise InputError(
                f"{self._build.files.shown(self._build.files.own)}: archs: "
                f"the nvcc of CUDA {self._build.plan.cuda} refuses {targets.spec}",
                "\n".join([*refusals, "Take that target out of the list."]),
            )

    def _configure(self) -> None:
        plan = self._build.plan
        ccache = self._tools.program("ccache")
        defines: cmake.Defines = {
            "CMAKE_INSTALL_LIBDIR": "lib",
            # An RPATH of this folder's length would move everything after it in the binary.
            "CMAKE_BUILD_RPATH_USE_ORIGIN": True,
            **plan.recipe.cmake.defines,
            "CMAKE_INSTALL_PREFIX": PLACEHOLDER,
            "CMAKE_CUDA_ARCHITECTURES": plan.targets.cmake,
            **{f"CMAKE_{language}_COMPILER_LAUNCHER": ccache for language in ("C", "CXX", "CUDA")},
        }
        cmake.configure(self._tools, self._work.src, self._work.cmake, defines, self._log)

    def _write_manifest(self) -> list[Compile]:
        """Returns the compiles that the recipe's targets need."""
        self._ninja.check_targets(self._targets, self._build.files.shown(self._build.files.folder))
        needed = self._ninja.inputs_of(self._targets)
        ours = Manifest(self._tools)
        compiles = [compile for compile in ours.compiles if compile.output in needed]
        ours.write(compiles, lambda compile: self._times.expected(compile.source))
        self._drop_stale_outputs(needed)
        return compiles

    def _drop_stale_outputs(self, needed: set[str]) -> None:
        """What Ninja would leave standing, though a clean build would not have it."""
        ninja, plan = self._ninja, self._build.plan
        ninja.remove_dead_outputs()
        wanted = {self._work.cmake / name for name in (*needed, *self._targets)}
        for library in ninja.made_by("LINKER__") - wanted:  # or it would still be installed
            library.unlink(missing_ok=True)
        # Custom commands and external projects seldom declare all that they read.
        inputs = {"key": digest_of([self._tree.laid, plan.recipe.cmake.defines, plan.targets.spec])}
        if read_state(self._work.state("custom-commands.json")) != inputs:
            ninja.forget(ninja.made_by("^CUSTOM_COMMAND$"))
            write_state(self._work.state("custom-commands.json"), inputs)

    def _cache_key(self) -> str:
        """What objects depend on that Ninja and ccache cannot see for themselves."""
        tools = self._tools
        key = digest_of(
            [LAUNCHER_FORMAT, tools.identity, shadowing_headers(self._tree.laid, tools)]
        )
        state = {"key": key, "epoch": tools.epoch}
        if read_state(self._work.state("objects.json")) != state:
            self._ninja.forget_everything()
            write_state(self._work.state("objects.json"), state)
        return key

    def _compile(self, compiles: list[Compile]) -> None:
        ccache = Ccache(self._cache, self._work, self._cache_key())
        events = self._work.tmp / "events"
        env = self._tools.environment() | ccache.variables()
        env |= {
            "DEPBUILD_EVENTS": str(events),
            "DEPBUILD_SLOTS": str(limits.slots_folder()),
            "DEPBUILD_JOBS": str(self._jobs),
        }

        if any_slot_is_taken(env["DEPBUILD_SLOTS"], self._jobs):
            console.say(f"{self._build.name}: sharing {self._jobs} jobs with another build")

        def build(*targets: str, jobs: int = self._jobs, **more: str) -> None:
            self._ninja.build(targets, jobs=jobs, env=env | more, on_progress=ccache.watch)

        try:
            with ExitStack() as stack:
                if (cluster := self._build.options.cluster) and self._may_use_cluster():
                    from depbuild.cluster.broker import Broker

                    build(manifest.GENERATED)
                    broker = Broker(
                        cluster,
                        self._tools,
                        toolchain.environment(self._build),
                        seconds={c.output: self._times.expected(c.source) for c in compiles},
                        leave_out=self._ninja.made_by("COMPILER__|LINKER__"),
                        cached=self._cache.folder is not None,
                    )
                    socket = stack.enter_context(broker.serving())
                    build(manifest.OBJECTS, jobs=cluster.jobs(), DEPBUILD_BROKER=str(socket))
                else:
                    build(manifest.OBJECTS)
            build(*self._targets)
        finally:
            self._count(compiles)
        if self._build.compiled.seconds:
            self._cache.trim(self._cache.max_bytes)

    def _may_use_cluster(self) -> bool:
        if self._tools.system:
            console.warn(f"{self._build.name} compiles here: workers have no system toolchain")
        return not self._tools.system

    def _count(self, compiles: list[Compile]) -> None:
        sources = {compile.output: compile.source for compile in compiles}
        events = {
            e.output: e for e in read_events(self._work.tmp / "events") if e.output in sources
        }
        compiled = self._build.compiled
        compiled.remote = sum(event.where == "remote" for event in events.values())
        compiled.local = len(events) - compiled.remote
        present = sum((self._work.cmake / output).exists() for output in sources.keys() - events)
        compiled.cached = present
        compiled.target_steps_reused = sum(event.steps_reused for event in events.values())
        compiled.seconds = {self._times.name_of(sources[o]): e.seconds for o, e in events.items()}
        if events:
            self._times.record(compiled.seconds)

    def _install(self) -> None:
        work = self._work
        destination = work.tmp / "install"
        remove(work.stage)
        run_or_explain(
            "installing",
            [self._tools.program("cmake"), "--install", work.cmake],
            log=self._log,
            cwd=work.root,
            env=self._tools.environment() | {"DESTDIR": str(destination)},
        )
        inside = destination / PLACEHOLDER.lstrip("/")
        if inside.is_dir():
            inside.rename(work.stage)
        if outside := [path for path in destination.rglob("*") if not path.is_dir()]:
            raise BuildError(
                "the library installs files outside its prefix: "
                + console.some(f"/{path.relative_to(destination)}" for path in outside),
                "Patch its install() rules to use relative destinations.",
            )
        if not work.stage.is_dir():
            raise BuildError(
                "the library installs no files",
                "Add install() rules with a patch, or turn them on in [cmake.defines].",
            )
