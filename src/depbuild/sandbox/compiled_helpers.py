"""The parts of depbuild that are C. Each toolchain compiles them once, for itself."""

import os
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from depbuild.base import settings
from depbuild.base.files import digest_of, sha256_of, write_whole
from depbuild.base.process import output_of
from depbuild.toolchain.model import Toolchain


def add(
    target: Path, source: Path, flags: list[str], cc: Path, tools: Toolchain, env: Mapping[str, str]
) -> None:
    key = digest_of([sha256_of(source), tools.identity, os.confstr("CS_GNU_LIBC_VERSION")])
    memo = settings.cache_folder() / "toolchains" / "helpers" / key[:24]
    with suppress(OSError):
        if (known := memo.read_bytes())[:32] == sha256(known[32:]).digest():
            target.write_bytes(known[32:])
            target.chmod(0o755)
            return
    output_of([cc, "-O1", source, *flags, "-o", target], env=env)
    with suppress(OSError):  # only speed is lost, as in a read-only cache
        write_whole(memo, sha256(built := target.read_bytes()).digest() + built)
