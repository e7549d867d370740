"""The folder, environment and confinement that a library's build runs in."""
