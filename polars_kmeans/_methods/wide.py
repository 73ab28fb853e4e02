"""The search for wide rows, such as embeddings.

Rounds of single-row moves and regrouping run on a growing share of a sample of int8 codes.
Regrouping escapes local optima: it splits clusters that hold two, and merges pairs that are one.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from polars_kmeans._data import progress
from polars_kmeans._data.blocks import Array
from polars_kmeans._data.passes import Rows
from polars_kmeans._methods import assign
from polars_kmeans._methods.assign import SAFE
from polars_kmeans._methods.budget import WIDE_BUDGETS, is_wide
from polars_kmeans._methods.coded import (
    CodedClustering,
    CodedSample,
    WeightedCenters,
    discounts_for,
    draw_codes,
    shortlist,
)
from polars_kmeans._methods.coreset import sketch_of
from polars_kmeans._methods.solution import Settings, Start

_SPLIT_SWEEPS = 3  # two find most of a split's gain, and more than three add nothing
_NEIGHBOURS = 6  # among which a cluster's cheapest merger is sought
_UNIFORM_ROWS = 64  # rows, which need only show where the middle is and how far rows lie from it
_SHRINK = 0.3  # of a seed's way from the middle; the rest is its own noise, which repels other rows
_SWEEPS = 2  # with one list of candidates, which is stale by then
_SPLIT_FACTOR = 1.5  # later sweeps win back about a third of a merger's cost
_MENDED = 0.1  # of a cluster's WCSS; a change that gains so much may not be the last of its kind
_MOST_ROUNDING = 0.05  # of the WCSS; beyond it, bytes are too coarse for these clusters
_SEPARATED = 0.25  # of the spread around the middle; embeddings keep over half of theirs
_SURE_ROWS = 16  # expected in a sample; a smaller cluster could be left out by chance
_CHEAP_PASS = 2**21  # values; over so few, Lloyd's steps can run until no label changes
_COSTLY_PASS = 256  # columns; from here on, a pass over all rows takes as long as the search
POLISH_TOL = 1e-4  # the first step takes up the sample's noise, and the rest gain less than this


class _Found(NamedTuple):
    clustering: CodedClustering
    n_iter: int  # rounds on the whole sample
    converged: bool


def search_wide(rows: Rows, k: int, given: Array | None, settings: Settings) -> Start | None:
    """None if the distinct rows are few after all, or if bytes cannot tell the clusters apart."""
    sketch = sketch_of(rows, salt := settings.salt("codes"), _UNIFORM_ROWS)
    uniform = sketch.uniform.values()
    width, origin = uniform.shape[1], uniform.mean(axis=0, dtype=float).astype(uniform.dtype)
    size, landmarks = WIDE_BUDGETS[settings.effort].sample_rows(k, width), origin[None]
    for _ in range(2):
        chances = sketch.chances(size, landmarks)
        sample = draw_codes(rows, salt, chances, origin)
        if not _suits(sample, width, k):
            return None
        found = _best_chain(sample, k, given, settings)
        wcss, masses = found.clustering.wcss, found.clustering.masses
        if not sample.rounding_error < _MOST_ROUNDING * wcss:
            return None
        given = found.clustering.centers()[:, :width].astype(origin.dtype)
        if sample.complete or wcss > _SEPARATED * chances.typical * masses.sum():
            break
        # Among clusters far apart, a small one is no farther from the middle than the rest.
        # It stands out only from the centres of large ones, so the sample is drawn again.
        landmarks = given[masses * size >= _SURE_ROWS * masses.sum()]
    return _start(cast(Array, given), found, settings)


def _suits(sample: CodedSample, width: int, k: int) -> bool:
    many = len(sample) > k and (not sample.complete or is_wide(len(sample), width, k))
    return bool(many and sample.extent < SAFE)


def _start(centers: Array, found: _Found, settings: Settings) -> Start:
    """The centres, with as much polish to come as is worth its passes."""
    sample, width = found.clustering.sample, centers.shape[1]
    size = None if sample.complete else len(sample)
    start = Start(centers, sample_size=size, wcss=found.clustering.wcss)
    if settings.tol is not None or (sample.complete and len(sample) * width <= _CHEAP_PASS):
        return start
    if settings.effort == "thorough" or (settings.effort == "normal" and width < _COSTLY_PASS):
        return replace(start, tol=POLISH_TOL)
    return replace(start, n_iter=found.n_iter, converged=found.converged)


def _best_chain(sample: CodedSample, k: int, given: Array | None, settings: Settings) -> _Found:
    rng = np.random.default_rng(settings.salt("chains"))
    chains = (_chain(sample, k, given, settings, rng) for _ in range(settings.n_init or 1))
    return min(chains, key=lambda found: found.clustering.wcss)


def _chain(
    sample: CodedSample, k: int, given: Array | None, settings: Settings, rng: np.random.Generator
) -> _Found:
    plan = WIDE_BUDGETS[settings.effort]
    counts, worth_a_round = plan.schedule(k, len(sample), len(sample.origin))
    if given is None:
        start = _SHRINK * sample.decode(rng.choice(counts[0], k, replace=False))
    else:
        start = assign.padded_rows(given) - sample.origin
    clustering = CodedClustering.around(start, sample, settings.spherical, counts[0])
    for done, count in enumerate(counts):
        progress.advance("Searching", done, len(counts) + 1)
        _settle(clustering, count, plan.candidates)
        odds = sample.weights[:count] * clustering.distances[:count]  # as in k-means++
        regroup(clustering, odds / rng.exponential(size=count), _SPLIT_FACTOR)
    for n_iter in range(1, settings.max_iter + 1):
        gain = _settle(clustering, len(sample), plan.candidates)
        gains = regroup(clustering, clustering.distances, 1.0)  # farthest rows find far groups
        mended = max(gains, default=0) > _MENDED * clustering.wcss / k
        if gain + sum(gains) <= worth_a_round * clustering.wcss and not mended:
            return _Found(clustering, n_iter, True)
    return _Found(clustering, settings.max_iter, False)


def _settle(clustering: CodedClustering, n_rows: int, n_candidates: int) -> float:
    candidates = clustering.candidates(n_rows, n_candidates)
    return sum(clustering.sweep(candidates) for _ in range(_SWEEPS))


def regroup(clustering: CodedClustering, priorities: Array, factor: float) -> list[float]:
    """Trade mergers for splits that gain at least 1 / `factor` of their cost.

    The first rows have `priorities`, and in each cluster the highest seeds the split.
    Returns what each change takes off the WCSS.
    """
    k, halves = len(clustering.masses), _halves(clustering, priorities)
    wholes, parts = clustering.weighted_centers(), halves.weighted_centers()
    firsts, seconds = parts.take(slice(k)), parts.take(slice(k, None))
    gains, (mates, costs) = firsts.merging(seconds), _cheapest_mergers(wholes)
    shedding = np.array([half.merging(wholes.take(mates)) for half in (firsts, seconds)])
    homes, busy, made = np.tile(np.arange(k, dtype=np.int32), 2), np.zeros(k, bool), []
    for split, freed in _trades(gains * factor, costs, mates, busy):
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
    clustering.labels[: len(priorities)] = homes[halves.labels[: len(priorities)]]
    return made


def _absorb(clustering: CodedClustering, c: int, source: CodedClustering, other: int) -> None:
    clustering.masses[c] += source.masses[other]
    share = source.masses[other] / (clustering.masses[c] or 1)
    clustering.means[c] += (source.means[other] - clustering.means[c]) * share


def _become(clustering: CodedClustering, c: int, source: CodedClustering, other: int) -> None:
    clustering.means[c], clustering.masses[c] = source.means[other], source.masses[other]


def _halves(clustering: CodedClustering, priorities: Array) -> CodedClustering:
    """Every cluster split in two, by the same sweeps with just its halves as candidates."""
    k, labels = len(clustering.masses), clustering.labels[: len(priorities)]
    most, seeds = np.zeros(k), np.full(k, -1)
    np.maximum.at(most, labels, priorities)
    leading = np.flatnonzero(priorities == most[labels])
    seeds[labels[leading]] = leading
    halves, seeds = clustering.doubled(), seeds[seeds >= 0]
    halves.sweep(labels[seeds, None] + k, seeds)  # an empty cluster costs nothing to join
    both = np.column_stack([labels, labels + k])
    for _ in range(_SPLIT_SWEEPS):
        halves.sweep(both)
    return halves


def _cheapest_mergers(centers: WeightedCenters) -> tuple[Array, Array]:
    """Each cluster's best mate, and the cost."""
    (points, masses, _), own = centers, np.arange(len(centers.masses))
    codes = assign.center_codes(points, np.zeros_like(points[0]))
    near = shortlist(codes, len(own), points, discounts_for(masses, masses.mean()), _NEIGHBOURS).T
    costs = np.array([centers.merging(centers.take(mates)) for mates in near])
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
