"""The rows on which a costly score is computed."""

from typing import NamedTuple

import numpy as np

from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array
from polars_kmeans._prepare.prepare import PreparedData

_ENOUGH = 20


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


def by_label(positions: Array, labels: Array, size: int) -> tuple[Array, Array]:
    """About `size` rows in rising order, and how many rows each stands for.

    Each label gets its share, evenly spaced, and a small one gets enough rows to be seen.
    """
    if size >= len(labels):
        return np.arange(len(labels)), np.ones(len(labels))
    counts = np.bincount(labels)
    floor = max(min(_ENOUGH, size // (4 * int(np.count_nonzero(counts)))), 1)
    quotas = np.minimum(np.maximum(np.rint(counts * (size / len(labels))), floor), counts).astype(
        int
    )
    order = labels.astype(np.min_scalar_type(len(counts))).argsort(kind="stable")
    members = np.split(order, np.cumsum(counts)[:-1])

    def choose(label: int) -> Array:
        ranks = ((np.arange(quotas[label]) + 0.5) * (counts[label] / quotas[label])).astype(int)
        chosen: Array = members[label][positions[members[label]].argsort()[ranks]]
        return chosen

    rows = np.sort(np.concatenate(pool.run(choose, np.flatnonzero(counts).tolist())))
    return rows, counts[labels[rows]] / quotas[labels[rows]]
