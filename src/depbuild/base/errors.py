"""The errors that reach users as a message and an exit status, never as a traceback."""

import errno

DISK_FULL_FIX = "Free some space (`depbuild cache --prune`, `depbuild prune`), then run again."


class DepbuildError(Exception):
    """`cause` is one line that names the file and what is wrong; `fix` says what to do."""

    exit_status = 1

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return "\n".join([self.cause, *(f"  {line}" for line in self.fix.splitlines())])


class BuildError(DepbuildError):
    """A build, download or check failed."""


class InputError(DepbuildError):
    """A recipe, lock, patch or command line is wrong."""

    exit_status = 2


class InputErrors(InputError):
    """Several mistakes, shown at once."""

    def __init__(self, errors: list[InputError]) -> None:
        super().__init__(errors[0].cause, errors[0].fix)
        self.errors = errors

    def __str__(self) -> str:
        return "\nerror: ".join(str(error) for error in self.errors)


def explained(error: Exception) -> DepbuildError:
    """The error itself, the file system's complaint with what to do about it, or our own bug."""
    if isinstance(error, DepbuildError):
        return error
    if not isinstance(error, OSError):
        from traceback import format_exception

        return BuildError(f"unexpected {error!r}", "".join(format_exception(error)))
    fix = ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        fix = DISK_FULL_FIX
    elif error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        fix = "Check its permissions. If it is in the cache, set DEPBUILD_CACHE to another folder."
    where = f"{error.filename}: " if error.filename else ""
    return BuildError(f"{where}{error.strerror or error}", fix)


def did_you_mean(word: str, choices: list[str]) -> str:
    """A sentence that offers the closest choice, or nothing."""
    from difflib import get_close_matches

    by_folded = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(word.casefold(), by_folded, n=1)
    return f"Did you mean {by_folded[close[0]]}?" if close else ""
