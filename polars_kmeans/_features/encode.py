"""From a frame to a block of unscaled numbers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise, repeat
from typing import Literal, NamedTuple, Self, get_args

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array, Block, empty_tiles, lay_out, place, unit_weights
from polars_kmeans._data.entries import Document, require
from polars_kmeans._data.frames import with_nulls
from polars_kmeans._features.feature import Feature
from polars_kmeans._features.select import Inputs, Missing
from polars_kmeans.errors import ClusterError, check_choice

Precision = Literal["float32", "float64"]
LARGEST = 1e100  # so that sums of squares stay finite

_FAR_FROM_ZERO = 2**53 / 10**9  # seconds, from which a float cannot hold every nanosecond
_MANY_LEVELS = 32  # columns for each value read
_FEW_COLUMNS = 16  # whose calls take little time beside the work on one block
_SHORT = 4096  # rows; below this, one more copy of a column is quicker than a call for it
_PLAIN: dict[Precision, frozenset[object]] = {
    "float32": frozenset([pl.Float32]),
    "float64": frozenset([pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.Int16, pl.Int8]),
}


class Numbers(NamedTuple):
    """A frame as NumPy, on which any thread may work."""

    matrices: list[Array]  # for each feature, or one for all; NaN is a missing value
    weights: Array | None

    @property
    def n_rows(self) -> int:
        return len(self.matrices[0])

    def take(self, rows: Array | slice) -> "Numbers":
        def part(array: Array) -> Array:
            return array[rows] if isinstance(rows, slice) else array.take(rows, axis=0)

        weights = None if self.weights is None else part(self.weights)
        return Numbers([*map(part, self.matrices)], weights)


@dataclass(frozen=True)
class Encoding:
    """The features in order. A frame holds them by position, followed by any weights."""

    features: tuple[Feature, ...]
    precision: Precision

    @classmethod
    def of(cls, inputs: Inputs) -> Self:
        """The encoding of settled inputs. It is in Float32 if all of their numbers are."""
        pairs = zip(inputs.features, inputs.selection.schema.dtypes(), strict=True)
        numbers = (dtype for f, dtype in pairs if not f.is_indicator and f.kind != "rating")
        inner = {getattr(dtype, "inner", dtype) for dtype in numbers}
        return cls(inputs.features, "float32" if inner == {pl.Float32()} else "float64")

    def document(self) -> Document:
        """The entries `features` and `precision` of a model's file."""
        return {"features": [f.document() for f in self.features], "precision": self.precision}

    @classmethod
    def read(cls, document: Document) -> Self:
        """Read and check the entries that `document` wrote."""
        check_choice("precision", document["precision"], get_args(Precision))
        features = tuple(map(Feature.read, document["features"]))
        require(len({f.name for f in features}) == len(features), "A feature is repeated.")
        return cls(features, document["precision"])

    @cached_property
    def owners(self) -> list[Feature]:
        """The feature behind each column of a block."""
        return [feature for feature in self.features for _ in range(feature.width)]

    @property
    def width(self) -> int:
        return len(self.owners)

    @cached_property
    def widths(self) -> Array:
        """How many columns each feature has in a block."""
        return np.array([feature.width for feature in self.features])

    @cached_property
    def slices(self) -> list[slice]:
        """Each feature's columns in a block."""
        ends = self.widths.cumsum().tolist()
        return [*map(slice, [0, *ends], ends)]

    def numbers(self, frame: pl.DataFrame) -> Numbers:
        """The first step to a block, and the only one that needs Polars."""
        weighted = frame.width > len(self.features)
        weights = frame.to_series(len(self.features)).cast(float).to_numpy() if weighted else None
        if frame.height < _SHORT and self._plain.issuperset(frame.dtypes):
            return Numbers([frame.to_numpy()[:, : self.width]], weights)
        precision = repeat(pl.Float32 if self.precision == "float32" else pl.Float64)
        return Numbers([*map(Feature.encode, self.features, frame, precision)], weights)

    def numbers_of_each(self, frame: pl.DataFrame, slices: list[pl.DataFrame]) -> Iterator[Numbers]:
        """Each slice as NumPy. Every column costs a call, so wide slices are read together."""
        at_once = len(slices) if frame.height < _SHORT else 1 + len(self.features) // _FEW_COLUMNS
        if at_once == 1:
            yield from map(self.numbers, slices)
            return
        starts = [0, *accumulate(map(len, slices))]
        for first in range(0, len(slices), at_once):
            edges = starts[first : first + at_once + 1]
            together = self.numbers(frame[edges[0] : edges[-1]])
            for start, end in pairwise(edges):
                yield together.take(slice(start - edges[0], end - edges[0]))

    def block(self, numbers: Numbers, missing: Missing | None = "keep") -> Block:
        """The rows in tiles. With `missing` None, all of them count, whatever they lack."""
        tiles = empty_tiles(numbers.n_rows, self.width, self.precision)
        spans, weights = np.array([[0, len(tiles)]]), unit_weights(numbers.n_rows, tiles.shape[2])
        block = Block(tiles, weights, spans, numbers.n_rows)
        block.even = numbers.weights is None
        if numbers.weights is not None:
            _weigh(block, numbers.weights, missing)
        block.extremes = block.fill(self._place_wide(numbers.matrices, tiles))
        self.check_finite(*block.extremes)
        self.screen(block, missing)
        return block

    def screen(self, block: Block, missing: Missing | None) -> None:
        """Leave out the rows that lack any feature or, under "partial", more than half of them."""
        if missing is None or not len(rows := block.incomplete):
            return
        if missing in ("partial", "raise"):
            absent = np.isnan(block.take(rows))
            if self.width > len(self.features):
                absent = np.logical_or.reduceat(absent, [own.start for own in self.slices], axis=1)
            if missing == "raise":
                raise has_missing(self.features[absent.any(axis=0).argmax()].name)
            rows = rows[2 * absent.sum(axis=1) > len(self.features)]
        block.leave_out(rows)

    def _place_wide(self, matrices: list[Array], tiles: Array) -> dict[int, Array]:
        """Copy matrices into the tiles, and return the single columns, which a kernel reads."""
        columns = {}
        for feature, own, matrix in zip(self.features, self.slices, matrices, strict=False):
            if feature.kind == "category":
                _place_indicators(matrix[:, 0], tiles[:, own])
            elif matrix.shape[1] > 1:
                place(matrix, tiles[:, own.start : own.start + matrix.shape[1]], np.nan)
            else:
                columns[own.start] = matrix
        return columns

    def rebased(self, dtypes: Iterable[pl.DataType], extremes: Array) -> Self:
        """The encoding with an origin for each feature that these extremes show to need one."""
        if not (np.abs(extremes) > _FAR_FROM_ZERO).any():
            return self
        each = zip(self.features, dtypes, self.slices, strict=False)
        features = (f.rebased(dtype, *extremes[:, own.start].tolist()) for f, dtype, own in each)
        return replace(self, features=tuple(features))

    @cached_property
    def is_sparse(self) -> bool:
        """Whether the columns are mostly the zeros of categories with many levels."""
        return self.width > _MANY_LEVELS * sum(feature.size for feature in self.features)

    @cached_property
    def _plain(self) -> frozenset[object]:
        """The types of column that Polars joins in one matrix just as the features would."""
        numbers = all(f.kind == "number" and not f.origin for f in self.features)
        return _PLAIN[self.precision] if numbers else frozenset()

    def check_finite(self, low: Array, high: Array) -> None:
        """Refuse infinities, and numbers whose squares would be."""
        if (huge := (low < -LARGEST) | (high > LARGEST)).any():
            j = huge.argmax()
            value = low[j] if low[j] < -LARGEST else high[j]
            raise ClusterError(
                f"Column {self.owners[j].name!r} holds {value:g}, but values must be finite and "
                f"within ±{LARGEST:g}. Filter those rows out, or replace the value with null."
            )

    def check_extents(self, extents: Array, least: float = 1 / LARGEST) -> None:
        """Refuse a column that, in any table, varies by so little that the squares would vanish."""
        if (tiny := (extents > 0) & (extents < least)).any():
            table, j = np.argwhere(tiny)[0]
            raise ClusterError(
                f"Column {self.owners[j].name!r} varies by only {extents[table, j]:g}, too little "
                f"to square in {self.precision}. Multiply it by a constant first."
            )

    def decode(self, matrix: Array, unknown: Array) -> list[pl.Series]:
        """Columns in the data's own types, with a null for each cell that is `unknown`."""
        return [
            with_nulls(series, np.flatnonzero(unknown[:, own.start]))
            for feature, own in zip(self.features, self.slices, strict=True)
            for series in feature.decode(matrix[:, own])
        ]


def has_missing(name: str) -> ClusterError:
    """The error for `missing="raise"`."""
    return ClusterError(
        f"Column {name!r} has missing values (nulls, NaN or a placeholder such as -999), and "
        "`missing` is 'raise'. Fill them, or leave `missing` out."
    )


def _place_indicators(codes: Array, tiles: Array) -> None:
    tiles[:], lanes = 0, tiles.shape[2]
    rows, nulls = np.flatnonzero(codes >= 0), np.flatnonzero(np.isnan(codes))
    tiles[rows // lanes, codes[rows].astype(np.intp), rows % lanes] = 1
    tiles[nulls // lanes, :, nulls % lanes] = np.nan
    tiles[len(codes) // lanes :, :, len(codes) % lanes :] = np.nan


def check_weight_range(weights: Array) -> None:
    """Refuse negative and infinite weights."""
    if len(bad := weights[(weights < 0) | (weights > LARGEST)]):
        raise ClusterError(
            f"`weights` holds {bad[0]:g}, but a weight must be from 0 to {LARGEST:g}. "
            "Clip the column, or filter those rows out."
        )


def _weigh(block: Block, weights: Array, missing: Missing | None) -> None:
    check_weight_range(weights)
    block.weights = lay_out(weights, block.tiles)
    if len(unknown := np.flatnonzero(np.isnan(weights))) and missing == "raise":
        raise ClusterError(
            "The `weights` column has missing values, and `missing` is 'raise'. Fill them."
        )
    block.leave_out(unknown)
