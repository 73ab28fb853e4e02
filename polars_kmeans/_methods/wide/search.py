"""Rounds of single-row moves and regrouping, on a growing share of a coded sample."""

from dataclasses import replace

import numpy as np

from polars_kmeans._data import progress
from polars_kmeans._data.blocks import Array
from polars_kmeans._data.passes import Rows
from polars_kmeans._methods import coding
from polars_kmeans._methods.budget import is_wide
from polars_kmeans._methods.pruning import SAFE
from polars_kmeans._methods.sample import survey_of
from polars_kmeans._methods.settings import Settings
from polars_kmeans._methods.solution import Start
from polars_kmeans._methods.wide.clustering import Clustering
from polars_kmeans._methods.wide.coded_sample import CodedSample, draw_codes
from polars_kmeans._methods.wide.plan import PLANS
from polars_kmeans._methods.wide.regrouping import regroup

_PILOT = 64  # rows, which need only show where the middle is and how far rows lie from it
_PULL = 0.3  # of a seed's way from the middle; the rest is its own noise, which repels other rows
_SWEEPS = 2  # with one list of candidates, which is stale by then
_BOLDNESS = 1.5  # later sweeps win back about a third of a merger's cost
_MOST_LAST_ROUNDS = 30  # each can mend a third of the clusters, so this is only a safeguard
_MOST_BLUR = 0.05  # of the WCSS; beyond it, bytes are too coarse for these clusters
_SEPARATED = 0.25  # of the spread around the middle; embeddings keep over half of theirs
_CHEAP_PASS = 2**21  # values; over so few, Lloyd's steps can run until no label changes
_COSTLY_PASS = 256  # columns; from here on, a pass over all rows takes as long as the search
_POLISH_TOL = 1e-4  # the first step takes up the sample's noise, and the rest gain less than this


def search_wide(rows: Rows, k: int, given: Array | None, settings: Settings) -> Start | None:
    """None if the distinct rows are few after all, or if bytes cannot tell the clusters apart."""
    survey = survey_of(rows, salt := settings.salt("codes"), _PILOT)
    pilot = survey.pilot.values()
    width, origin = pilot.shape[1], pilot.mean(axis=0, dtype=float).astype(pilot.dtype)
    size, centers = PLANS[settings.effort].sample_rows(k, width), origin[None]
    for _ in range(2):
        chances = survey.chances(size, centers)
        sample = draw_codes(rows, salt, chances, origin)
        if not (len(sample) > k and is_wide(len(sample), width, k) and sample.extent < SAFE):
            return None
        best = _best_chain(sample, k, given, settings)
        if not sample.blur < _MOST_BLUR * best.wcss:
            return None
        given = centers = best.centers()[:, :width].astype(pilot.dtype)
        # Among clusters far apart, a small one is no farther from the middle than the rest.
        # It stands out only from their centres, so the sample is then drawn again.
        if sample.complete or best.wcss > _SEPARATED * chances.typical * sample.weights.sum():
            break
    return _start(centers, best, settings)


def _start(centers: Array, best: Clustering, settings: Settings) -> Start:
    """The centres, with as much polish to come as is worth its passes."""
    sample, width = best.sample, centers.shape[1]
    start = Start(centers, sample_size=None if sample.complete else len(sample), wcss=best.wcss)
    if settings.tol is not None or (sample.complete and len(sample) * width <= _CHEAP_PASS):
        return start
    if settings.effort == "thorough" or (settings.effort == "normal" and width < _COSTLY_PASS):
        return replace(start, tol=_POLISH_TOL)
    return replace(start, n_iter=_SWEEPS, converged=True)


def _best_chain(sample: CodedSample, k: int, given: Array | None, settings: Settings) -> Clustering:
    rng = np.random.default_rng(settings.salt("chains"))
    chains = (_chain(sample, k, given, settings, rng) for _ in range(settings.n_init or 1))
    return min(chains, key=lambda clustering: clustering.wcss)


def _chain(
    sample: CodedSample, k: int, given: Array | None, settings: Settings, rng: np.random.Generator
) -> Clustering:
    plan = PLANS[settings.effort]
    counts, worth_a_round = plan.schedule(k, len(sample), len(sample.origin))
    if given is None:
        start = _PULL * sample.decode(rng.choice(counts[0], k, replace=False))
    else:
        start = coding.padded(given) - sample.origin
    clustering = Clustering.around(start, sample, settings.spherical, counts[0])
    for done, count in enumerate(counts):
        progress.advance("Searching", done, len(counts) + 1)
        _settle(clustering, count, plan.candidates)
        odds = sample.weights[:count] * clustering.distances[:count]  # as in k-means++
        regroup(clustering, odds / rng.exponential(size=count), _BOLDNESS)
    for _ in range(_MOST_LAST_ROUNDS):
        gain = _settle(clustering, len(sample), plan.candidates)
        gain += regroup(clustering, clustering.distances, 1.0)  # farthest rows find far groups
        if gain <= worth_a_round * clustering.wcss:
            break
    return clustering


def _settle(clustering: Clustering, n_rows: int, n_candidates: int) -> float:
    candidates = clustering.candidates(n_rows, n_candidates)
    return sum(clustering.sweep(candidates) for _ in range(_SWEEPS))
