"""Preparation as data: learned once, then applied row by row."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._prepare.encode import Encoding, Numbers
from polars_kmeans._prepare.inputs import Inputs, Missing, check_weights, read
from polars_kmeans._prepare.scale import Scaling
from polars_kmeans._prepare.select import Column, Selection, describe
from polars_kmeans.errors import ClusterError


class Embedded(NamedTuple):
    matrix: Array  # the usable rows, in the fitted space
    usable: Array  # which rows those are


@dataclass(frozen=True, eq=False)
class Recipe:
    """How the columns of a frame become points in the fitted space."""

    encoding: Encoding
    scaling: Scaling
    scale: str  # the method that gave the scaling, or "none"
    extremes: Array  # each encoded column's least and greatest fitted value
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
        """Scale a block that the encoding made."""
        if not block.scaled:
            self.scaling.check_range(block.extremes, self.encoding)
        return self.scaling.apply(block)

    def embed(self, frame: pl.DataFrame) -> Embedded:
        """The rows of a frame as points."""
        block = self.block(self.encoding.numbers(read(frame, self.inputs(frame.lazy()).columns)))
        return Embedded(block.values()[block.usable()].astype(np.float64), block.usable())

    def restore(self, points: Array) -> list[pl.Series]:
        """Points as columns in the data's units."""
        return self.encoding.decode(self.scaling.undo(points))
