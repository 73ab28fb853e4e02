"""A fitted model: what it holds, how it labels rows, and how it is saved."""
