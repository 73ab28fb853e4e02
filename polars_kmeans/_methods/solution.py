"""What every method starts from and ends with."""

from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array
from polars_kmeans._kernels.ties import TIE
from polars_kmeans.errors import ClusterError, NoRowsError, TooFewRowsError, plural

Init = Literal["k-means++", "random", "random-partition"]
Effort = Literal["quick", "normal", "thorough"]


@dataclass(frozen=True)
class Method:
    """A way to find centres, and what it can do. `solver.METHODS` lists them."""

    lloyd: bool  # it makes Lloyd's steps, which passes over the rows can make too
    hartigan: bool  # it moves single rows

    @property
    def textbook(self) -> bool:
        """Whether each start descends by one kind of step, and that is all."""
        return self.lloyd != self.hartigan


@dataclass(frozen=True)
class Settings:
    method: Method
    init: Init = "k-means++"
    n_init: int | None = None
    max_iter: int = 300
    tol: float | None = None
    seed: int = 0
    spherical: bool = False  # rows have length 1, and so must centres
    refit: bool = False  # the given centres are clusters whose meaning should last
    effort: Effort = "normal"
    trim: float = 0.0  # the share of the weight to leave out, farthest first
    cosine: bool = False  # scores take one minus the cosine for the distance

    def reseeded(self, round_: int) -> Self:
        """The settings with the seed of a later round, which no user's seed shares."""
        return replace(self, seed=self.seed + (round_ << 64))

    def plain_steps(self, **changes: Any) -> Self:
        """The settings for textbook steps of Lloyd's algorithm."""
        return replace(self, method=Method(lloyd=True, hartigan=False), **changes)

    def salt(self, purpose: str) -> np.uint64:
        """A seed for one use of randomness, unrelated to those for other uses and other seeds."""
        digest = blake2b(f"{self.seed} {purpose}".encode(), digest_size=8).digest()
        return np.uint64(int.from_bytes(digest))


_NOISE = 1e-11  # of a mean, after thousands of rows have joined and left its sum


@dataclass(frozen=True)
class Start:
    """Centres to polish. If the search has set `converged`, they are final."""

    centers: Array
    n_iter: int = 0
    converged: bool | None = None
    sample_size: int | None = None
    wcss: float = 0.0  # on the sample
    tol: float | None = None  # for the polish, if it is not to be the usual one


class Tally(NamedTuple):
    """The clusters' totals. What follows them comes only from the steps that are asked for it."""

    totals: Array
    absent: Array  # by cluster and column: the weight of the rows that lack the cell
    wcss: Array
    labels: list[Array]  # for each block
    n_rows: int | Array = 0  # that were labelled, even with a weight of 0
    outlier_weights: float | Array = 0.0  # by cluster; the totals omit them
    n_outliers: int | Array = 0

    @property
    def cell_weights(self) -> Array:
        """By cluster and column: the weight of the rows that have the cell."""
        weights = self.totals[..., kernels.lloyd_steps.WEIGHT, None]
        return np.where(self.absent < weights * (1 - TIE), weights - self.absent, 0.0)

    def update(self, centers: Array, spherical: bool) -> float:
        """Move the centres to the means of their cells, and return the gain."""
        if not self.absent.any():
            return _update(centers, self.totals, spherical)
        before, gain = centers.copy(), _update(centers, self._completed(centers), spherical)
        _level(centers)
        return 0.0 if np.array_equal(centers, before) else gain

    def _completed(self, centers: Array) -> Array:
        """The totals if each missing cell had its cluster's mean, or else its centre's value."""
        totals, seen = self.totals.copy(), self.cell_weights
        means = np.divide(totals[..., :-2], seen, out=centers.astype(float), where=seen > 0)
        totals[..., :-2] = means * totals[..., kernels.lloyd_steps.WEIGHT, None]
        return totals


@dataclass(frozen=True)
class Solution:
    """Centres, and what labelling all rows by them gives.

    For groups, all but the labels have a first axis for the group, and unused centres no weight.
    """

    centers: Array
    tally: Tally
    n_iter: int | Array = 0
    converged: bool | Array = True
    sample_size: int | Array = 0  # the distinct rows that the search saw, if not all
    limit: float = np.inf  # the squared distance beyond which a row was trimmed
    prices: float | Array = 0.0  # added to the squared distance from each centre

    @property
    def sizes(self) -> Array:
        """Each cluster's weight, with that of its outliers."""
        return np.asarray(
            self.tally.totals[..., kernels.lloyd_steps.WEIGHT] + self.tally.outlier_weights
        )

    @property
    def wcss(self) -> float:
        return float(self.tally.wcss.sum())

    def total_ss(self, spherical: bool) -> Array:
        """The WCSS that one cluster would have."""
        tally, seen = self.tally, self.tally.cell_weights
        totals, absent = (each.sum(axis=-2, keepdims=True) for each in (tally.totals, tally.absent))
        merged = Tally(totals, absent, tally.wcss, [])
        grand = np.zeros_like(self.centers[..., :1, :])
        merged.update(grand, spherical)
        means = tally.totals[..., :-2] / np.where(seen > 0, seen, 1)
        between = (seen * ((means - grand) ** 2 - (means - self.centers) ** 2)).sum(axis=(-2, -1))
        several = np.count_nonzero(self.sizes, axis=-1) > 1
        return np.asarray(tally.wcss.sum(axis=-1) + np.where(several, np.maximum(between, 0), 0))


def _update(centers: Array, totals: Array, spherical: bool) -> float:
    """Move the centres of one table or of many to their means, and return the gain."""
    width = centers.shape[-1]
    return kernels.lloyd_steps.update(
        centers.reshape(-1, width), totals.reshape(-1, width + 2), spherical
    )


def _level(centers: Array) -> None:
    """In each column, give one value to the centres that differ there by rounding alone.

    A row that has only such columns then ties exactly, and does not hop between those centres.
    """
    order = centers.argsort(axis=-2)
    values = np.take_along_axis(centers, order, axis=-2)
    noise = _NOISE * np.abs(values).max(axis=-2, keepdims=True)
    apart = np.diff(values, axis=-2, prepend=-np.inf) > noise
    np.put_along_axis(
        centers, order, np.maximum.accumulate(np.where(apart, values, -np.inf), -2), -2
    )


def first_best(costs: ArrayLike) -> Array:
    """Where along the last axis the cost is least. Of those that tie up to rounding, the first."""
    costs = np.asarray(costs)
    return np.asarray((costs <= costs.min(axis=-1, keepdims=True) * (1 + TIE)).argmax(axis=-1))


def best_of(solutions: list[Solution]) -> Solution:
    """The one with the lowest WCSS."""
    return solutions[int(first_best([solution.wcss for solution in solutions]))]


def too_few_rows(k: int, n_distinct: int) -> ClusterError:
    """The error for a table that cannot fill k clusters."""
    if not n_distinct:
        return NoRowsError(
            "No row is usable: each lacks its features, or has no direction under the metric."
        )
    return TooFewRowsError(
        f"`k` is {k}, but the data has only {plural(n_distinct, 'distinct usable row')}. "
        f"Use a k of at most {n_distinct}."
    )
