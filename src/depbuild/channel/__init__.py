"""A conda channel: dist/, or a folder or bucket that is published to."""
