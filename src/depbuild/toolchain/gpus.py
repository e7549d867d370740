"""Whether this machine has a GPU on which a package's kernels can run."""

import os
import re
from collections.abc import Mapping

from depbuild.arch import ArchError
from depbuild.arch.vendor import Release


def why_no_gpu(toolkit: Release, platform: str, runs_on: Mapping[str, str]) -> str:
    """Empty if it has."""
    vendor = toolkit.vendor
    # A runtime sees no GPU from the first entry on that is not one, such as "" or -1.
    if not re.match(r"\s*(\d|GPU-|MIG-)", os.environ.get(vendor.visible_devices, "0")):
        return f"{vendor.visible_devices} hides every GPU"
    if not any(map(os.path.exists, vendor.device_files)):
        return f"this machine has no GPU for {vendor.title}"
    try:
        present = toolkit.resolve("native", platform=platform).code
    except ArchError as error:
        return error.cause
    gpus = [*(target.dotted for target in sorted(present.cubins)), *map(str, sorted(present.gfx))]
    lacking = [gpu for gpu in gpus if runs_on.get(gpu, "none") == "none"]
    return f"the package has no code for this machine's GPU, {lacking[0]}" if lacking else ""
