"""Finding which thing of the new build is which of the old."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from difflib import SequenceMatcher
from functools import cache
from typing import Generic, NamedTuple, TypeVar

from depbuild.commands.diff.snapshot import BinaryFacts

T = TypeVar("T")


class Pairing(NamedTuple, Generic[T]):
    pairs: list[tuple[T, T]]
    removed: list[T]
    added: list[T]


def paired(old: Iterable[T], new: Iterable[T], *keys: Callable[[T], Hashable]) -> Pairing[T]:
    """Each key pairs what those before it left over. Things with one key are paired in order."""
    pairs, removed, added = [], list(old), list(new)
    for key in keys:
        waiting = defaultdict(list)
        for at in reversed(range(len(added))):
            waiting[key(added[at])].append(at)
        left, taken = [], set()
        for one in removed:
            if places := waiting.get(key(one)):
                taken.add(at := places.pop())
                pairs.append((one, added[at]))
            else:
                left.append(one)
        removed, added = left, [one for at, one in enumerate(added) if at not in taken]
    return Pairing(pairs, removed, added)


def successors(
    old: Sequence[BinaryFacts], new: Sequence[BinaryFacts]
) -> dict[BinaryFacts, BinaryFacts | None]:
    """The binary with the same path or name, or else with most of its symbols and kernels."""
    if len(old) == len(new) == 1:
        return {old[0]: new[0]}
    pairs, renamed, added = paired(old, new, lambda one: one.path)
    names = cache(lambda one: one.linkage.exports | {kernel.name for kernel in one.kernels})

    def successor(binary: BinaryFacts) -> BinaryFacts | None:
        def likeness(other: BinaryFacts) -> tuple[bool, bool, int, float]:
            common = len(names(binary) & names(other))
            is_renamed = other in added and 2 * common >= len(names(binary))
            is_same_kind = other.linkage.is_loaded == binary.linkage.is_loaded
            ratio = SequenceMatcher(None, binary.path, other.path).ratio()
            return is_same_kind, is_renamed, common, ratio

        namesakes = [one for one in added if _stem(one) == _stem(binary)]
        related = (one for one in new if not names(binary).isdisjoint(names(one)))
        return max(namesakes or related, key=likeness, default=None)

    return {**dict(pairs), **{binary: successor(binary) for binary in renamed}}


def _stem(binary: BinaryFacts) -> str:
    return os.path.basename(binary.path).partition(".")[0]
