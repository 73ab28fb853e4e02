"""Settling the centres on all points: first in shares of points, then in whole rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array
from polars_kmeans._methods.sized.limits import Bounds
from polars_kmeans._methods.sized.points import Copies
from polars_kmeans._methods.sized.problem import Problem
from polars_kmeans._methods.sized.rounding import whole_rows
from polars_kmeans._methods.sized.transport import Priced, Transport

_FIRST_MARGIN = 2.0**-10  # of the mean size; it costs next to no WCSS
_MOST_ROUNDS = 32  # more than the two margins need to double their way up to the mean size
_EASING = 0.01  # how far prices may move off a tie, as a share of the mean squared distance


class Clustering(NamedTuple):
    centers: Array
    prices: Array
    labels: Array
    n_iter: int = 0  # one over the limit for a fit that was cut short
    sample_size: int = 0  # the points that the search saw, if not all


class _Round(NamedTuple):
    """Whole rows assigned to some centres."""

    clustering: Clustering
    missed: Array  # how far the smallest cluster is below its limit, and the largest above
    settled: bool  # the centres are the means
    wcss: float
    means: Array

    def rank(self) -> tuple[float, bool, float]:
        return self.missed.max(), not self.settled, self.wcss


def finish(problem: Problem, copies: Copies, stop: Array, start: Priced) -> Clustering:
    """The best clustering of whole rows that the start leads to."""
    transport = problem.transport(stop)
    found = transport.descend(start, problem.bounds, problem.settings.max_iter, problem.tol)
    best = min(_rounds(problem, transport, copies, found), key=_Round.rank).clustering
    _fill_empty(problem, copies, best)
    return best._replace(n_iter=found.n_iter)


def _rounds(
    problem: Problem, transport: Transport, copies: Copies, found: Priced
) -> Iterator[_Round]:
    """Counted rows need one round. Weighted rows may overstep a limit as they are made whole, and
    then the shares are held inside it by a margin. A margin of the heaviest row always suffices.
    """
    (least, most), mean = problem.bounds, problem.points.masses.sum() / problem.k
    room = np.minimum([mean - least, most - mean], copies.masses.max())
    margins, seen, cut_short = np.zeros(2), set(), found.n_iter > problem.settings.max_iter
    for _ in range(_MOST_ROUNDS):
        yield (latest := _round(problem, transport, copies, found))
        wanted = np.maximum(2 * margins + latest.missed, _FIRST_MARGIN * mean)
        wider = np.where(latest.missed > 0, np.minimum(wanted, room), margins)
        if (latest.settled or latest.wcss in seen or cut_short) and (wider == margins).all():
            return
        seen.add(latest.wcss)
        margins, inner = wider, Bounds(least + wider[0], most - wider[1])
        found = transport.descend(Priced(latest.means, found.prices), inner, max_iter=0)


def _round(problem: Problem, transport: Transport, copies: Copies, found: Priced) -> _Round:
    # A minimum that any row meets is left to `_fill_empty`, so that it never outweighs a maximum.
    least, most = problem.bounds
    bounds = Bounds(least * (least > copies.masses.min()), most)
    labels = whole_rows(transport, copies, bounds)
    means, wcss, gain = transport.average()
    sizes = np.bincount(labels[copies.rows], copies.masses[copies.rows], problem.k)
    # Balanced weights are never exact, so those rounds are ranked by their WCSS alone.
    missed = bounds.overshoot(np.array([sizes.min(), sizes.max()])) * (least < most)
    reach = _EASING * wcss / problem.points.weight
    prices = transport.eased_prices(reach) if found.prices.any() else found.prices
    settled = kernels.lloyd.settled(gain, wcss, problem.tol)
    return _Round(Clustering(found.centers, prices, labels), missed, settled, wcss, means)


def _fill_empty(problem: Problem, copies: Copies, clustering: Clustering) -> None:
    """A cluster that held only parts of weighted rows takes the nearest row that can be spared."""
    labels, rows = clustering.labels, copies.rows
    for c in np.flatnonzero(np.bincount(labels, minlength=problem.k) == 0):
        costs = problem.points.cheapest(clustering.centers[c : c + 1])[1]
        alone = np.bincount(labels)[labels[rows]] == 1
        order = np.lexsort((labels[rows], copies.masses[rows], copies.spread(costs), alone))
        labels[rows[order[0]]] = c
