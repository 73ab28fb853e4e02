"""The look that `predict` takes at each batch."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._model.broken import NEARLY_ALL, Batch, Fault
from polars_kmeans._prepare.baseline import Baseline
from polars_kmeans.errors import ClusterWarning, warn

OnFault = Callable[[Fault], None]

_LOOKED_AT = 128  # rows. A plain fault shows in so few, and a look then costs microseconds.
_OFFSETS = np.arange(_LOOKED_AT) ** 2 * 2**0.5 % 1  # as good as random, and always the same


class Training(NamedTuple):
    """What a model knows of the rows that it was fitted on."""

    baseline: Baseline
    sizes: Array  # by table and cluster
    n_rows: Array  # by table

    def look(self, values: Array, places: Callable[[], Array], report: OnFault) -> None:
        """OnFault any fault in these rows, whose clusters have these places in `sizes`."""
        if fault := Batch(self.baseline, values, lambda: self._reach(places())).fault():
            report(fault)

    def _reach(self, places: Array) -> float:
        """The share of `sizes` in the fewest clusters that hold nearly all of these rows."""
        clusters, counts = np.unique(places, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        filled = order[: np.searchsorted(np.cumsum(counts[order]), NEARLY_ALL * counts.sum()) + 1]
        return float(self.sizes.flat[clusters[filled]].sum() / self.sizes.sum()) or 1.0


@lru_cache(maxsize=16)
def looked_at(n_rows: int) -> Array:
    """A row from each of some equal stretches. Even steps could keep time with weekdays, say."""
    n = min(n_rows, _LOOKED_AT)
    edges = np.arange(n + 1) * n_rows // max(n, 1)
    return np.asarray(edges[:-1] + (np.diff(edges) * _OFFSETS[:n]).astype(int))


def warn_once(in_stretches: bool) -> OnFault:
    """A report for one query, which may label many batches on several threads."""
    return partial(_warn, in_stretches, {})


def _warn(in_stretches: bool, warned: dict[tuple[str, ...], Fault], fault: Fault) -> None:
    if (
        not (in_stretches and fault.may_be_order)
        and warned.setdefault(fault.columns, fault) is fault
    ):
        try:
            warn(f"This batch looks broken, so its labels may be wrong. {fault.message}")
        except ClusterWarning:  # warnings are errors, and so a second try must fail too
            del warned[fault.columns]
            raise
