"""A conda channel, which is valid at every moment: the index never names a missing file."""

from collections.abc import Callable
from dataclasses import dataclass

from depbuild.base.errors import BuildError
from depbuild.channel.index import INDEX, Index
from depbuild.channel.storage import ChannelStorage


@dataclass(frozen=True)
class Channel:
    storage: ChannelStorage
    platform: str

    def path(self, name: str) -> str:
        return f"{self.platform}/{name}"

    def index(self) -> Index:
        return self._parsed(self.storage.read(self.path(INDEX)))

    def update(self, change: Callable[[Index], Index]) -> None:
        """Call it after putting packages, and before removing any. `change` may run again."""

        def changed(old: bytes | None) -> bytes | None:
            new = change(self._parsed(old))
            return None if old and new == Index.parse(old) else bytes(new)

        noarch = bytes(Index.empty("noarch"))  # clients refuse a channel without it
        self.storage.update(f"noarch/{INDEX}", lambda old: None if old else noarch)
        self.storage.update(self.path(INDEX), changed)

    def _parsed(self, text: bytes | None) -> Index:
        is_empty = not text or text.isspace()  # which is a valid index
        if not (index := Index.empty(self.platform) if is_empty else Index.parse(text or b"")):
            raise BuildError(
                f"the channel's {self.path(INDEX)} is damaged, "
                "and a new one would lose what it lists",
                "Restore it, or index the channel again.",
            )
        return index
