"""The report of a nightly run: for the terminal, as JSON, as Markdown and as a page."""
