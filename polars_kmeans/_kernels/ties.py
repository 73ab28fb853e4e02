"""When two costs count as equal. Importing this module does not load Numba."""

# Far above the noise of summing in another order, and far below any real gain.
TIE = 1e-9
