"""What a compile says of itself."""

import marshal
import time

from depbuild.sandbox.observation import Note


class CompileResult:
    def __init__(self) -> None:
        self.started_ns = time.time_ns()
        self.notes: list[Note] = []  # of all its programs
        self.messages = b""
        self.seconds = 0.0  # on one core with nothing cached, which decides its place next time
        self.steps_reused = 0
        self.is_remote = False
        self.is_reproducible = True

    def as_bytes(self) -> bytes:
        return marshal.dumps(vars(self))

    @classmethod
    def of(cls, content: bytes) -> "CompileResult":
        result = cls()
        vars(result).update(marshal.loads(content))
        return result
