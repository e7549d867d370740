"""`depbuild archs`: resolve a list of GPU targets."""

import argparse
import json

from depbuild import arch
from depbuild.arch.report import coverage_table
from depbuild.arch.resolver import PLATFORMS
from depbuild.base import console
from depbuild.cli import toolkits


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("spec", nargs="+", metavar="SPEC", help="targets, names or presets: '8.0;9.0a', pytorch")
    toolkits.add_arguments(parser, "version")
    add("--platform", choices=PLATFORMS, default=PLATFORMS[0])
    add("--skip-unsupported", action="store_true", help="drop targets that this toolkit lacks")
    add("--share-ptx", action="store_true", help="assemble several targets from one PTX")
    add("--share-ptx-from", metavar="LIST", help="the same with your own thresholds: '7.5;10.0'")
    add("--json", action="store_true", help="print the answer as JSON")


def run(args: argparse.Namespace) -> None:
    release = toolkits.chosen(args)
    assert release  # argparse requires one
    answer = release.resolve(
        args.spec,
        platform=args.platform,
        skip_unsupported=args.skip_unsupported,
        share_ptx=[args.share_ptx_from] if args.share_ptx_from else args.share_ptx,
    )
    print(json.dumps(answer.as_json(), indent=2) if args.json else _text(answer), flush=True)
    for warning in answer.warnings:
        console.warn(warning)


def _text(answer: arch.Resolution | arch.RocmResolution) -> str:
    spellings = [("cmake", answer.cmake), ("torch", answer.torch)]
    if isinstance(answer, arch.RocmResolution):
        rows = [("gfx", str(answer.code)), *spellings, ("flags", " ".join(answer.flags))]
        return f"{console.table(rows)}\n\n{coverage_table(answer.runs_on, None)}"
    rows = [
        ("cubins", " ".join(map(str, answer.cubins)) or "none"),
        ("ptx", " ".join(map(str, answer.ptx)) or "none"),
        *spellings,
        *(("" if index else "nv_sm", flag) for index, flag in enumerate(answer.nv_sm)),
    ]
    notes = [
        f"{by.dotted} already covers {target.dotted}, which can only add speed"
        for target, by in answer.covered_by.items()
    ]
    rows += [("note", note) for note in (*notes, *answer.notes)]
    return f"{console.table(rows)}\n\n{coverage_table(answer.runs_on, answer.min_driver)}"
