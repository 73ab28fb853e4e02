"""The columns that `kmeans` and `predict` add."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import polars as pl

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.attach import check_outputs
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.nulls import with_nulls
from polars_kmeans._model.fitted import Fitted
from polars_kmeans._model.names import label_type, named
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
