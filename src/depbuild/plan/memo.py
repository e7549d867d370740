"""A request's plan, made anew only when the files that it came from have changed."""

import os
import pickle
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from depbuild.base import settings
from depbuild.base.files import digest_of, paths_below, sha256_of, write_whole
from depbuild.base.urls import public_channel
from depbuild.plan.model import Plan, Request
from depbuild.recipe.model import without_logins
from depbuild.recipe.project import Project

if TYPE_CHECKING:
    from depbuild.plan.catalog import Catalog

_LARGEST_HASHED = 64 * 2**20  # bytes; above the limits for recipes, locks and patches


class Planner:
    """Plans for one project, as its files are now."""

    def __init__(self, root: Path) -> None:
        self._project = Project(root)

    def plan(self, request: Request, *, remember: bool = False) -> Plan:
        """Importing pydantic and Jinja takes longer than all the rest of a build that has nothing
        to do, so a build remembers its plan for as long as the files that it came from stay the
        same.
        """
        memo = request.work.state("plan.memo")
        key = (self._recipes + _key(request)).encode()
        with suppress(OSError):
            stored = memo.read_bytes() if memo.is_file() else b""
            checksum, pickled = stored[:64], stored[64:]
            if checksum == _checksum(key, pickled):
                plan: Plan = pickle.loads(pickled)
                if all(one.is_dir() for one in (plan.source_folder, plan.test_folder) if one):
                    return plan

        from depbuild.plan.make import make_plan

        plan = make_plan(request, self.catalog)
        if remember and _has_logins(plan):
            memo.unlink(missing_ok=True)
        elif remember and not plan.follows_machine:
            pickled = pickle.dumps(plan)
            write_whole(memo, _checksum(key, pickled) + pickled)
        return plan

    @cached_property
    def catalog(self) -> "Catalog":
        from depbuild.plan.catalog import Catalog

        return Catalog(self._project)

    @cached_property
    def _recipes(self) -> str:
        """Any recipe can become another's dependency, or clash with it."""
        return digest_of(_hashes(self._project.root.glob("recipes/*/*.toml")))


def plan_for(request: Request) -> Plan:
    return Planner(request.files.root).plan(request)


def _has_logins(plan: Plan) -> bool:
    """Such a plan is never stored: people cache build/ in CI, and attach it to reports."""
    sources = replace(plan.recipe, channels=())
    channels = (*plan.recipe.channels, *plan.dependencies.channels_below)
    is_private = any(public_channel(channel) != channel.rstrip("/") for channel in channels)
    return is_private or without_logins(sources) != sources


def _checksum(key: bytes, pickled: bytes) -> bytes:
    return sha256(key + pickled).hexdigest().encode()


def _key(request: Request) -> str:
    files = request.files
    read = [files.lock, *files.times, *paths_below(files.patches)]
    for folder in filter(os.path.isdir, files.folder.glob("*")):  # one may be the test
        read += paths_below(folder)
    return digest_of(
        [
            repr((request, request.work.sandboxes)),
            settings.host_platform(),
            settings.source_date_epoch(),
            _own_code(),
            _hashes(read),
        ]
    )


def _hashes(paths: Iterable[Path]) -> dict[str, object]:
    return {str(path): _hash(path) for path in paths if os.path.lexists(path)}


def _hash(path: Path) -> object:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return os.path.realpath(path)
    status = path.stat()
    return status.st_ctime_ns if status.st_size > _LARGEST_HASHED else sha256_of(path)


@cache
def _own_code() -> str:
    """Stamps of depbuild's own files: a memo is read only by the very install that wrote it."""
    stamps = []
    for folder, inner, names in os.walk(Path(__file__).parents[1]):
        inner[:] = sorted(set(inner) - {"__pycache__"})
        for name in sorted(names):
            status = os.stat(os.path.join(folder, name))
            stamps.append((name, status.st_ino, status.st_ctime_ns))
    return digest_of(stamps)
