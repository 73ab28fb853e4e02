"""How hard to search. The budget follows the problem and never the clock.

A chain is one independent search: some starts, and then trials on the best. A trial moves one
centre elsewhere, and is kept if the WCSS falls. On a large table, a few contenders each search a
sample of their own. The first rung is a cheap attempt at that, which ends the search if they agree.
"""

from typing import NamedTuple

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._methods import assign
from polars_kmeans._methods.solution import Effort, Settings

LARGE_SAMPLE, FIRST_SAMPLE, SMALL_SAMPLE = 2**17, 2**13, 2**12
_WIDE = 64  # columns; from here on, single-row moves gain more than trials of relocation do
_WIDE_CENTERS = 1024  # values in all centres; with so many, those trials take several times as long
_WIDE_WORK = 2**20  # multiply-adds in a pass; with fewer, Python's share of a round is too great

_EFFORTS = {"quick": 0.25, "normal": 1.0, "thorough": 8.0}  # factors on the trials
_FEW_CLUSTERS = 12  # below this, starts find the clusters; among more, every start errs somewhere
_TWO_CHAINS = 17_000  # multiply-adds in a pass; fewer are done before a second thread would help
_FIRST_RUNG_K = 32  # among more clusters, some are always in doubt
_TINY_VALUES, _TINY_WIDTH = 800, 4  # so few values in so few columns have few local optima
_TINY_TRIALS = 150  # which reach the very best of those, in a millisecond or two
_ROW_COST = 4  # what else is done for a row takes as long as so many more columns


class SearchBudget(NamedTuple):
    """For each fit: starts, shared among independent chains, and each chain's trials per round."""

    chains: Array | int
    starts: Array
    trials: Array
    first_start: Array | int = 0  # a start's number seeds it
    on_sample: bool = False


def whole_rows(k: int | Array) -> Array:
    """Up to this many distinct rows, the search sees them all."""
    return np.asarray(np.maximum(3 * SMALL_SAMPLE, _rows_for_centers(k)))


def is_wide(n_rows: int | Array, width: int, k: int | Array) -> bool | Array:
    """Whether a table of so many distinct rows is searched as byte codes."""
    suits = ((width >= _WIDE) | (k * width >= _WIDE_CENTERS)) & (width <= assign.MOST_COLUMNS)
    return suits & (n_rows * width * k >= _WIDE_WORK)


def has_first_rung(n_rows: int, k: int, settings: Settings) -> bool:
    """Whether to search few rows first. On more rows, the search is a small part of the time."""
    usual = settings.effort != "thorough" and not settings.n_init and not settings.method.textbook
    return usual and k <= _FIRST_RUNG_K and 3 * FIRST_SAMPLE < n_rows <= 8 * LARGE_SAMPLE


def first_rung_rows(k: int) -> int:
    """The size of each contender's sample on the first rung."""
    return max(1024, 64 * k)


def subsample_rows(k: int, width: int) -> int:
    """On a larger table, the search sees samples of this size."""
    return max(min(SMALL_SAMPLE, 32 * SMALL_SAMPLE // width), int(_rows_for_centers(k)), 1024)


def sample_rows(k: int, width: int) -> int:
    """The size of the large sample, from which those are taken."""
    return max(
        min(LARGE_SAMPLE, 32 * LARGE_SAMPLE // width), 4 * max(SMALL_SAMPLE, subsample_rows(k, 1))
    )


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
    factor = _EFFORTS[settings.effort]
    tiny = (n_rows * width <= _TINY_VALUES) & (width <= _TINY_WIDTH) & (ks < _FEW_CLUSTERS)
    trials = np.where(tiny, _TINY_TRIALS, _trials_to_repair(ks, width))
    trials = np.minimum(trials, (ks - 1) ** 4 + ks - 1) * factor  # few centres have few places
    chains = np.where((ks > 6) | (n_rows * ks * (width + _ROW_COST) > _TWO_CHAINS), 2, 1)
    if given:
        starts = chains
    elif settings.n_init:
        starts = np.maximum(settings.n_init, chains)
    else:
        starts = chains * np.where(ks < _FEW_CLUSTERS, _starts(width, factor), 1)
    return SearchBudget(chains, starts.astype(np.int64), trials.astype(np.int64))


def sampled(k: int, width: int, settings: Settings) -> SearchBudget:
    """For the contenders of one round. Small gains on a sample are noise, so they stop sooner."""
    if k == 1:
        return separate(1, 1, 0)
    count = 4 if k < 100 and settings.effort != "quick" else 2
    starts = 2 if k < 50 else 1
    if settings.n_init:
        starts = -(-settings.n_init // count)
    trials = min(float(_trials_to_repair(np.array(k), width)), 4 * (k - 1)) + 8
    return separate(count, starts, int(trials * _EFFORTS[settings.effort]))._replace(on_sample=True)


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


def _rows_for_centers(k: int | Array) -> Array:
    return np.asarray(np.minimum(64 * k, 16 * k + 6000))


def _textbook(ks: Array, starts: int) -> SearchBudget:
    return SearchBudget(min(starts, 2), np.full(len(ks), starts), np.zeros_like(ks))


def _starts(width: int, factor: float) -> int:
    """For each chain. In many columns they end farther apart, and trials make up for less."""
    return int(np.clip(width / 4, 3, 6) * max(factor / 2, 1))


def _trials_to_repair(ks: Array, width: int) -> Array:
    """A few for each centre. In many columns a trial costs more, and finds less."""
    each = max(36 / (width + _ROW_COST), 0.5) * np.clip(ks / 30, 1, 3)
    trials: Array = (ks - 1) * each
    return trials


_FIRST_ROWS = 12  # for each centre; with fewer, the first round learns only noise
_VISIT_BYTES = 32  # bytes; a visit to a row takes as long as so many more
_MOST_SPARE_ROUNDS = 16  # more of them find next to nothing


class WideBudget(NamedTuple):
    """A centre that is the mean of n rows costs about 1 / n of the WCSS, so rows matter most."""

    rows: int  # in the sample, times the square root of k
    most_bytes: int  # in the sample
    rounds: int  # over which the share of the sample in use grows
    spare: int  # bytes that further rounds may visit, which only a small sample can afford
    candidates: int  # for each row
    worth_a_round: float  # of the WCSS; after a last round that gains so much, another follows

    def sample_rows(self, k: int, width: int) -> int:
        return max(min(int(self.rows * k**0.5), self.most_bytes // width), 2 * _FIRST_ROWS * k)

    def schedule(self, k: int, n_rows: int, width: int) -> tuple[list[int], float]:
        """The rows in use in each round before the last, and what the last must gain to go on."""
        spare = min(self.spare // (n_rows * (width + _VISIT_BYTES)), _MOST_SPARE_ROUNDS, k // 2)
        growing = np.geomspace(min(_FIRST_ROWS * k, n_rows), n_rows, self.rounds).round()[:-1]
        return [*map(int, growing), *[n_rows] * spare], self.worth_a_round / (1 + spare) ** 2


WIDE_BUDGETS: dict[Effort, WideBudget] = {
    "quick": WideBudget(1800, 2**26, rounds=3, spare=0, candidates=3, worth_a_round=0.05),
    "normal": WideBudget(
        4000, 3 * 2**26, rounds=5, spare=6 * 2**20, candidates=4, worth_a_round=0.005
    ),
    "thorough": WideBudget(40_000, 2**29, rounds=10, spare=2**26, candidates=6, worth_a_round=5e-4),
}
