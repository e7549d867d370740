"""The two parts of depbuild that are C. Each toolchain compiles them once, for itself."""

import os
from base64 import b64decode, b64encode
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from depbuild import launcher
from depbuild.base import settings
from depbuild.base.files import digest_of, read_state, sha256_of, write_state
from depbuild.base.process import output_of
from depbuild.sandbox import observation
from depbuild.toolchain.model import Toolchain

_HELPERS = {
    launcher.HIT_PROGRAM: (Path(launcher.__file__).with_name("hit.c"), []),
    f"bin/{observation.LIBRARY}": (
        Path(observation.__file__).with_name("observer.c"),
        ["-shared", "-fPIC", "-ldl"],
    ),
}


def add(sandbox: Path, cc: Path, toolchain: Toolchain, env: Mapping[str, str]) -> None:
    sources = [sha256_of(source) for source, _ in _HELPERS.values()]
    key = digest_of([sources, toolchain.identity, os.confstr("CS_GNU_LIBC_VERSION")])
    memo = settings.cache_folder() / "toolchains" / "helpers" / f"{key[:24]}.json"
    known = read_state(memo)
    if known.get("digest") == digest_of([key, files := known.get("files", {})]):
        for name, content in files.items():
            (sandbox / name).write_bytes(b64decode(content))
            (sandbox / name).chmod(0o755)
        return
    for name, (source, flags) in _HELPERS.items():
        output_of([cc, "-O1", source, *flags, "-o", sandbox / name], env=env)
    files = {name: b64encode((sandbox / name).read_bytes()).decode() for name in _HELPERS}
    with suppress(OSError):  # only speed is lost, as in a read-only cache
        write_state(memo, {"files": files, "digest": digest_of([key, files])})
