"""Reusing what a compile made, while all that it depended on is the same."""
