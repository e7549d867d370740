"""The errors that reach users as a message and an exit status, never as a traceback."""

import errno
import re

from depbuild.base.credentials import urls_masked

DISK_FULL_FIX = "Free some space (`depbuild cache --prune`, `depbuild prune`), then run again."
DISK_FULL = re.compile("No space left on device|Disk quota exceeded")
# How the system, a killed program, SQLite, git and tempfile each word a write past `ulimit -f`.
_FILE_TOO_LARGE = (
    r"File too large|File size limit|status -25\b|disk I/O error"
    r"|index-pack|unpack-objects|No usable temporary directory"
)


class DepbuildError(Exception):
    """`cause` is one line that names the file and what is wrong; `fix` says what to do."""

    exit_status = 1

    def __init__(self, cause: str, fix: str = "") -> None:
        # Both may quote a user's file, or what a library's build printed.
        self.cause, self.fix = urls_masked(cause), urls_masked(fix)
        super().__init__(self.cause, self.fix)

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
    failure = error if isinstance(error, DepbuildError) else _as_build_error(error)
    if re.search(_FILE_TOO_LARGE, str(failure)) and "ulimit -f" not in failure.fix:
        failure.fix = f"{failure.fix}\n{file_size_fix()}".strip("\n")
    if DISK_FULL.search(str(failure)) and "Free some space" not in failure.fix:
        failure.fix = f"{failure.fix}\n{DISK_FULL_FIX}".strip("\n")
    return failure


def file_size_fix() -> str:
    """Empty if this process may write files of any size."""
    import resource

    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    if limit == resource.RLIM_INFINITY:
        return ""
    return (
        f"`ulimit -f` limits each file to {limit:,} bytes here. "
        "Lift that with `ulimit -f unlimited`, then run again."
    )


def _as_build_error(error: Exception) -> BuildError:
    if isinstance(error, MemoryError):
        return BuildError("depbuild ran out of memory", "Free some, or lift `ulimit -v`.")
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
