"""A recipe's work folder, its lock, and the tree that people edit."""
