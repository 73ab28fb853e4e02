"""Indices of a clustering that need no pairwise distances."""

from functools import partial

import numpy as np

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import Rows
from polars_kmeans._methods.solution import Solution


def calinski_harabasz(wcss: Array, n_rows: float) -> Array:
    """Between over within variance, for k = 1, 2, ... It is NaN at k=1 and where WCSS is 0."""
    ks = np.arange(1, len(wcss) + 1)
    top, bottom = (wcss[0] - wcss) * (n_rows - ks), wcss * (ks - 1)
    return np.divide(top, bottom, out=np.full(len(wcss), np.nan), where=bottom > 0)  # type: ignore[no-any-return]


def davies_bouldin(rows: Rows, solutions: list[Solution]) -> Array:
    """The mean likeness of each cluster to its most alike, for each solution, in one pass."""
    step = partial(_sum_distances, [solution.centers for solution in solutions])
    sums = rows.fold(
        step, lambda parts: [np.sum(same, axis=0) for same in zip(*parts, strict=True)]
    )
    return np.array([*map(_davies_bouldin, solutions, sums)])


def _sum_distances(each_centers: list[Array], block: Block) -> list[Array]:
    sums = []
    for centers in each_centers:
        labels, squared = block.label(centers)
        weighted = block.weights * np.sqrt(squared)
        sums.append(np.bincount(labels.ravel(), weighted.ravel(), len(centers)))
    return sums


def _davies_bouldin(solution: Solution, summed: Array) -> float:
    if len(summed) == 1:
        return np.nan
    scatter, centers = summed / solution.sizes, solution.centers.astype(float)
    apart = np.array([np.linalg.norm(centers - center, axis=1) for center in centers])
    np.fill_diagonal(apart, np.inf)
    return float(((scatter[:, None] + scatter) / apart).max(axis=1).mean())


def elbow(wcss: Array) -> int:
    """The k at which the WCSS lies farthest below the line between the curve's ends."""
    return int((np.linspace(wcss[0], wcss[-1], len(wcss)) - wcss).argmax()) + 1
