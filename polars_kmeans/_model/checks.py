"""The check that `predict` makes of each batch, for signs that it is broken."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._model.reference import Histogram, Reference
from polars_kmeans.errors import ClusterWarning, warn

# Signs that a batch is broken, and not merely a selection of rows like the training ones.
#
# One segment, or one stretch of a sorted file, differs from the training data in most columns. So
# each sign is one that no selection shows, or it allows for the clusters that the batch falls in.

_FEWEST_ROWS = 10  # fewer may just be anomalies
NEARLY_ALL = 0.9  # so that an odd row does not hide a fault
_MANY = 0.3  # of the values outside the fitted range; fewer is growth, which `drift` reports
_COMMON = 0.2  # of the training rows. So many nulls or zeros often stand together, as in old rows.
_SURE = 16  # the log of a likelihood ratio of ten million to one
_MOVED = 0.25  # a gap between shares that calls for an explanation
_MATCHED = 0.05  # the gap, beyond chance, that an explanation may leave
_MOST_SUSPECTS = 16  # columns, as each is tried in the place of each other
_POWERS = np.arange(-9, 10)  # of ten, by which units differ
_BROAD = 0.6  # of the training rows. A few rich clusters can pass for all rows times ten.


class Fault(NamedTuple):
    columns: tuple[str, ...]
    message: str
    may_be_order: bool = False  # one stretch of a sound but sorted table can look so


def evidence(then: Array | float, n_then: Array | float, now: Array, n_now: Array | float) -> Array:
    """The log of the likelihood ratio that two shares, of so many rows each, truly differ."""

    def entropy(share: Array | float) -> Array:
        both = np.clip([share, 1 - np.asarray(share)], 1e-300, 1)
        return np.asarray(-(both * np.log(both)).sum(axis=0))

    n = np.maximum(np.add(n_then, n_now), 1)
    pooled = (np.multiply(then, n_then) + now * n_now) / n
    return np.asarray(n * entropy(pooled) - n_then * entropy(then) - n_now * entropy(now))


@dataclass
class Batch:
    """A few rows from all over a batch, beside what the model remembers."""

    baseline: Reference
    values: Array
    find_reach: Callable[[], float]  # the training rows' share in the clusters that these fill

    def fault(self) -> Fault | None:
        """The plainest fault, if there is one."""
        if len(self.values) < _FEWEST_ROWS:
            return self._far_in_every_column()
        if self.baseline.resembles(self.values):
            return None
        signs = self._emptied(), self._swapped_or_rescaled(), self._out_of_range()
        return min(chain(*signs), key=lambda fault: fault.may_be_order, default=None)

    @cached_property
    def counts(self) -> Histogram:
        return self.baseline.census.of_values(self.values)

    @cached_property
    def reach(self) -> float:
        return self.find_reach()

    @cached_property
    def chance(self) -> Array:
        """For each column, about the gap that sampling alone leaves."""
        others = [each.present - each.zeros for each in (self.counts, self.baseline.counts)]
        return np.asarray(np.sqrt((1 / np.maximum(others, 1)).sum(axis=0)))

    def _too_many(self, then: Array, now: Array, least: Array | float) -> Array:
        """Where a count is high, even if all such training rows were in the batch's clusters."""
        share = now / len(self.values)
        if not (high := share >= least).any():
            return np.flatnonzero(high)
        n_then = self.baseline.counts.n_rows * self.reach
        most = np.minimum(then / n_then, 1)
        sure = evidence(most, n_then, share, len(self.values)) > _SURE
        return np.flatnonzero(high & (share > most) & sure)

    def _emptied(self) -> Iterator[Fault]:
        then, now, kinds = self.baseline.counts, self.counts, self.baseline.census.kinds
        missing = then.n_rows - then.present, now.n_rows - now.present
        for j in self._too_many(*missing, NEARLY_ALL):
            fault = self._fault(j, "is null or NaN in nearly every row. Check how it was made")
            yield fault._replace(may_be_order=missing[0][j] >= _COMMON * then.n_rows)
        measured = (kinds != "boolean") & (kinds != "category")
        for j in self._too_many(then.zeros, now.zeros * measured, NEARLY_ALL):
            fault = self._fault(j, "is 0 in nearly every row. Check whether 0 stands for null")
            yield fault._replace(may_be_order=then.zeros[j] >= _COMMON * then.n_rows)

    def _swapped_or_rescaled(self) -> Iterator[Fault]:
        numbers = np.isin(self.baseline.census.kinds, ["number", "array"])
        moved = self.baseline.gaps(self.counts) > np.maximum(_MOVED, 2 * self.chance)
        suspects = np.flatnonzero(numbers & moved)[:_MOST_SUSPECTS]
        found = [f for j in suspects if (f := self._swapped(j, suspects) or self._rescaled(j))]
        if len(found) > len(suspects) / 2:  # among many columns that moved, some match by chance
            yield found[0]

    def _swapped(self, j: int, suspects: Array) -> Fault | None:
        census, own = self.baseline.census, np.full_like(suspects, j)
        there, here = self.values[:, own], self.values[:, suspects]
        swapped = self._passes_for(there, suspects) & self._passes_for(here, own)
        for i in suspects[swapped & (census.kinds[suspects] == "number") & (suspects != j)]:
            names = census.owners[j].name, census.owners[i].name
            return Fault(names, "Columns {!r} and {!r} seem to be swapped.".format(*names))
        return None

    def _rescaled(self, j: int) -> Fault | None:
        values, own = self.values[:, [j]], np.full_like(_POWERS, j)
        gaps = self._gaps(values / 10.0**_POWERS, own)
        power = int(_POWERS[gaps.argmin()])
        allowed = max(_MATCHED + self.chance[j], _MOVED * (abs(power) > 1))
        if not power or gaps.min() > allowed:
            return None
        # No selection turns whole numbers into fractions.
        broken_up = (
            not (self.baseline.census.marks[j] % 1).any() and (values % 1 > 0).mean() > _MANY
        )
        if abs(power) == 1 and not broken_up and self.reach < _BROAD:
            return None
        size = f"{10.0 ** abs(power):,.0f} times {'larger' if power > 0 else 'smaller'}"
        return self._fault(j, f"is about {size} than in the training data. Check its unit")

    def _gaps(self, values: Array, columns: Array) -> Array:
        """How far these values are from the training values of these columns."""
        return self.baseline.gaps(self.baseline.census.of_values(values, columns), columns)

    def _passes_for(self, values: Array, columns: Array) -> Array:
        return np.asarray(self._gaps(values, columns) <= _MATCHED + self.chance[columns])

    def _out_of_range(self) -> Iterator[Fault]:
        census, then = self.baseline.census, self.baseline.counts
        least = np.where(census.kinds == "category", NEARLY_ALL, _MANY)
        least[np.isin(census.kinds, ["date", "datetime", "boolean"])] = np.inf  # time moves on
        far = np.flatnonzero(self._far().mean(axis=0) >= NEARLY_ALL)
        for j in [*far, *self._too_many(then.outside, self.counts.outside, least)]:
            yield self._outside(j)

    def _far(self) -> Array:
        low, high = self.baseline.far
        return np.asarray((self.values < low) | (self.values > high))

    def _far_in_every_column(self) -> Fault | None:
        if not (far := self._far()).any():
            return None
        judged = np.flatnonzero(np.isfinite(self.baseline.far[0]))
        return self._outside(judged[0]) if len(judged) > 1 and far[:, judged].all() else None

    def _outside(self, j: int) -> Fault:
        census = self.baseline.census
        if levels := census.owners[j].levels:
            known = ", ".join(map(repr, levels[:3])) + ", ..." * (len(levels) > 3)
            return self._fault(j, f"has levels that the fit never saw. It knows {known}")
        where = "far " * bool(self._far()[:, j].mean() >= NEARLY_ALL)
        return self._fault(
            j,
            f"has many values {where}outside the fitted range, {census.span(j)}. Check its unit, "
            "and that it is scaled as the training data was: a model takes raw values, unless it "
            "was fitted after `scale()`",
        )

    def _fault(self, j: int, what: str) -> Fault:
        name = self.baseline.census.owners[j].name
        return Fault((name,), f"Column {name!r} {what}.")


OnFault = Callable[[Fault], None]

_LOOKED_AT = 128  # rows. A plain fault shows in so few, and a look then costs microseconds.
_OFFSETS = np.arange(_LOOKED_AT) ** 2 * 2**0.5 % 1  # as good as random, and always the same


class Training(NamedTuple):
    """What a model knows of the rows that it was fitted on."""

    baseline: Reference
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
