"""How far two labellings of the same rows agree, all from one table of counts."""

from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from polars_kmeans._data.blocks import Array


def contingency(a: ArrayLike, b: ArrayLike) -> Array:
    """The rows at each pair of non-negative codes: `a` down, `b` across."""
    down, across = np.asarray(a, dtype=np.intp), np.asarray(b, dtype=np.intp)
    height, width = down.max(initial=-1) + 1, across.max(initial=-1) + 1
    return np.bincount(down * width + across, minlength=height * width).reshape(height, width)


def adjusted_rand(counts: Array, unit: float = 1) -> float:
    """Agreement on which pairs of rows belong together: 1 if complete, about 0 by chance."""
    sizes = counts, counts.sum(), counts.sum(axis=1), counts.sum(axis=0)
    # Exact fractions, because the products below pass 2**63 from about 80,000 rows, and cancel.
    both, every, down, across = (Fraction(np.sum(n * (n - unit)).item()) for n in sizes)
    above_chance = 2 * (both * every - down * across)
    at_best = (down + across) * every - 2 * down * across
    return float(above_chance / at_best) if at_best else 1.0


def nmi(counts: Array) -> float:
    """Mutual information over the mean of the two entropies: from 0 to 1."""
    apart = _entropy(counts.sum(axis=1)) + _entropy(counts.sum(axis=0))
    shared = apart - _entropy(counts)
    return min(max(2 * shared / apart, 0.0), 1.0) if apart else 1.0


def _entropy(sizes: Array) -> float:
    shares = sizes[sizes > 0] / sizes.sum()
    return float(-(shares * np.log(shares)).sum())
