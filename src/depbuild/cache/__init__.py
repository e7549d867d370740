"""The compiler cache, which a build keeps for the launcher."""
