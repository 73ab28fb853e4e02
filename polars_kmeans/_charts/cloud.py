"""A group's rows as points in two or three dimensions, with their centres and ellipses."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_kmeans._charts.components import Components
from polars_kmeans._charts.sampling import grid_cells, sample_rows
from polars_kmeans._data import pool
from polars_kmeans._data.blocks import columns_of
from polars_kmeans._data.memory import cut
from polars_kmeans._evaluate.labelled import Group
from polars_kmeans._evaluate.variables import Variable, variables
from polars_kmeans._model.model import KMeansModel
from polars_kmeans._prepare.encode import Numbers
from polars_kmeans.errors import ClusterError

_FIELDS = ("x", "y", "z")
_MOST_DETAILS = 6
_ELLIPSE_RADIUS = np.sqrt(-2 * np.log(0.05))  # holds 95% of a two-dimensional normal
_ELLIPSE_CORNERS = 24


@dataclass(frozen=True)
class Cloud:
    """The rows that can be placed. `fitted` holds a model's centres, one axis a row."""

    rows: Group
    axes: list[Variable]
    note: str | None = None
    fitted: NDArray[np.floating] | None = None

    @classmethod
    def of(cls, group: Group, dimensions: int, model: KMeansModel | None) -> Self:
        """Use the columns as they are if there is one an axis, or else principal components."""
        names = [values.name for values in group.columns]
        if model and set(names) == set(model.features) and not _has_own_axes(model, dimensions):
            return cls._in_fitted_space(group, dimensions, model)
        rows, axes = _finite(group)
        _check_dimensions([axis.name for axis in axes], dimensions)
        if len(axes) > dimensions:
            found, axes = _principal([axis.values for axis in axes], dimensions, standardise=True)
            return cls(rows, axes, f"Principal components of {len(found.means)} z-scored columns.")
        if model and set(names) <= set(model.features) and _keeps_units(model):
            centers = variables(map(model.centers.get_column, names))
            return cls(rows, axes, fitted=np.array([center.values for center in centers]))
        return cls(rows, axes)

    @classmethod
    def _in_fitted_space(cls, group: Group, dimensions: int, model: KMeansModel) -> Self:
        _check_dimensions(list(model._recipe.names), dimensions)
        columns, usable = _embedded(group, model)
        rows = _keep(group, usable)
        found, axes = _principal(list(columns), dimensions, standardise=False)
        note = f"Principal components of the model's {len(found.means)} features."
        return cls(rows, axes, note, found.project(list(model._centers.T)))

    def sample(self, budget: int) -> NDArray[np.intp]:
        """The positions of about `budget` rows, from every cluster or else from every region."""
        labels = self.rows.labels
        strata = labels.codes if np.count_nonzero(labels.counts) > 1 else grid_cells(*self.axes[:2])
        return sample_rows(self.rows.columns, strata, budget)

    def points(self, budget: int) -> tuple[pl.DataFrame, dict[str, Variable]]:
        """About `budget` rows to draw, and what each field holds, for axes and tooltips."""
        labels, chosen = self.rows.labels, self.sample(budget)
        fields = {
            field: replace(axis, values=axis.values[chosen])
            for field, axis in zip(_FIELDS, self.axes, strict=False)
        }
        if self.note:
            numeric = (v for v in self.rows.take(chosen).columns if v.dtype.is_numeric())
            fields |= {f"v{i}": v for i, v in enumerate(variables(numeric)[:_MOST_DETAILS])}
        table = pl.DataFrame({field: _shortened(v.values) for field, v in fields.items()})
        return table.with_columns(cluster=labels.decode(labels.codes[chosen])), fields

    def centers(self) -> pl.DataFrame:
        """The model's centres, or else each cluster's mean."""
        if self.fitted is not None:
            return pl.DataFrame(dict(zip(_FIELDS, self.fitted, strict=False))).with_row_index(
                "cluster"
            )
        means = {
            field: self._means(axis.values)[:-1]
            for field, axis in zip(_FIELDS, self.axes, strict=False)
        }
        labels = self.rows.labels
        return pl.DataFrame({"cluster": labels.levels, **means}).filter(labels.counts[:-1] > 0)

    def ellipses(self) -> pl.DataFrame:
        """Outlines that would hold 95% of each cluster of three or more rows, were it normal."""
        labels = self.rows.labels
        means = np.array([self._means(axis.values) for axis in self.axes])
        dx, dy = (
            axis.values - mean[labels.codes] for axis, mean in zip(self.axes, means, strict=True)
        )
        drawn = np.flatnonzero(labels.counts[:-1] >= 3)
        unbiased = labels.counts[drawn] / (labels.counts[drawn] - 1)
        xx, xy, yy = (
            self._means(a * b)[drawn] * unbiased for a, b in [(dx, dx), (dx, dy), (dy, dy)]
        )
        x, y = means[:, drawn, None] + _outlines(xx, xy, yy)
        clusters = labels.decode(drawn.repeat(_ELLIPSE_CORNERS))
        return pl.DataFrame({"cluster": clusters, "x": x.ravel(), "y": y.ravel()}).with_row_index(
            "order"
        )

    def _means(self, values: NDArray[np.floating]) -> NDArray[np.floating]:
        labels = self.rows.labels
        return np.bincount(labels.codes, values, len(labels.counts)) / np.maximum(labels.counts, 1)


def _has_own_axes(model: KMeansModel, dimensions: int) -> bool:
    """Whether the model's features can be the axes just as they are."""
    encoded = any(feature.is_indicator for feature in model._recipe.encoding.features)
    return _keeps_units(model) and not encoded and len(model._recipe.names) <= dimensions


def _keeps_units(model: KMeansModel) -> bool:
    """Under the other metrics a centre is a direction, with no place among the raw rows."""
    return model.metric == "euclidean"


def _embedded(group: Group, model: KMeansModel) -> tuple[NDArray[np.floating], NDArray[np.bool_]]:
    """The usable rows in the fitted space, one dimension a row, and which rows those are."""
    encoding = model._recipe.encoding
    named = {values.name: values for values in group.columns}
    features = pl.DataFrame({str(i): named[name] for i, name in enumerate(model.features)})

    def embed(numbers: Numbers) -> tuple[NDArray[np.floating], NDArray[np.bool_]]:
        block = model._recipe.block(numbers)
        columns, usable = columns_of(block.tiles, block.n_rows), block.usable()
        return columns if block.missing is None else columns[:, usable], usable

    parts = map(encoding.numbers, cut(features, encoding))
    columns, usable = zip(*pool.feed(embed, parts), strict=True)
    return np.hstack(columns), np.concatenate(usable)


def _finite(group: Group) -> tuple[Group, list[Variable]]:
    """The rows with a finite value in every column, and those values."""
    found = variables(group.columns)
    usable = np.ones(len(group.labels.codes), dtype=np.bool_)
    for variable in found:
        usable &= np.isfinite(variable.values)
    rows = _keep(group, usable)
    return rows, found if rows is group else variables(rows.columns)


def _keep(group: Group, usable: NDArray[np.bool_]) -> Group:
    if usable.all():
        return group
    if not usable.any():
        names = ", ".join(repr(values.name) for values in group.columns)
        raise ClusterError(f"No row has a value in all of {names}. Leave out the empty columns.")
    return group.take(np.flatnonzero(usable))


def _check_dimensions(names: list[str], dimensions: int) -> None:
    if len(names) < dimensions:
        raise ClusterError(
            f"This chart needs at least {dimensions} columns, but got only "
            f"{', '.join(map(repr, names))}. Name more, or use `plot.box`."
        )


def _principal(
    columns: list[NDArray[np.floating]], count: int, *, standardise: bool
) -> tuple[Components, list[Variable]]:
    found = Components.of(columns, count, standardise=standardise)
    titles = [f"PC{i} ({share:.1%} of variance)" for i, share in enumerate(found.shares, 1)]
    return found, list(map(Variable, titles, found.project(columns)))


def _outlines(
    xx: NDArray[np.floating], xy: NDArray[np.floating], yy: NDArray[np.floating]
) -> NDArray[np.floating]:
    """A circle stretched by the Cholesky factor of each covariance: axis by cluster by corner."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)
    across = np.sqrt(xx)
    shear = xy / np.where(across > 0, across, np.inf)
    up = np.sqrt(np.maximum(yy - shear**2, 0))
    cos, sin = _ELLIPSE_RADIUS * np.cos(angles), _ELLIPSE_RADIUS * np.sin(angles)
    return np.array([np.outer(across, cos), np.outer(shear, cos) + np.outer(up, sin)])


def _shortened(values: NDArray[np.floating]) -> NDArray[np.floating]:
    """Without the digits that neither a pixel nor a tooltip shows: they double a chart's size."""
    scale = np.median(abs(values - np.median(values))) or np.ptp(values)
    return values.round(6 - int(np.log10(scale))) if scale > 1e-100 else values
