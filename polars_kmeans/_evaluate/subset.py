"""The rows on which a costly score is computed."""

from typing import NamedTuple

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._prepared import PreparedData


class Subset(NamedTuple):
    """Distinct rows, with weights counted in rows."""

    values: Array
    weights: Array
    sampled: bool
    weighted: bool  # by the user; otherwise a weight is a number of copies

    @property
    def size(self) -> int:
        return len(self.weights) if self.weighted else int(self.weights.sum())

    def rows(self) -> Array:
        """For each row of the table that this stands for, its distinct row."""
        points = np.arange(len(self.weights))
        return points if self.weighted else points.repeat(self.weights.astype(np.intp))


def subset(data: PreparedData, size: int) -> Subset:
    """All rows if there are at most `size`, and otherwise that many, evenly spaced by weight."""
    sample, weighted = data.solver.sample(), data.options.weights is not None
    values, weights = sample.points.values, sample.points.weights / data.lightest
    whole = Subset(values, weights, sampled=False, weighted=weighted)
    if sample.complete and whole.size <= size:
        return whole
    copies = np.bincount(evenly_spaced(weights, size), minlength=len(weights))
    return Subset(values[copies > 0], copies[copies > 0].astype(float), True, weighted)


def evenly_spaced(weights: Array, count: int) -> Array:
    """A systematic sample. Rows are in an order fixed by their values, so it needs no seed."""
    running = np.cumsum(weights)
    # An irrational phase keeps the marks off the edges between rows.
    rows: Array = running.searchsorted((np.arange(count) + 0.5**0.5) * (running[-1] / count))
    return rows
