"""From a frame to a block of unscaled numbers."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import repeat
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from polars_kmeans._engine.blocks import Array, Block, empty_tiles, lay_out, place, unit_weights
from polars_kmeans._engine.seam import Source
from polars_kmeans._features.feature import Feature, levels_of, limited
from polars_kmeans._features.inputs import Inputs, Missing
from polars_kmeans.errors import ClusterError

Precision = Literal["float32", "float64"]
LARGEST = 1e100

_SHORT = 4096  # rows; below this, one more copy of a column is quicker than a call for it
_PLAIN: dict[Precision, frozenset[object]] = {
    "float32": frozenset([pl.Float32]),
    "float64": frozenset([pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.Int16, pl.Int8]),
}


@dataclass(frozen=True)
class Encoding:
    """The features in order. A frame holds them by position, followed by any weights."""

    features: tuple[Feature, ...]
    precision: Precision

    @classmethod
    def learn(cls, inputs: Inputs, frames: Callable[[], Source[pl.DataFrame]]) -> Self:
        """Choose the precision and, in a pass if there are any, find the categories' levels."""
        features = list(inputs.features)
        names = {
            i: feature.name for i, feature in enumerate(features) if feature.kind == "category"
        }
        if names:
            found = frames().fold(partial(_levels, names), partial(_merge_levels, names))
            for i, levels in found.items():
                if not levels:
                    raise all_missing(names[i])
                features[i] = replace(features[i], levels=tuple(sorted(levels)))
        pairs = zip(features, inputs.selection.schema.dtypes(), strict=True)
        return cls(tuple(features), precision_of(dtype for f, dtype in pairs if not f.is_indicator))

    @cached_property
    def owners(self) -> list[Feature]:
        """The feature behind each column of a block."""
        return [feature for feature in self.features for _ in range(feature.width)]

    @property
    def width(self) -> int:
        return len(self.owners)

    @cached_property
    def slices(self) -> list[slice]:
        """Each feature's columns in a block."""
        ends = np.cumsum([feature.width for feature in self.features]).tolist()
        return [*map(slice, [0, *ends], ends)]

    def encode(self, frame: pl.DataFrame) -> Iterator[Array]:
        """A matrix for each feature."""
        precision = pl.Float32 if self.precision == "float32" else pl.Float64
        return map(Feature.encode, self.features, frame.get_columns(), repeat(precision))

    def block(
        self, frame: pl.DataFrame, missing: Missing | None = "keep", checksum: Array | None = None
    ) -> Block:
        """Rows with a missing value get weight 0 or, if `missing` is None, keep their NaN.

        A block that serves one pass alone adds to a `checksum`, by which passes are compared.
        """
        tiles = empty_tiles(frame.height, self.width, self.precision)
        spans, weights = np.array([[0, len(tiles)]]), unit_weights(frame.height, tiles.shape[2])
        block = Block(tiles, weights, spans, frame.height, lasting=checksum is None)
        columns = self._place(frame, tiles)
        if frame.width > len(self.features):
            _weigh(block, frame.to_series(len(self.features)))
        block.extremes = block.fill(columns, missing is not None, checksum)
        self.check_finite(*block.extremes)
        if missing == "raise" and block.missing is not None:
            self.refuse_missing(frame)
        return block

    def _place(self, frame: pl.DataFrame, tiles: Array) -> dict[int, Array]:
        """Copy matrices into the tiles, and return the single columns, which a kernel reads."""
        if frame.height < _SHORT and self._plain.issuperset(frame.dtypes):
            place(frame.to_numpy()[:, : self.width], tiles, np.nan)
            return {}
        columns = {}
        for own, values in zip(self.slices, self.encode(frame), strict=True):
            if values.shape[1] == 1:
                columns[own.start] = values
            else:
                place(values, tiles[:, own], np.nan)
        return columns

    @cached_property
    def _plain(self) -> frozenset[object]:
        """The types of column that Polars turns into a matrix just as `encode` would."""
        numbers = all(feature.kind == "number" for feature in self.features)
        return _PLAIN[self.precision] if numbers else frozenset()

    def check_finite(self, low: Array, high: Array) -> None:
        """Refuse infinities, and numbers whose squares would be."""
        for j in np.flatnonzero((low < -LARGEST) | (high > LARGEST)):
            value = low[j] if low[j] < -LARGEST else high[j]
            raise ClusterError(
                f"Column {self.owners[j].name!r} holds {value:g}, but values must be finite and "
                f"within ±{LARGEST:g}. Filter those rows out, or replace the value with null."
            )

    def refuse_missing(self, frame: pl.DataFrame) -> None:
        """Raise the error for `missing="raise"` if the frame calls for it."""
        named = [*self.features, Feature("weights", "number")]
        for feature, values in zip(named, frame, strict=False):
            if feature.is_missing(values).any():
                raise ClusterError(
                    f"Column {feature.name!r} has missing values, and `missing` is 'raise'. "
                    "Fill them, or pass missing='keep' or 'drop'."
                )

    def decode(self, matrix: Array) -> list[pl.Series]:
        """Columns in the data's own types."""
        pairs = zip(self.features, self.slices, strict=True)
        return [series for feature, part in pairs for series in feature.decode(matrix[:, part])]


def precision_of(dtypes: Iterable[pl.DataType]) -> Precision:
    """Float32 if all the columns are, and otherwise Float64."""
    inner = {getattr(dtype, "inner", dtype) for dtype in dtypes}
    return "float32" if inner == {pl.Float32()} else "float64"


def all_missing(name: str) -> ClusterError:
    """The error for a column without a value."""
    return ClusterError(f"Column {name!r} is all null or NaN. Leave it out, or fill it.")


def _weigh(block: Block, values: pl.Series) -> None:
    weights = values.cast(pl.Float64).to_numpy()
    if len(bad := weights[(weights < 0) | (weights > LARGEST)]):
        raise ClusterError(
            f"`weights` holds {bad[0]:g}, but a weight must be from 0 to {LARGEST:g}. "
            "Clip the column, or filter those rows out."
        )
    block.weights = lay_out(weights, block.tiles)
    if (unknown := np.isnan(block.weights)).any():
        block.missing, block.weights[unknown] = unknown.view(np.int8), 0.0


def _levels(names: dict[int, str], frame: pl.DataFrame) -> dict[int, frozenset[Any]]:
    return {i: levels_of(frame.to_series(i), name) for i, name in names.items()}


def _merge_levels(
    names: dict[int, str], parts: list[dict[int, frozenset[Any]]]
) -> dict[int, frozenset[Any]]:
    return {
        i: limited(frozenset().union(*(part[i] for part in parts)), name)
        for i, name in names.items()
    }
