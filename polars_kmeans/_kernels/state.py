"""What the steps of a small fit pass among themselves."""

from typing import NamedTuple

from .compiler import Array, inline, step
from .lloyd import UNASSIGNED
from .vector import store, zeros


class Fit(NamedTuple):
    """Rows, and a clustering of them."""

    tiles: Array
    weights: Array
    centers: Array
    totals: Array
    labels: Array


class Work(NamedTuple):
    """One thread's settings and scratch space."""

    spherical: bool
    max_iter: int
    stop: Array  # a flag that another thread raises on Ctrl-C
    stream: Array  # the state of the random numbers
    distances: Array  # from each row to its centre, squared
    cumulative: Array  # the chance of being drawn, summed up to each tile
    to_centers: Array  # from one tile to every centre, squared
    cluster_wcss: Array
    per_cluster: Array  # for any step to use while it runs


@inline
def cut(fit: Fit, first: int, last: int, k: int) -> Fit:
    """Some tiles, with room for k clusters."""
    tiles, weights, centers, totals, labels = fit
    return Fit(
        tiles[first:last], weights[first:last], centers[:k], totals[:k], labels[: last - first]
    )


@step
def unassign(labels: Array, totals: Array) -> None:
    """Take every row out of its cluster."""
    for t in range(len(labels)):
        store(labels, t, zeros(labels) | UNASSIGNED)
    for c in range(len(totals)):
        for j in range(totals.shape[1]):
            totals[c, j] = 0.0


@step
def copy_line(source: Array, a: int, target: Array, b: int) -> None:
    """`target[b] = source[a]`, which Numba takes a second to compile."""
    for j in range(source.shape[1]):
        target[b, j] = source[a, j]
