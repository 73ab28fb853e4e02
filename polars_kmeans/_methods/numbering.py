"""Which cluster gets which number."""

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._methods.matching import best_matching

_DIGITS = 12  # of sixteen; the rest depend on the order of a sum


def by_size(centers: Array, sizes: Array) -> Array:
    """Each cluster's number: by falling size, ties by centre. Leading axes are separate fits."""
    # Adding π keeps round numbers, around which noise gathers, off the steps of the rounding.
    extent = np.abs(centers).max(axis=(-2, -1), keepdims=True)
    places = np.round(centers / np.where(extent > 0, extent, 1).astype(float) + np.pi, _DIGITS)
    shares = np.round(
        sizes / np.maximum(sizes.sum(axis=-1, keepdims=True), 1e-300) + np.pi, _DIGITS
    )
    order = np.lexsort((*np.moveaxis(places, -1, 0)[::-1], -shares))
    return order.argsort(axis=-1).astype(np.int32)


def by_match(centers: Array, given: Array) -> Array:
    """Each cluster's number: that of the given centre it is paired with, at least total cost."""
    cost = np.array([((given - center) ** 2).sum(axis=1) for center in centers.astype(float)])
    rows, columns = best_matching(cost)
    return columns[rows.argsort()].astype(np.int32)
