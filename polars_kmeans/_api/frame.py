"""The `.cluster` namespace of frames."""

from __future__ import annotations

from typing import Any, Protocol, cast, overload

import polars as pl

from polars_kmeans._api.describing import DescribingVerbs
from polars_kmeans._api.fitting import FittingVerbs
from polars_kmeans._api.foreign import as_polars
from polars_kmeans._api.production import ProductionVerbs
from polars_kmeans._data.attach import Frame


class _ArrowDataset(Protocol):
    def scanner(self) -> Any: ...


class _ForeignTable(Protocol):
    def __arrow_c_stream__(self) -> Any: ...


class Cluster(FittingVerbs[Frame], DescribingVerbs[Frame], ProductionVerbs[Frame]):
    """What `df.cluster` gives, and its typed spelling.

    It also takes a pandas frame, or a PyArrow table or dataset, and answers in Polars.
    In every verb, `*columns` takes names, lists, selectors and expressions, as `select` does.
    With none, a verb takes the numeric columns, except identifiers, calendar columns and our
    own outputs. If there are none, it takes the embeddings.
    """

    @overload
    def __init__(self: Cluster[pl.LazyFrame], frame: pl.LazyFrame | _ArrowDataset) -> None: ...
    @overload
    def __init__(self: Cluster[pl.DataFrame], frame: pl.DataFrame | _ForeignTable) -> None: ...
    def __init__(self, frame: Any) -> None:
        self._frame = cast(Any, as_polars(frame))
