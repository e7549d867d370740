"""`depbuild inspect`: show the GPU code in a file, and compare it with a list."""

import argparse
import json
import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from depbuild import arch
from depbuild.arch.cover import coverage_of, unserved
from depbuild.arch.resolver import PLATFORMS, as_written, is_list
from depbuild.arch.vendor import Release
from depbuild.base import console, settings
from depbuild.base.errors import BuildError, InputError
from depbuild.cli import path_argument, toolkits
from depbuild.gpucode.check import Expectation, check_code, expectation
from depbuild.gpucode.read import Binary, binaries_in
from depbuild.gpucode.summary import summary_of
from depbuild.gpucode.text import described
from depbuild.toolchain.cuobjdump import cuobjdumps


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "file",
        type=path_argument,
        metavar="FILE",
        help="a .o, .a, .so, program, package, wheel or folder",
    )
    add(
        "--files",
        action="append",
        default=[],
        metavar="GLOB",
        help="only the binaries whose path or name matches; may be repeated",
    )
    add(
        "--expect", metavar="SPEC", help="exit with 1 unless every object has exactly these targets"
    )
    add(
        "--covers",
        metavar="OTHER",
        help="exit with 1 if this file, package or list of targets serves a GPU that FILE does not",
    )
    toolkits.add_arguments(parser, "version that built it; a preset needs this", required=False)
    add("--platform", choices=PLATFORMS, default=PLATFORMS[0])
    add("--offline", action="store_true", help="never download cuobjdump")
    add("--json", action="store_true", help="print the findings as JSON")


def run(args: argparse.Namespace) -> None:
    release = toolkits.chosen(args)
    cuda = release.by_vendor()["cuda"] if release else None
    expected = None if args.expect is None else _expected(args.expect, release, args.platform)
    wanted = None if args.covers is None else _served_by(args.covers, release, args)
    binaries = _read(args.file, args.offline, args.files)
    found = [one for binary in binaries for one in binary.found]
    summary = summary_of(found, cuda=cuda)
    summary["files"] = {b.path: summary_of(b.found, cuda=cuda) for b in binaries if b.found}
    summary["unreadable"] = {binary.path: binary.damage for binary in binaries if binary.damage}
    summary["skipped"] = [binary.path for binary in binaries if binary.is_skipped]
    lacking = unserved(wanted, summary["runs_on"], args.platform) if wanted else []
    if wanted:
        summary["uncovered"] = [str(gpu.capability) for gpu in lacking]
    print(json.dumps(summary, indent=2) if args.json else described(args.file, summary), flush=True)
    for damage in summary["unreadable"].values():
        console.warn(damage)
    if expected and not found:  # a build's advice is about its recipe
        raise BuildError(
            f"{args.file}: found no GPU code, but expected {expected.code}",
            "Name a file that has kernels. docs/inspect.md lists the code that cannot be seen.",
        )
    if expected:
        check_code(found, expected)
    if lacking:
        gpus = ", ".join(gpu.label for gpu in lacking)
        raise BuildError(f"{args.covers} serves {gpus}, and {args.file} does not")
    if summary["unreadable"] and (expected or wanted):
        raise BuildError(
            f"cannot check {console.some(summary['unreadable'])}", "Choose the others with --files."
        )


def _read(path: Path, offline: bool, globs: Sequence[str] = ()) -> list[Binary]:
    binaries = binaries_in(path, partial(cuobjdumps, offline=offline), globs)
    if globs and not binaries:
        raise InputError(
            f"--files: no binary of {path} matches {console.some(globs)}",
            "Leave the option out to see their paths, and put a glob in quotes.",
        )
    damaged = next((binary for binary in binaries if binary.damage), None)
    if damaged and not any(binary.found for binary in binaries):
        within = "" if damaged.path == path.name else f"{path}: "
        raise InputError(within + damaged.damage, damaged.fix or "Download or build it again.")
    return binaries


def _served_by(other: str, release: Release | None, args: argparse.Namespace) -> dict[str, str]:
    path = settings.user_path(other, "--covers")
    cuda = release.by_vendor()["cuda"] if release else None
    if is_list(other) or not (os.path.lexists(path) or re.search(r"/|\.[a-z]+$", other)):
        return coverage_of(_expected(other, release, args.platform, "--covers").code, cuda)
    binaries = _read(path, args.offline)
    for damage in (binary.damage for binary in binaries if binary.damage):
        raise InputError(f"--covers: {other}: {damage}", "Name a file that can be read whole.")
    if not (found := [one for binary in binaries for one in binary.found]):
        raise InputError(f"--covers: {other} has no GPU code", "Name a file that has some.")
    return dict(summary_of(found, cuda=cuda)["runs_on"])


def _expected(
    spec: str, release: Release | None, platform: str, option: str = "--expect"
) -> Expectation:
    try:
        if release:
            return expectation(release.resolve(spec, platform=platform))
        return Expectation(as_written(spec))
    except arch.ArchError as error:
        raise arch.ArchError(f"{option}: {error.cause}", error.fix) from error
