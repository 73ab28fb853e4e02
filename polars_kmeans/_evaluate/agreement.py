"""How far two labellings of the same rows agree, all from one table of counts."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Counts = NDArray[np.int64]


def contingency(a: ArrayLike, b: ArrayLike) -> Counts:
    """Count the rows that have each pair of non-negative integer codes: `a` down, `b` across."""
    down, across = np.asarray(a, dtype=np.intp), np.asarray(b, dtype=np.intp)
    height, width = down.max(initial=-1) + 1, across.max(initial=-1) + 1
    counts = np.bincount(down * width + across, minlength=height * width)
    return counts.reshape(height, width).astype(np.int64, copy=False)


def adjusted_rand(counts: Counts) -> float:
    """Agreement on which pairs of rows belong together: 1 if complete, about 0 by chance."""
    both, every = _pairs(counts), _pairs(counts.sum())
    down, across = _pairs(counts.sum(axis=1)), _pairs(counts.sum(axis=0))
    # Python's integers, because these products pass 2**63 from about 80,000 rows.
    above_chance = 2 * (both * every - down * across)
    at_best = (down + across) * every - 2 * down * across
    return above_chance / at_best if at_best else 1.0


def nmi(counts: Counts) -> float:
    """Mutual information over the mean of the two entropies: from 0 to 1."""
    apart = _entropy(counts.sum(axis=1)) + _entropy(counts.sum(axis=0))
    shared = apart - _entropy(counts)
    return min(max(2 * shared / apart, 0.0), 1.0) if apart else 1.0


def _pairs(sizes: Counts | np.int64) -> int:
    return int(np.sum(sizes * (sizes - 1) // 2))


def _entropy(sizes: Counts) -> float:
    shares = sizes[sizes > 0] / sizes.sum()
    return float(-(shares * np.log(shares)).sum())
