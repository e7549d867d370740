"""Naming the module of a file that has no strong symbol, such as one of template instances.

nvcc takes the clock and a process number. The name goes into global symbols, so ours must also
differ between any two objects that may meet, in one library or in one process.
"""

import os
import re
from hashlib import sha256

from depbuild.compiler import protocol
from depbuild.compiler.command import option_value
from depbuild.compiler.nvcc.dryrun import MAKE_MODULE_ID, NvccStep
from depbuild.compiler.spawn import content_of, write_file

_FIRST_WITH_SEED = (12, 9)
_VERSION = re.compile(r" -D__CUDACC_VER_MAJOR__=(\d+) -D__CUDACC_VER_MINOR__=(\d+) ")
_SEED = "--frandom-seed"


def takes_seed(steps: list[NvccStep]) -> bool:
    found = _VERSION.search(" ".join(step.line for step in steps))
    return found is not None and tuple(map(int, found.groups())) >= _FIRST_WITH_SEED


def seed_for(step: NvccStep, folder: str) -> str:
    """From the object's place and the text, both of which are in the step's key."""
    texts = [
        content_of(word) for word in step.words if word.endswith(".ii") and os.path.isfile(word)
    ]
    whole = b"\0".join([os.fsencode(os.path.abspath(folder)), *texts])
    return sha256(whole.replace(os.fsencode(os.environ[protocol.SANDBOX]), b"")).hexdigest()[:8]


def seeded(step: NvccStep, seed: str) -> NvccStep:
    if _SEED in step.words:
        return step
    return NvccStep(step.line.replace(f" {MAKE_MODULE_ID}", f" {_SEED} {seed} {MAKE_MODULE_ID}", 1))


def settled(step: NvccStep, pid: int, seed: str) -> NvccStep | None:
    """If the step has named the module after its process: rename it, and give the step to run."""
    path = option_value(step.words, "--module_id_file_name") or ""
    name = content_of(path) if os.path.exists(path) else b""  # `nvcc -ptx` writes none
    if not (random := re.fullmatch(rb"(.*)_[0-9a-f]{8}_%d\s*" % pid, name)):
        return None
    write_file(path, b"%s_%s" % (random[1], seed.encode()))
    return NvccStep(step.line.replace(f" {MAKE_MODULE_ID}", "", 1))
