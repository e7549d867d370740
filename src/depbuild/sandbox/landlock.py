"""Landlock, by which Linux lets any thread give up rights, for all that it starts too."""

import ctypes
import os
import struct
from collections.abc import Iterable
from functools import cache

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # on every processor
_PATH_RULE, _PORT_RULE = 1, 2
_DUMPABLE, _NO_NEW_PRIVILEGES = 4, 38
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_ON_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_CONNECT = 2
_CAPABILITIES_VERSION = 0x20080522
_FILES_AND_USERS = 0xFF  # CAP_CHOWN to CAP_SETUID, which tar and install use when root runs them
_libc = ctypes.CDLL(None, use_errno=True)


def _call(number: int, *arguments: int | bytes | None) -> int:
    words = (ctypes.c_long(one) if isinstance(one, int) else one for one in (number, *arguments))
    if (result := int(_libc.syscall(*words))) < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result


@cache
def _version() -> int:
    try:
        return _call(_CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def confines_files() -> bool:
    """Version 1 forbids moving a file to another folder, which builds do all the time."""
    return _version() >= 2


def confines_network() -> bool:
    return _version() >= 4


def ruleset(readable: Iterable[str], writable: Iterable[str], port: int | None) -> int:
    """A descriptor for `restrict`. With a `port`, no other can be connected to by TCP."""
    everything = 2 * _TRUNCATE - 1 if _version() >= 3 else _TRUNCATE - 1
    network = _CONNECT if port and confines_network() else 0
    rules = _call(_CREATE_RULESET, struct.pack("QQ", everything, network), 16, 0)
    for paths, rights in ((readable, _EXECUTE | _READ_FILE | _READ_FOLDER), (writable, everything)):
        for path in filter(os.path.exists, paths):
            place = os.open(path, os.O_PATH)
            try:
                allowed = rights if os.path.isdir(path) else rights & _ON_FILES
                _call(_ADD_RULE, rules, _PATH_RULE, struct.pack("=Qi", allowed, place), 0)
            finally:
                os.close(place)
    if network:
        _call(_ADD_RULE, rules, _PORT_RULE, struct.pack("QQ", network, port), 0)
    return rules


def restrict(rules: int) -> None:
    """The calling thread alone, for good."""
    # Or what this thread starts could read the whole process's variables and memory through it.
    _libc.prctl(_DUMPABLE, *map(ctypes.c_ulong, (0, 0, 0, 0)))
    _libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    _call(_RESTRICT_SELF, rules, 0)
    _drop_capabilities()


def _drop_capabilities() -> None:
    """With all of them, root could still read other processes' variables, and so their keys."""
    header, held = (ctypes.c_uint32 * 2)(_CAPABILITIES_VERSION, 0), (ctypes.c_uint32 * 6)()
    has_failed = _libc.capget(header, held)
    kept = (ctypes.c_uint32 * 6)(*(bits & _FILES_AND_USERS for bits in held[:3]))
    if has_failed or (kept[:] != held[:] and _libc.capset(header, kept)):
        raise OSError(ctypes.get_errno(), f"capset: {os.strerror(ctypes.get_errno())}")
