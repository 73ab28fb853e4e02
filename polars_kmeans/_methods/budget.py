"""How hard to search. The budget follows the problem and never the clock."""

from typing import NamedTuple

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array
from polars_kmeans._methods.settings import Settings

LARGE_SAMPLE, SMALL_SAMPLE = 2**17, 2**12
_ROUND_WORK = 150_000  # values that one cluster's trials may copy in a round


class SearchBudget(NamedTuple):
    """For each fit: starts, shared among independent chains, and each chain's trials per round."""

    chains: int
    starts: Array
    trials: Array
    first_start: Array | int = 0  # a start's number seeds it


def whole_rows(k: int) -> int:
    """Up to this many distinct rows, the search sees them all."""
    return max(SMALL_SAMPLE, thinned_rows(k, 1))


def thinned_rows(k: int, width: int) -> int:
    """Otherwise it sees samples of this size."""
    return max(min(SMALL_SAMPLE, 32 * SMALL_SAMPLE // width), min(64 * k, 16 * k + 6000), 1024)


def sample_rows(k: int, width: int) -> int:
    """The size of the large sample, from which those are taken."""
    return max(min(LARGE_SAMPLE, 32 * LARGE_SAMPLE // width), 4 * whole_rows(k))


def rounds(n_distinct: float) -> int:
    """How often contenders that disagree are followed by more. A large table is worth it."""
    return int(min(1 + n_distinct / 400_000, 6))


def textbook_starts(n_rows: float, settings: Settings) -> int:
    """The starts for "lloyd" and "hartigan"."""
    return settings.n_init or (10 if n_rows < 100_000 else 1)


def full(ks: Array, n_rows: Array, width: int, settings: Settings, given: bool) -> SearchBudget:
    """For tables that the search sees whole."""
    if settings.method.textbook:
        return _textbook(ks, 1 if given else textbook_starts(n_rows.max(), settings))
    # Starts find a few clusters. Among many, every start errs somewhere, and relocation is better.
    starts = 2 if given else settings.n_init or np.minimum(np.minimum(2 * ks, 8), 200 // ks)
    return SearchBudget(2, np.maximum(starts, 2) * np.ones_like(ks), _trials(ks, n_rows, width))


def sampled(k: int, n_rows: int, width: int, settings: Settings) -> SearchBudget:
    """For the contenders of one round. Small gains on a sample are noise, so they stop sooner."""
    count = 1 if k == 1 else 4 if k < 100 else 2
    starts = -(-settings.n_init // count) if settings.n_init else 1 + (k < 50)
    trials = min(int(_trials(np.array(k), n_rows, width)), 4 * (k - 1)) + 8 * (k > 1)
    return separate(count, starts, trials)


def separate(count: int, starts: int, trials: int) -> SearchBudget:
    """For fits of one problem that are to differ."""
    return SearchBudget(
        1, np.full(count, starts), np.full(count, trials), np.arange(count) * starts
    )


def light(ks: Array, settings: Settings) -> SearchBudget:
    """For fits that are averaged by the hundred."""
    if settings.method.textbook:
        return _textbook(ks, textbook_starts(0, settings))
    starts = np.where(ks > 1, settings.n_init or 4, 1)
    return SearchBudget(1, starts, np.maximum(2 + ks // 2 - starts, 0))


def _textbook(ks: Array, starts: int) -> SearchBudget:
    return SearchBudget(min(starts, 2), np.full(len(ks), starts), np.zeros_like(ks))


def _trials(ks: Array, n_rows: Array | int, width: int) -> Array:
    """More where there are more ways to place the centres, and where each trial is cheap."""
    region = n_rows * np.minimum(kernels.region.MOST_CLUSTERS / ks, 1) * (width + 4)
    affordable = np.maximum(np.minimum(_ROUND_WORK / region, np.minimum(1200 / ks, 64)), 2.5)
    trials: Array = ((ks - 1) * np.minimum((ks - 1) ** 2 + 1, affordable)).astype(np.int64)
    return trials
