"""What of `build.reads` counts as used where the observer cannot tell: all that may have been."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from depbuild.base import settings
from depbuild.plan.model import Plan
from depbuild.sandbox.access import is_within
from depbuild.sandbox.observation import FOUND, LISTED, READ, RESOLVED

Use = tuple[str, str]  # a note's kind and path


def behind_lost_links(
    made: Iterable[str], reads: tuple[str, ...], ours: tuple[str, ...], plan: Plan
) -> Iterator[Use]:
    """Where a path led cannot be told once the build has changed a link that it made.

    It may have gone on through any other link, and from any folder outside to any other.
    """
    links = [one.partition("\1")[::2] for one in made]
    if all(os.path.islink(link) and os.readlink(link) == text for link, text in links):
        return
    targets = (os.path.join(os.path.realpath(os.path.dirname(at)), text) for at, text in links)
    outer = {one: real for one in targets if not is_within(real := os.path.realpath(one), ours)}
    yield from ((RESOLVED, target) for target in outer)
    leads_on = any(os.path.isdir(real) or not os.path.exists(real) for real in outer.values())
    files = [real for real in outer.values() if is_within(real, reads)]
    yield from all_below(reads if leads_on else files, reads, plan)


def all_below(tops: Iterable[str], reads: tuple[str, ...], plan: Plan) -> Iterator[Use]:
    """A link to a folder is followed only within `reads`, which is all that a build may use."""
    ours = [plan.files.root / "build", plan.files.root / "dist", settings.cache_folder()]
    waiting, done = list(tops), set(map(os.path.realpath, ours)).difference(reads)
    while waiting:
        if (path := waiting.pop()) in done:
            continue
        done.add(path)
        if os.path.islink(path):
            yield RESOLVED, path
            real = os.path.realpath(path)
            waiting += [real] if is_within(real, reads) or os.path.isfile(real) else []
        elif not os.access(path, os.R_OK):
            yield FOUND, path
        elif os.path.isdir(path):
            yield LISTED, path
            with suppress(FileNotFoundError):  # others may be working there
                waiting += [os.path.join(path, name) for name in os.listdir(path)]
        else:
            yield READ, path
