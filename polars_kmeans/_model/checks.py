"""The check that `predict` makes of each batch, for signs that it is broken.

One segment, or one stretch of a sorted file, differs from the training data in most columns. So
each sign is one that no selection of sound rows shows, or it allows for the batch's clusters.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._model.fitted import Model
from polars_kmeans._model.reference import Bins, Histogram
from polars_kmeans.errors import listed

_SAMPLE = 128  # rows. A plain fault shows in so few, and a check then costs microseconds.
_OFFSETS = np.arange(_SAMPLE) ** 2 * 2**0.5 % 1  # as good as random, and always the same
_FEWEST_ROWS = 10  # fewer may just be anomalies
_NEARLY_ALL = 0.9  # so that an odd row does not hide a fault
_MANY = 0.3  # of the values outside the fitted range; fewer is growth, which `drift` reports
_COMMON = 0.2  # of the training rows. So many nulls or zeros often stand together, as in old rows.
_SURE = 16  # the log of a likelihood ratio of ten million to one
_MOVED = 0.25  # a distance between distributions that calls for an explanation
_MATCHED = 0.05  # the distance, beyond chance, that an explanation may leave
_MOST_SUSPECTS = 16  # columns, as each is tried in the place of each other
_POWERS = np.arange(-9, 10)  # of ten, by which units differ
_BROAD = 0.6  # of the training rows. A few rich clusters can pass for all rows times ten.
_CODE_SHARE, _CODE_ROWS = 0.05, 3  # a missing code fills at least so much of a sample
_NINES = re.compile(r"-?9{2,}(\.9+)?")


class Fault(NamedTuple):
    columns: tuple[str, ...]
    message: str
    may_be_order: bool = False  # one stretch of a sound but sorted table can look so


def find_fault(model: Model, frame: pl.DataFrame, labels: pl.Series) -> Fault | None:
    """The plainest fault of a batch that holds the features and keys, if it has one."""
    if frame.height > _SAMPLE:
        # A row from each of some equal stretches. Even steps could keep time with weekdays, say.
        edges = np.arange(_SAMPLE + 1) * frame.height // _SAMPLE
        rows = pl.Series(edges[:-1] + np.diff(edges) * _OFFSETS).cast(pl.get_index_type())
        frame, labels = frame[rows], labels.gather(rows)
    bins = model.reference.bins
    values = bins.values(bins.encoding.numbers(model.split(frame)[0] if model.by else frame))
    return _Sample(model, frame, labels, values, bins, model.reference.histogram).fault()


def evidence(then: Array | float, n_then: Array | float, now: Array, n_now: Array | float) -> Array:
    """The log of the likelihood ratio that two shares, of so many rows each, truly differ."""

    def entropy(share: Array | float) -> Array:
        both = np.clip([share, 1 - np.asarray(share)], 1e-300, 1)
        return np.asarray(-(both * np.log(both)).sum(axis=0))

    n = np.maximum(np.add(n_then, n_now), 1)
    pooled = (np.multiply(then, n_then) + now * n_now) / n
    return np.asarray(n * entropy(pooled) - n_then * entropy(then) - n_now * entropy(now))


@dataclass
class _Sample:
    """A few rows from all over a batch, beside what the model remembers."""

    model: Model
    frame: pl.DataFrame
    labels: pl.Series
    values: Array  # in the counted columns
    bins: Bins
    then: Histogram

    def fault(self) -> Fault | None:
        if len(self.values) < _FEWEST_ROWS:
            return self._far_in_every_column()
        faults = chain(self._emptied(), self._moved(), self._new_codes(), self._out_of_range())
        return min(faults, key=lambda fault: fault.may_be_order, default=None)

    @cached_property
    def now(self) -> Histogram:
        return self.bins.count_values(self.values)

    @cached_property
    def far(self) -> Array:
        """Which values are far outside the fitted range."""
        low, high = self.bins.far
        return np.asarray((self.values < low) | (self.values > high))

    @cached_property
    def coverage(self) -> float:
        """The training rows' share in the fewest clusters that hold nearly all of the sample."""
        counts = self.model.count_labels(self.frame, self.labels).ravel()
        if not counts.any():
            return 1.0
        order = np.argsort(-counts, kind="stable")
        n_filled = counts[order].cumsum().searchsorted(_NEARLY_ALL * counts.sum()) + 1
        sizes = self.model.statistic("predicted_sizes").ravel()
        return float(sizes[order[:n_filled]].sum() / sizes.sum()) or 1.0

    @cached_property
    def chance(self) -> Array:
        """For each column, about the distance between distributions that sampling alone leaves."""
        n_now, n_then = np.maximum(self.now.nonzero, 1), np.maximum(self.then.nonzero, 1)
        return np.asarray(np.sqrt(1 / n_now + 1 / n_then))

    def _too_many(self, then: Array, now: Array, least_share: Array | float) -> Array:
        """The columns whose count is high, even if all such training rows were in its clusters."""
        share = now / len(self.values)
        if not (high := share >= least_share).any():
            return np.flatnonzero(high)
        n_then = self.then.n_rows * self.coverage
        most = np.minimum(then / n_then, 1)
        sure = evidence(most, n_then, share, len(self.values)) > _SURE
        return np.flatnonzero(high & (share > most) & sure)

    def _emptied(self) -> Iterator[Fault]:
        then, now, common = self.then, self.now, _COMMON * self.then.n_rows
        for j in self._too_many(then.missing, now.missing, _NEARLY_ALL):
            yield self._fault(j, self._why_missing(j), may_be_order=then.missing[j] >= common)
        for j in self._too_many(then.zeros, now.zeros * self.bins.is_measured, _NEARLY_ALL):
            problem = "is 0 in nearly every row. Check whether 0 stands for null"
            yield self._fault(j, problem, may_be_order=then.zeros[j] >= common)

    def _why_missing(self, j: int) -> str:
        feature = self.bins.features[j]
        column = self.frame.to_series(self.bins.encoding.features.index(feature))
        written = column.filter(np.isnan(self.values[:, j])).drop_nulls().drop_nans()
        if column.dtype.is_nested() or 2 * len(written) < len(column):
            return "is null or NaN in nearly every row. Check how it was made"
        problem = f"has values that count as missing, such as {written[0]!r}, in nearly every row"
        if known := [repr(word) for word, number in feature.words if number is not None]:
            return f"{problem}. It knows the words {listed(known, 5)}"
        return f"{problem}. Check how it was made"

    def _moved(self) -> Iterator[Fault]:
        """Columns that were swapped, or that came in another unit."""
        moved = self._distances(self.now, slice(None)) > np.maximum(_MOVED, 2 * self.chance)
        amounts = (self.bins.kinds == "number") | (self.bins.kinds == "array")
        suspects = np.flatnonzero(amounts & moved)[:_MOST_SUSPECTS]
        explained = (self._swapped(j, suspects) or self._rescaled(j) for j in suspects)
        found = [fault for fault in explained if fault]
        if len(found) > len(suspects) / 2:  # among many columns that moved, some match by chance
            yield found[0]

    def _distances(self, now: Histogram, columns: Array | slice) -> Array:
        """Kolmogorov and Smirnov's distance from the training values other than 0."""
        then = self.bins.distribution(self.then)[columns]
        differences = np.abs(self.bins.distribution(now, columns) - then)
        return np.asarray(differences.max(axis=1, initial=0))

    def _passes_for(self, values: Array, columns: Array) -> Array:
        distances = self._distances(self.bins.count_values(values, columns), columns)
        return np.asarray(distances <= _MATCHED + self.chance[columns])

    def _swapped(self, j: int, suspects: Array) -> Fault | None:
        others = suspects[(self.bins.kinds[suspects] == "number") & (suspects != j)]
        own = np.full_like(others, j)
        fits_there = self._passes_for(self.values[:, own], others)
        fits_here = self._passes_for(self.values[:, others], own)
        if not len(partners := others[fits_there & fits_here]):
            return None
        first, second = self.bins.features[j].name, self.bins.features[partners[0]].name
        return Fault((first, second), f"Columns {first!r} and {second!r} seem to be swapped.")

    def _rescaled(self, j: int) -> Fault | None:
        values, own = self.values[:, [j]], np.full_like(_POWERS, j)
        distances = self._distances(self.bins.count_values(values / 10.0**_POWERS, own), own)
        power, allowed = int(_POWERS[distances.argmin()]), _MATCHED + self.chance[j]
        if abs(power) > 1:
            allowed = max(allowed, _MOVED)
        if power == 0 or distances.min() > allowed:
            return None
        # No selection turns whole numbers into fractions.
        broken_up = not (self.bins.edges[j] % 1).any() and (values % 1 > 0).mean() > _MANY
        if abs(power) == 1 and not broken_up and self.coverage < _BROAD:
            return None
        size = f"{10.0 ** abs(power):,.0f} times {'larger' if power > 0 else 'smaller'}"
        return self._fault(j, f"is about {size} than in the training data. Check its unit")

    def _new_codes(self) -> Iterator[Fault]:
        """One repeated value outside the fitted range, which growth does not explain."""
        bins, least = self.bins, max(_CODE_SHARE * len(self.values), _CODE_ROWS)
        for j in np.flatnonzero((self.now.outside >= least) & (bins.kinds == "number")).tolist():
            column = self.values[:, j]
            outside = column[(column < bins.low[j]) | (column > bins.high[j])]
            values, counts = np.unique(outside, return_counts=True)
            value, count = values[counts.argmax()], counts.max()
            is_far = not bins.far[0, j] <= value <= bins.far[1, j]
            is_odd = is_far or value < 0 <= bins.low[j] or _NINES.fullmatch(f"{value:.7g}")
            if is_odd and count >= least and 2 * count > len(outside):
                yield self._fault(
                    j,
                    f"is {bins.text(j, value)} in about {count / len(column):.0%} of the rows, "
                    f"outside the fitted range, {bins.range_text(j)}. If that is a code for a "
                    "missing value, make it null, or fit again with `missing_values`",
                    may_be_order=self.then.outside[j] >= count,
                )

    def _out_of_range(self) -> Iterator[Fault]:
        if not self.now.outside.any():
            return
        least_share = np.where(self.bins.is_category, _NEARLY_ALL, _MANY)
        for kind in ("date", "datetime", "boolean"):  # time moves on, and a flag has no range
            least_share[self.bins.kinds == kind] = np.inf
        far = np.flatnonzero(self.far.mean(axis=0) >= _NEARLY_ALL)
        for j in [*far, *self._too_many(self.then.outside, self.now.outside, least_share)]:
            yield self._outside(j)

    def _far_in_every_column(self) -> Fault | None:
        if not self.far.any():
            return None
        judged = np.flatnonzero(np.isfinite(self.bins.far[0]))
        return self._outside(judged[0]) if len(judged) > 1 and self.far[:, judged].all() else None

    def _outside(self, j: int) -> Fault:
        if self.bins.is_category[j]:
            known = listed([*map(repr, self.bins.features[j].levels)], 3)
            return self._fault(j, f"has levels that the fit never saw. It knows {known}")
        where = "far outside" if self.far[:, j].mean() >= _NEARLY_ALL else "outside"
        return self._fault(
            j,
            f"has many values {where} the fitted range, {self.bins.range_text(j)}. Check its unit, "
            "and that it is scaled as the training data was: a model takes raw values, unless it "
            "was fitted after `scale()`",
        )

    def _fault(self, j: int, problem: str, may_be_order: bool = False) -> Fault:
        name = self.bins.features[j].name
        return Fault((name,), f"Column {name!r} {problem}.", may_be_order)
