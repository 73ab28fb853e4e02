"""Rows in blocks, and passes over them in memory, in batches or on Dask workers."""
