"""`depbuild inspect`: show the GPU code in a file, and compare it with a list."""

import argparse
import json
from pathlib import Path
from typing import Any

from depbuild import arch, gpucode
from depbuild.arch.report import coverage_table
from depbuild.arch.resolver import PLATFORMS, as_written
from depbuild.base import console
from depbuild.cli import path_argument
from depbuild.toolchain.cuobjdump import cuobjdump

_MOST_GROUPS_SHOWN = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=path_argument,
        metavar="FILE",
        help="a .o, .a, .so, program, package, wheel or folder",
    )
    parser.add_argument(
        "--expect", metavar="SPEC", help="exit with 1 unless every object has exactly these targets"
    )
    parser.add_argument(
        "--cuda", metavar="VERSION", help="the toolkit that built it; a preset needs this"
    )
    parser.add_argument("--platform", choices=PLATFORMS, default=PLATFORMS[0])
    parser.add_argument("--offline", action="store_true", help="never download cuobjdump")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")


def run(args: argparse.Namespace) -> int:
    cuda = arch.toolkit(args.cuda).version if args.cuda else None
    expected = None if args.expect is None else _expected(args.expect, cuda, args.platform)
    if args.file.is_dir():
        found = gpucode.read_tree(args.file, cuobjdump(offline=args.offline))
    else:
        gpucode.require_readable(args.file)
        found = gpucode.read_file(args.file, cuobjdump(offline=args.offline))
    summary = gpucode.summary(found, cuda=cuda)
    print(json.dumps(summary, indent=2) if args.json else _text(args.file, summary), flush=True)
    if expected:
        gpucode.check_code(found, expected)
    return 0


def _expected(spec: str, cuda: str | None, platform: str) -> gpucode.Expectation:
    try:
        if cuda:
            return gpucode.expectation(arch.resolve(spec, cuda, platform=platform))
        return gpucode.Expectation(as_written(spec))
    except arch.ArchError as error:
        raise arch.ArchError(f"--expect: {error.cause}", error.fix) from error


def _text(file: Path, summary: dict[str, Any]) -> str:
    if not summary["objects"]:
        return f"{file}: no GPU code"
    groups = summary["groups"]
    kinds = ["cubins", "ptx", *(["lto"] if any(group["lto"] for group in groups) else [])]
    rows = [
        (
            str(len(group["members"])),
            *(" ".join(group[kind]) or "none" for kind in kinds),
            console.some(group["members"], 2),
        )
        for group in groups[:_MOST_GROUPS_SHOWN]
    ]
    parts = [console.table([("objects", *kinds, "names"), *rows])]
    if len(groups) > _MOST_GROUPS_SHOWN:
        parts[0] += f"\nand {len(groups) - _MOST_GROUPS_SHOWN} more lists; --json shows all"
    if len(groups) > 1:
        parts.append("The objects differ. Each GPU is shown by the object that serves it worst.")
    return "\n\n".join([*parts, coverage_table(summary["runs_on"], summary["min_driver"])])
