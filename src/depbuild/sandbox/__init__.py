"""What a library's build may touch, and what it did touch."""
