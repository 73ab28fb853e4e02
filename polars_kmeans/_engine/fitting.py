"""A whole fit: search small, polish large."""

from dataclasses import dataclass, field, replace

import numpy as np

from polars_kmeans._engine import effort, progress
from polars_kmeans._engine.blocks import Array
from polars_kmeans._engine.lloyd import Solution, best_of, lloyd
from polars_kmeans._engine.refit import faithful
from polars_kmeans._engine.sample import Sample, draw
from polars_kmeans._engine.seam import Passes, Rows, together
from polars_kmeans._engine.search import SAMPLE_TOL, Start, search
from polars_kmeans._engine.settings import Settings

_MEMORY_TOL, _STREAMING_TOL, _NEARLY_ZERO = 1e-7, 1e-3, 1e-30
_SHARED_K = 16


@dataclass
class Fitter:
    """Fits one table, for any k. Samples of it are drawn once."""

    rows: Rows
    n_rows: int
    width: int
    settings: Settings
    streaming: bool = False
    _samples: dict[int, Sample] = field(default_factory=dict)

    def sample(self, k: int = 1) -> Sample:
        """The large sample on which k clusters are found. Neighbouring ks share one."""
        k = max(_SHARED_K, 1 << (min(k, self.n_rows) - 1).bit_length())
        if (shared := self._samples.get(_SHARED_K)) and shared.complete:
            return shared
        if k not in self._samples:
            every_row = self.settings.algorithm == "hartigan"
            size = self.n_rows if every_row else effort.sample_rows(k, self.width)
            self._samples[k] = draw(self.rows, self.n_rows, size, k, self.settings)
        return self._samples[k]

    def fit(self, k: int, given: Array | None = None, keep_labels: bool = False) -> Solution:
        """The best k clusters found, starting from `given` centres if there are any."""
        return self._polish([self._starts(k, given)], keep_labels)[0]

    def fit_range(self, k_max: int) -> list[Solution]:
        """As `fit` for k = 1 to `k_max`, with a WCSS that never rises."""
        ks, solutions = range(1, k_max + 1), []
        if self.streaming:  # reading is the cost, so all fits share their passes
            solutions = self._polish([self._starts(k, None) for k in ks])
        for k in ks[len(solutions) :]:
            progress.advance("Fitting each k", k - 1, k_max)
            solutions.append(self.fit(k))
        for fewer, more in zip(solutions, ks[:-1], strict=False):
            if solutions[more].wcss > fewer.wcss:
                # A twin centre gets no rows, so it is moved to the farthest one.
                with_twin = Start(np.vstack([fewer.centers, fewer.centers[-1:]]))
                (solutions[more],) = self._polish([[with_twin]])
        return solutions

    def _starts(self, k: int, given: Array | None) -> list[Start]:
        if given is not None and self.settings.algorithm == "lloyd":
            return [Start(given)]
        starts = search(self.sample(k), k, given, self.settings)
        if given is not None and self.settings.refit:
            return [faithful(self.sample(k), given, starts[0], self.settings)]
        return starts

    def _polish(self, contests: list[list[Start]], keep_labels: bool = False) -> list[Solution]:
        runs = [self._finish(start, keep_labels) for starts in contests for start in starts]
        solutions = iter(together(self.rows, runs))
        return [best_of([next(solutions) for _ in starts]) for starts in contests]

    def _finish(self, start: Start, keep_labels: bool) -> Passes[Solution]:
        final = start.converged is not None
        settings = replace(self.settings, max_iter=0) if final else self.settings
        solution = yield from lloyd(start.centers, settings, self._tol(), keep_labels, start.wcss)
        if final:
            solution = replace(solution, n_iter=start.n_iter, converged=bool(start.converged))
        return replace(solution, sample_size=start.sample_size)

    def _tol(self) -> float:
        if self.settings.tol is not None or self.n_rows <= effort.LARGE_SAMPLE:
            # A stream may come in another order each pass, so its sums settle only to rounding.
            return self.settings.tol or _NEARLY_ZERO * self.streaming
        searched = self.settings.algorithm == "auto"
        return (_STREAMING_TOL if searched else SAMPLE_TOL) if self.streaming else _MEMORY_TOL
