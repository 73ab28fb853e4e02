"""Rousseeuw's silhouette widths, exact, in memory linear in the rows."""

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._evaluate.pairs import for_each_slab

_SUMS_AT_ONCE = 2**19  # a few megabytes


def silhouettes(values: Array, weights: Array, labelings: Array, spherical: bool) -> Array:
    """Each row's width under each labelling, from one pass over the distances.

    Weights count rows, and labels are whole numbers. With a single cluster the width is NaN.
    """
    order = np.lexsort(labelings[::-1])
    values, weights, labelings = values[order], weights[order], labelings[:, order]
    # A cell is a run of rows that share their cluster under every labelling.
    changes = np.flatnonzero((labelings[:, 1:] != labelings[:, :-1]).any(axis=0)) + 1
    edges = np.concatenate([[0], changes, [len(order)]])
    clusterings = [_Clustering(labels, weights, edges) for labels in labelings]
    widths = np.empty(labelings.shape)

    def score(rows: slice, sums: Array) -> None:
        for clustering, own_widths in zip(clusterings, widths, strict=True):
            own_widths[order[rows]] = clustering.widths(rows, sums)

    if spherical:
        # One minus the cosine is linear in the other row, so a cell acts through its sum.
        totals = np.add.reduceat(values * weights[:, None], edges[:-1])
        masses = np.add.reduceat(weights, edges[:-1])[:, None]
        size = max(_SUMS_AT_ONCE // len(edges), 1)
        for rows in (slice(start, start + size) for start in range(0, len(order), size)):
            sums = masses - totals @ values[rows].T
            score(rows, np.where(sums > 8 * np.finfo(values.dtype).eps * masses, sums, 0.0))
    else:
        for_each_slab(values, weights, edges, score, "Silhouette")
    return widths


class _Clustering:
    """Turns sums of distances by cell into widths, for one labelling."""

    def __init__(self, labels: Array, weights: Array, edges: Array) -> None:
        _, self.own = np.unique(labels, return_inverse=True)
        self.sizes = np.bincount(self.own, weights)
        self.selves = weights.clip(max=1)  # a row is no neighbour of itself, but its copies are
        of_cell = self.own[edges[:-1]]
        self.cells = of_cell.argsort(kind="stable")
        self.firsts = of_cell[self.cells].searchsorted(np.arange(len(self.sizes)))

    def widths(self, rows: slice, sums: Array) -> Array:
        if len(self.sizes) == 1:
            return np.full(sums.shape[1], np.nan)
        if len(self.cells) > len(self.sizes):
            sums = np.array(
                [sums[cells].sum(axis=0) for cells in np.split(self.cells, self.firsts[1:])]
            )
        else:
            sums = sums[self.cells]
        own, each = self.own[rows], np.arange(sums.shape[1])
        others = self.sizes[own] - self.selves[rows]
        within = sums[own, each] / np.where(others > 0, others, 1)
        sums[own, each] = np.inf
        between = (sums / self.sizes[:, None]).min(axis=0)
        greater = np.maximum(within, between)
        defined = (others > 0) & (greater > 0)
        return np.where(defined, (between - within) / np.where(defined, greater, 1), 0.0)
