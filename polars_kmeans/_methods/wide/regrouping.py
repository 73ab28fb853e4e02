"""Escape local optima by splitting clusters that hold two, and merging pairs that are one."""

from collections.abc import Iterator

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._methods import coding
from polars_kmeans._methods.wide.clustering import Clustering, discounts_for, shortlist

_SPLIT_SWEEPS = 3  # two find most of a split's gain, and more than three add nothing
_NEIGHBOURS = 6  # among which a cluster's cheapest merger is sought


def regroup(clustering: Clustering, appeal: Array, boldness: float) -> float:
    """Trade mergers for splits that gain at least 1 / `boldness` of their cost. Returns the gain.

    The first rows have an `appeal`, and in each cluster the row with the most seeds the split.
    """
    means, masses, k = clustering.means, clustering.masses, len(clustering.masses)
    halves = _halves(clustering, appeal)
    gains = _ward(*halves.as_points(), np.arange(k) + k, clustering.spherical)
    mates, costs = _cheapest_mergers(clustering)
    homes, gain = np.tile(np.arange(k, dtype=np.int32), 2), 0.0
    for split, freed in _trades(gains * boldness, costs, mates):
        mate = mates[freed]
        masses[mate] += masses[freed]
        means[mate] += (means[freed] - means[mate]) * (masses[freed] / (masses[mate] or 1))
        for home, half in (split, split), (freed, split + k):
            means[home], masses[home] = halves.means[half], halves.masses[half]
        homes[[freed, freed + k, split + k]] = mate, mate, freed
        gain += gains[split] - costs[freed]
    clustering.labels[: len(appeal)] = homes[halves.labels[: len(appeal)]]
    return gain


def _halves(clustering: Clustering, appeal: Array) -> Clustering:
    """Every cluster split in two, by the same sweeps with just its halves as candidates."""
    k, labels = len(clustering.masses), clustering.labels[: len(appeal)]
    most, seeds = np.zeros(k), np.full(k, -1)
    np.maximum.at(most, labels, appeal)
    leading = np.flatnonzero(appeal == most[labels])
    seeds[labels[leading]] = leading
    halves, seeded = clustering.doubled(), labels[:, None].copy()
    seeded[seeds[seeds >= 0]] += k  # an empty cluster costs nothing to join
    halves.sweep(seeded)
    both = np.column_stack([labels, labels + k])
    for _ in range(_SPLIT_SWEEPS):
        halves.sweep(both)
    return halves


def _ward(points: Array, masses: Array, mates: Array, spherical: bool) -> Array:
    """What merging each of the first clusters with its mate adds to the WCSS."""
    gaps, own, other = points[: len(mates)] - points[mates], masses[: len(mates)], masses[mates]
    spread, both = own * other * np.einsum("cj,cj->c", gaps, gaps), own + other
    if spherical:
        both = (both + np.sqrt(np.maximum(both**2 - spread, 0))) / 2
    costs: Array = spread / np.where(both > 0, both, 1)
    return costs


def _cheapest_mergers(clustering: Clustering) -> tuple[Array, Array]:
    """Each cluster's best mate, and the cost."""
    (points, masses), own = clustering.as_points(), np.arange(len(clustering.masses))
    codes = coding.center_codes(points, np.zeros_like(points[0]))
    near = shortlist(codes, len(own), points, discounts_for(masses, masses.mean()), _NEIGHBOURS).T
    costs = np.array([_ward(points, masses, mates, clustering.spherical) for mates in near])
    costs[near == own] = np.inf
    return near[costs.argmin(axis=0), own], costs.min(axis=0)


def _trades(gains: Array, costs: Array, mates: Array) -> Iterator[tuple[int, int]]:
    """The best splits, each with a cluster to merge away. No cluster takes part twice."""
    busy = np.zeros(len(gains), bool)
    mergers = (c for c in costs.argsort(kind="stable") if not busy[c] and not busy[mates[c]])
    for split in (c for c in (-gains).argsort(kind="stable") if not busy[c]):
        busy[split] = True
        freed = next(mergers, None)
        if freed is None or costs[freed] >= gains[split]:
            return
        busy[[freed, mates[freed]]] = True
        yield split, freed
