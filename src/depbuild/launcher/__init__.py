"""The compiler launcher, which ccache runs on a miss: nvcc's own steps, cached per GPU target.

It starts once for every file, so it imports only the standard library, and little of that.
"""

# Raise this when the launcher would give other bytes for the same command. It is in every key.
LAUNCHER_FORMAT = 2
# GCC and cicc write $PWD into debug information, and this one is the same in every folder.
ANY_CWD = "/proc/self/cwd"
