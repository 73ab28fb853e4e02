"""Preparation as data: learned once, then applied row by row."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, Self, TypeVar

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.columns import Column, describe
from polars_kmeans._data.groups import Layout
from polars_kmeans._features.encode import Encoding, Numbers
from polars_kmeans._features.select import Inputs, Missing, Selection, check_weights
from polars_kmeans._prepare.cleaning import beyond_fences
from polars_kmeans._prepare.metrics import SPHERICAL, Metric, distance_under
from polars_kmeans._prepare.scale import SAFE
from polars_kmeans._prepare.steps import Blank, Circle, Globe, Log, Rescale, Step, logged
from polars_kmeans.errors import ClusterError

Record = TypeVar("Record", bound=Any)


@dataclass(frozen=True, eq=False)
class Recipe:
    """How the columns of a frame become points in the fitted space, for one table or for each."""

    encoding: Encoding
    steps: tuple[Step, ...]
    scale: str | Mapping[str, str]  # as it was asked for
    metric: Metric
    importance: Mapping[str, float]
    extremes: Array  # by table: each encoded column's least and greatest fitted value
    empty: Array  # by table: the columns without any value, as a group may have
    fenced: Array  # by table: the columns in which a value far from those is wild
    n_wild: Array  # by table: how many distinct values of each column were
    missing: Missing  # what `predict` does by default
    computed: dict[str, pl.Expr] = field(default_factory=dict)  # features that were expressions
    considered: dict[str, str] = field(default_factory=dict)  # as in `Selection`

    @cached_property
    def names(self) -> list[str]:
        """A name for each dimension of the fitted space."""
        names = [name for feature in self.encoding.features for name in feature.names]
        wrapped = (step for step in self.steps if isinstance(step, Circle | Globe))
        sines = (s.column if isinstance(s, Circle) else s.latitude for s in wrapped)
        return [*names, *(f"sin({names[j]})" for j in sines)]

    @property
    def cyclic(self) -> dict[str, float]:
        """The period of each feature that wraps."""
        circles = (step for step in self.steps if isinstance(step, Circle))
        return {self.encoding.owners[step.column].name: step.period for step in circles}

    def find(self, kind: type[Record]) -> Record | None:
        """The first step of a kind."""
        return next((step for step in self.steps if isinstance(step, kind)), None)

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

    def block(
        self,
        numbers: Numbers,
        missing: Missing | None = None,
        layout: Layout | None = None,
        fence: bool = False,
    ) -> Block:
        """New rows in the fitted space. To `fence` is to set the wild ones aside."""
        encode = partial(self.encoding.block, missing=(missing := missing or self.missing))
        block = layout.block(numbers, encode) if layout else encode(numbers)
        if blank := self.find(Blank):
            blank.apply(block)
            self.encoding.screen(block, missing)
        if fence:
            low, high = self.extremes.swapaxes(0, 1)
            block.set_aside(beyond_fences(block, low, high, self.fenced))
        return self.apply(block)

    def apply(self, block: Block) -> Block:
        """Take a cleaned block through the other steps, in place."""
        self.check_range(block.extremes)
        for step in self.steps:
            if not isinstance(step, Blank):
                step.apply(block)
        block.close_holes()
        return block

    @property
    def rescale(self) -> Rescale:
        """The one step that every recipe has."""
        return next(step for step in self.steps if isinstance(step, Rescale))

    def check_range(self, extremes: Array) -> None:
        """Refuse values whose squared distances would overflow."""
        shift, spread, precision = self.rescale.shift, self.rescale.spread, self.encoding.precision
        if not extremes.size or self.metric in SPHERICAL:
            return
        if log := self.find(Log):
            extremes = logged(extremes[:, None], log.origin, log.knee)
        peak = (np.maximum(extremes[1] - shift, shift - extremes[0]) / spread).min(axis=0)
        if peak.max() > SAFE[precision]:
            raise ClusterError(
                f"Column {self.encoding.owners[peak.argmax()].name!r} reaches {peak.max():g} "
                f"in the fitted space, too large to square in {precision}. Mend that value, "
                "scale the column, or cast it to Float64."
            )

    def take(self, tables: Array) -> Self:
        """The recipe for some of its tables."""
        steps = tuple(taken(step, tables) for step in self.steps)
        return replace(taken(self, tables), steps=steps)

    def distance(self, squared: Array) -> Array:
        """Squared distances in the fitted space as the metric gives them."""
        return distance_under(self.metric, squared)

    def undo(self, points: Array) -> Array:
        """Points, for each table or for the only one, as rows in the data's units."""
        points = points.reshape(len(self.extremes), -1, points.shape[-1])
        for step in reversed(self.steps):
            points = step.undo(points)
        return points.reshape(-1, points.shape[-1])

    def restore(self, points: Array) -> list[pl.Series]:
        """Those rows as columns in the data's types, and null where a table had no value."""
        rows = self.undo(points)
        return self.encoding.decode(rows, self.empty.repeat(len(rows) // len(self.empty), axis=0))


def taken(record: Record, tables: Array) -> Record:
    """A record whose arrays are indexed by table, for some of its tables."""
    values = ((each.name, getattr(record, each.name)) for each in fields(record))
    return replace(record, **{name: v[tables] for name, v in values if isinstance(v, np.ndarray)})
