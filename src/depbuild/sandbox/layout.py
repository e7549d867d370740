"""Names in a sandbox that the launcher knows too."""

INSTALLED = "installed"  # the link to the install prefix
LOCKED = "locked"  # the link to the environment in the cache
SEAL_SOCKET = "tmp/seal/socket"
LINKS_SOCKET = "tmp/links/socket"
LINK_SCRIPT = "bin/depbuild-link"  # runs a linker, and tells that socket what it took
REAL_ROCM = "DEPBUILD_REAL_ROCM"  # a variable for hipcc, since ROCM_PATH leads to the launcher
