"""What `depbuild diff` does: reading two builds, comparing them, and showing the result."""
