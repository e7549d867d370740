"""What a recipe's last compile step did, kept in its work folder for `why` and the trace."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from depbuild.base.files import read_state, write_state
from depbuild.compiler import events
from depbuild.workspace.folder import Work

if TYPE_CHECKING:
    from depbuild.sandbox.folder import Sandbox

_FILE = "account.json"


def write(work: Work, sandbox: "Sandbox", *, is_whole: bool) -> None:
    root = str(sandbox.root)

    def shown(file: str) -> str:
        return file.removeprefix(f"{root}/").removeprefix("src/")

    told = events.read_events(root)
    account = {
        "ended": time.time(),
        "finished": is_whole,
        "compiled": [
            {"file": shown(one.file), "kind": one.cause[0], "cause": one.cause[1]}
            for one in told
            if one.kind in (events.LOCAL, events.REMOTE)
        ],
        "reused": [shown(one.file) for one in told if one.kind == events.CACHED],
        "failed": [shown(one.file) for one in told if one.kind == events.FAILED],
        "bars": [bar._replace(file=shown(bar.file)) for bar in events.read_bars(root)],
    }
    with suppress(OSError):  # the disk may be what ended the build
        work.state(_FILE).unlink(missing_ok=True)
        write_state(work.state(_FILE), account)


def read(work: Work) -> dict[str, Any]:
    """Empty if the step has not run here."""
    return read_state(work.state(_FILE))
