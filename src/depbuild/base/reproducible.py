"""What stands in for a build's folder and for the clock, so that its bytes are always the same."""

# GCC and cicc write $PWD into debug information, and this one is the same in every folder.
ANY_CWD = "/proc/self/cwd"
# Stands for the sandbox where a tool insists on an absolute path.
FIXED_ROOT = "/depbuild"
# Stands for the install prefix. conda writes the real one over it, in a binary too, so it is long.
PADDING = "_placehold"
PLACEHOLDER = ("/depbuild" + PADDING * 25)[:255]
# Files through which a prefix can get into an object.
COMPILED = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".c", ".cc", ".cpp", ".cxx", ".cu", ".hip")
# The time of every source file, in seconds and as __TIMESTAMP__ spells it.
FILE_TIME = 315_619_200
FILE_TIMESTAMP = "Wed Jan  2 00:00:00 1980"
