"""How large patches may be. docs/patches.md lists these figures."""

MIB = 1 << 20

PATCH_BYTES = 16 * MIB  # as saved, and as rendered
PATCH_LINES = 500_000
FILES_IN_A_PATCH = 10_000
PATCHED_FILE_BYTES = 32 * MIB
PATCHED_TOTAL_BYTES = 256 * MIB  # a file counts each time that it is patched

TEMPLATE_BYTES = 1 * MIB
TEMPLATE_CPU_SECONDS = 2
TEMPLATE_MEMORY_BYTES = 512 * MIB
