"""The variables, sockets and files by which a build and its launcher talk."""

# Raise this when the launcher would give other bytes for the same command, as it would with another
# rule for sharing PTX. It is in every key.
LAUNCHER_FORMAT = 6

# The variables that a build sets. Each may be missing.
SHARE_PTX = "DEPBUILD_SHARE_PTX"  # groups of nvcc's virtual targets, lowest first: "a,b c,d"
SLOTS = "DEPBUILD_SLOTS"  # the folder of job slots that builds share
JOBS = "DEPBUILD_JOBS"  # how many of them to use
QUICK = "DEPBUILD_QUICK"  # set when the optimisers are to be off
NOT_PIC = "DEPBUILD_NOT_PIC"  # set when code need not be position-independent
SEARCH = "DEPBUILD_SEARCH"  # set when no CFLAGS or LDFLAGS lead the compilers to the toolchain
RUN_PATH = "DEPBUILD_RUN_PATH"  # set when LDFLAGS do, and so programs need an RPATH to start

# Those that the wrapper sets for what it starts.
SANDBOX = "DEPBUILD_SANDBOX"  # observer.c knows a compile by it
INSIDE = "DEPBUILD_INSIDE"  # so that one compiler's call of another goes straight through

# In the sandbox. A socket is there only while the build offers what it is named after.
BROKER_SOCKET = "tmp/broker/socket"
CACHE_SOCKET = "tmp/cache/socket"
FLAG_CHECK_SOCKET = "tmp/flag-check/socket"
HIT_SOCKET = "tmp/hit/socket"
BARS_FILE = "tmp/bars"
EVENTS_FILE = "tmp/events"
PREFIX_FILE = "tmp/holding-prefix"
ON_MISS = "bin/depbuild-compile"  # the program that a cluster's worker starts
