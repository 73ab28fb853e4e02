"""The best centres for one table: search small, polish large."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from polars_kmeans._data import progress
from polars_kmeans._data.blocks import Array
from polars_kmeans._data.passes import Passes, Rows, run_passes
from polars_kmeans._methods import budget
from polars_kmeans._methods.coreset import Coreset, draw
from polars_kmeans._methods.lloyd import Descent, lloyd
from polars_kmeans._methods.search import (
    SAMPLE_TOL,
    on_all_rows,
    refit,
    search,
    search_briefly,
    seeds,
)
from polars_kmeans._methods.solution import Method, Settings, Solution, Start, best_of, too_few_rows
from polars_kmeans._methods.trimmed import fit_trimmed
from polars_kmeans._methods.wide import search_wide

Algorithm = Literal["auto", "lloyd", "hartigan"]

METHODS: dict[Algorithm, Method] = {
    "auto": Method(lloyd=True, hartigan=True),
    "lloyd": Method(lloyd=True, hartigan=False),
    "hartigan": Method(lloyd=False, hartigan=True),
}

_MEMORY_TOL = 1e-7  # on a large table, the last few rows to move take dozens of passes
_STREAMING_TOL = 1e-3  # each pass reads the source again
_NEARLY_ZERO = 1e-30  # a stream may come in another order, so its sums settle only to rounding
_SHARED_K = 16  # every k up to this uses one sample, so `choose_k` draws it once


@dataclass
class Solver:
    """Fits one table, for any k. Samples of it are drawn once."""

    rows: Rows
    n_rows: int
    width: int
    settings: Settings
    streaming: bool = False
    incomplete: bool = False  # the search sees stand-ins for missing cells, and so is not final
    _samples: dict[int, Coreset] = field(default_factory=dict)
    _found: dict[int, Solution] = field(default_factory=dict)  # by `fit_each`

    def sample(self, k: int = 1) -> Coreset:
        """The large sample on which k clusters are found. Neighbouring ks share one."""
        k = max(_SHARED_K, 1 << (min(k, self.n_rows) - 1).bit_length())
        if (shared := self._samples.get(_SHARED_K)) and shared.complete:
            return shared
        if k not in self._samples:
            polished = self.settings.method.lloyd  # or else the sample must be all the rows
            size = budget.sample_rows(k, self.width) if polished else self.n_rows
            self._samples[k] = draw(self.rows, self.n_rows, size, k, self.settings)
        return self._samples[k]

    def fit(self, k: int, given: Array | None = None, keep_labels: bool = False) -> Solution:
        """The best k clusters found, starting from `given` centres if there are any."""
        if given is None and k in self._found:
            return self._found[k]
        if self.settings.trim:
            return fit_trimmed(self.rows, self.sample(k), k, given, self.settings, self.incomplete)
        return self._polish([self._starts(k, given)], keep_labels)[0]

    def fit_each(self, ks: list[int]) -> list[Solution]:
        """As `fit` for each of these rising ks, with a WCSS that never rises."""
        solutions = []
        if self.streaming and not self.settings.trim:  # all fits share their passes
            solutions = self._polish([self._starts(k, None) for k in ks])
        for k in ks[len(solutions) :]:
            progress.advance("Fitting each k", len(solutions), len(ks))
            solutions.append(self.fit(k))
        for i, k in enumerate(ks[1:], 1):
            fewer = solutions[i - 1]
            if solutions[i].wcss > fewer.wcss and not self.settings.trim:
                # A twin centre gets no rows, so it is moved to the farthest one.
                twins = fewer.centers[-1:].repeat(k - len(fewer.centers), axis=0)
                (solutions[i],) = self._polish([[Start(np.vstack([fewer.centers, twins]))]])
        self._found = dict(zip(ks, solutions, strict=True))
        return solutions

    def _starts(self, k: int, given: Array | None) -> list[Start]:
        settings, method = self.settings, self.settings.method
        if given is not None and not method.hartigan:
            return [Start(given)]  # Lloyd's steps from there need no sample
        wide = not method.textbook and budget.is_wide(self.n_rows, self.width, k)
        start = search_wide(self.rows, k, given, settings) if wide else None
        if not start and given is None and budget.has_first_rung(self.n_rows, k, settings):
            start = None if self.incomplete else self._first_rung(k)
        starts = [start] if start else self._on_sample(k, given)
        if given is not None and settings.refit:
            return [refit(self.sample(k), given, starts[0], settings)]
        return starts

    def _first_rung(self, k: int) -> Start | None:
        """Search a small sample first. None says that its fits disagree, and more rows are needed.

        A stream is not read again for this. If its coreset holds all rows, that is fitted instead.
        """
        if not self.streaming:
            few = self._first_sample
            return None if few.complete else search_briefly(few, k, self.settings)
        if not (sample := self.sample(k)).complete:
            return None
        found = replace(self, rows=sample.rows, streaming=False).fit(k)
        return Start(
            found.centers, int(found.n_iter), bool(found.converged), int(found.sample_size)
        )

    @cached_property
    def _first_sample(self) -> Coreset:
        """The first rung's coreset. If the table has no more distinct rows, it serves for all."""
        few = draw(self.rows, self.n_rows, budget.FIRST_SAMPLE, _SHARED_K, self.settings)
        return self._samples.setdefault(_SHARED_K, few) if few.complete else few

    def _on_sample(self, k: int, given: Array | None) -> list[Start]:
        if len(sample := self.sample(k)) < k:
            raise too_few_rows(k, len(sample))
        small = sample.complete and len(sample) <= budget.whole_rows(k)
        # Incomplete rows tie, and so need the centres in the order that a group would get them.
        if small and len(sample) == k and given is None and not self.incomplete:
            return [Start(sample.points.values, 1, True)]
        if small or not self.settings.method.lloyd:
            return on_all_rows(sample, k, given, self.settings)
        if self.settings.method.textbook:
            return seeds(sample, k, self.settings)
        return search(sample, k, given, self.settings)

    def _polish(self, contests: list[list[Start]], keep_labels: bool = False) -> list[Solution]:
        runs = [self._finish(start, keep_labels) for starts in contests for start in starts]
        solutions = iter(run_passes(self.rows, runs))
        return [best_of([next(solutions) for _ in starts]) for starts in contests]

    def _finish(self, start: Start, keep_labels: bool) -> Passes[Solution]:
        final = start.converged is not None and not self.incomplete
        settings = replace(self.settings, max_iter=0) if final else self.settings
        descent = Descent(start.centers, settings, self._tol(start), start.wcss, keep_labels)
        solution = yield from lloyd(descent)
        if final:
            solution = replace(solution, n_iter=start.n_iter, converged=bool(start.converged))
        return replace(solution, sample_size=start.sample_size or 0)

    def _tol(self, start: Start) -> float:
        tol = self.settings.tol
        if tol is None and start.tol:
            tol = max(start.tol, _STREAMING_TOL) if self.streaming else start.tol
        elif tol is None and self.n_rows > budget.LARGE_SAMPLE:
            on_a_stream = SAMPLE_TOL if self.settings.method.textbook else _STREAMING_TOL
            tol = on_a_stream if self.streaming else _MEMORY_TOL
        return tol or (_NEARLY_ZERO if self.streaming else 0.0)
