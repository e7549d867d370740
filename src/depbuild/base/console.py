"""Messages and progress. All of it goes to standard error; standard output is for results."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm


def say(message: str) -> None:
    if "tqdm" in sys.modules:  # a bar may be on screen
        sys.modules["tqdm"].tqdm.write(message, file=sys.stderr)
    else:
        print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"warning: {message}")


def progress(label: str, total: int | None, unit: str) -> tqdm[Any]:
    """A bar that shows on a terminal only."""
    from tqdm import tqdm

    return tqdm(
        desc=label, total=total, unit=unit, unit_scale=unit == "B", disable=None, leave=False
    )


def table(rows: Sequence[Sequence[str]]) -> str:
    """Rows as aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def printable(text: str) -> str:
    """Anyone may have made a file, and its text must not steer a terminal."""
    return text if text.isprintable() else repr(text)[1:-1]


def some(names: Iterable[str], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    listed = list(names)
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more
