"""Reading AMD's offload bundles, each of which holds one source file's code for all its targets."""

import io
import re
import struct
import zlib
from collections.abc import Iterator, Sequence

from conda_package_streaming.package_streaming import zstd

from depbuild.arch.target import Gfx, parse_gfx
from depbuild.base.span import Damaged, Span

BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"
PACKED_BUNDLE = b"CCOB"
LARGEST = 4 << 30  # unpacked
# Code packs some tens of times. This stops a small file that would unpack for minutes.
_MOST_PACKING, _ALWAYS_ALLOWED = 1000, 64 << 20
_MOST_ENTRIES, _LONGEST_NAME = 1024, 512
_LONGEST_HEADER = 32 + _MOST_ENTRIES * (24 + _LONGEST_NAME)
_SIZES = {2: "<II8x", 3: "<QQ8x"}  # by version: the whole size, the unpacked size, and a hash
_ZLIB, _ZSTD = 0, 1
_CHUNK = 1 << 20
# The triple's last part is empty, "unknown" or absent. Its first is amdgcn, or as in amdgpu9.0a.
_ENTRY = re.compile(rb".*?-amd-amdhsa-(?:\w*-)?(gfx.*)", re.DOTALL)
# A whole header and what follows it: the first entry's kind, or the start of zstd's or zlib's data.
_PLAIN_START = re.compile(BUNDLE + rb"..\0{6}.{24}(?:host|hip|hipv4|openmp)-", re.DOTALL)
_PACKED_START = re.compile(
    rb"CCOB[\1-\x09]\0(?:\x01\0.{12,40}\x28\xb5\x2f\xfd|\0\0(?:.{16}|.{24})\x78[\1^\x9c\xda])",
    re.DOTALL,
)
_NOT_PADDING = re.compile(rb"[^\0]")


def bundles_in(section: Span) -> Iterator[frozenset[Gfx]]:
    """The targets of each bundle."""
    offset = 0
    while offset < section.size:
        rest = section.part(offset, section.size - offset)
        if rest.starts_with(BUNDLE):
            targets, size = _listed(rest.part(0, min(rest.size, _LONGEST_HEADER)).read(), rest.size)
        elif rest.starts_with(PACKED_BUNDLE):
            targets, size = _packed(rest)
        elif rest.starts_with(b"\0"):
            padding = rest.part(0, min(rest.size, 1 << 14)).read()
            offset += found.start() if (found := _NOT_PADDING.search(padding)) else len(padding)
            continue
        else:
            raise Damaged("a bundle's header is not valid")
        yield targets
        offset += size


def bundle_at(data: Span) -> Span | None:
    """The bundle that this data starts with. None if only its first bytes look like one."""
    start = data.part(0, min(data.size, 64)).read()
    if _PLAIN_START.match(start):
        _, size = _listed(data.part(0, min(data.size, _LONGEST_HEADER)).read(), data.size)
        return data.part(0, size)
    return data.part(0, _packing(data)[2]) if _PACKED_START.match(start) else None


def targets_of(entries: Sequence[bytes]) -> frozenset[Gfx]:
    """Those of one bundle, by the names of its entries."""
    targets = frozenset(filter(None, map(target_of, entries)))
    if not targets and (others := [name for name in entries if not name.startswith(b"host-")]):
        raise Damaged(
            f"a bundle has only code for {others[0][:60].decode('latin-1')!a}",
            "Build it for gfx targets. depbuild reads no other code in a bundle.",
        )
    return targets


def target_of(entry: bytes) -> Gfx | None:
    """None for the host's entry, and for code that is not for one of AMD's GPUs."""
    if not (found := _ENTRY.fullmatch(entry)):
        return None
    if not (target := parse_gfx(found[1].decode("latin-1"))):
        raise Damaged(f"a bundle names the target {found[1][:40].decode('latin-1')!a}")
    return target


def _listed(header: bytes, room: int) -> tuple[frozenset[Gfx], int]:
    """The targets of a plain bundle that starts with these bytes, and its size."""
    names, at, end = [], len(BUNDLE) + 8, 0
    try:
        (count,) = struct.unpack_from("<Q", header, len(BUNDLE))
        if not header.startswith(BUNDLE) or count > _MOST_ENTRIES:
            raise Damaged("a bundle's header is not valid")
        for _ in range(count):
            offset, size, length = struct.unpack_from("<3Q", header, at)
            if length > _LONGEST_NAME:
                raise Damaged("a bundle's header is not valid")
            (name,) = struct.unpack_from(f"{length}s", header, at + 24)
            at, end = at + 24 + length, max(end, offset + size)
            if size:
                names.append(name)
    except struct.error:
        raise Damaged("a bundle is cut short") from None
    if end > room:
        raise Damaged("a bundle is cut short")
    return targets_of(names), max(at, end)


def _packing(rest: Span) -> tuple[int, int, int, int]:
    """The method, the size of the header, the whole size and the unpacked size."""
    version, method = rest.unpack("<HH", len(PACKED_BUNDLE))
    if version not in _SIZES or method not in (_ZLIB, _ZSTD):
        raise Damaged(f"a compressed bundle is of the unknown version {version}, method {method}")
    start = 8 + struct.calcsize(_SIZES[version])
    size, unpacked = rest.unpack(_SIZES[version], 8)
    if size <= start:
        raise Damaged("a compressed bundle's header is not valid")
    return method, start, size, unpacked


def _packed(rest: Span) -> tuple[frozenset[Gfx], int]:
    """It is unpacked in pieces, to its end, but only its header is kept."""
    method, start, size, unpacked = _packing(rest)
    packed = rest.part(start, size - start)
    if unpacked > min(LARGEST, max(_ALWAYS_ALLOWED, _MOST_PACKING * size)):
        raise Damaged(f"a compressed bundle of {size} bytes claims {unpacked}, which is too large")

    header, total = io.BytesIO(), 0
    unpacker = zstd.ZstdDecompressor() if method == _ZSTD else zlib.decompressobj()
    try:
        for offset in range(0, packed.size, _CHUNK):
            waiting = packed.part(offset, min(_CHUNK, packed.size - offset)).read()
            while not unpacker.eof and total <= unpacked:
                if not (piece := unpacker.decompress(waiting, _CHUNK)):
                    break
                header.write(piece[: max(0, _LONGEST_HEADER - total)])
                total += len(piece)
                waiting = unpacker.unconsumed_tail if method == _ZLIB else b""
    except (zstd.ZstdError, zlib.error) as error:
        raise Damaged(f"a compressed bundle cannot be unpacked: {error}") from None
    if total != unpacked or not unpacker.eof:
        raise Damaged("a compressed bundle does not unpack to the size that it claims")
    return _listed(header.getvalue(), unpacked)[0], size
