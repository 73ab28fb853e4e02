"""Sampling rows by label: by their values and not their order, and sparing small clusters."""

import numpy as np

from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array

_ENOUGH = 20  # rows that show a small cluster's place and spread
_SPARED = 0.25  # the most of a sample that is given to small clusters beyond their share


def by_label(positions: Array, labels: Array, size: int) -> tuple[Array, Array]:
    """About `size` rows in rising order, and how many rows each stands for.

    Each label gets its share, evenly spaced by position, and a small one gets enough to be seen.
    """
    if size >= len(labels):
        return np.arange(len(labels)), np.ones(len(labels))
    counts = np.bincount(labels)
    least = np.clip(int(_SPARED * size / np.count_nonzero(counts)), 1, _ENOUGH)
    quotas = np.rint(counts * (size / len(labels))).astype(int).clip(least, counts)
    rows = members(labels, counts)

    def choose(label: int) -> Array:
        ranks = ((np.arange(quotas[label]) + 0.5) * (counts[label] / quotas[label])).astype(int)
        chosen: Array = rows[label][positions[rows[label]].argsort()[ranks]]
        return chosen

    chosen = np.sort(np.concatenate(pool.run(choose, np.flatnonzero(counts).tolist())))
    return chosen, counts[labels[chosen]] / quotas[labels[chosen]]


def members(labels: Array, counts: Array) -> list[Array]:
    """The rows of each label, given how many they are."""
    order = labels.astype(np.min_scalar_type(len(counts))).argsort(kind="stable")  # a radix sort
    return np.split(order, np.cumsum(counts)[:-1])
