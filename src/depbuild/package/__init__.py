"""From installed files to the bytes of a conda package."""
