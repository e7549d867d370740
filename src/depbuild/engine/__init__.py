"""From plans to one doit graph, and what became of each recipe."""
