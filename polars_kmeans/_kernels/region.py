"""A copy of a few neighbouring clusters, on which to try a change."""

from typing import NamedTuple

import numpy as np

from .compiler import Array, signed, step, unsigned
from .state import Fit
from .vector import LANES

MOST_CLUSTERS = 12


class Region(NamedTuple):
    """Room for the copy, and the way back."""

    room: Fit
    places: Array  # each cluster's number in the region, or -1
    members: Array  # each of the region's clusters' number in the whole fit
    origins: Array  # each of its rows' tile and lane there


@step
def separation(centers: Array, a: int, b: int) -> float:
    """The squared distance between two centres."""
    squares = 0.0
    for j in range(centers.shape[1]):
        gap = np.float64(centers[a, j]) - centers[b, j]
        squares += gap * gap
    return squares


@step
def enclose(
    centers: Array, spare: int, host: int, remoteness: Array, places: Array, members: Array
) -> None:
    """Choose the clusters nearest to two, a third of them around `spare`. Both are among them."""
    for c in range(len(centers)):
        places[c] = -1
    for place in range(len(members)):
        if place == 0 or place == MOST_CLUSTERS // 3:
            for c in range(len(centers)):
                remoteness[c] = separation(centers, c, host if place else spare)
        least = np.inf
        for c in range(len(centers)):
            if places[c] < 0 and remoteness[c] <= least:
                members[place], least = c, remoteness[c]
        places[members[place]] = place


@step
def extract(fit: Fit, room: Fit, places: Array, origins: Array, held: bool) -> int:
    """Copy the rows of the chosen clusters, and return their count. Their values may be `held`."""
    tiles, weights, _, _, labels = fit
    count = np.uint64(0)
    for t in range(len(tiles)):
        for lane in range(LANES):
            origins[count, 0], origins[count, 1] = t, lane
            count += np.uint64((places[unsigned(labels[t, lane])] >= 0) & (weights[t, lane] > 0))
    n_rows = signed(count)
    for row in range((n_rows + LANES - 1) & -LANES):
        source = min(row, n_rows - 1)  # the last row also serves as padding
        t, lane, to, slot = origins[source, 0], origins[source, 1], row // LANES, row % LANES
        for j in range(0 if held else tiles.shape[1]):
            room.tiles[to, j, slot] = tiles[t, j, lane]
        room.weights[to, slot] = weights[t, lane] * (row < n_rows)
        room.labels[to, slot] = places[unsigned(labels[t, lane])]
    return n_rows
