"""`depbuild cache`."""

import argparse
import json
import time
from typing import Any

from tqdm import tqdm

from depbuild.base import console, settings
from depbuild.base.cache_usage import PARTS, Entry, remove_unused, size_of
from depbuild.base.errors import InputError
from depbuild.compiler.cache.settings import CompilerCache, parse_size

DEFAULT_DAYS = 30
_DAY = 24 * 60 * 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--prune", action="store_true", help="trim the compiler cache, and remove unused entries")
    add("--max-size", metavar="SIZE", help="trim the compiler cache to this, such as 5G")
    add("--older-than", type=_days, metavar="DAYS", help=f"unused this long ({DEFAULT_DAYS})")
    add("--json", action="store_true", help="print the sizes as JSON, in bytes")


def run(args: argparse.Namespace) -> None:
    folder, compiler = settings.cache_folder(), CompilerCache.from_environment()
    freed: dict[str, int] = {}
    kept: list[Entry] = []
    if args.prune:
        limit = compiler.max_bytes
        if args.max_size is not None:
            limit = parse_size(args.max_size, "--max-size")
        days = DEFAULT_DAYS if args.older_than is None else args.older_than
        freed, kept = remove_unused(folder, time.time() - days * _DAY)
        for entry in kept:
            console.say(f"kept {entry.paths[0]}: it is in use")
        freed["compiler"] = compiler.trim(limit)
        if compiler.front.read_only:
            console.warn(
                "DEPBUILD_COMPILER_CACHE_READONLY is set: the compiler cache stays as it is"
            )
    elif args.max_size is not None or args.older_than is not None:
        raise InputError("--max-size and --older-than say what to prune", "Add --prune.")

    parts: dict[str, dict[str, Any]] = {
        part: {"bytes": size_of(folder / part), "location": str(folder / part)} for part in PARTS
    }
    parts["compiler"] = {
        "bytes": sum(size for _, size, _ in compiler.entries()),
        "location": str(compiler.folder or "off"),
        "limit": compiler.max_bytes if compiler.folder else None,
        "server": str(compiler) if compiler.server else None,
    }
    for part, size in freed.items():
        parts[part]["freed"] = size
        parts[part]["kept"] = [str(entry.paths[0]) for entry in kept if entry.part == part]
    print(json.dumps(parts, indent=2) if args.json else _table(parts))


def _table(parts: dict[str, dict[str, Any]]) -> str:
    rows = []
    for name, part in parts.items():
        size = _size(part["bytes"]) + (f" of {_size(part['limit'])}" if part.get("limit") else "")
        freed = f"freed {_size(part['freed'])}" if part.get("freed") else ""
        server = f" (in front of {part['server']})" if part.get("server") else ""
        rows.append((name, size, freed, part["location"] + server))
    total = _size(sum(part["bytes"] for part in parts.values()))
    return console.table([*rows, ("total", total, "", "")])


def _size(count: int) -> str:
    return str(tqdm.format_sizeof(count, divisor=1024)).upper() if count >= 1000 else f"{count}B"


def _days(text: str) -> int:
    if not text.isdecimal() or len(text) > 6:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of days, such as 30")
    return int(text)
