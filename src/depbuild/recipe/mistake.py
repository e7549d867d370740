"""One thing wrong with a recipe, before it is known which file to blame."""

import posixpath
from dataclasses import dataclass

from depbuild.base.urls import scrubbed, without_credentials


@dataclass(frozen=True)
class Mistake:
    key: str  # dotted
    cause: str
    fix: str


def quoted(value: str) -> str:
    """A user's value as a message shows it: on one line, short, and with no password."""
    text = scrubbed(without_credentials(value), about_channels=True) if "://" in value else value
    return repr(text if len(text) <= 100 else f"{text[:100]}...")


def stays_inside(path: str) -> bool:
    """Whether a path names something below the folder that it is relative to."""
    first = posixpath.normpath(path).split("/")[0]
    return path.isprintable() and "://" not in path and first not in ("", ".", "..")
