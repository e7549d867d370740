"""Solving and installing conda packages, and reading their files."""
