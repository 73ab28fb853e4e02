"""Escape local optima by splitting clusters that hold two, and merging pairs that are one."""

from collections.abc import Iterator

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._methods import coding
from polars_kmeans._methods.wide.clustering import Clustering, Lumps, discounts_for, shortlist

_SPLIT_SWEEPS = 3  # two find most of a split's gain, and more than three add nothing
_NEIGHBOURS = 6  # among which a cluster's cheapest merger is sought


def regroup(clustering: Clustering, appeal: Array, boldness: float) -> list[float]:
    """Trade mergers for splits that gain at least 1 / `boldness` of their cost.

    The first rows have an `appeal`, and in each cluster the row with the most seeds the split.
    Returns what each change takes off the WCSS.
    """
    k, halves = len(clustering.masses), _halves(clustering, appeal)
    wholes, parts = clustering.lumps(), halves.lumps()
    firsts, seconds = parts.take(slice(k)), parts.take(slice(k, None))
    gains, (mates, costs) = firsts.merging(seconds), _cheapest_mergers(wholes)
    shedding = np.array([half.merging(wholes.take(mates)) for half in (firsts, seconds)])
    homes, busy, made = np.tile(np.arange(k, dtype=np.int32), 2), np.zeros(k, bool), []
    for split, freed in _trades(gains * boldness, costs, mates, busy):
        _absorb(clustering, mates[freed], clustering, freed)
        _become(clustering, split, halves, split)
        _become(clustering, freed, halves, split + k)
        homes[[freed, freed + k, split + k]] = mates[freed], mates[freed], freed
        made.append(gains[split] - costs[freed])
    for c in _shedders(gains - shedding.min(axis=0), mates, busy):
        shed, kept = (c, c + k) if shedding[0, c] < shedding[1, c] else (c + k, c)
        _absorb(clustering, mates[c], halves, shed)
        _become(clustering, c, halves, kept)
        homes[shed] = mates[c]
        made.append(gains[c] - shedding[:, c].min())
    clustering.labels[: len(appeal)] = homes[halves.labels[: len(appeal)]]
    return made


def _absorb(clustering: Clustering, c: int, source: Clustering, other: int) -> None:
    clustering.masses[c] += source.masses[other]
    share = source.masses[other] / (clustering.masses[c] or 1)
    clustering.means[c] += (source.means[other] - clustering.means[c]) * share


def _become(clustering: Clustering, c: int, source: Clustering, other: int) -> None:
    clustering.means[c], clustering.masses[c] = source.means[other], source.masses[other]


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


def _cheapest_mergers(lumps: Lumps) -> tuple[Array, Array]:
    """Each cluster's best mate, and the cost."""
    (points, masses, _), own = lumps, np.arange(len(lumps.masses))
    codes = coding.center_codes(points, np.zeros_like(points[0]))
    near = shortlist(codes, len(own), points, discounts_for(masses, masses.mean()), _NEIGHBOURS).T
    costs = np.array([lumps.merging(lumps.take(mates)) for mates in near])
    costs[near == own] = np.inf
    return near[costs.argmin(axis=0), own], costs.min(axis=0)


def _shedders(gains: Array, mates: Array, busy: Array) -> Iterator[int]:
    """Clusters that gain by giving one half to their mate, which no trade can bring about.

    A far group is often lodged in the very cluster that could be merged away.
    """
    for c in np.flatnonzero(gains > 0).tolist():
        if c != mates[c] and not busy[c] and not busy[mates[c]]:
            busy[[c, mates[c]]] = True
            yield c


def _trades(gains: Array, costs: Array, mates: Array, busy: Array) -> Iterator[tuple[int, int]]:
    """The best splits, each with a cluster to merge away. No cluster takes part twice."""
    mergers = (c for c in costs.argsort(kind="stable") if not busy[c] and not busy[mates[c]])
    for split in (c for c in (-gains).argsort(kind="stable") if not busy[c]):
        busy[split] = True
        freed = next(mergers, None)
        if freed is None or costs[freed] >= gains[split]:
            busy[split] = False
            return
        busy[[freed, mates[freed]]] = True
        yield split, freed
