"""The columns that `kmeans` and `predict` add."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.attach import check_outputs, with_nulls
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._model.fitted import Fitted


@dataclass(frozen=True)
class Outputs:
    """Which of them are wanted."""

    name: str = "cluster"
    distance: bool = False

    @classmethod
    def of(cls, schema: pl.Schema, protected: Collection[str], name: str, distance: bool) -> Self:
        """Those asked for, and those of an earlier call, which would otherwise go stale."""
        stale = f"{name}_distance" in {*schema} - {*protected} and name in schema
        outputs = cls(name, distance or stale)
        check_outputs(name, outputs.schema, protected)
        return outputs

    @property
    def schema(self) -> dict[str, pl.DataType]:
        distance = {f"{self.name}_distance": pl.Float64()} if self.distance else {}
        return {self.name: pl.Int32(), **distance}

    def nulls(self, n_rows: int) -> list[pl.Series]:
        """The columns for rows that no model labels."""
        return pl.DataFrame(schema=self.schema).clear(n_rows).get_columns()


class LabelColumns:
    """Room for all rows' labels, which blocks fill in any order."""

    def __init__(self, fitted: Fitted, n_rows: int, outputs: Outputs) -> None:
        self.fitted, self.missing = fitted, [np.empty(0, np.intp)]
        self.labels = np.empty(n_rows, np.int32)
        self.distances = np.empty(n_rows) if outputs.distance else None

    def fill(self, start: int, block: Block, labels: Array) -> None:
        """The block's rows are nearest to these of the ranked centres."""
        rows, numbers = slice(start, start + block.n_rows), self.fitted.precedence
        listed = block.among_all(labels, numbers.shape[1])
        kernels.tiles.renumber(listed, numbers.ravel(), self.labels[rows])
        if block.missing is not None:
            unfitted = block.by_tile(self.fitted.ks == 0).repeat(block.lanes)[: block.n_rows]
            self.missing.append(start + np.flatnonzero(~block.usable() | unfitted))
        if self.distances is not None:
            squared, _ = block.measure(self.fitted.ranked, labels)
            np.sqrt(squared.ravel()[: block.n_rows], out=self.distances[rows])

    def series(self, slots: Array | None = None) -> list[pl.Series]:
        """The columns, or with `slots`, those rows of them."""
        missing = np.sort(np.concatenate(self.missing))
        arrays = [array for array in (self.labels, self.distances) if array is not None]
        if slots is not None:
            missing = np.flatnonzero(np.isin(slots, missing, kind="table"))
            arrays = [array[slots] for array in arrays]
        return [with_nulls(array, missing) for array in arrays]
