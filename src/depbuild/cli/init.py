"""`depbuild init`."""

import argparse
import os
import shlex
from pathlib import Path

from depbuild.base import console
from depbuild.base.errors import InputError
from depbuild.cli import path_argument
from depbuild.scaffold.draft import create_all
from depbuild.scaffold.starter import SCHEMA, WORKFLOW, own_requirement, starter_files

# A fresh repository often has these, and a project works with any content in them.
MAY_EXIST = {
    "README.md": "",
    ".gitignore": "; add /build/ and /dist/ to it",
    "taplo.toml": f"; give it a rule that applies {SCHEMA} to recipes/*/*.toml",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=path_argument, metavar="DIR", help="made if it is not there")


def run(args: argparse.Namespace) -> None:
    root: Path = args.project / args.folder
    contents = starter_files(has_pyproject=os.path.lexists(root / "pyproject.toml"))
    present = [name for name in contents if os.path.lexists(root / name)]
    if clashes := [name for name in present if name not in MAY_EXIST]:
        raise InputError(
            f"{root} already has {console.some(clashes)}",
            "Nothing was written. Name another folder, or move these files away.",
        )
    for folder in dict.fromkeys(above for name in contents for above in (root / name).parents):
        if os.path.lexists(folder) and not folder.is_dir():
            raise InputError(f"{folder} is not a folder", "Move it away, or name another folder.")
    create_all({root / name: content for name, content in contents.items() if name not in present})

    for name in present:
        console.say(f"kept your {name}{MAY_EXIST[name]}")
    if "file:" in own_requirement():
        console.warn(
            f"{WORKFLOW}: DEPBUILD_REQUIREMENT names a path on this machine; "
            "before you use the workflow, put a git or wheel URL there that CI can reach"
        )
    print(f"started a project in {root}. Next:")
    print(f"  cd {shlex.quote(str(root))}\n  doit build demo-cuda130")
