"""A conda channel, which is valid at every moment: the index never names a missing file."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from depbuild.base.errors import BuildError
from depbuild.channel.index import INDEX, Index
from depbuild.channel.storage import ChannelStorage


@dataclass(frozen=True)
class Channel:
    kind: ClassVar[type[Index]] = Index

    storage: ChannelStorage
    platform: str

    def path(self, name: str) -> str:
        return f"{self.platform}/{name}"

    def index(self) -> Index:
        return self._parsed(self.storage.read(self.path(self.kind.file)))

    def update(self, change: Callable[[Index], Index]) -> None:
        """Call it after putting packages, and before removing any. `change` may run again."""
        noarch = bytes(Index.empty("noarch"))  # clients refuse a channel without it
        self.storage.update(f"noarch/{INDEX}", lambda old: None if old else noarch)
        self._update_index(change)

    def _update_index(self, change: Callable[[Index], Index]) -> None:
        def changed(old: bytes | None) -> bytes | None:
            new = change(self._parsed(old))
            return None if old and new == self.kind.parse(old) else bytes(new)

        self.storage.update(self.path(self.kind.file), changed)

    def _parsed(self, text: bytes | None) -> Index:
        is_empty = not text or text.isspace()  # which is a valid index
        index = self.kind.empty(self.platform) if is_empty else self.kind.parse(text or b"")
        if not index:
            raise BuildError(
                f"the channel's {self.path(self.kind.file)} is damaged, "
                "and a new one would lose what it lists",
                "Restore it, or index the channel again.",
            )
        return index
