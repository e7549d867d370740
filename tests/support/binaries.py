"""Reading GPU code, and making bundles, fat binaries and Windows' files as their tools would."""

import struct
import zlib

from conda_package_streaming.package_streaming import zstd

from depbuild.base.errors import InputError
from depbuild.gpucode.read import binaries_in


def read_file(path, cuobjdump=None):
    binaries = binaries_in(path, lambda: [cuobjdump])
    for binary in binaries:
        if binary.damage:
            raise InputError(f"{path}: {binary.damage}")
    return [one for binary in binaries for one in binary.found]


def bundle(*targets, code=b"\x7fELF and its kernels", triple=b"amdgcn-amd-amdhsa--"):
    names = [b"host-x86_64-unknown-linux", *(b"hipv4-" + triple + t for t in targets)]
    start = 32 + sum(24 + len(name) for name in names)
    entries = [
        struct.pack("<3Q", start + len(code) * max(at - 1, 0), len(code) * bool(at), len(name))
        + name
        for at, name in enumerate(names)
    ]
    head = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(names))
    return b"".join([head, *entries, code * len(targets)])


def packed(plain, version=3, method=1, claims=None):
    body = zstd.compress(plain) if method else zlib.compress(plain)
    layout = {2: "<4sHHIIQ", 3: "<4sHHQQQ"}[version]
    sizes = struct.calcsize(layout) + len(body), len(plain) if claims is None else claims
    return struct.pack(layout, b"CCOB", version, method, *sizes, 0) + body


def padded(content, to=8):
    return content + bytes(-len(content) % to)


def entry(number, image=b"an image", kind=2, flags=0, name=b""):
    """The header and the image. The header of PTX has a place for options."""
    image, options = padded(image), struct.pack("<II8x", 72, 0) if kind == 1 else b""
    more = options + (padded(name + b"\0") if name else b"")
    places = (64 * bool(options), 0x10008, number, (64 + len(options)) * bool(name), len(name))
    fields = (kind, 0x101, 64 + len(more), len(image), *places, 0x11 | flags)
    return struct.pack("<HHIQ4x5IQ16x", *fields) + more, image


def concatenated(entries, pack=zstd.compress, flags=1 << 15):
    """One entry for all of them, as nvcc --concat makes it."""
    headers, images = b"", b""
    for header, image in entries:
        headers += header[:4] + struct.pack("<I", len(images)) + header[8:]
        images += image
    body = pack(images)
    sizes = (72 + len(headers), len(padded(body)), len(body), 64, 0x11 | flags, len(images))
    head = struct.pack("<HHIQII16xQ8xQII", 0x100, 0x101, *sizes, len(entries), 8 + len(headers))
    return head + headers + padded(body)


def fatbin(*entries):
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, sum(map(len, entries))) + b"".join(entries)


def coff(data):
    return b"\x64\x86" + bytes(18) + data


def dll(sections):
    head = b"MZ\x90".ljust(60, b"\0") + struct.pack("<I4sHH16x", 64, b"PE", 0x8664, len(sections))
    body = b""
    for name, content in sections.items():
        stored = padded(content, 512)
        head += struct.pack("<8sI4xII16x", name, len(content), len(stored), 512 + len(body))
        body += stored
    return padded(head, 512) + body


def archive(members):
    each = (b"%-48s%-10d`\n%s" % (name, len(one), padded(one, 2)) for name, one in members.items())
    return b"!<arch>\n" + b"".join(each)
