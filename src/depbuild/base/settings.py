"""What depbuild takes from the machine and its environment variables."""

import os
from pathlib import Path

from depbuild.base.errors import InputError

# 1980-01-02: the first day that a zip file can hold in every time zone.
DEFAULT_EPOCH = 315_619_200
LAST_EPOCH = 4_354_819_199  # the end of 2107, a zip file's last year


def cache_folder() -> Path:
    """Downloads and toolchains, shared by all projects."""
    if chosen := os.environ.get("DEPBUILD_CACHE"):
        return Path(chosen).expanduser().resolve()
    from platformdirs import user_cache_path

    return user_cache_path("depbuild").resolve()


def host_platform() -> str:
    """This machine's conda platform."""
    return "linux-aarch64" if os.uname().machine in ("aarch64", "arm64") else "linux-64"


def source_date_epoch() -> int:
    """The time written into packages."""
    text = os.environ.get("SOURCE_DATE_EPOCH", "").strip() or str(DEFAULT_EPOCH)
    if not text.isdecimal() or int(text) > LAST_EPOCH:
        raise InputError(
            f"SOURCE_DATE_EPOCH: {text!r} is not a time",
            "Set it to whole seconds since 1970, as `date +%s` prints them, or unset it.",
        )
    return int(text)
