"""`depbuild inspect`: show the GPU code in a file, and compare it with a list."""

import argparse
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from depbuild import arch, gpucode
from depbuild.arch.cover import coverage, unserved
from depbuild.arch.report import coverage_table
from depbuild.arch.resolver import PLATFORMS, as_written
from depbuild.base import console, settings
from depbuild.base.errors import BuildError, InputError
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
        "--covers",
        metavar="OTHER",
        help="exit with 1 if this file, package or list of targets serves a GPU that FILE does not",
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
    wanted = None if args.covers is None else _served_by(args.covers, cuda, args)
    found = _read(args.file, args.offline)
    summary = gpucode.summary(found, cuda=cuda)
    lacking = unserved(wanted, summary["runs_on"], args.platform) if wanted else []
    if wanted:
        summary["uncovered"] = [str(gpu.capability) for gpu in lacking]
    print(json.dumps(summary, indent=2) if args.json else _text(args.file, summary), flush=True)
    if expected:
        gpucode.check_code(found, expected)
    if lacking:
        gpus = ", ".join(gpu.label for gpu in lacking)
        raise BuildError(f"{args.covers} serves {gpus}, and {args.file} does not")
    return 0


def _read(path: Path, offline: bool) -> Sequence[gpucode.GpuCode]:
    if path.is_dir():
        return gpucode.read_tree(path, cuobjdump(offline=offline))
    gpucode.require_readable(path)
    return gpucode.read_file(path, cuobjdump(offline=offline))


def _served_by(other: str, cuda: str | None, args: argparse.Namespace) -> dict[str, str]:
    path = settings.user_path(other, "--covers")
    if not (other and (os.path.lexists(path) or re.search(r"/|\.[a-z]+$", other))):
        code = _expected(other, cuda, args.platform, "--covers").code
        return coverage(code.cubins, code.ptx, cuda)
    if not (found := _read(path, args.offline)):
        raise InputError(f"--covers: {other} has no GPU code", "Name a file that has some.")
    return dict(gpucode.summary(found, cuda=cuda)["runs_on"])


def _expected(
    spec: str, cuda: str | None, platform: str, option: str = "--expect"
) -> gpucode.Expectation:
    try:
        if cuda:
            return gpucode.expectation(arch.resolve(spec, cuda, platform=platform))
        return gpucode.Expectation(as_written(spec))
    except arch.ArchError as error:
        raise arch.ArchError(f"{option}: {error.cause}", error.fix) from error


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
