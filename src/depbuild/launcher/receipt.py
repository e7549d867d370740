"""What a compile says of itself."""

import marshal

from depbuild.launcher.witness import Witness


class Receipt:
    def __init__(self) -> None:
        self.messages = b""
        self.seconds = 0.0  # on one core with nothing cached, which decides its place next time
        self.steps_reused = 0
        self.is_remote = False
        self.is_reproducible = True
        self.witness: Witness | None = None  # None: the object must never be reused

    def as_bytes(self) -> bytes:
        return marshal.dumps({**vars(self), "witness": self.witness and vars(self.witness)})

    @classmethod
    def of(cls, content: bytes) -> "Receipt":
        receipt, fields = cls(), marshal.loads(content)
        vars(receipt).update(fields, witness=fields["witness"] and Witness(**fields["witness"]))
        return receipt
