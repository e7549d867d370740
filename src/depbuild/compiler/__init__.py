"""All that stands between a build system and its compilers: checks, caches and the cluster."""
