"""What other tools call each of conda's platforms."""

MACHINES = {"linux-64": "x86_64", "linux-aarch64": "aarch64"}
TRIPLES = {platform: f"{machine}-conda-linux-gnu" for platform, machine in MACHINES.items()}
CUDA_TARGETS = {"linux-64": "targets/x86_64-linux", "linux-aarch64": "targets/sbsa-linux"}
NEWEST_GLIBC = "2.28"  # that a locked toolchain may ask of a machine
CROSS_HOST, CROSS_TARGET = "linux-64", "linux-aarch64"
