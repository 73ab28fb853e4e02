"""Labelling rows by fitted centres: the columns that `kmeans` and `predict` add."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Literal, Self

import numpy as np
import polars as pl

from polars_kmeans import _kernels as kernels
from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.frames import check_outputs, with_nulls
from polars_kmeans._data.groups import Groups, Layout
from polars_kmeans._features.encode import Numbers
from polars_kmeans._features.select import Missing
from polars_kmeans._model.checks import find_fault
from polars_kmeans._model.fitted import Fitted, Model, label_type, named
from polars_kmeans._tables.memory import cut
from polars_kmeans.errors import ClusterError, ClusterWarning, warn

Distance = bool | Literal["all"]


@dataclass(frozen=True)
class Outputs:
    """The columns that are wanted."""

    name: str = "cluster"
    distance: Distance = False
    flags: bool = False
    k: int | None = None  # if it is known before the fit
    names: tuple[str, ...] = ()

    def beside(self, schema: pl.Schema, protected: Collection[str]) -> Self:
        """Also ask for the columns that an earlier call left in a frame, which would go stale."""
        if self.distance not in (False, True, "all"):
            raise ClusterError(f"`distance` is {self.distance!r}. Use True, False or 'all'.")
        name, wanted = self.name, self
        if name in schema:
            earlier = {*schema} - {*protected}
            if f"{name}_distance" in earlier and not self.distance:
                wanted = replace(wanted, distance=True)
            if f"{name}_distances" in earlier:
                wanted = replace(wanted, distance="all")
            if f"{name}_outlier" in earlier:
                wanted = replace(wanted, flags=True)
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


@dataclass(frozen=True)
class Predictor:
    """Labels the batches of one query, on any thread, and warns of each problem once."""

    model: Model
    outputs: Outputs
    missing: Missing | None = None
    lazy: bool = True  # a lazy query comes in stretches, which need not be like the whole
    warned: dict[tuple[str, ...], str] = field(default_factory=dict)  # by the columns at fault

    def __call__(self, frame: pl.DataFrame) -> list[pl.Series]:
        columns = predict(self.model, frame, self.outputs, self.missing)
        if self.model.by and columns[0].has_nulls():
            self._check_keys(self.model.split(frame)[1].filter(columns[0].is_null()))
        fault = find_fault(self.model, frame, columns[0])
        if fault and not (self.lazy and fault.may_be_order):
            message = f"This batch looks broken, so its labels may be wrong. {fault.message}"
            self._warn_once(fault.columns, message)
        return columns

    def _check_keys(self, keys: pl.DataFrame) -> None:
        if len(unknown := keys.filter(self.model.find(keys) < 0)):
            key = ", ".join(map(repr, unknown.row(0)))
            message = f"Some groups, such as {key}, have no model, so their rows get a null label."
            self._warn_once(tuple(self.model.by), message)

    def _warn_once(self, columns: tuple[str, ...], message: str) -> None:
        if self.warned.setdefault(columns, message) is message:  # one step, so no lock is needed
            try:
                warn(message)
            except ClusterWarning:  # warnings are errors, and so a second try must fail too
                del self.warned[columns]
                raise


def predict(
    model: Model, frame: pl.DataFrame, outputs: Outputs, missing: Missing | None = None
) -> list[pl.Series]:
    """The label columns for a frame that holds the features by position, and then any keys."""
    if not model.by:
        return label_rows(model.runs[0], frame, outputs, missing)
    if frame.is_empty():
        return outputs.nulls(0)
    features, groups = Groups.split(frame, len(model.by))
    numbers = model.find(groups.keys)
    groups, numbers = groups.take(numbers.argsort()), np.sort(numbers)
    runs = model.starts.searchsorted(numbers, "right") - 1  # or -1 for an unknown group
    parts, new_runs = [], np.flatnonzero(np.diff(runs)) + 1
    for some, rows in groups.batches(model.recipe.encoding.width, breaks=new_runs):
        if (run := runs[some.start]) < 0:
            parts.append(outputs.nulls(len(rows)))
        else:
            fitted = model.runs[run].take(numbers[some] - model.starts[run])
            layout = Layout(groups.counts[some])
            parts.append(label_rows(fitted, features[rows], outputs, missing, layout))
    return [groups.in_place(column) for column in zip(*parts, strict=True)]


def label_rows(
    fitted: Fitted,
    frame: pl.DataFrame,
    outputs: Outputs,
    missing: Missing | None = None,
    layout: Layout | None = None,
) -> list[pl.Series]:
    """The label columns for one table, or for consecutive groups that share a block."""
    recipe = fitted.recipe
    slices = [frame] if layout else cut(frame, recipe.encoding)
    columns = LabelColumns(fitted, outputs, frame.height, layout)

    def label(part: tuple[int, Numbers]) -> None:
        start, numbers = part
        block = recipe.block(numbers, missing, layout)
        columns.fill(start, block, fitted.assigner.assign(block))

    starts = accumulate(map(len, slices), initial=0)
    parts = zip(starts, recipe.encoding.numbers_of_each(frame, slices), strict=False)
    list(pool.feed(label, parts))
    return columns.series()


class LabelColumns:
    """Room for all rows' labels, which blocks fill in any order."""

    def __init__(self, fitted: Fitted, outputs: Outputs, n_rows: int, layout: Layout | None):
        if layout:  # its block has padding between the groups
            n_rows = layout.spans[-1, 1] * kernels.vector.LANES
        self.fitted, self.outputs, self.layout = fitted, outputs, layout
        self.unlabelled = [np.empty(0, np.intp)]
        self.labels = np.empty(n_rows, np.int32)
        self.distance = np.empty(n_rows) if outputs.distance else None
        self.distances = np.empty((n_rows, outputs.k or 1)) if outputs.distance == "all" else None
        self.flags = np.empty(n_rows, bool) if outputs.flags else None

    def fill(self, start: int, block: Block, places: Array) -> None:
        """Note a block whose rows' clusters have these places in the order of precedence."""
        recipe, assigner = self.fitted.recipe, self.fitted.assigner
        rows, k = slice(start, start + block.n_rows), assigner.centers.shape[1]
        numbers = assigner.precedence.ravel()
        kernels.tiles.renumber(block.among_all(places, k), numbers, self.labels[rows])
        if block.missing is not None:
            unlabelled = ~block.usable() | _for_each_row(block, assigner.ks == 0)
            self.unlabelled.append(start + np.flatnonzero(unlabelled))
        if self.distance is not None or self.flags is not None:
            squared = block.measure(assigner.ranked_centers, places)[0]
        if self.distance is not None:
            self.distance[rows] = recipe.distance(squared.ravel()[: block.n_rows])
        if self.flags is not None:
            remoteness = block.as_if_complete(squared).ravel()[: block.n_rows]
            self.flags[rows] = remoteness > _for_each_row(block, assigner.limit)
            self.flags[start + block.outliers.rows] = True
        if self.distances is not None:
            spare = self.fitted.statistics.sizes[..., None] == 0
            to_all = block.to_all(np.where(spare, np.nan, assigner.centers))
            self.distances[rows, :k] = recipe.distance(to_all)
            self.distances[rows, k:] = np.nan  # a small group has fewer clusters than were asked

    def series(self) -> list[pl.Series]:
        """The finished columns."""
        unlabelled = np.sort(np.concatenate(self.unlabelled))
        wanted = self.labels, self.distance, self.distances, self.flags
        arrays = [array for array in wanted if array is not None]
        if self.layout:
            unlabelled = np.flatnonzero(np.isin(self.layout.slots, unlabelled, kind="table"))
            arrays = [array[self.layout.slots] for array in arrays]
        numbers, *others = (with_nulls(array, unlabelled) for array in arrays)
        return [named(numbers, self.outputs.names), *others]


def _for_each_row(block: Block, by_span: Array) -> Array:
    return block.by_tile(by_span).repeat(block.lanes)[: block.n_rows]
