"""Run by its path, as `python -I -S`, which skips the start-up of site-packages."""

import os
import sys

sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))

from depbuild.launcher.launcher import main

sys.exit(main(sys.argv[1:]))
