"""The columns that a fit reads."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Literal, Self

import polars as pl

from polars_kmeans._data.columns import Column, existing
from polars_kmeans._prepare.feature import Feature
from polars_kmeans._prepare.select import Columns, Selection, select
from polars_kmeans._prepare.text import check_text
from polars_kmeans.errors import ClusterError

Missing = Literal["partial", "keep", "drop", "raise"]


def check_weights(frame: pl.LazyFrame, weights: str | None) -> None:
    """Refuse weights that are not a column of numbers."""
    if weights is None:
        return
    schema = frame.collect_schema()
    existing(schema, weights, "weights")
    if not (schema[weights].is_numeric() or schema[weights] == pl.Boolean):
        raise ClusterError(
            f"`weights` names {weights!r}, which is {schema[weights]}. Cast it to a number."
        )


@dataclass(frozen=True)
class Inputs:
    """A fit's frames hold the features, then any weights, then what the default passed over."""

    selection: Selection
    features: tuple[Feature, ...]
    weights: str | None = None
    missing: Missing = "keep"

    @classmethod
    def select(
        cls,
        frame: pl.LazyFrame,
        columns: Columns,
        weights: str | None = None,
        missing: Missing = "keep",
        keys: Iterable[str] = (),
        named: Collection[str] = (),
    ) -> Self:
        """Resolve and check what can be known without reading a row."""
        check_weights(frame, weights)
        exclude = {*keys} if weights is None else {*keys, weights}
        selection = select(frame, columns, exclude=exclude, named=named)
        features = tuple(Feature.of(name, dtype) for name, dtype in selection.schema.items())
        return cls(selection, features, weights, missing)

    @property
    def names(self) -> list[str]:
        weights = [] if self.weights is None else [self.weights]
        return [*self.selection.schema, *weights, *self.selection.passed_over]

    @property
    def columns(self) -> list[Column]:
        return [*self.selection.columns.values(), *self.names[len(self.features) :]]

    @property
    def n_needed(self) -> int:
        """How many columns remain once the text is checked."""
        return len(self.features) + (self.weights is not None)

    def features_of(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A frame of the inputs, cut down to the features."""
        return pl.DataFrame(frame.get_columns()[: len(self.features)])

    def settled(self, features: tuple[Feature, ...]) -> Self:
        """The inputs for a part of a table, once the whole has been surveyed."""
        selection = replace(self.selection, optional=frozenset(), passed_over={})
        return replace(self, selection=selection, features=features)

    def without(self, reasons: dict[str, str], features: tuple[Feature, ...]) -> Self:
        """The inputs less these columns, with what is known of the other `features`."""
        selection, known = self.selection.without(reasons), {f.name: f for f in features}
        kept = (
            known.get(name) or Feature.of(name, dtype) for name, dtype in selection.schema.items()
        )
        return (
            self
            if selection is self.selection
            else replace(self, selection=selection, features=(*kept,))
        )

    def without_text(self) -> Self:
        """The same inputs, once the text has been checked."""
        return replace(self, selection=replace(self.selection, passed_over={}))

    def checked(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Check the text that the default selection passed over, and drop it."""
        if frame.width == self.n_needed:
            return frame
        columns = frame.get_columns()
        for name, values in zip(self.selection.passed_over, columns[self.n_needed :], strict=True):
            if values.dtype == pl.String:
                check_text(values, name, named=False)
        return pl.DataFrame(columns[: self.n_needed])
