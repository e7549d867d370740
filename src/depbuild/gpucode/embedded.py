"""Finding the GPU code that a binary keeps as data, to hand it to the driver by itself."""

from collections.abc import Callable, Iterable, Iterator

from depbuild.base.elf import ELF64
from depbuild.base.span import Span
from depbuild.gpucode.bundles import BUNDLE, PACKED_BUNDLE, bundle_at
from depbuild.gpucode.fatbins import USUAL_START, fatbin_at
from depbuild.gpucode.loose import loose_at

# Loaders hold these first bytes too, so each reader checks the headers that follow them.
_READERS: dict[bytes, Callable[[Span], Span | None]] = {
    USUAL_START: fatbin_at,
    BUNDLE: bundle_at,
    PACKED_BUNDLE: bundle_at,
    ELF64: loose_at,
}


def embedded_in(content: Span, known: Iterable[Span] = ()) -> Iterator[Span]:
    """Each fat binary, bundle, cubin and code object outside the parts that are `known`."""
    for gap in _gaps(content, known):
        end = 0
        for offset, magic in gap.search(*_READERS):
            if offset >= end and (found := _READERS[magic](gap.part(offset, gap.size - offset))):
                yield found
                end = offset + found.size


def _gaps(content: Span, known: Iterable[Span]) -> Iterator[Span]:
    at = 0
    for start, size in [
        *sorted((s.start - content.start, s.size) for s in known),
        (content.size, 0),
    ]:
        if start > at:
            yield content.part(at, start - at)
        at = max(at, start + size)
