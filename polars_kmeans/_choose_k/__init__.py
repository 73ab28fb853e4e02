"""How many clusters there are, and whether they can be trusted."""
