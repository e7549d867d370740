"""Getting sources: downloads, sdists, archives and git repositories."""
