"""Points to be divided among k clusters within bounds."""

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Self

import numpy as np

from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array
from polars_kmeans._methods.settings import Settings
from polars_kmeans._methods.sized.limits import Bounds
from polars_kmeans._methods.sized.points import Points
from polars_kmeans._methods.sized.transport import Priced, Transport

LARGE = 2**15  # points; up to this many, centres settle completely
LARGE_TOL = 1e-5  # among more, the last few to move take dozens of passes
_WARMING = 3, 1e-2  # iterations and tolerance: enough to bring centres and prices close


@dataclass(frozen=True)
class Problem:
    points: Points
    k: int
    bounds: Bounds
    settings: Settings

    @property
    def tol(self) -> float:
        tol = self.settings.tol
        return LARGE_TOL * (len(self.points) > LARGE) if tol is None else tol

    def sample(self, size: float, strata: Array) -> Self:
        """The same problem in small. Whole-number bounds spare it from sharing points."""
        points = self.points.sample(round(size / self.k) * self.k, strata)
        scale = points.masses.sum() / self.points.masses.sum()
        least, most = np.round(np.multiply(self.bounds, scale), 6)
        return replace(self, points=points, bounds=Bounds(np.floor(least), np.ceil(most)))

    def transport(self, stop: Array) -> Transport:
        return Transport(self.points, self.k, self.settings.spherical, stop)

    def descend(
        self, starts: list[Priced], tol: float, rival: float = np.inf, warm_up: Self | None = None
    ) -> list[Priced]:
        """Lloyd's steps from each start, on all cores, and the results from best to worst.

        Far from their prices, most points must move one by one. A `warm_up` has fewer to move.
        """
        stop, max_iter = np.zeros(1, bool), self.settings.max_iter

        def run(start: Priced) -> Priced:
            if warm_up:
                start = warm_up.transport(stop).descend(start, warm_up.bounds, *_WARMING)
            return self.transport(stop).descend(start, self.bounds, max_iter, tol, rival)

        return sorted(pool.run(run, starts, stop=stop), key=attrgetter("wcss"))
