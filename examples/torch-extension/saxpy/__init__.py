"""`saxpy(a, x, y)` adds `a * x` to `y` in place, on the CPU or on a GPU."""

from pathlib import Path

import torch

torch.ops.load_library(Path(__file__).with_name("libops.so"))
saxpy = torch.ops.saxpy.saxpy
built_for = torch.ops.saxpy.built_for
