"""Guessing a recipe from a library's source, and from what its build system answers."""
