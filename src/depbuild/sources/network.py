"""The settings and errors of a transfer, apart from it because requests is slow to import."""

import math
import os
from dataclasses import dataclass, field

from depbuild.base.errors import BuildError, InputError

DEFAULT_TIMEOUT = 30.0
MAX_BYTES = 16 * 2**30


@dataclass(frozen=True, kw_only=True)
class TransferOptions:
    accept: str = "*/*"
    ca_bundle: str | None = None
    client_certificate: str | None = None
    proxy: str | None = field(default=None, repr=False)
    max_bytes: int = MAX_BYTES


class TransferError(BuildError):
    """Why a URL gave no file. `passing` means that another try may work."""

    def __init__(
        self, cause: str, fix: str = "", *, passing: bool = False, status: int = 0, wait: float = 0
    ) -> None:
        super().__init__(cause, fix)
        self.passing = passing
        self.status = status
        self.wait = wait


class TooLargeError(TransferError):
    def __init__(self, max_bytes: int) -> None:
        super().__init__(f"larger than the limit of {max_bytes / 2**20:,.0f} MiB", "Check the URL.")


def timeout_seconds() -> float:
    text = os.environ.get("DEPBUILD_HTTP_TIMEOUT", "").strip()
    try:
        seconds = float(text or DEFAULT_TIMEOUT)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 86_400:
        raise InputError(
            f"DEPBUILD_HTTP_TIMEOUT: {text!r} is not a time-out",
            "Set it to a number of seconds above 0 and up to 86400, or unset it.",
        )
    return seconds


def first_pause() -> float:
    """Seconds before the second try: 0.5, or less under a short time-out."""
    return min(timeout_seconds(), DEFAULT_TIMEOUT) / 60
