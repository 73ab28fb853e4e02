"""A table to fit, wherever it lives."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol, Self

if TYPE_CHECKING:
    import polars as pl

    from polars_kmeans._data.groups import Layout
    from polars_kmeans._data.passes import Rows, Source
    from polars_kmeans._features.encode import Encoding
    from polars_kmeans._features.select import Inputs


class Table(Protocol):
    @property
    def inputs(self) -> Inputs: ...

    @property
    def streaming(self) -> bool:
        """Whether each pass reads the rows anew."""

    @property
    def layout(self) -> Layout | None:
        """Where the groups lie, if it has any. They are the spans of one block."""

    def with_inputs(self, inputs: Inputs) -> Self:
        """The same table, with only some of its columns."""

    def frames(self) -> Source[pl.DataFrame]:
        """The columns as they are."""

    def blocks(self, encoding: Encoding) -> Rows:
        """The columns as unscaled numbers."""
