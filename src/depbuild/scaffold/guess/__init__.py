"""Guessing a recipe from a library's source, which is only read and never run."""
