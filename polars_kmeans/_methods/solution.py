"""What every method starts from and ends with."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array
from polars_kmeans._kernels.ties import TIE
from polars_kmeans.errors import ClusterError


@dataclass(frozen=True)
class Start:
    """Centres to polish. If the search has set `converged`, they are final."""

    centers: Array
    n_iter: int = 0
    converged: bool | None = None
    sample_size: int | None = None
    wcss: float = 0.0  # on the sample
    tol: float | None = None  # for the polish, if it is not to be the usual one


@dataclass(frozen=True)
class Solution:
    """Centres, and what labelling all rows by them gives.

    For groups, all but the labels have a first axis for the group, and unused centres no weight.
    """

    centers: Array
    totals: Array
    cluster_wcss: Array
    labels: list[Array] = field(default_factory=list)  # for each block, if asked for
    n_rows: int | Array = 0  # that have a label
    n_iter: int | Array = 0
    converged: bool | Array = True
    sample_size: int | Array = 0  # the distinct rows that the search saw, if not all

    @property
    def sizes(self) -> Array:
        return self.totals[..., kernels.lloyd.WEIGHT]

    @property
    def wcss(self) -> float:
        return float(self.cluster_wcss.sum())

    def total_ss(self, spherical: bool) -> Array:
        """The WCSS that one cluster would have."""
        sums, sizes = self.totals[..., :-2], self.sizes[..., None]
        merged = self.totals.sum(axis=-2).reshape(-1, self.totals.shape[-1])
        grand = np.zeros((*sums.shape[:-2], 1, sums.shape[-1]), self.centers.dtype)
        kernels.lloyd.update(grand.reshape(len(merged), -1), merged, spherical)
        means = sums / np.where(sizes > 0, sizes, 1)
        between = (sizes * ((means - grand) ** 2 - (means - self.centers) ** 2)).sum(axis=(-2, -1))
        several = np.count_nonzero(self.sizes, axis=-1) > 1
        return np.asarray(self.cluster_wcss.sum(axis=-1) + np.maximum(between, 0) * several)


def first_best(costs: ArrayLike) -> Array:
    """Where along the last axis the cost is least. Of those that tie up to rounding, the first."""
    costs = np.asarray(costs)
    return np.asarray((costs <= costs.min(axis=-1, keepdims=True) * (1 + TIE)).argmax(axis=-1))


def best_of(solutions: list[Solution]) -> Solution:
    """The one with the lowest WCSS."""
    return solutions[int(first_best([solution.wcss for solution in solutions]))]


def too_few_rows(k: int, n_distinct: int) -> ClusterError:
    """The error for a table that cannot fill k clusters."""
    return ClusterError(
        f"`k` is {k}, but the data has only {n_distinct} distinct usable "
        f"row{'s' * (n_distinct != 1)}. Use a k of at most {n_distinct}."
    )
