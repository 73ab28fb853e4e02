"""Rounds of single-row moves and regrouping, on a growing share of a coded sample."""

from dataclasses import replace
from typing import NamedTuple, cast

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
_MENDED = 0.1  # of a cluster's WCSS; a change that gains so much may not be the last of its kind
_MOST_BLUR = 0.05  # of the WCSS; beyond it, bytes are too coarse for these clusters
_SEPARATED = 0.25  # of the spread around the middle; embeddings keep over half of theirs
_SURE_ROWS = 16  # expected in a sample; a smaller cluster could be left out by chance
_CHEAP_PASS = 2**21  # values; over so few, Lloyd's steps can run until no label changes
_COSTLY_PASS = 256  # columns; from here on, a pass over all rows takes as long as the search
_POLISH_TOL = 1e-4  # the first step takes up the sample's noise, and the rest gain less than this


class _Found(NamedTuple):
    clustering: Clustering
    n_iter: int  # rounds on the whole sample
    converged: bool


def search_wide(rows: Rows, k: int, given: Array | None, settings: Settings) -> Start | None:
    """None if the distinct rows are few after all, or if bytes cannot tell the clusters apart."""
    survey = survey_of(rows, salt := settings.salt("codes"), _PILOT)
    pilot = survey.pilot.values()
    width, origin = pilot.shape[1], pilot.mean(axis=0, dtype=float).astype(pilot.dtype)
    size, landmarks = PLANS[settings.effort].sample_rows(k, width), origin[None]
    for _ in range(2):
        chances = survey.chances(size, landmarks)
        sample = draw_codes(rows, salt, chances, origin)
        if not _suits(sample, width, k):
            return None
        found = _best_chain(sample, k, given, settings)
        wcss, masses = found.clustering.wcss, found.clustering.masses
        if not sample.blur < _MOST_BLUR * wcss:
            return None
        given = found.clustering.centers()[:, :width].astype(pilot.dtype)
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
        return replace(start, tol=_POLISH_TOL)
    return replace(start, n_iter=found.n_iter, converged=found.converged)


def _best_chain(sample: CodedSample, k: int, given: Array | None, settings: Settings) -> _Found:
    rng = np.random.default_rng(settings.salt("chains"))
    chains = (_chain(sample, k, given, settings, rng) for _ in range(settings.n_init or 1))
    return min(chains, key=lambda found: found.clustering.wcss)


def _chain(
    sample: CodedSample, k: int, given: Array | None, settings: Settings, rng: np.random.Generator
) -> _Found:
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
    for n_iter in range(1, settings.max_iter + 1):
        gain = _settle(clustering, len(sample), plan.candidates)
        gains = regroup(clustering, clustering.distances, 1.0)  # farthest rows find far groups
        mended = max(gains, default=0) > _MENDED * clustering.wcss / k
        if gain + sum(gains) <= worth_a_round * clustering.wcss and not mended:
            return _Found(clustering, n_iter, True)
    return _Found(clustering, settings.max_iter, False)


def _settle(clustering: Clustering, n_rows: int, n_candidates: int) -> float:
    candidates = clustering.candidates(n_rows, n_candidates)
    return sum(clustering.sweep(candidates) for _ in range(_SWEEPS))
