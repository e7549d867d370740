"""What depbuild takes from the machine and its environment variables."""

import os
from pathlib import Path

from depbuild.base.errors import InputError

# 1980-01-02: the first day that a zip file can hold in every time zone.
DEFAULT_EPOCH = 315_619_200
LAST_EPOCH = 4_354_819_199  # the end of 2107, a zip file's last year
_MOST_DIGITS = 18


def user_path(text: str, origin: str) -> Path:
    """A path from an option or a variable, with its `~` expanded."""
    path = Path(os.path.expanduser(text))
    if text.startswith("~") and not path.is_absolute() and not os.path.lexists(path.parts[0]):
        raise InputError(
            f"{origin}: there is no home folder for {path.parts[0]}",
            "Check the user's name, or write the whole path.",
        )
    return path


def whole_number(text: str) -> int | None:
    """None for any other text, and for a number too long to be meant."""
    return int(text) if text.isdecimal() and len(text) <= _MOST_DIGITS else None


def cache_folder() -> Path:
    """Downloads and toolchains, shared by all projects."""
    if chosen := os.environ.get("DEPBUILD_CACHE"):
        return Path(os.path.realpath(user_path(chosen, "DEPBUILD_CACHE")))
    from platformdirs import user_cache_path

    return user_cache_path("depbuild").resolve()


def host_platform() -> str:
    """This machine's conda platform."""
    return "linux-aarch64" if os.uname().machine in ("aarch64", "arm64") else "linux-64"


def source_date_epoch() -> int:
    """The time written into packages."""
    text = os.environ.get("SOURCE_DATE_EPOCH", "").strip() or str(DEFAULT_EPOCH)
    if (epoch := whole_number(text)) is None or epoch > LAST_EPOCH:
        raise InputError(
            f"SOURCE_DATE_EPOCH: {text!r} is not a time",
            "Set it to whole seconds since 1970, as `date +%s` prints them, or unset it.",
        )
    return epoch
