"""Locked conda environments, the system's compilers, and the place where a build runs."""
