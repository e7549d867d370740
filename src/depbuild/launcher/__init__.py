"""What stands in front of each compiler, so that any build system gets the caches.

    build system -> hit.c -> the build's cache, if it has the object
                          -> front -> on_miss -> a cluster, nvcc's steps replayed, or GCC

It starts once for every compile, so it imports only the standard library.
"""

# Raise this when the launcher would give other bytes for the same command, as it would with another
# rule for sharing PTX. It is in every key.
LAUNCHER_FORMAT = 5
# GCC and cicc write $PWD into debug information, and this one is the same in every folder.
ANY_CWD = "/proc/self/cwd"
# Stands for the site where a tool insists on an absolute path.
FIXED_ROOT = "/depbuild"
# Stands for the install prefix. conda writes the real one over it, in a binary too, so it is long.
PADDING = "_placehold"
PLACEHOLDER = ("/depbuild" + PADDING * 25)[:255]
COMPILED = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".c", ".cc", ".cpp", ".cxx", ".cu", ".hip")
INSTALLED = "installed"  # the site's link to its install prefix
LOCKED = "locked"  # the site's link to the environment in the cache
# The time of every source file, in seconds and as __TIMESTAMP__ spells it.
FILE_TIME = 315_619_200
FILE_TIMESTAMP = "Wed Jan  2 00:00:00 1980"
ON_MISS = "depbuild-compile"  # the program that a cluster's worker starts

# The variables that a build sets. Each may be missing.
SHARE_PTX = "DEPBUILD_SHARE_PTX"  # groups of nvcc's virtual targets, lowest first: "a,b c,d"
SLOTS = "DEPBUILD_SLOTS"  # the folder of job slots that builds share
JOBS = "DEPBUILD_JOBS"  # how many of them to use
REAL_ROCM = "DEPBUILD_REAL_ROCM"  # for hipcc; the build's ROCM_PATH leads to the launcher
NOT_PIC = "DEPBUILD_NOT_PIC"  # set when code need not be position-independent
SEARCH = "DEPBUILD_SEARCH"  # set when no CFLAGS or LDFLAGS lead the compilers to the toolchain
RUN_PATH = "DEPBUILD_RUN_PATH"  # set when LDFLAGS do, and so programs need an RPATH to start

# In the site. A socket is there only while the build offers what it is named after.
BROKER_SOCKET = "tmp/broker/socket"
CACHE_SOCKET = "tmp/cache/socket"
GATE_SOCKET = "tmp/gate/socket"
HIT_SOCKET = "tmp/hit/socket"
SEAL_SOCKET = "tmp/seal/socket"
HIT_PROGRAM = "bin/depbuild-hit"
EVENTS_FILE = "tmp/events"

# Those that the front sets for what it starts.
SITE = "DEPBUILD_SITE"
INSIDE = "DEPBUILD_INSIDE"  # so that one compiler's call of another goes straight through
