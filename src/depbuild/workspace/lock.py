"""One build at a time in a work folder."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from depbuild.base import console
from depbuild.base.files import locked, using, write_whole
from depbuild.base.process import stop_leftovers
from depbuild.workspace.folder import Work

_held: set[Path] = set()


@contextmanager
def work_lock(work: Work) -> Iterator[None]:
    """Hold the folder, unless this process does, and stop what a killed build left running."""
    if work.root in _held:
        yield
        return
    sandboxes = nullcontext() if work.sandboxes == work.root else using(work.sandboxes)
    with locked(work.lock, work.root.name), sandboxes:
        if (mark := work.state("busy")).exists():
            if count := stop_leftovers(work.sandboxes):
                console.say(f"{work.root.name}: stopped {count} processes of a killed build")
            mark.unlink()
        _held.add(work.root)
        try:
            yield
        finally:
            _held.remove(work.root)


@contextmanager
def busy(work: Work) -> Iterator[None]:
    """Around what starts programs. Unless it ends well, the next holder looks for leftovers."""
    with work_lock(work):
        is_inner = (mark := work.state("busy")).exists()  # as for the steps that a shell needs
        write_whole(mark, "")
        yield
        if not is_inner:
            mark.unlink()
