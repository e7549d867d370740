"""Locked conda environments, and the system's compilers."""
