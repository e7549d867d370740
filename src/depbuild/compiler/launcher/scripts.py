"""A sandbox's compilers, which are scripts that start the launcher."""

import compileall
import shlex
import sys
from functools import cache
from pathlib import Path

from depbuild.compiler import protocol
from depbuild.sandbox import layout, observation
from depbuild.sandbox.folder import Sandbox
from depbuild.toolchain.model import PackageSources

_HERE = Path(__file__).parent
_LAUNCHER = shlex.join([sys.executable, "-I", "-S", str(_HERE / "__main__.py")])


def make_with_launcher(sandbox: Sandbox, sources: PackageSources) -> None:
    """Make the sandbox anew, and the launcher's byte code if it is missing."""
    _compile_launcher()
    hit = sandbox.bin / "depbuild-hit"  # while the build has a cache, that is asked first
    ask_cache = shlex.join(map(str, [hit, (sandbox.root / protocol.HIT_SOCKET).parent]))
    scripts = {sandbox.root / protocol.ON_MISS: f"exec {_LAUNCHER} compile"}
    link = f"exec {_LAUNCHER} link {shlex.quote(str(sandbox.root))}"
    scripts[sandbox.root / layout.LINK_SCRIPT] = f"export {observation.MUTED}=1\n{link}"
    for real, names in sandbox.compilers().items():
        words = shlex.join(map(str, [sandbox.root, real, sandbox.real_cxx]))
        script = f"export {observation.MUTED}=1\nexec {ask_cache} {_LAUNCHER} wrap {words}"
        scripts |= dict.fromkeys(names, script)
    sandbox.make_anew(sources, scripts)
    sandbox.add_compiled(hit, _HERE / "hit.c")


@cache
def _compile_launcher() -> None:
    compileall.compile_dir(_HERE.parent, quiet=2)  # the launcher is sealed, and could not keep it
