"""Which cluster gets which number."""

from itertools import permutations

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._methods.matching import best_matching

_DIGITS = 12  # of sixteen; the rest depend on the order of a sum
_FEW = 6  # clusters, whose pairings are sooner all tried than searched


def by_size(centers: Array, sizes: Array) -> Array:
    """Each cluster's number: by falling size, ties by centre. Leading axes are separate fits."""
    # Adding π keeps round numbers, around which noise gathers, off the steps of the rounding.
    extent = np.abs(centers).max(axis=(-2, -1), keepdims=True)
    places = np.round(centers / np.where(extent > 0, extent, 1).astype(float) + np.pi, _DIGITS)
    shares = sizes / np.maximum(sizes.sum(axis=-1, keepdims=True), 1e-300)
    shares = np.round(shares + np.pi, _DIGITS)
    order = np.lexsort((*np.moveaxis(places, -1, 0)[::-1], -shares))
    return order.argsort(axis=-1).astype(np.int32)


def by_match(centers: Array, given: Array) -> Array:
    """Each cluster's number: that of the given centre it is paired with, at least total cost."""
    k, width = centers.shape[-2:]
    tables, given = (
        centers.reshape(-1, k, width).astype(float),
        given.reshape(-1, given.shape[-2], width),
    )
    costs = np.stack([((given[:, :k] - tables[:, [c]]) ** 2).sum(axis=2) for c in range(k)], axis=1)
    numbers: Array = costs.argmin(axis=2).astype(np.int32)
    contested = np.flatnonzero((np.sort(numbers) != np.arange(k)).any(axis=1))
    orders = np.array([*permutations(range(k))]) if k <= _FEW and len(contested) else None
    for table in contested:
        if orders is None:
            numbers[table] = best_matching(costs[table])[1]
        else:
            numbers[table] = orders[costs[table][np.arange(k), orders].sum(axis=1).argmin()]
    return numbers.reshape(centers.shape[:-1])
