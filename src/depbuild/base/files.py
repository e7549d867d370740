"""Files that appear whole or not at all, their hashes, and locks between processes."""

import errno
import fcntl
import hashlib
import json
import os
import shutil
import stat
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from depbuild.base import console
from depbuild.base.errors import InputError

_SPECIAL = {stat.S_IFDIR: "a folder", stat.S_IFIFO: "a pipe", stat.S_IFSOCK: "a socket"}


def refuse_special(path: Path, shown: str) -> None:
    """Reading a pipe or a device may never end. A file that is missing is the caller's matter."""
    try:
        if stat.S_ISREG(mode := path.stat().st_mode):
            return
        kind = _SPECIAL.get(stat.S_IFMT(mode), "a device")
    except OSError as error:
        if error.errno != errno.ELOOP:
            return
        kind = "a loop of links"
    raise InputError(f"{shown}: is {kind}, not a file", "Remove it, or put the file in its place.")


def sha256_of(path: Path | str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of(value: object) -> str:
    """The SHA-256 of any value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}-{threading.get_native_id()}.partial")
    try:
        yield scratch
        scratch.replace(path)
    except OSError as error:
        if error.errno and not error.filename:  # a failed write names no file
            error.filename = path
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes | str) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def write_users_file(path: Path, content: bytes | str) -> None:
    """As `write_whole`, but a link is written through, and a file keeps its mode."""
    refuse_special(path, str(path))
    real = Path(os.path.realpath(path))
    with replacing(real) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)
        with suppress(FileNotFoundError):
            shutil.copymode(real, scratch)


def read_state(path: Path) -> dict[str, Any]:
    """A JSON file that we wrote and can make again: missing or damaged, it is empty."""
    try:
        state = json.loads(path.read_bytes()) if path.is_file() else {}
    except (OSError, ValueError, RecursionError):
        return {}
    return state if isinstance(state, dict) else {}


def write_state(path: Path, state: dict[str, Any]) -> None:
    write_whole(path, json.dumps(state, sort_keys=True))


def names_below(folder: Path) -> list[str]:
    """The relative paths of its files and links, at any depth. Links are never followed."""
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(str(path.relative_to(folder)) for path in paths)


def paths_below(folder: Path) -> Iterator[Path]:
    """Its files and folders. Links are followed, but no folder is entered twice."""
    entered = set()
    for place, inner, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(place)) in entered:
            inner.clear()
        else:
            entered.add(real)
            inner.sort()
            yield from (Path(place, name) for name in (*inner, *sorted(names)))


def remove(path: Path) -> None:
    """Remove a file, link or folder if it is there. Links are never followed."""
    if path.is_dir() and not path.is_symlink():
        for folder, inner, _ in os.walk(path):
            for name in (".", *inner):  # a read-only folder cannot be emptied
                if not os.path.islink(child := os.path.join(folder, name)):
                    os.chmod(child, stat.S_IRWXU)
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, what: str) -> Iterator[None]:
    """Hold `path` against other threads and processes. The kernel frees it if we are killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            console.say(f"waiting for another depbuild that is using {what}")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def use_lock_of(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.used")


@contextmanager
def using(folder: Path) -> Iterator[None]:
    """Keep a folder of the cache from being pruned. Any number may use it at once."""
    with ExitStack() as stack:
        with suppress(OSError):  # a read-only cache
            folder.parent.mkdir(parents=True, exist_ok=True)
            handle = os.open(use_lock_of(folder), os.O_RDONLY | os.O_CREAT, 0o666)
            stack.callback(os.close, handle)
            fcntl.flock(handle, fcntl.LOCK_SH)
            os.utime(folder)  # pruning goes by last use
        yield


def write_script(path: Path, command: str) -> None:
    """A shell script that adds its own arguments to the command."""
    path.write_bytes(os.fsencode(f'#!/bin/sh\n{command} "$@"\n'))
    path.chmod(0o755)
