"""Comparing two builds."""

import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, as_completed
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Thread
from typing import NamedTuple

from depbuild.arch.target import Code
from depbuild.commands.diff.gpus import GpuChange, all_code, compare_gpus
from depbuild.commands.diff.kernels import KernelChange, KernelDiff, compare_kernels
from depbuild.commands.diff.pairing import paired, successors
from depbuild.commands.diff.snapshot import BinaryFacts, Snapshot, snapshot_of
from depbuild.commands.diff.symbols import Export, compare_symbols
from depbuild.gpucode.code import GpuCode

_VERSION_IN_PATH = re.compile(
    r"(?<=\.so)(?:\.\d\w*)+$|-[^/-]+(?=\.(?:dist-info|data)/)|(?<=\.cpython-)\d+|-[0-9a-f]{8}(?=\.so)"
)


class Extent(NamedTuple):
    path: str
    size: int
    unpacked: int
    files: int


class ChangedFile(NamedTuple):
    """A file that is added has no old path, and one that is removed has no new path."""

    old: str | None
    new: str | None
    old_size: int
    new_size: int


class SonameChange(NamedTuple):
    binary: str
    old: str | None
    new: str | None


class NamesChange(NamedTuple):
    removed: list[str]
    added: list[str]

    @classmethod
    def between(cls, old: set[str], new: set[str]) -> "NamesChange":
        return cls(sorted(old - new), sorted(new - old))


class Retargeting(NamedTuple):
    binary: str
    old: Code
    new: Code


@dataclass(frozen=True)
class BuildDiff:
    old: Extent
    new: Extent
    files: list[ChangedFile]
    dependencies: NamesChange
    libraries: NamesChange  # that the binaries ask the loader for
    lost_symbols: list[Export]
    added_symbols: list[Export]
    sonames: list[SonameChange]
    targets: list[Retargeting]
    gpus: list[GpuChange]
    kernels: KernelDiff
    unreadable: list[str]  # each a sentence
    skipped: dict[str, str]

    @cached_property
    def lost_gpus(self) -> list[GpuChange]:
        return [one for one in self.gpus if one.is_loss]

    @cached_property
    def hidden_kernels(self) -> list[Export]:
        """The lost symbols by which other code could launch a kernel that is still there."""
        present = {one.kernel.name for one in self.kernels.compared}
        present -= {one.name for one in self.added_symbols}  # another binary exports these
        return [one for one in self.lost_symbols if one.name in present]

    @cached_property
    def lost_threads(self) -> list[KernelChange]:
        return [
            one._replace(targets=losses)
            for one in self.kernels.compared
            if (losses := [target for target in one.targets if target.is_loss])
        ]

    @cached_property
    def changed_kernels(self) -> list[KernelChange]:
        return [
            one._replace(targets=changes)
            for one in self.kernels.compared
            if (changes := [target for target in one.targets if target.figures])
        ]

    @property
    def has_losses(self) -> bool:
        return bool(self.lost_gpus or self.lost_symbols or self.lost_threads)


def compare(old_path: Path, new_path: Path) -> BuildDiff:
    """Each is a conda package, a wheel, a folder or a binary."""
    old, new = _snapshots(old_path, new_path)
    files = sorted(_files(old, new), key=lambda one: -abs(one.new_size - one.old_size))
    changed = {path for one in files for path in (one.old, one.new)}
    heirs = successors(old.binaries, new.binaries)
    # Nothing is known of a binary that cannot be read, so nothing of it counts as lost or added.
    unknown = {b for pair in heirs.items() if any(b and b.damage for b in pair) for b in pair}
    heirs = {one: heir for one, heir in heirs.items() if one not in unknown}
    binaries = [one for one in new.binaries if one not in unknown or one in heirs.values()]
    is_x86 = all(any(one.linkage.is_x86 for one in side.binaries) for side in (old, new))
    platform = "linux-64" if is_x86 else "linux-aarch64"

    kernels = compare_kernels(heirs, binaries, platform)
    arrivals = [one for one in binaries if one not in heirs.values()]
    gpus, targets = list[GpuChange](), []
    for before, after in [*heirs.items(), *((BinaryFacts(one.path), one) for one in arrivals)]:
        path = (after or before).path
        code = after.code if after and after.code else _new_home(before, arrivals)
        gpus += compare_gpus(path, before.code, code, kernels.stranded[path], platform)
        if (was := all_code(before.code)) != (now := all_code(after.code if after else ())):
            targets.append(Retargeting(path, was, now))
    return BuildDiff(
        _extent(old),
        _extent(new),
        files,
        NamesChange.between(old.dependencies, new.dependencies),
        NamesChange.between(_needed(heirs), _needed(binaries)),
        *compare_symbols(heirs, binaries, old, new),
        [
            SonameChange(heir.path, one.linkage.soname or None, heir.linkage.soname or None)
            for one, heir in heirs.items()
            if heir and one.linkage.is_loaded and heir.linkage.is_loaded
            if one.linkage.soname != heir.linkage.soname
        ],
        targets,
        list(dict.fromkeys(gpus)),  # several binaries may have one heir
        kernels,
        unreadable=[
            f"{side.path}{'' if side.is_binary else f': {one.path}'}: cannot read it: {one.damage}"
            for side in (old, new)
            for one in side.binaries
            if one.damage and (side.is_binary or one.path in changed)
        ],
        skipped={n: what for n, what in (old.skipped | new.skipped).items() if n in changed},
    )


def _snapshots(*paths: Path) -> list[Snapshot]:
    """Both are unpacked at once. A pool would hold one's error back until the other is read."""

    def read(path: Path, future: Future[Snapshot]) -> None:
        try:
            future.set_result(snapshot_of(path))
        except BaseException as error:
            future.set_exception(error)

    futures = [Future[Snapshot]() for _ in paths]
    for job in zip(paths, futures, strict=True):
        Thread(target=read, args=job, daemon=True).start()
    for future in as_completed(futures):
        future.result()
    return [future.result() for future in futures]


def _extent(side: Snapshot) -> Extent:
    unpacked = sum(file.size for file in side.files.values())
    size = unpacked if side.path.is_dir() else side.path.stat().st_size
    return Extent(str(side.path), size, unpacked, len(side.files))


def _files(old: Snapshot, new: Snapshot) -> Iterator[ChangedFile]:
    are_binaries = old.is_binary and new.is_binary
    pairs, removed, added = paired(
        sorted(old.files),
        sorted(new.files),
        lambda path: are_binaries or path,
        lambda path: (_VERSION_IN_PATH.sub("", path), path.count(".")),
    )
    for before, after in pairs:
        if old.files[before] != new.files[after] or (before != after and not are_binaries):
            yield ChangedFile(before, after, old.files[before].size, new.files[after].size)
    yield from (ChangedFile(path, None, old.files[path].size, 0) for path in removed)
    yield from (ChangedFile(None, path, 0, new.files[path].size) for path in added)


def _needed(binaries: Iterable[BinaryFacts]) -> set[str]:
    return {name for one in binaries for name in one.linkage.needed}


def _new_home(old: BinaryFacts, binaries: list[BinaryFacts]) -> Sequence[GpuCode]:
    """The code of the added binary that its kernels have moved to, if any."""
    names = {kernel.name for kernel in old.kernels}
    homes = (one for one in binaries if any(kernel.name in names for kernel in one.kernels))
    return next((one.code for one in homes), ())
