"""Compiling on a Dask cluster.

The build system still runs here. On a cache miss the launcher hands its command to the broker,
which submits it to Dask; `worker` is what runs at the other end.
"""

from depbuild import __version__
from depbuild.compiler.protocol import LAUNCHER_FORMAT

# Must be equal at both ends, or the bytes could differ from a local build's.
VERSION = f"{__version__} (launcher {LAUNCHER_FORMAT})"
