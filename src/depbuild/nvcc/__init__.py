"""The compiler launcher, which ccache runs on a miss: nvcc's own steps, cached per GPU target.

It starts once for every file, so it imports only the standard library, and little of that.
"""

# Raise this when the launcher would give other bytes for the same command. It is in every key.
LAUNCHER_FORMAT = 1
