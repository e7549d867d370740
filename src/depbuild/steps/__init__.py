"""The steps of a build. They know nothing of doit or the command line."""
