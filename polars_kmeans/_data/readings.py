"""A source that is read several times must give the same rows each time, in any order."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.distinct import ROUNDING
from polars_kmeans.errors import ClusterError

if TYPE_CHECKING:
    from polars_kmeans._features.encode import Encoding
    from polars_kmeans._features.select import Inputs

Levels = set[tuple[str, str]]  # each with its column's name

# How far rounding, upstream or in the sums, may move a value, relative to its column's spread.
_STRAY = {"float32": 1e-6, "float64": 1e-11}


def levels_in(frame: pl.DataFrame, inputs: Inputs) -> Levels:
    """The levels of a frame's categories."""
    columns = (
        pair for pair in zip(inputs.features, frame, strict=False) if pair[0].kind == "category"
    )
    return {(feature.name, level) for feature, values in columns for level in values.unique()}


def origin_of(blocks: list[Block]) -> Array:
    """Each column's least value. Measured from there, sums keep their digits."""
    origin: Array = np.nan_to_num(np.min([block.extremes[0] for block in blocks], axis=0), posinf=0)
    return origin


def sums_of(block: Block, origin: Array) -> Array:
    """Sums that a changed value or a shuffled column alters."""
    sums = np.zeros((4, len(origin)))
    kernels.checksum.add_up(block.tiles, block.weights, origin, sums)
    sums[3] = block.weights.sum()
    return sums


@dataclass
class Readings:
    """What each partition gave when it was first read, to which later readings are held."""

    first: dict[object, Any] = field(default_factory=dict)

    @property
    def n_rows(self) -> int | None:
        """Of the first partition, once it is known."""
        return self.first[0][0] if self.first else None

    def check_rows(self, partition: int, n_rows: int, levels: Levels) -> None:
        n_before, before = self.first.setdefault(partition, (n_rows, levels))
        if n_rows != n_before:
            raise _changed(f"it gave {n_before:,} rows, and then {n_rows:,}")
        for _, level in before ^ levels:
            raise _changed(f"the level {level!r} came or went")

    def check_sums(self, partition: int, encoding: Encoding, origin: Array, sums: Array) -> None:
        now, precision = np.vstack([origin, sums]), encoding.precision
        before = self.first.setdefault((partition, encoding), now)
        weight = sums[3]
        spread = np.sqrt(sums[1] / (weight[0] or 1))
        last_digits = max(ROUNDING, float(np.finfo(precision).eps)) * np.abs(origin)
        error = _STRAY[precision] * spread + last_digits
        mixed = error * np.roll(spread, 1) + np.roll(error, 1) * spread
        each = np.broadcast_arrays(error, 2 * error * spread, mixed, _STRAY[precision])
        for _, j in np.argwhere(np.abs(now - before) > np.vstack([error, each * weight])):
            raise _changed(f"it gave other values, in or beside {encoding.owners[j].name!r}")


def _changed(how: str) -> ClusterError:
    return ClusterError(
        f"The source changed between passes: {how}. A fit reads it several times, so sink it to a "
        "file first, or seed any sampling in the query."
    )
