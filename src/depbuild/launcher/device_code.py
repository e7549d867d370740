"""Whether two targets' preprocessed texts are the same device code.

CUDA's own headers test `__CUDA_ARCH__`, so the texts always differ somewhere. They count as the
same if all that is not from the toolkit is equal, and none of the toolkit's declarations that
differ can be reached from it. Reaching goes by names alone, without scopes or types, so it errs
on the side of "can be reached". That costs a run of cicc, and nothing else.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache

from depbuild.launcher.declarations import ANY, OPERATOR, Declaration, declarations_of

_MARKER = re.compile(rb'\n# \d+ "([^"\n]*)".*')
# GCC's own knows nothing of CUDA, yet has variables called `__half`.
_STANDARD_LIBRARY = re.compile(
    rb'(?:/lib/gcc/[^"]*|"/usr)/include/(?:[^/"]+/)?c\+\+/.*" (?:[12] )?3'
)
# With these, cicc itself chooses by the target.
_ASK_CICC = (b"__nvvm_reflect", b"__NV_THREAD_SCOPE_CLUSTER")


class DeviceCode:
    def __init__(self, text: bytes, is_toolkits: Callable[[bytes], bool]) -> None:
        """`is_toolkits` tells the toolkit's folders from all others."""
        self._outside: list[tuple[bytes, bytes]] = []  # each piece with its line marker
        self._headers: dict[bytes, list[bytes]] = defaultdict(list)
        own, is_toolkits = [], cache(is_toolkits)
        folder_of = cache(os.path.dirname)
        markers = list(_MARKER.finditer(text := b"\n" + text))
        for marker, end in zip(markers, [*(m.start() for m in markers[1:]), None], strict=False):
            piece = text[marker.end() : end]
            if is_toolkits(folder_of(marker[1])):
                self._headers[marker[1]].append(piece)
            elif piece.strip():
                self._outside.append((marker[0], piece))
                own += [] if _STANDARD_LIBRARY.search(marker[0]) else [piece]
        self._own = b"".join(own)

    def equals(self, other: "DeviceCode") -> bool:
        if self._outside != other._outside or not self._outside:
            return False
        if any(word in self._own for word in _ASK_CICC):
            return False
        ours, theirs = self._toolkit(), other._toolkit()
        own = declarations_of(self._own)
        roots = [one for one in own if not one.is_only_a_name]
        named = [*ours, *(theirs - ours), *(one for one in own if one.is_only_a_name)]
        return ours == theirs or _reached(roots, named).isdisjoint(ours ^ theirs)

    def _toolkit(self) -> set[Declaration]:
        texts = map(b"".join, self._headers.values())
        return {one for text in texts for one in declarations_of(text)}


def _reached(roots: list[Declaration], others: list[Declaration]) -> set[Declaration]:
    """Of an operator, or of overloads such as atomicAdd, one that takes a class is reached only
    if that class is. Or every file would reach those for half-precision numbers.
    """
    by_name = defaultdict(list)
    for one in others:
        for name in one.names:
            by_name[name].append(one)
    classes = {name for one in others if one.is_class for name in one.names}
    used: set[bytes] = set()
    reached: set[Declaration] = set()
    waiting = [ANY, OPERATOR, *(word for root in roots for word in root.words)]
    waits_for: dict[bytes, list[Declaration]] = defaultdict(list)
    while waiting:
        if (name := waiting.pop()) in used:
            continue
        used.add(name)
        found = waits_for.pop(name, [])
        taken = [(one, one.parameters & classes) for one in by_name.get(name, ())]
        is_chosen_by_type = name == OPERATOR or not all(types for _, types in taken)
        for one, types in taken:
            if is_chosen_by_type and types and used.isdisjoint(types):
                for later in types:
                    waits_for[later].append(one)
            else:
                found.append(one)
        for one in set(found) - reached:
            reached.add(one)
            waiting += one.words
    return reached
