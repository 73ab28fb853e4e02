"""Labels straight from columns, in half the time that making a block of them takes."""

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array
from polars_kmeans._data.tiles import Columns, empty_tiles, no_extremes
from polars_kmeans._methods.pruning import NOTHING, Centers, scratch_for

_VALUES_AT_ONCE = 2**14  # they stay in the innermost caches


def label_columns(
    columns: Columns, shift: Array, spread: Array, centers: Centers, numbers: Array, output: Array
) -> tuple[Array, Array]:
    """Write each row's cluster. Returns the rows with a missing value, and columns' extremes."""
    assert centers.screen is not None
    (k, width), lanes = centers.values.shape, kernels.vector.LANES
    tiles = empty_tiles(max(_VALUES_AT_ONCE // width, 4 * lanes), width, centers.values.dtype)
    missing, (low, high) = np.zeros((len(output) // lanes + 1, lanes), np.int8), no_extremes(tiles)
    scaled = bool(shift.any() or (spread != 1).any())
    kernels.predict.label(
        (columns.addresses.copy(), len(output), missing, low, high),
        (np.array([[0, len(tiles) * scaled]]), shift, spread),
        tiles,
        np.empty((len(tiles), lanes), np.int32),
        centers.values,
        (centers.screen, scratch_for(tiles, k)._replace(stride=lanes), NOTHING),
        numbers,
        output,
    )
    rows = np.flatnonzero(missing.view(bool).ravel()[: len(output)])
    return rows, np.array([low.min(axis=1), high.max(axis=1)], float)
