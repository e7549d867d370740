"""What stands in front of each compiler, so that any build system gets the caches.

    build system -> front -> ccache -> on_miss -> a cluster, nvcc's steps replayed, or GCC

It starts once for every file, so it imports only the standard library, and on the way to a cache
hit not even `re`. Only `compiler_cache` is not part of it: that is the build's side.
"""

# Raise this when the launcher would give other bytes for the same command. It is in every key.
LAUNCHER_FORMAT = 3
# GCC and cicc write $PWD into debug information, and this one is the same in every folder.
ANY_CWD = "/proc/self/cwd"
# Stands for the site where a tool insists on an absolute path.
FIXED_ROOT = "/depbuild"
# Stands for the install prefix. conda writes the real one over it, in a binary too, so it is long.
PADDING = "_placehold"
PLACEHOLDER = ("/depbuild" + PADDING * 25)[:255]
COMPILED = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".c", ".cc", ".cpp", ".cxx", ".cu")
INSTALLED = "installed"  # the site's link to its install prefix
LOCKED = "locked"  # the site's link to the environment in the cache
# The time of every source file, in seconds and as __TIMESTAMP__ spells it.
FILE_TIME = 315_619_200
FILE_TIMESTAMP = "Wed Jan  2 00:00:00 1980"
# The program that ccache starts on a miss.
ON_MISS = "depbuild-compile"

# The variables that a build sets. Each may be missing.
TOOLS = "DEPBUILD_TOOLS"  # the identity of the compilers
ENVIRONMENT = "DEPBUILD_ENVIRONMENT"  # the identity of all locked packages
CCACHE_CONFIG = "DEPBUILD_CCACHE_CONFIG"
TARGET_CACHE = "DEPBUILD_TARGET_CACHE"  # the folder for the results of cicc and ptxas
TARGET_CACHE_READONLY = "DEPBUILD_TARGET_CACHE_READONLY"
SLOTS = "DEPBUILD_SLOTS"  # the folder of job slots that builds share
JOBS = "DEPBUILD_JOBS"  # how many of them to use
NOT_PIC = "DEPBUILD_NOT_PIC"  # set when code need not be position-independent
SEARCH = "DEPBUILD_SEARCH"  # set when no CFLAGS or LDFLAGS lead the compilers to the toolchain
BROKER = "DEPBUILD_BROKER"  # set when a broker listens at BROKER_SOCKET in the site
BROKER_SOCKET = "tmp/broker/socket"
GATE_SOCKET = "tmp/gate/socket"  # there while the build judges commands
EVENTS_FILE = "tmp/events"

# Those from which the compilers take more words, if the library's build sets them.
MORE_WORDS = (
    *("CUDAFE_FLAGS", "PTXAS_FLAGS", "INCLUDES"),
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"),
)

# Those that the front sets for what it starts.
SITE = "DEPBUILD_SITE"
RUN = "DEPBUILD_RUN"  # tells this run's receipt from one that ccache replays
