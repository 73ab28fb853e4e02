"""The steps of one run of Lloyd's algorithm, as passes over the rows."""

from collections.abc import Callable
from functools import partial
from uuid import uuid4

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import Passes
from polars_kmeans._methods.assignment import Steps, add_tallies, keep_farthest
from polars_kmeans._methods.pruning import Centers
from polars_kmeans._methods.settings import Settings
from polars_kmeans._methods.solution import Tally, too_few_rows

PLAIN_STEPS = 20  # without momentum if cells are missing, as groups take them all at once


class Descent:
    """Centres on their way down. With a `tol`, they keep track of their WCSS."""

    def __init__(self, start: Array, settings: Settings, wcss: float, tol: float) -> None:
        self._tol, self._n_updates = tol, 0
        self.centers, self.wcss, self._settings, self._run = start, wcss, settings, uuid4().hex
        self._ahead = start  # the centres to assign by
        self._streak = 0  # of updates that went the same way
        self._energy: float | None = None  # the WCSS is this constant less what centres explain

    def assign(self) -> Passes[Tally]:
        """The clusters' totals."""
        measured = self._tol > 0 and not self.wcss and self._energy is None
        self._ahead, tally = yield from self._pass(
            self._ahead, partial(Steps.assign, measured=measured)
        )
        if measured:
            self._energy = float(tally.wcss.sum()) + _explained(self._ahead, tally)
        if self._energy is not None:
            self.wcss = max(self._energy - _explained(self._ahead, tally), 0.0)
        return tally

    def update(self, tally: Tally) -> float:
        """Move the centres, and return what that takes off the WCSS."""
        previous, self.centers = self.centers, self._ahead.copy()
        gain = tally.update(self.centers, self._settings.spherical)
        self._n_updates += 1
        early = self._n_updates <= PLAIN_STEPS and tally.absent.any()
        plain = self._settings.method.textbook or early
        self._ahead = self.centers if plain else self._look_ahead(previous)
        return gain

    def finish(self, keep_labels: bool) -> Passes[Tally]:
        """Label the rows by the final centres."""
        step = partial(Steps.finish, keep_labels=keep_labels)
        self.centers, tally = yield from self._pass(self.centers, step)
        return tally

    def _look_ahead(self, previous: Array) -> Array:
        """Nesterov's momentum: on a long, flat slope, assign by where the centres are heading."""
        heading = self.centers - previous
        overshot = np.einsum("cj,cj->", self.centers - self._ahead, heading) <= 0
        self._streak = 0 if overshot else self._streak + 1
        ahead: Array = self.centers + max(self._streak - 1, 0) / (self._streak + 2) * heading
        return ahead

    def _pass(
        self, centers: Array, step: Callable[[Steps, Block], Tally]
    ) -> Passes[tuple[Array, Tally]]:
        """Make a pass, and repeat it with empty clusters refilled until none is left."""
        while True:
            steps = Steps(self._run, Centers(centers))
            tally: Tally = yield partial(step, steps), add_tallies
            n_empty = int(np.count_nonzero(tally.totals[:, kernels.lloyd.COUNT] == 0))
            if not n_empty:
                return centers, tally
            found = yield partial(steps.farthest, n_empty), partial(keep_farthest, n_empty)
            far = Block.of(found[:, 1:].astype(centers.dtype), np.ones(len(found)))
            centers, labels = centers.copy(), far.label(centers)[0]
            if not kernels.lloyd.refill_from(far.tiles, far.weights, centers, labels, tally.totals):
                raise too_few_rows(len(centers), len(centers) - n_empty)


def _explained(centers: Array, tally: Tally) -> float:
    doubled = 2 * tally.totals[:, :-2]
    return float(np.einsum("cj,cj->", centers, doubled - tally.cell_weights * centers))
