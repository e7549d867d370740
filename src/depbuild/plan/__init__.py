"""From a recipe and the resolver to a frozen plan."""
