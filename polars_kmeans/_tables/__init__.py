"""A table to fit, wherever it lives: in memory, in a query or on Dask."""
