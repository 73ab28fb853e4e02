"""Each cluster's values of a variable in order, for quantiles."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array
from polars_kmeans._evaluate.codes import Coded
from polars_kmeans._evaluate.variables import Variable
from polars_kmeans.errors import ClusterError


class Ranked(NamedTuple):
    """Finite values in rising order, with their weights if they have any."""

    values: Array
    weights: Array | None

    @classmethod
    def of(cls, column: Array, weights: Array | None, rows: Array) -> "Ranked":
        values = column[rows]
        order = None if weights is None else np.lexsort((weights[rows], values))
        values.sort()
        finite = slice(values.searchsorted(-np.inf, "right"), values.searchsorted(np.inf))
        return cls(values[finite], None if weights is None else weights[rows][order][finite])

    @property
    def size(self) -> float:
        return len(self.values) if self.weights is None else float(self.weights.sum())

    def quantiles(self, shares: ArrayLike) -> Array:
        """NumPy's default quantiles, where a weight of 3 counts as three copies."""
        if self.weights is None:
            below, fraction = np.divmod(np.multiply(shares, len(self.values) - 1), 1)
            low, high = (self.values.take(below.astype(int) + i, mode="clip") for i in (0, 1))
            return np.asarray(low + fraction * (high - low))
        ends = self.weights.cumsum()
        # The ranks of each value's first and last copy.
        ranks = np.column_stack([ends - self.weights, ends - self.weights.clip(max=1)]).ravel()
        return np.asarray(np.interp(np.multiply(shares, ranks[-1]), ranks, self.values.repeat(2)))


def by_cluster(variable: Variable, labels: Coded) -> dict[int, Ranked]:
    """The clusters that have a value of the variable, by their position among the labels."""
    parts = pool.run(lambda rows: Ranked.of(variable.values, labels.weights, rows), labels.members)
    return {code: part for code, part in enumerate(parts) if len(part.values)}


def ranked_by_cluster(variable: Variable, labels: Coded) -> dict[Any, Ranked]:
    """The same by label, for a chart, which needs at least one."""
    if filled := by_cluster(variable, labels):
        return {labels.levels[code]: part for code, part in filled.items()}
    raise ClusterError(
        f"Column {variable.name!r} has no values in the labelled rows. Leave it out."
    )
