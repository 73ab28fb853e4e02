"""The rows that the search sees, chosen by their values and not their order."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.sample import members

WEIGHT_BITS = 24  # weights become whole numbers, whose sums do not depend on their order
RESERVED = 0.25  # a share of the sample's size on top, for the clusters in equal parts


@dataclass(frozen=True)
class Sample:
    """Distinct rows in the order of their hashes. A row's weight includes that of its copies."""

    rows: Array
    hashes: Array
    labels: Array
    weights: Array

    @classmethod
    def whole(cls, values: pl.DataFrame, labels: Array, weights: Array) -> Self:
        keys = values.with_columns(label=labels).hash_rows().to_numpy()
        order = keys.argsort()
        keys, weights = keys[order], weights[order]
        starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
        whole = np.ceil(np.ldexp(weights, WEIGHT_BITS - np.frexp(weights.max())[1]))
        totals = np.add.reduceat(whole.astype(np.int64), starts).astype(float)
        return cls(order[starts], keys[starts], labels[order[starts]], totals)

    def thinned(self, size: int) -> "Sample":
        """A priority sample (Duffield, Lund and Thorup) of each cluster, with unbiased weights."""
        if len(self.rows) <= size:
            return self
        totals = np.bincount(self.labels, self.weights)
        quotas = np.ceil(size * (totals / totals.sum() + RESERVED / len(totals))).astype(int)
        priorities = self.weights / (self.hashes + 1.0) * 2.0**64
        by_label = (priorities[rows] for rows in members(self.labels, np.bincount(self.labels)))
        bars = np.array([*map(_first_left_out, by_label, quotas)])[self.labels]
        kept = np.flatnonzero(priorities > bars)
        weights = np.maximum(self.weights[kept], np.round(bars[kept]))
        return Sample(self.rows[kept], self.hashes[kept], self.labels[kept], weights)

    def renumbered(self) -> "Sample":
        """The same rows, as those of a table that holds just them."""
        return Sample(np.arange(len(self.rows)), self.hashes, self.labels, self.weights)


def _first_left_out(priorities: Array, quota: int) -> float:
    return np.partition(priorities, -quota - 1)[-quota - 1] if len(priorities) > quota else 0.0
