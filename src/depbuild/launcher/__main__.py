"""Run by its path, as `python -I -S`, which skips the start-up of site-packages.

front SITE COMPILER HOST_COMPILER WORDS...    as the build system calls a compiler
compile COMPILER WORDS...                     as a cluster's worker calls it
"""

import gc
import os
import signal
import sys

sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))
gc.disable()  # it is short-lived, and comparing targets' texts makes many objects

if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # or the threads would go on to nvcc's next steps

try:
    if sys.argv[1] == "front":
        from depbuild.launcher.front import launch

        status = launch(*sys.argv[2:])
    else:
        from depbuild.launcher.on_miss import compile_and_report

        status = compile_and_report(sys.argv[2:])
except OSError as error:
    print(f"depbuild: error: {error}", file=sys.stderr)
    status = 1
sys.exit(status)
