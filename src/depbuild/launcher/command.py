"""Reading and running a compiler command."""

import os
import sys


def option_value(words: list[str], option: str) -> str | None:
    """The word after an option that is given as two words."""
    return words[words.index(option) + 1] if option in words[:-1] else None


def run(command: list[str]) -> int:
    _, status = os.waitpid(os.posix_spawnp(command[0], command, os.environ), 0)
    return reported(os.waitstatus_to_exitcode(status), command[0])


def reported(status: int, program: str) -> int:
    """An exit status as a shell gives it. A killed program says nothing, so we do."""
    if status >= 0:
        return status
    name = os.path.basename(program)
    print(f"depbuild: error: {name} was killed by signal {-status}", file=sys.stderr)
    return 128 - status
