"""A group's rows as points in two or three dimensions: its columns, or principal components."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import altair as alt
import numpy as np
import polars as pl

from polars_kmeans._charts.channels import Measure, far_note
from polars_kmeans._charts.layout import heading
from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array, columns_of
from polars_kmeans._data.sampling import ROUNDING, by_label, directions
from polars_kmeans._features.encode import Numbers
from polars_kmeans._model.model import KMeansModel
from polars_kmeans._prepare.plan import DIRECTIONAL
from polars_kmeans._tables.memory import cut
from polars_kmeans._view.labelled import Coded, Group
from polars_kmeans._view.variables import Tails, Variable, by_cluster, unwrapped, variables
from polars_kmeans.errors import ClusterError, NoRowsError

_BLOCK_VALUES = 1 << 17  # a block stays in cache, and the table is never copied whole
_FEWEST_ROWS = 2_048  # in a block, or the loop over many columns takes longer than the sums
AXES = ("x", "y", "z")  # the fields of a table of points
_MOST_DETAILS = 6  # columns in a tooltip
_MOST_WITH_TAILS = 100  # columns: among more, no single one decides the components
_GRID = 8  # bands of each axis, by which rows without labels are sampled


class Components(NamedTuple):
    """The leading principal directions, one a row, and the share of the variance along each."""

    means: Array
    directions: Array
    shares: Array

    @classmethod
    def of(cls, columns: Sequence[Array], count: int, *, standardise: bool) -> Self:
        """Find the components of finite columns, as they are or as z-scores."""
        means = np.array([values.mean(dtype=np.float64) for values in columns])
        n_rows = len(columns[0])
        squares = sum((block**2).sum(axis=1) for block in _centred_blocks(columns, means))
        spreads = np.sqrt(squares / max(n_rows - 1, 1))
        # A column that varies by rounding alone is divided by infinity.
        scales = np.where(spreads > ROUNDING * abs(means), spreads if standardise else 1, np.inf)
        if len(columns) > n_rows:  # the covariance would be larger than the table
            # Rows of zeros change nothing, and give a table of one or two rows three directions.
            padded = np.pad((np.transpose(columns) - means) / scales, [(0, 2), (0, 0)])
            _, lengths, vectors = np.linalg.svd(padded, full_matrices=False)
            variances = lengths**2
        else:
            products = sum(block @ block.T for block in _centred_blocks(columns, means))
            variances, vectors = np.linalg.eigh(products / np.outer(scales, scales))
            variances, vectors = variances[::-1], vectors.T[::-1]
        shares = variances[:count].clip(0) / (variances.sum() or 1)
        return cls(means, _oriented(vectors[:count]) / scales, shares)

    def project(self, columns: Sequence[Array]) -> Array:
        """The rows' positions along each direction, one direction a row."""
        blocks = _centred_blocks(columns, self.means)
        return np.hstack([self.directions @ block for block in blocks])


def _centred_blocks(columns: Sequence[Array], means: Array) -> Iterator[Array]:
    rows = max(_BLOCK_VALUES // len(columns), _FEWEST_ROWS)
    for start in range(0, len(columns[0]), rows):
        block = np.array([values[start : start + rows] for values in columns], dtype=np.float64)
        block -= means[:, None]
        yield block


def _oriented(directions: Array) -> Array:
    """A direction's sign is arbitrary, so make its largest loading positive."""
    largest = abs(directions).round(9).argmax(axis=1, keepdims=True)
    signs: Array = np.sign(np.take_along_axis(directions, largest, axis=1))
    return directions * signs


@dataclass(frozen=True)
class Cloud:
    """The rows that can be placed. `fitted` holds a model's centres."""

    rows: Group
    axes: list[Variable]
    tails: list[Tails]
    n_rows: int  # with those that cannot be placed
    note: str | None = None
    fitted: pl.DataFrame | None = None

    @classmethod
    def of(cls, group: Group, dimensions: int) -> Self:
        """Use the columns as they are if there is one an axis, or else principal components."""
        model, n_rows = group.model, len(group.labels.codes)
        names = [values.name for values in group.columns]
        if model and set(names) == set(model.features) and not _has_own_axes(model, dimensions):
            return cls._in_fitted_space(group, dimensions, model)
        rows, axes = _placeable(group, dimensions)
        _check_dimensions([axis.name for axis in axes], dimensions)
        tails = _tails(axes, rows.labels)
        if len(axes) > dimensions:
            _, components = _principal(axes, tails, rows.labels, dimensions, standardise=True)
            note = _components_note(f"{len(axes):,} z-scored columns", tails)
            return cls(rows, components, [Tails()] * dimensions, n_rows, note)
        if model and set(names) <= set(model.features) and _centers_are_places(model):
            restored = {each.name: each for each in model._recipe.restore(model._centers)}
            centers = variables(restored[name] for name in names)
            fitted = _centers(model, map(_among, centers, axes))
            return cls(rows, axes, tails, n_rows, fitted=fitted)
        return cls(rows, axes, tails, n_rows)

    @classmethod
    def _in_fitted_space(cls, group: Group, dimensions: int, model: KMeansModel) -> Self:
        _check_dimensions(list(model._recipe.names), dimensions)
        columns, usable = _embedded(group, model)
        rows, axes = _keep(group, usable), [Variable("", values) for values in columns]
        tails = _tails(axes, rows.labels, may_log=False)
        found, axes = _principal(axes, tails, rows.labels, dimensions, standardise=False)
        note = _components_note(f"the model's {model._recipe.encoding.width:,} features", tails)
        centers = found.project(list(model._centers.T))
        fitted = _centers(model, centers) if _centers_are_places(model) else None
        return cls(rows, axes, [Tails()] * dimensions, len(usable), note, fitted)

    @cached_property
    def positions(self) -> list[Array]:
        """The rows on the axes' scales."""
        return [
            each.positions(axis.values) for axis, each in zip(self.axes, self.tails, strict=True)
        ]

    @cached_property
    def near(self) -> Coded:
        """The labels, but for the rows with a far value, which are to shape no summary."""
        labels = self.rows.labels
        for axis, tails in zip(self.axes, self.tails, strict=True):
            if tails.n_far:
                is_far = (axis.values < tails.low) | (axis.values > tails.high)
                labels = replace(labels, codes=np.where(is_far, len(labels.levels), labels.codes))
        return labels

    def sample(self, budget: int) -> Array:
        """About `budget` rows, from every cluster or else every region, in an order of values."""
        labels = self.rows.labels
        strata = labels.codes if np.count_nonzero(labels.counts) > 1 else self._regions()
        along = zip(directions(len(self.axes))[0], self.axes, strict=True)
        positions = np.asarray(sum(weight * axis.values for weight, axis in along))
        chosen, _ = by_label(positions, strata, budget)
        return chosen[np.lexsort((labels.codes[chosen], positions[chosen]))]

    def points(self, budget: int) -> tuple[pl.DataFrame, dict[str, Measure]]:
        """About `budget` rows to draw, and what each field holds, for axes and tooltips."""
        labels, chosen = self.rows.labels, self.sample(budget)
        axes = (replace(axis, values=axis.values[chosen]) for axis in self.axes)
        fields = dict(zip(AXES, axes, strict=False))
        if self.note:
            numeric = [values for values in self.rows.columns if values.dtype.is_numeric()]
            details = replace(self.rows, columns=numeric[:_MOST_DETAILS]).take(chosen)
            fields |= {f"v{i}": each for i, each in enumerate(variables(details.columns))}
        table = pl.DataFrame({name: _shortened(each.values) for name, each in fields.items()})
        tails = dict(zip(AXES, self.tails, strict=False))
        measures = {name: Measure.of(each, tails.get(name)) for name, each in fields.items()}
        return table.with_columns(cluster=labels.decode(labels.codes[chosen])), measures

    def centers(self) -> pl.DataFrame:
        """The model's centres, or else each cluster's mean. Rows without labels have none."""
        if self.fitted is not None:
            return self.fitted
        labels, each = self.near, zip(AXES, self.tails, self.positions, strict=False)
        means = {name: tails.values_at(labels.means(at)[:-1]) for name, tails, at in each}
        present = (labels.sizes > 0) & self.rows.is_labelled
        return pl.DataFrame({"cluster": labels.levels, **means}).filter(present)

    def heading(self, n_drawn: int, *notes: str) -> alt.TitleParams:
        """The title, with notes on what is not drawn."""
        placed, total = len(self.rows.labels.codes), self.n_rows
        told = [*notes, self.note]
        if n_drawn < placed:
            told.append(
                f"A sample of {n_drawn:,} of {placed:,} rows that keeps small groups in view."
            )
        if placed < total:
            told.append(f"Left out for missing values: {total - placed:,} of {total:,} rows.")
        title = f"Rows by {self.rows.label}" if self.rows.is_labelled else "All rows"
        return heading(title, *told, far_note(*self.tails))

    def _regions(self) -> Array:
        """The cells of a coarse grid, so that remote groups stay in view."""
        across, up = (
            ((axis.values - axis.values.min()) * ((_GRID - 1) / (np.ptp(axis.values) or 1))).round()
            for axis in self.axes[:2]
        )
        return np.asarray(across * _GRID + up, np.intp)


def _has_own_axes(model: KMeansModel, dimensions: int) -> bool:
    """Whether the model's features can be the axes just as they are."""
    encoded = any(each.is_indicator or each.words for each in model._recipe.encoding.features)
    return not encoded and model._recipe.encoding.width <= dimensions


def _centers_are_places(model: KMeansModel) -> bool:
    """Under these metrics a centre is a direction, which lies beyond the rows that it sums up.

    The centre of dates that wrap is a phase, and no date.
    """
    dated = {f.name for f in model._recipe.encoding.features if f.kind in ("date", "datetime")}
    return model.metric not in DIRECTIONAL and dated.isdisjoint(model._recipe.cyclic)


def _embedded(group: Group, model: KMeansModel) -> tuple[Array, Array]:
    """The usable rows in the fitted space, one dimension a row, and which rows those are."""
    encoding = model._recipe.encoding
    named = {values.name: values for values in group.columns}
    features = pl.DataFrame({str(i): named[name] for i, name in enumerate(model.features)})

    def embed(numbers: Numbers) -> tuple[Array, Array]:
        block = model._recipe.block(numbers)
        if block.observed is not None:
            block.tiles = np.where(block.observed, block.tiles, np.nan)
        columns, usable = columns_of(block.tiles, block.n_rows), block.usable()
        return columns if block.missing is None else columns[:, usable], usable

    parts = map(encoding.numbers, cut(features, encoding))
    columns, usable = zip(*pool.feed(embed, parts), strict=True)
    return np.hstack(columns), np.concatenate(usable)


def _placeable(group: Group, dimensions: int) -> tuple[Group, list[Variable]]:
    """The rows with a finite value on every axis, or for components in half of the columns."""
    found = unwrapped(group)
    known = np.zeros(len(group.labels.codes), np.min_scalar_type(len(found)))
    for variable in found:
        known += np.isfinite(variable.values)
    rows = _keep(group, known >= (len(found) / 2 if len(found) > dimensions else len(found)))
    return rows, found if rows is group else unwrapped(rows)


def _keep(group: Group, usable: Array) -> Group:
    if usable.all():
        return group
    if not usable.any():
        names = ", ".join(repr(values.name) for values in group.columns)
        raise NoRowsError(f"No row has a value in all of {names}. Leave out the empty columns.")
    return group.take(np.flatnonzero(usable))


def _check_dimensions(names: list[str], dimensions: int) -> None:
    if len(names) < dimensions:
        raise ClusterError(
            f"This chart needs at least {dimensions} columns, but got only "
            f"{', '.join(map(repr, names))}. Name more, or use `plot.box`."
        )


def _tails(axes: list[Variable], labels: Coded, may_log: bool = True) -> list[Tails]:
    if len(axes) > _MOST_WITH_TAILS:
        return [Tails()] * len(axes)
    return [Tails.of(axis, by_cluster(axis, labels).values(), may_log) for axis in axes]


def _principal(
    axes: list[Variable], tails: list[Tails], labels: Coded, count: int, *, standardise: bool
) -> tuple[Components, list[Variable]]:
    pairs = zip(axes, tails, strict=True)
    columns = [_filled(each.positions(axis.values), axis.values, labels) for axis, each in pairs]
    found = Components.of(columns, count, standardise=standardise)
    titles = [f"PC{i} ({share:.1%} of variance)" for i, share in enumerate(found.shares, 1)]
    return found, list(map(Variable, titles, found.project(columns)))


def _filled(positions: Array, values: Array, labels: Coded) -> Array:
    """A missing value takes its cluster's mean, so the row lies where its other values put it."""
    if (known := np.isfinite(values)).all():
        return positions
    totals, shares = labels.means(np.where(known, positions, 0)), labels.means(known)
    overall = np.full(len(shares), positions[known].mean() if known.any() else 0.0)
    means = np.divide(totals, shares, out=overall, where=shares > 0)
    return np.where(known, positions, means[labels.codes])


def _components_note(subject: str, tails: list[Tails]) -> str:
    if any(each.is_long for each in tails):
        return f"Principal components of {subject}, with long tails pulled in."
    return f"Principal components of {subject}."


def _centers(model: KMeansModel, axes: Iterable[Array]) -> pl.DataFrame:
    fields = dict(zip(AXES, axes, strict=False))
    return pl.DataFrame({"cluster": model.clusters["cluster"], **fields})


def _among(centers: Variable, axis: Variable) -> Array:
    """Centres on an axis that may wrap, on the turn where most of the rows near them are drawn."""
    if not axis.period:
        return centers.values
    turns = centers.values + axis.period * np.array([[0], [-1], [1]])
    rows, reach = np.sort(axis.values), axis.period / 8
    neighbours = rows.searchsorted(turns + reach) - rows.searchsorted(turns - reach)
    return np.asarray(np.choose(neighbours.argmax(axis=0), turns))


def _shortened(values: Array) -> Array:
    """Without the digits that neither a pixel nor a tooltip shows: they double a chart's size."""
    scale = np.median(abs(values - np.median(values))) or np.ptp(values)
    return values.round(6 - int(np.log10(scale))) if scale > 1e-100 else values
