"""Locked environments in the cache, shared by all projects and checked before each use."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from depbuild.base import console, settings
from depbuild.base.files import digest_of, locked, read_state, using, write_state, write_whole
from depbuild.base.tree import scan
from depbuild.recipe.lock import DEFAULT_PYTHON, Package, Wheel, name_in, python_in
from depbuild.sources import download

TOOLS = "tools"
in_use = ExitStack()  # closing it lets all of this process's environments be pruned


@dataclass(frozen=True)
class Environment:
    packages: tuple[Package, ...]
    wheels: tuple[Wheel, ...] = ()
    tools: tuple[Package, ...] = ()  # of a cross-build, in the prefix's folder TOOLS

    @property
    def key(self) -> str:
        return digest_of(sorted(package.sha256 for package in self._all))[:16]

    @property
    def home(self) -> Path:
        return (settings.cache_folder() / "toolchains").resolve() / self.key

    @property
    def prefix(self) -> Path:
        return self.home / "env"

    def ensure(
        self, *, offline: bool = False, channels: Sequence[str] = (), indexes: Sequence[str] = ()
    ) -> Path:
        """Install the environment if it is missing or damaged, and return its prefix.

        It is then in use until this process ends.
        """
        in_use.enter_context(using(self.home))
        if not self._is_whole():
            with locked(self.home.with_suffix(".lock"), f"the toolchain {self.home}"):
                if not self._is_whole():
                    with download.in_use(*(package.sha256 for package in self._all)):
                        self._install(offline, channels, indexes)
        return self.prefix

    def facts(self) -> dict[str, Any]:
        """`depends` and `run_exports` of each package, by name."""
        facts: dict[str, Any] = read_state(self._marker)["packages"]
        return facts

    def records(
        self, wanted: Callable[[Package], object] = bool
    ) -> Iterator[tuple[Package, Path, dict[str, Any]]]:
        """Each package, where it is installed, and what conda-meta says of it there."""
        for top, packages in ((self.prefix, self.packages), (self.prefix / TOOLS, self.tools)):
            for one in filter(wanted, packages):
                yield one, top, read_state(top / f"conda-meta/{one.stem}.json")

    @property
    def _all(self) -> list[Package | Wheel]:
        return [*self._condas, *self.tools, *self.all_wheels]

    @property
    def _condas(self) -> list[Package]:
        return [one for one in self.packages if not one.wheel]

    @property
    def all_wheels(self) -> list[Wheel]:
        return [*(Wheel(one.wheel, one.sha256) for one in self.packages if one.wheel), *self.wheels]

    @property
    def _marker(self) -> Path:
        """Written last: without it, the prefix is half made."""
        return self.home / "installed.json"

    def _content(self) -> str:
        # The prefix is written into the installed files, so a moved cache must install again.
        tree = scan(self.prefix, self.home / "hashes.json", skip=["__pycache__"])
        return digest_of([str(self.prefix), tree])

    def _is_whole(self) -> bool:
        installed = read_state(self._marker).get("content")
        return installed is not None and installed == self._content()

    def _install(self, offline: bool, channels: Sequence[str], indexes: Sequence[str]) -> None:
        from depbuild.conda import installer, unpacked
        from depbuild.conda.info import read_json

        if self._marker.exists():
            console.warn(f"the toolchain in {self.home} is damaged or was moved")
            self._marker.unlink()
        console.say(f"installing a toolchain of {len(self._all)} packages into {self.home}")
        archives, tools = (
            installer.archives_of(packages, offline=offline, channels=channels)
            for packages in (self._condas, self.tools)
        )
        facts = {}
        # Of the tools, only the compilers say anything about a package.
        for archive in [*(one for one in tools if "_linux-" in one.name), *archives]:
            index, exports = read_json(archive, "index.json", "run_exports.json")
            facts[index["name"]] = {
                "depends": index.get("depends", []),
                "run_exports": exports if isinstance(exports, dict) else {"weak": exports},
            }
        with unpacked.sound(self._all) as store:
            installer.install(archives, self.prefix, store=store)
            programs = self.prefix / TOOLS if tools else self.prefix
            if tools:
                installer.install(tools, programs, store=store)
            unpacked.link_cmake(self.tools or self.packages, store, programs)
            _drop_built_in_rpath(programs)
            if self.all_wheels:
                facts |= self._install_wheels(store, programs, indexes, offline)
            linked = [package.stem for package in self._all]
            marker = {"content": self._content(), "packages": facts, "linked": linked}
            write_state(self._marker, marker)

    def _install_wheels(
        self, store: Path, programs: Path, indexes: Sequence[str], offline: bool
    ) -> dict[str, Any]:
        from depbuild.toolchain import site_packages, toolkit_wheels

        python = python_in(self.packages) or DEFAULT_PYTHON
        site_packages.unpack(self.all_wheels, store, python, indexes, offline=offline)
        if self.wheels:
            site_packages.install(self.wheels, store, self.prefix)
        toolkit = [one for one in self.packages if one.wheel]
        return toolkit_wheels.install(toolkit, store, self.prefix, programs)


def _drop_built_in_rpath(prefix: Path) -> None:
    """conda-forge's GCC links its own folder into every binary, whose size then depends on it."""
    for specs in prefix.glob("lib/gcc/*/*/specs"):
        write_whole(specs, re.sub(rb"%\{!static:-rpath [^}]*\}", b"", specs.read_bytes()))


def closure(specs: Sequence[str], facts: dict[str, Any]) -> set[str]:
    """The names of the installed packages that these specs bring in."""
    found: set[str] = set()
    waiting = [name_in(spec) for spec in specs]
    while waiting:
        if (name := waiting.pop()) in facts and name not in found:
            found.add(name)
            waiting += map(name_in, facts[name]["depends"])
    return found
