"""The label and distance columns."""

import numpy as np
import polars as pl

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block


def label_schema(name: str, distance: bool) -> dict[str, pl.DataType]:
    """The columns that `kmeans` and `predict` add."""
    return {name: pl.Int32(), **({f"{name}_distance": pl.Float64()} if distance else {})}


def with_nulls(values: Array, missing: Array) -> pl.Series:
    """A column that is null in the rows with these numbers, given in rising order."""
    return pl.Series(values).scatter(missing, None) if len(missing) else pl.Series(values)


class LabelColumns:
    """Room for all rows' labels, which blocks fill in any order."""

    def __init__(self, n_rows: int, distance: bool) -> None:
        self.labels, self.missing = np.empty(n_rows, np.int32), [np.empty(0, np.intp)]
        self.distances = np.empty(n_rows) if distance else None

    def fill(self, start: int, block: Block, centers: Array, labels: Array, numbers: Array) -> None:
        """The block's rows are nearest to `centers[labels]`, which are `numbers[labels]`."""
        rows = slice(start, start + block.n_rows)
        kernels.tiles.renumber(labels, numbers, self.labels[rows])
        if block.missing is not None:
            self.missing.append(start + np.flatnonzero(~block.usable()))
        if self.distances is not None:
            squared, _ = block.measure(centers, labels)
            np.sqrt(squared.ravel()[: block.n_rows], out=self.distances[rows])

    def series(self) -> list[pl.Series]:
        arrays: list[Array] = (
            [self.labels] if self.distances is None else [self.labels, self.distances]
        )
        missing = np.sort(np.concatenate(self.missing))
        return [with_nulls(array, missing) for array in arrays]
