"""Run by its path, as `python -I -S`, which skips the start-up of site-packages.

wrap SANDBOX  COMPILER HOST_COMPILER WORDS...    as the build system calls a compiler
compile COMPILER WORDS...                     as a cluster's worker calls it
link SANDBOX LINKER WORDS...                  as the observer calls it, in place of a linker
"""

import gc
import os
import signal
import sys

sys.path.append(os.path.abspath(f"{__file__}/../../../.."))
gc.disable()  # it is short-lived, and comparing targets' texts makes many objects

if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # or the threads would go on to nvcc's next steps

try:
    if sys.argv[1] == "wrap":
        from depbuild.compiler.launcher.wrapper import launch

        status = launch(*sys.argv[2:])
    elif sys.argv[1] == "link":
        from depbuild.compiler.launcher.link import link

        status = link(*sys.argv[2:])
    else:
        from depbuild.compiler.launcher.on_miss import compile_and_report

        status = compile_and_report(sys.argv[2:])
except OSError as error:
    print(f"depbuild: error: {error}", file=sys.stderr)
    status = 1
sys.exit(status)
