"""Driving a library's own build system."""
