"""Reading GPU code, and making AMD's bundles as Clang would."""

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


def bundle(*targets, code=b"\x7fELF and its kernels"):
    names = [b"host-x86_64-unknown-linux", *(b"hipv4-amdgcn-amd-amdhsa--" + t for t in targets)]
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
