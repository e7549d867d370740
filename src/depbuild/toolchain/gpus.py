"""Whether this machine has a GPU on which a package's kernels can run."""

import os
import re
from collections.abc import Mapping

from depbuild.arch.vendor import Vendor


def has_driver(vendor: Vendor) -> bool:
    return any(map(os.path.exists, vendor.device_files))


def why_no_gpu(vendor: Vendor, runs_on: Mapping[str, str]) -> str:
    """Empty if it has."""
    chosen = os.environ.get(vendor.visible_devices)
    # A runtime sees no GPU from the first entry on that is not one, such as "" or -1.
    if chosen is not None and not re.match(r"\s*(\d|GPU-|MIG-)", chosen):
        return f"{vendor.visible_devices} hides every GPU"
    if not (has_driver(vendor) and (gpus := vendor.present_gpus())):
        return f"this machine has no GPU for {vendor.title}"
    lacking = [gpu for gpu in gpus if runs_on.get(gpu, "none") == "none"]
    # The runtime numbers GPUs in an order of its own, so a user's choice among them is believed.
    if not lacking or (chosen and lacking != gpus):
        return ""
    choose = f"; choose another in {vendor.visible_devices}" if lacking != gpus else ""
    return f"the package has no code for this machine's GPU, {lacking[0]}{choose}"
