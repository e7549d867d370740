"""How each file stood in the course of a build, which may rewrite one between two compiles."""

from collections import defaultdict

Rows = dict[str, dict[str, list[tuple[int, str]]]]  # by kind and name: a state, and since when


class History:
    def __init__(self) -> None:
        self.moment = 0  # it counts the changes
        self.latest: dict[str, dict[str, str]] = defaultdict(dict)  # by kind and name
        self.rows: Rows = {}

    def add(self, kind: str, name: str, state: str) -> None:
        if self.latest[kind].get(name) != state:
            self.latest[kind][name] = state
            self.moment += 1
            self.rows.setdefault(kind, {}).setdefault(name, []).append((self.moment, state))


def state_at(rows: Rows, moment: int, kind: str, name: str) -> str | None:
    """None if nobody had looked yet."""
    row = rows.get(kind, {}).get(name, ())
    return next((state for since, state in reversed(row) if since <= moment), None)
