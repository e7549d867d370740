"""Adding the builds in dist/ to a channel that others install from."""
