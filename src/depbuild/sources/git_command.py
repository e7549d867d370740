"""Running git so that it never prompts, never hangs and is not led astray by the user's shell.

The user's configuration still supplies credentials, proxies, certificates and `insteadOf`.
"""

import os
import re
import subprocess
import time
from pathlib import Path

from depbuild.base import console
from depbuild.base.errors import DISK_FULL, DISK_FULL_FIX, BuildError
from depbuild.base.process import stop_with_children
from depbuild.base.urls import scrubbed, without_credentials
from depbuild.sources.network import first_pause, timeout_seconds

MAX_TRIES = 3
SILENT_TIMEOUTS = 4  # a server may think for a while before it sends a large pack

_CONFIGURATION = (
    f"core.hooksPath={os.devnull}",
    "core.logAllRefUpdates=false",  # a reflog quotes the command line, and so the URL
    "fetch.unpackLimit=1",  # one pack a fetch, so its objects appear together
    "fetch.recurseSubmodules=false",
    "gc.auto=0",  # a commit that a recipe pins must outlive its branch
    "maintenance.auto=false",
)
_ENVIRONMENT = {
    "LC_ALL": "C",
    "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh",
    "GIT_DEFAULT_HASH": "sha1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS": "false",
    "SSH_ASKPASS_REQUIRE": "force",
}
# Set inside a hook of the user's own repository, or a cause of URLs on standard error.
_UNWANTED = re.compile(
    r"GIT_(DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|NAMESPACE|(ALTERNATE_)?OBJECT_DIRECTOR.*|CONFIG"
    r"|SHALLOW_FILE|GRAFT_FILE|QUARANTINE_PATH|TRACE.*|CURL_VERBOSE)"
)
_PASSING = re.compile(
    r"error: (408|429|5\d\d)|RPC failed|early EOF|reset by peer|Empty reply|^no answer", re.M
)
_NOT_OUR_FAULT = re.compile(
    r"unable to (access|connect|look up)|[Cc]ould not read (from remote|Username|Password)"
    r"|Authentication failed|repository '.*' not found|is this a git repository|not allowed"
    r"|couldn't find remote ref|not our ref|unadvertised|remote error"
    f"|{DISK_FULL.pattern}"
)


class FetchError(BuildError):
    def __init__(self, url: str, said: str) -> None:
        shown = without_credentials(url)
        lines = scrubbed(said.replace(url, shown)).splitlines()
        told = [line for line in lines if line.strip() and not re.search(r"\d+% \(\d", line)]
        fix = "Check source.git and your access to it. --offline builds what was last fetched."
        fix = DISK_FULL_FIX if DISK_FULL.search(said) else fix
        super().__init__(f"cannot fetch {shown}", "\n".join([*told[-6:], fix]))
        self.said = " ".join(told[-6:])
        self.passing = bool(_PASSING.search(said))
        self.no_such_ref = bool(re.search("find remote ref|not our ref|unadvertised", said))
        self.may_be_damage = not (self.passing or _NOT_OUR_FAULT.search(said))


def start(folder: Path, *words: str, stderr: int = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
    options = [word for setting in _CONFIGURATION for word in ("-c", setting)]
    kept = {name: value for name, value in os.environ.items() if not _UNWANTED.fullmatch(name)}
    try:
        return subprocess.Popen(
            ["git", f"--git-dir={folder}", *options, *words],
            env=kept | _ENVIRONMENT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
        )
    except OSError as error:
        raise BuildError(
            f"cannot run git: {error.strerror}",
            "A source from git needs git 2.29 or newer on PATH.",
        ) from None


def create(folder: Path) -> None:
    with start(folder, "init", "--bare", "--quiet", "--template=", stderr=subprocess.PIPE) as git:
        _, said = git.communicate()
    if git.returncode:
        raise BuildError(f"{folder}: cannot make a git repository", said.decode(errors="replace"))


def fetch(folder: Path, url: str, refspecs: list[str]) -> None:
    """The URL is given on each call, and so is stored nowhere."""
    options = ["--progress", "--prune", "--no-tags", "--update-shallow", "--no-write-fetch-head"]
    patience = SILENT_TIMEOUTS * timeout_seconds()
    _with_retries(url, patience, folder, "fetch", *options, "--", url, *refspecs)


def list_tags(url: str) -> str:
    """What `git ls-remote` prints. It needs no repository."""
    words = ("ls-remote", "--tags", "--refs", "--", url)
    return _with_retries(url, timeout_seconds(), Path(os.devnull), *words)


def _with_retries(url: str, patience: float, folder: Path, *words: str) -> str:
    tries = 0
    while True:
        tries += 1
        output, said = _run(patience, folder, *words)
        if output is not None:
            return output
        error = FetchError(url, said)
        if not error.passing or tries == MAX_TRIES:
            raise error
        console.say(f"{error.cause}; trying again")
        time.sleep(first_pause() * tries)


def _run(patience: float, folder: Path, *words: str) -> tuple[str | None, str]:
    """git's output, or None if it fails, and its messages.

    git has no time-out for ssh: or git:, so it is stopped when its progress stands still.
    """
    heard = 0
    with start(folder, *words, stderr=subprocess.PIPE) as git:
        try:
            while True:
                try:
                    output, said = git.communicate(timeout=patience)
                except subprocess.TimeoutExpired as waiting:
                    if len(waiting.stderr or b"") == heard:
                        return None, f"no answer in {patience:g} s"
                    heard = len(waiting.stderr or b"")
                else:
                    told = said.decode(errors="replace")
                    return None if git.returncode else os.fsdecode(output), told
        finally:
            if git.poll() is None:
                stop_with_children(git.pid)
