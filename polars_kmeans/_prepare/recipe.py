"""Preparation as data: learned once, then applied row by row."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.columns import Column, describe, read
from polars_kmeans._prepare.encode import Encoding, Numbers
from polars_kmeans._prepare.inputs import Inputs, Missing, check_weights
from polars_kmeans._prepare.scale import SAFE, Metric
from polars_kmeans._prepare.select import Selection
from polars_kmeans._prepare.steps import Rescale, Step
from polars_kmeans.errors import ClusterError

Record = TypeVar("Record", bound=Any)


class Embedded(NamedTuple):
    matrix: Array  # the usable rows, in the fitted space
    usable: Array  # which rows those are


@dataclass(frozen=True, eq=False)
class Recipe:
    """How the columns of a frame become points in the fitted space, for one table or for each."""

    encoding: Encoding
    steps: tuple[Step, ...]
    scale: str  # as it was asked for
    metric: Metric
    extremes: Array  # by table: each encoded column's least and greatest fitted value
    computed: dict[str, pl.Expr] = field(default_factory=dict)  # features that were expressions

    @property
    def names(self) -> list[str]:
        """A name for each dimension of the fitted space."""
        return [name for feature in self.encoding.features for name in feature.names]

    @property
    def columns(self) -> list[Column]:
        """The features of any frame."""
        return [self.computed.get(feature.name, feature.name) for feature in self.encoding.features]

    def inputs(
        self, frame: pl.LazyFrame, weights: str | None = None, missing: Missing = "keep"
    ) -> Inputs:
        """Find the features in new data, by name, and check their types."""
        check_weights(frame, weights)
        try:
            computed = (
                frame.select(*self.computed.values()).collect_schema() if self.computed else {}
            )
            schema = {**frame.collect_schema(), **computed}
            found = pl.Schema(
                {feature.name: schema[feature.name] for feature in self.encoding.features}
            )
        except (KeyError, pl.exceptions.ColumnNotFoundError) as absent:
            raise ClusterError(
                f"The model needs a column that is absent: {str(absent).splitlines()[0]}. "
                f"{describe(frame.collect_schema())}"
            ) from absent
        for feature in self.encoding.features:
            feature.check(found[feature.name])
        return Inputs(Selection(found, self.computed), self.encoding.features, weights, missing)

    def block(self, numbers: Numbers) -> Block:
        """Rows in the fitted space."""
        return self.apply(self.encoding.block(numbers))

    def apply(self, block: Block) -> Block:
        """Take a block that the encoding made through the steps, in place."""
        self.check_range(block.extremes)
        for step in self.steps:
            step.apply(block)
        return block

    @property
    def rescale(self) -> Rescale:
        """The one step that every recipe has."""
        return next(step for step in self.steps if isinstance(step, Rescale))

    def check_range(self, extremes: Array) -> None:
        """Refuse values whose squared distances would overflow."""
        shift, spread, precision = self.rescale.shift, self.rescale.spread, self.encoding.precision
        peak = (np.maximum(extremes[1] - shift, shift - extremes[0]) / spread).min(axis=0)
        if self.metric == "euclidean" and peak.max() > SAFE[precision]:
            raise ClusterError(
                f"Column {self.encoding.owners[peak.argmax()].name!r} reaches {peak.max():g} "
                f"in the fitted space, too large to square in {precision}. Fit with `scale=`, "
                "or on Float64 columns."
            )

    def take(self, tables: Array) -> Self:
        """The recipe for some of its tables."""
        steps = tuple(taken(step, tables) for step in self.steps)
        return replace(self, steps=steps, extremes=self.extremes[tables])

    def embed(self, frame: pl.DataFrame) -> Embedded:
        """The rows of a frame as points."""
        block = self.block(self.encoding.numbers(read(frame, self.inputs(frame.lazy()).columns)))
        return Embedded(block.values()[block.usable()].astype(np.float64), block.usable())

    def undo(self, points: Array) -> Array:
        """Points, for each table or for the only one, as rows in the data's units."""
        points = points.reshape(len(self.extremes), -1, points.shape[-1])
        for step in reversed(self.steps):
            points = step.undo(points)
        return points.reshape(-1, points.shape[-1])

    def restore(self, points: Array) -> list[pl.Series]:
        """Those rows as columns in the data's types."""
        return self.encoding.decode(self.undo(points))


def taken(record: Record, tables: Array) -> Record:
    """A record whose arrays are indexed by table, for some of its tables."""
    values = ((each.name, getattr(record, each.name)) for each in fields(record))
    return replace(record, **{name: v[tables] for name, v in values if isinstance(v, np.ndarray)})
