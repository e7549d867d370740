"""Running uv, which resolves and installs Python packages, with pip's settings and none of its."""

import os
import re
import sys
import tempfile
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

from uv import find_uv_bin

from depbuild.base.errors import BuildError
from depbuild.base.platforms import MACHINES, NEWEST_GLIBC
from depbuild.base.process import output_of
from depbuild.base.urls import file_name, scrubbed
from depbuild.recipe.lock import Wheel
from depbuild.sources.download import download_unpinned
from depbuild.sources.pip_settings import pip_settings

# How an installer makes a script start its Python. The first is for a path that is long.
SCRIPT_START = re.compile(rb"\A#!(?:/bin/sh\n'''exec' .*python.*\n' '''|\S*/python[\d.]*)\n")


def resolve(
    requirements: Iterable[str],
    python: str,
    platform: str,
    indexes: Sequence[str] = (),
    constraints: Iterable[str] = (),
) -> tuple[Wheel, ...]:
    """Only wheels, since an sdist would have to be built, and by no locked compiler."""
    pip = pip_settings()
    default, *others = pip.indexes or [""]
    env = {  # not as words, which others on the machine can read
        "UV_DEFAULT_INDEX": default,
        "UV_INDEX": " ".join([*indexes, *others]),
        "UV_FIND_LINKS": ",".join(pip.find_links),
        "UV_NO_CACHE": "1",  # it would keep whole wheels, beside ours
        "SSL_CERT_FILE": pip.options.ca_bundle or "",
        "SSL_CLIENT_CERT": pip.options.client_certificate or "",
        "ALL_PROXY": pip.options.proxy or "",
    }
    with tempfile.TemporaryDirectory() as scratch:
        files = {name: Path(scratch, name) for name in ("requirements", "constraints")}
        files["requirements"].write_text("\n".join(requirements))
        files["constraints"].write_text("\n".join(constraints))
        words: list[str | Path] = ["compile", files["requirements"], "-c", files["constraints"]]
        words += ["--format=pylock.toml", "--only-binary=:all:", f"--python={sys.executable}"]
        words += _as_for(python, platform)
        words += [f"--index-strategy=unsafe-{'first' if indexes else 'best'}-match"]
        words += [] if default or indexes else ["--no-index"]
        solved = tomllib.loads(_uv(f"cannot solve the packages for Python {python}", words, env))
        listed = solved.get("packages", ())
        return tuple(sorted(min(map(_wheel_of, package["wheels"])) for package in listed))


def install(wheel: Path, python: Path, scratch: Path, *options: str | Path) -> None:
    """Nothing is downloaded, so what it requires must be installed, unless `options` say not."""
    words: list[str | Path] = ["install", wheel, f"--python={python}", "--no-index", "--offline"]
    with tempfile.TemporaryDirectory(dir=scratch) as cache:  # on one disk, so that it can link
        _uv(f"cannot install {wheel.name}", [*words, *options], {"UV_CACHE_DIR": cache})


def unpack(wheel: Path, into: Path, python: str) -> None:
    """It needs no Python of that version, nor a machine that the wheel is for."""
    platform = next((one for one in MACHINES if MACHINES[one] in wheel.name), "linux-64")
    options = ["--no-deps", f"--target={into}", *_as_for(python, platform)]
    install(wheel, Path(sys.executable), into.parent, *options)


def _as_for(python: str, platform: str) -> list[str]:
    tag = f"{MACHINES[platform]}-manylinux_{NEWEST_GLIBC.replace('.', '_')}"
    return [f"--python-version={python}", f"--python-platform={tag}"]


def _wheel_of(entry: Mapping[str, object]) -> Wheel:
    url = str(entry.get("url") or Path("/", unquote(str(entry["path"]))).as_uri())
    hashes = entry.get("hashes")
    known = hashes.get("sha256") if isinstance(hashes, dict) else None
    return Wheel(str(entry.get("name") or file_name(url)), known or download_unpinned(url)[1])


def _uv(failure: str, words: Sequence[str | Path], given: Mapping[str, str]) -> str:
    env = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    env |= {name: value for name, value in given.items() if value}
    command = [
        find_uv_bin(),
        "pip",
        *words,
        "--no-config",
        "--no-python-downloads",
        "--no-progress",
    ]
    try:
        return output_of(command, cwd=Path("/"), env=env)
    except BuildError as error:
        raise BuildError(failure, scrubbed(re.sub(r"(?m)^warning: .*\n", "", error.fix))) from None
