"""The `depbuild` command.

Each command is a module here with `add_arguments` and `run`. `run` may return an exit status.
"""

import argparse
import atexit
import errno
import gc
import io
import os
import signal
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from types import FrameType

from depbuild import __version__
from depbuild.base import console, process, settings
from depbuild.base.errors import DepbuildError, InputError, explained

COMMANDS = {
    "build": "build recipes into the channel in dist/",
    "nightly": "build every nightly recipe, keep going, and report",
    "plan": "say what would run, and why",
    "why": "say why each file of the last build was compiled, and not reused",
    "render": "print a recipe's rendered patches",
    "archs": "resolve a list of GPU targets",
    "inspect": "show the GPU code in an object, library, conda package or wheel",
    "about": "show what a package was made from: its bill of materials",
    "diff": "compare two packages, wheels or binaries, and name what the newer one loses",
    "init": "start a project",
    "schema": "print the JSON schema of recipe files, for editors",
    "new": "add a library, or a CUDA or ROCm version of one",
    "bump": "move a library to another upstream version",
    "outdated": "list newer releases of the libraries and of CUDA",
    "lock": "solve a recipe's toolchain again",
    "patch": "save the edits in a work tree as a patch, or carry patches to a new version",
    "shell": "open a shell, or run a command, where a recipe is built",
    "times": "save a library's compile times beside its recipes, to order first builds",
    "rebuild": "build a package again from what it recorded, and compare",
    "test": "install a package and run its recorded test, on this machine's GPU too",
    "publish": "add the current builds to a channel in a folder or on S3",
    "prune": "remove old builds from the channel",
    "cache": "show or prune the caches",
}


def main(argv: Sequence[str] | None = None) -> int:
    atexit.register(gc.freeze)  # collecting garbage at exit only costs time
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="depbuild",
        description="Build CUDA and ROCm libraries into conda packages and wheels.",
        epilog="commands:\n" + console.table([("", *row) for row in COMMANDS.items()]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--version", action="version", version=f"depbuild {__version__}")
    add("-C", dest="project", type=path_argument, default=Path(), help="the project folder")
    if "_ARGCOMPLETE" in os.environ:
        _complete(parser)
    add("command", choices=COMMANDS, metavar="COMMAND")
    add("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    chosen = parser.parse_args(words or ["--help"])

    namespace = argparse.Namespace(project=chosen.project, to_run=[])
    if chosen.command == "shell" and "--" in chosen.words:  # argparse would read options after it
        at = chosen.words.index("--")
        chosen.words, namespace.to_run = chosen.words[:at], chosen.words[at + 1 :]
    args = parser_of(chosen.command).parse_intermixed_args(chosen.words, namespace)
    return guarded(lambda: args.run(args) or 0)


def parser_of(name: str) -> argparse.ArgumentParser:
    """Only the chosen command is imported, which keeps start-up short."""
    command = import_module(f"depbuild.cli.{name}")
    parser = argparse.ArgumentParser(prog=f"depbuild {name}", description=COMMANDS[name])
    command.add_arguments(parser)
    parser.set_defaults(run=command.run)
    return parser


def _complete(parser: argparse.ArgumentParser) -> None:
    """Answer the shell's Tab key, and exit."""
    from argcomplete import autocomplete

    from depbuild.recipe.project import Project

    def recipes(parsed_args: argparse.Namespace, **_: object) -> list[str]:
        return [files.name for files in Project(parsed_args.project).recipes()]

    commands = parser.add_subparsers()
    for name, purpose in COMMANDS.items():
        own = commands.add_parser(name, help=purpose, parents=[parser_of(name)], add_help=False)
        for argument in own._get_positional_actions():
            if argument.metavar == "NAME":
                vars(argument)["completer"] = recipes
    autocomplete(parser, always_complete_options=False)


def path_argument(text: str) -> Path:
    try:
        return settings.user_path(text, repr(text))
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def library_argument(text: str) -> str:
    """The name alone, also where the shell has completed it to recipes/NAME/."""
    return text.removeprefix("recipes/").removesuffix("/")


class _Stopped(KeyboardInterrupt):
    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


def guarded(job: Callable[[], int]) -> int:
    """Run a command, turning errors and signals into a message and an exit status."""

    def stop(signal_number: int, frame: FrameType | None) -> None:
        for number in before:
            signal.signal(number, signal.SIG_IGN)
        process.stop_children()
        raise _Stopped(signal_number)

    wanted = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # ignored under nohup
        wanted.append(signal.SIGHUP)
    before = {number: signal.signal(number, stop) for number in wanted}
    process.stopping.clear()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a path is printed as its bytes, UTF-8 or not
        sys.stdout.reconfigure(errors="surrogateescape")
    try:
        return job()
    except _Stopped as stopped:
        console.say("stopped; the next run goes on from here")
        return 128 + stopped.signal_number
    except (DepbuildError, OSError) as error:
        if isinstance(error, OSError) and error.errno == errno.EPIPE:  # as in `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 128 + signal.SIGPIPE
        failure = explained(error)
        console.say(f"error: {failure}")
        return failure.exit_status
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
