"""The GPU code that binaries really hold, and whether it is what was planned."""
