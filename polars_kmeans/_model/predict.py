"""Labelling rows by fitted centres: the columns that `kmeans` and `predict` add."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Literal, Self

import numpy as np
import polars as pl

from polars_kmeans import _kernels as kernels
from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array, Block, ColumnAddresses
from polars_kmeans._data.frames import check_outputs, with_nulls
from polars_kmeans._data.groups import Layout
from polars_kmeans._features.encode import Numbers
from polars_kmeans._features.select import Missing
from polars_kmeans._methods.assign import label_columns
from polars_kmeans._model.checks import OnFault, looked_at
from polars_kmeans._model.fitted import Fitted, label_type, named
from polars_kmeans._prepare.steps import Fences, Rescale
from polars_kmeans._sources.memory import cut
from polars_kmeans.errors import ClusterError

Distance = bool | Literal["all"]


@dataclass(frozen=True)
class Outputs:
    """Which of them are wanted."""

    name: str = "cluster"
    distance: Distance = False
    flags: bool = False
    k: int | None = None  # if it is known before the fit
    names: tuple[str, ...] = ()

    def beside(self, schema: pl.Schema, protected: Collection[str]) -> Self:
        """With those that an earlier call left in a frame, which would otherwise go stale."""
        if self.distance not in (False, True, "all"):
            raise ClusterError(f"`distance` is {self.distance!r}. Use True, False or 'all'.")
        name = self.name
        earlier = {*schema} - {*protected} if name in schema else set()
        wanted = replace(
            self,
            distance="all"
            if f"{name}_distances" in earlier
            else self.distance or f"{name}_distance" in earlier,
            flags=self.flags or f"{name}_outlier" in earlier,
        )
        if wanted.distance == "all" and self.k is None:
            raise ClusterError(
                f"The length of `{name}_distances` is k, which is not known before the fit. Give "
                "`k`, or use `fit` and then `predict`. Drop that column if the frame has it."
            )
        check_outputs(name, wanted.schema, protected)
        return wanted

    @property
    def schema(self) -> dict[str, pl.DataType]:
        schema: dict[str, pl.DataType] = {self.name: label_type(self.names)}
        if self.distance:
            schema[f"{self.name}_distance"] = pl.Float64()
        if self.distance == "all":
            schema[f"{self.name}_distances"] = pl.Array(pl.Float64, self.k or 1)
        if self.flags:
            schema[f"{self.name}_outlier"] = pl.Boolean()
        return schema

    def nulls(self, n_rows: int) -> list[pl.Series]:
        """The columns for rows that no model labels."""
        return pl.DataFrame(schema=self.schema).clear(n_rows).get_columns()


class LabelColumns:
    """Room for all rows' labels, which blocks fill in any order."""

    def __init__(self, fitted: Fitted, n_rows: int, outputs: Outputs) -> None:
        self.fitted, self.outputs, self.missing = fitted, outputs, [np.empty(0, np.intp)]
        self.labels = np.empty(n_rows, np.int32)
        self.distance = np.empty(n_rows) if outputs.distance else None
        self.distances = np.empty((n_rows, outputs.k or 1)) if outputs.distance == "all" else None
        self.flags = np.empty(n_rows, bool) if outputs.flags else None

    def fill(self, start: int, block: Block, labels: Array) -> None:
        """The block's rows belong to these of the ranked centres."""
        fitted, rows = self.fitted, slice(start, start + block.n_rows)
        listed = block.among_all(labels, fitted.precedence.shape[1])
        kernels.tiles.renumber(listed, fitted.precedence.ravel(), self.labels[rows])
        if block.missing is not None:
            self.missing.append(
                start + np.flatnonzero(~block.usable() | _for_each_row(block, fitted.ks == 0))
            )
        if self.distance is not None or self.flags is not None:
            squared = block.measure(fitted.ranked, labels)[0].ravel()[: block.n_rows]
        if self.distance is not None:
            self.distance[rows] = fitted.recipe.distance(squared)
        if self.flags is not None:
            self.flags[rows] = squared > _for_each_row(block, fitted.limit)
            self.flags[start + block.aside.rows] = True
        if self.distances is not None:
            k = fitted.centers.shape[1]  # a small group may have fewer clusters than were asked for
            centers = np.where(fitted.sizes[..., None] > 0, fitted.centers, np.nan)
            self.distances[rows, :k] = fitted.recipe.distance(block.to_all(centers))
            self.distances[rows, k:] = np.nan

    def series(self, slots: Array | None = None) -> list[pl.Series]:
        """The columns, or with `slots`, those rows of them."""
        missing = np.sort(np.concatenate(self.missing))
        arrays = [
            a for a in (self.labels, self.distance, self.distances, self.flags) if a is not None
        ]
        if slots is not None:
            missing = np.flatnonzero(np.isin(slots, missing, kind="table"))
            arrays = [array[slots] for array in arrays]
        numbers, *others = (with_nulls(array, missing) for array in arrays)
        return [named(numbers, self.outputs.names), *others]


def _for_each_row(block: Block, by_span: Array) -> Array:
    return block.by_tile(by_span).repeat(block.lanes)[: block.n_rows]


DIRECT_FROM = 200_000  # values; for fewer, it is not worth compiling another kernel
_BLOCKS_AT_ONCE = 8  # without a block to hold, larger slices cost no memory and fewer calls


def predict(
    fitted: Fitted,
    outputs: Outputs,
    frame: pl.DataFrame,
    missing: Missing | None = None,
    report: OnFault | None = None,
) -> list[pl.Series]:
    """The label columns for a frame that holds the features by position. Faults are reported."""
    encoding, columns = fitted.recipe.encoding, LabelColumns(fitted, frame.height, outputs)
    direct = len(outputs.schema) == 1 and _is_plain(fitted, frame)
    slices, seen = cut(frame, encoding, _BLOCKS_AT_ONCE if direct else 1), looked_at(len(frame))
    parts = zip([0, *accumulate(map(len, slices))], map(encoding.numbers, slices), strict=False)

    def label(part: tuple[int, Numbers]) -> Array:
        (_directly if direct else _by_block)(columns, missing, *part)
        start, rows = part
        own = seen[seen.searchsorted(start) : seen.searchsorted(start + rows.n_rows)] - start
        return fitted.training.baseline.census.values(rows, own) if report else own

    values, series = [*pool.feed(label, parts)], columns.series()
    if report:
        fitted.training.look(np.concatenate(values), lambda: places_of(series[0][seen]), report)
    return series


def places_of(labels: pl.Series) -> Array:
    """The numbers of the rows' clusters, where they have one."""
    return labels.drop_nulls().to_physical().to_numpy()


def predict_groups(
    fitted: Fitted, outputs: Outputs, frame: pl.DataFrame, counts: Array, missing: Missing | None
) -> list[pl.Series]:
    """The same for consecutive groups of rows, each with its own table of the fit."""
    layout = Layout(counts)
    block = fitted.recipe.block(fitted.recipe.encoding.numbers(frame), missing, layout)
    columns = LabelColumns(fitted, block.n_rows, outputs)
    columns.fill(0, block, fitted.label(block))
    return columns.series(layout.slots)


def _is_plain(fitted: Fitted, frame: pl.DataFrame) -> bool:
    """Whether each column is one number, which is rescaled and no more."""
    recipe, large = fitted.recipe, frame.height * frame.width >= DIRECT_FROM
    single = large and all(f.width == 1 and not f.levels for f in recipe.encoding.features)
    return (
        single
        and all(isinstance(step, Rescale | Fences) for step in recipe.steps)
        and not fitted.prices.any()
        and bool(fitted.screened.screen)
    )


def _by_block(columns: LabelColumns, missing: Missing | None, start: int, rows: Numbers) -> None:
    block = columns.fitted.recipe.block(rows, missing)
    columns.fill(start, block, columns.fitted.label(block))


def _directly(columns: LabelColumns, missing: Missing | None, start: int, rows: Numbers) -> None:
    fitted, recipe = columns.fitted, columns.fitted.recipe
    single = dict(enumerate(column for matrix in rows.matrices for column in matrix.T))
    holes, extremes = label_columns(
        ColumnAddresses(single, rows.n_rows, len(single), recipe.encoding.precision),
        recipe.rescale.shift,
        recipe.rescale.spread,
        fitted.screened,
        fitted.precedence[0],
        columns.labels[start : start + rows.n_rows],
    )
    recipe.encoding.check_finite(*extremes)
    recipe.check_range(extremes)
    if len(holes):
        mended = LabelColumns(fitted, len(holes), columns.outputs)
        _by_block(mended, missing, 0, rows.take(holes))
        columns.labels[start + holes] = mended.labels
        columns.missing.append(start + holes[np.concatenate(mended.missing)])
