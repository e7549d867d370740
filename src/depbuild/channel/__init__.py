"""A conda channel and an index of wheels: dist/, or a folder or bucket that is published to."""
