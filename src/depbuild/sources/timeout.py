"""How long to wait for a server."""

import math
import os

from depbuild.base.errors import InputError

DEFAULT_TIMEOUT = 30.0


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
