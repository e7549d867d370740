"""Running a library's programs so that they reach only what the recipe allows.

Landlock enforces that. The observer names what was refused, keeps the compilers to the source and
the lock, and tells which other files the step depends on.
"""

import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from depbuild.base import console, process
from depbuild.base.errors import DISK_FULL_FIX, BuildError, explained
from depbuild.base.machine import slots_folder
from depbuild.base.serving import answering
from depbuild.base.urls import without_credentials
from depbuild.plan.model import Plan
from depbuild.sandbox import emulator, inputs, landlock, layout, observation, unobserved
from depbuild.sandbox.access import Access, access_in, is_within
from depbuild.sandbox.folder import Sandbox
from depbuild.sandbox.links import Links
from depbuild.sandbox.network import refusing_proxy
from depbuild.sandbox.observation import Note

# For compilers and linkers that a build calls by their own path, and not through the launcher.
_COMPILER = re.compile(r"(.*-)?(ar|as|ld(\.\w+)?|lld|mold|nvlink|cc1\w*|f951|clang(\+\+)?(-\d+)?)")
_LINKER = re.compile(r"(.*-)?(ld(\.\w+)?|lld|mold)")
# Clang reads these of every CUDA toolkit that it finds, even to compile for AMD's GPUs.
_TOOLKIT_VERSION = ("/include/cuda.h", "/version.txt")
_READS = (observation.READ, observation.READ_DENIED)
# Tools search these for what a machine may have, and a sealed build is meant not to find it.
_SEARCHED = ("/usr", "/var", "/run")
_LOADER = re.compile(r"ld-linux.*|ldconfig(\.real)?")  # static, but ldd reads no input with them
_BY_CONTENT = (observation.READ, observation.RAN, observation.LINKED, observation.LOADED)
_BY_NAME = (observation.LISTED, observation.FOUND, observation.MISSING, observation.RESOLVED)
_ALLOW_READ = (
    "Take it from a package in requires. Or allow its folder with build.reads, "
    'as in reads = ["{}"] under [build].'
)
_ALLOW_NETWORK = (
    "List it in [[extra_sources]] with its hash, or take it from a package in requires. "
    "Or allow downloads with build.network: network = true under [build]."
)
_warned = threading.Lock()


def not_enforced() -> tuple[str, ...]:
    """What this kernel cannot keep a build from."""
    kinds = {"files": landlock.confines_files(), "network": landlock.confines_network()}
    return tuple(name for name, is_enforced in kinds.items() if not is_enforced)


class Seal:
    def __init__(self, sandbox: Sandbox, access: Access, *, offline: bool) -> None:
        self.addresses: list[str] = []  # that were refused
        self.links = Links(sandbox)
        self._sandbox = sandbox
        self._access = access
        self._offline = offline
        self._log = sandbox.root / "observed"
        self._log.write_bytes(b"")
        self._read_to = 0
        self._seen: set[tuple[str, str]] = set()  # the kind and name of every note so far
        self._taken: list[str] = []  # by a compiler, from outside
        self._lost: list[Note] = []

    def observing(self, program: str, env: Mapping[str, str]) -> dict[str, str]:
        """The environment for a program that is about to start."""
        if self._log.exists():  # or `check` will say why not
            with self._log.open("ab") as log:
                log.write(observation.announcement(program))
        return observation.observing(str(self._sandbox.root), str(self._log), env)

    def admit(self, notes: Iterable[Note], of_compile: bool = True) -> str | None:
        """Take these in. Returns why the compile that they are from must fail, if so."""
        taken, real = [], _real_paths()
        for note in notes:
            kind, _, program, name = note
            if self._sandbox.toolchain.hip and kind in _READS and name.endswith(_TOOLKIT_VERSION):
                kind = observation.FOUND if self._is_foreign(name, real[name]) else kind
            self._seen.add((kind, name))
            if kind == observation.READ and program == "nvlink":
                self.links.opened_by_nvlink.add(name)
            elif kind == observation.READ and not (of_compile or _LINKER.fullmatch(program)):
                self.links.opened.add(name)
            if kind in _READS and not (kind == observation.READ_DENIED and os.path.isdir(name)):
                is_held = of_compile or _COMPILER.fullmatch(program)
                if is_held and self._is_foreign(name, real[name]):
                    taken.append(real[name])
                elif kind == observation.READ and of_compile and not observation.is_virtual(name):
                    self._seen.add((kind, real[name]))  # the build may yet change a link
            elif kind == observation.WRITE_LOST:
                self._lost.append(note)
        self._taken += taken
        return str(_outside(taken)) if taken else None

    def take(self, path: Path) -> None:
        """A file that depbuild itself copies into the package. It may be a link to anywhere."""
        if self._is_foreign(str(path), real := _real_paths()[str(path)]):
            cause = f"{path.name} is a link to {real}, outside the source and the lock"
            raise BuildError(cause, _ALLOW_READ.format(os.path.dirname(real)))
        self._seen.add((observation.READ, str(path)))
        self.links.opened.add(str(path))

    def check(self) -> None:
        """Raise what must stop the build, even if its programs went on."""
        try:
            with self._log.open("rb") as log:
                log.seek(self._read_to)
                added, mode = log.read(), os.fstat(log.fileno()).st_mode
        except FileNotFoundError:  # the observer removes a log that it cannot add to
            raise BuildError(f"{self._log}: the disk is full", DISK_FULL_FIX) from None
        self._read_to += added.rfind(b"\0") + 1
        self.admit(observation.notes_in(added, mode), of_compile=False)
        for _, number, _, path in self._lost:
            raise explained(OSError(int(number), os.strerror(int(number)), path))
        emulator.check_not_wanted(self._sandbox.root)
        if self._taken:
            raise _outside(self._taken)
        if addresses := [*self.addresses, *self._named(observation.ADDRESS)]:
            places = console.some(dict.fromkeys(map(without_credentials, addresses)))
            if self._offline:
                raise BuildError(f"the build cannot download with --offline: {places}", "")
            raise BuildError(f"the build may not download by itself: {places}", _ALLOW_NETWORK)

    def denials(self, *, after_failure: bool = False) -> list[str]:
        """Lines on what Landlock refused to other programs than compilers."""

        def is_search(folder: str) -> bool:
            is_above = folder == "/opt" or any(
                is_within(one, (folder,)) for one in ("/usr/local", str(self._sandbox.root))
            )
            return is_above or (not after_failure and is_within(folder, _SEARCHED))

        def refused(allowed: tuple[str, ...], *kinds: str) -> list[str]:
            resolved = _real_paths()
            paths = ((path, resolved[path]) for path in self._named(*kinds))
            return [
                path
                for path, real in paths
                if not (is_within(real, allowed) or observation.is_virtual(real))  # as /dev/tty
                if not (os.path.isdir(real) and is_search(real))
            ]

        lines = []
        if reads := refused(self._access.readable, observation.READ_DENIED, observation.RUN_DENIED):
            folder = reads[0] if os.path.isdir(reads[0]) else os.path.dirname(reads[0])
            lines += [f"The build may not read or run {console.some(reads)}."]
            lines += [_ALLOW_READ.format(folder)]
        if writes := refused(self._access.writable, observation.WRITE_DENIED):
            lines += [f"The build may not write outside its own folder: {console.some(writes)}."]
        return lines

    def used_outside(self, plan: Plan) -> set[tuple[str, str]]:
        """The kind and path of all that the step depends on, beyond the sandbox and the lock."""
        seen, resolved = list(self._seen), _real_paths()
        reads = tuple(map(os.path.realpath, plan.recipe.build.reads))
        ours = (*self._access.own, *self._access.writable)
        unseen = [name for name in self._named(observation.UNSEEN) if not _LOADER.fullmatch(name)]
        unseen += [emulator.PROGRAM] if self._sandbox.toolchain.is_cross else []
        if unseen and plan.recipe.build.reads:
            console.say(
                f"{plan.name}: cannot observe {console.some(unseen)}, "
                "so all of build.reads counts as an input"
            )
            seen += unobserved.all_below(reads, reads, plan)
        elif reads:
            made = [name for kind, name in seen if kind == observation.MADE_LINK]
            seen += unobserved.behind_lost_links(made, reads, ours, plan)
        outside = {
            (observation.READ if kind in _BY_CONTENT else kind, path)
            for kind, path in seen
            if kind in _BY_CONTENT or kind in _BY_NAME
            if not (observation.is_virtual(path) or "__pycache__" in path)
            if not (is_within(real := resolved[path], ours) or observation.is_virtual(real))
        }
        links = observation.links_on(path for _, path in outside)
        # The sandbox goes when the step ends, so no path may lead through it.
        used = {(kind, resolved[path]) for kind, path in outside if kind != observation.RESOLVED}
        return used | {(observation.RESOLVED, link) for link in links if not is_within(link, ours)}

    def _is_foreign(self, path: str, real: str) -> bool:
        is_virtual = observation.is_virtual(path) or observation.is_virtual(real)
        return not (is_virtual or is_within(real, self._access.for_compilers))

    def _named(self, *kinds: str) -> list[str]:
        names = {name for kind, name in list(self._seen) if kind in kinds}
        return sorted({name.replace(observation.RELATIVE, "/") for name in names})


@contextmanager
def sealed(
    plan: Plan,
    sandbox: Sandbox,
    *,
    offline: bool,
    environments: Iterable[Path] = (),
    by_hand: bool = False,
) -> Iterator[Seal]:
    """Every program that this thread starts meanwhile is sealed, and observed.

    `environments` are locked ones beside the toolchain. `by_hand` is for a person's shell, which
    may reach any file; only its compilers are held to the recipe.
    """
    build, started_ns = plan.recipe.build, time.time_ns()
    access = access_in(sandbox, build.reads, environments)
    seal = Seal(sandbox, access, offline=offline)
    with ExitStack() as stack:
        port, added, rules = None, dict[str, str](), None
        if offline or not build.network:
            port, added = stack.enter_context(refusing_proxy(seal.addresses))
        if landlock.confines_files() and not by_hand:
            slots_folder().mkdir(0o700, exist_ok=True)
            rules = landlock.ruleset(access.readable, access.writable, port)
            stack.callback(os.close, rules)
        _warn_once()
        if sandbox.root == plan.work.sandbox("compile") and not by_hand:
            stack.enter_context(answering(sandbox.root / layout.LINKS_SOCKET, seal.links.add))
            added = {**added, observation.LINK_WITH: str(sandbox.root / layout.LINK_SCRIPT)}

        def start(program: str, env: Mapping[str, str], popen: Callable[..., Any]) -> Any:
            env = seal.observing(program, {**env, **added})
            if rules is None:
                return popen(env)
            with ThreadPoolExecutor(1) as thread:  # which alone loses its rights, and then ends
                thread.submit(landlock.restrict, rules).result()
                return thread.submit(popen, env).result()

        stack.enter_context(answering(sandbox.root / layout.SEAL_SOCKET, seal.admit))
        stack.callback(process.starter.reset, process.starter.set(start))
        try:
            yield seal
        except BuildError as error:
            raise _with_causes(error, seal) from None
    if not by_hand:
        seal.check()
        if denials := seal.denials():
            console.warn(" ".join([f"{plan.name}: went on after a refusal.", *denials]))
        inputs.record(plan, sandbox.root.name, seal.used_outside(plan), started_ns)


def _real_paths() -> observation.RealPaths:
    """For one moment, since a build changes its links."""
    return observation.RealPaths(is_settled=True)


def _with_causes(error: BuildError, seal: Seal) -> BuildError:
    try:
        seal.check()
    except BuildError as refusal:
        if refusal.cause != error.cause:
            error = BuildError(refusal.cause, f"{refusal.fix}\nThen {error}".strip("\n"))
        return error
    error.fix = "\n".join([error.fix, *seal.denials(after_failure=True)]).strip("\n")
    return error


def _outside(paths: list[str]) -> BuildError:
    return BuildError(
        f"a compiler or linker needs {console.some(dict.fromkeys(paths), 3)}, "
        "from outside the source and the lock",
        _ALLOW_READ.format(os.path.dirname(paths[0])),
    )


def _warn_once() -> None:
    if (lacking := not_enforced()) and _warned.acquire(blocking=False):
        can = "open connections that bypass the proxy, if it is a static program"
        if "files" in lacking:
            can = f"read and write any of your files, and {can}"
        console.warn(
            f"this kernel lacks Landlock for {' and '.join(lacking)}, so a program of the build "
            f"can {can}. Downloads and the compilers' reads are still refused, and the package "
            "records this"
        )
