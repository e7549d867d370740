"""What a compile says of itself. It ends the compile's output, so ccache keeps it too."""

import marshal

from depbuild.launcher.witness import Witness

_MARK = b"depbuild-receipt:"


class Receipt:
    def __init__(
        self,
        run: str = "",
        seconds: float = 0.0,
        steps_reused: int = 0,
        is_remote: bool = False,
        is_reproducible: bool = True,
        witness: Witness | None = None,
    ) -> None:
        self.run = run
        self.seconds = seconds  # with nothing cached, which decides its place in the next build
        self.steps_reused = steps_reused
        self.is_remote = is_remote
        self.is_reproducible = is_reproducible
        self.witness = witness  # None: the object must never be reused

    def as_line(self) -> bytes:
        fields = {**vars(self), "witness": self.witness and vars(self.witness)}
        return _MARK + marshal.dumps(fields).hex().encode() + b"\n"


def split_off_receipt(output: bytes) -> tuple[bytes, Receipt | None]:
    own, _, line = output.partition(_MARK)
    if not line:
        return own, None
    fields = marshal.loads(bytes.fromhex(line.decode()))
    witness = fields.pop("witness")
    return own, Receipt(**fields, witness=witness and Witness(**witness))
