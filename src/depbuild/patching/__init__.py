"""Patches and patch templates: read, applied and made in memory, with no file written."""
