"""Frames from other libraries, told apart without importing them."""

from typing import Any

import polars as pl

from polars_kmeans.errors import ClusterError


def as_polars(data: Any) -> pl.DataFrame | pl.LazyFrame:
    """A Polars frame: lazy for a PyArrow dataset, and eager for a table or a pandas frame."""
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data
    library = type(data).__module__.partition(".")[0]
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        try:
            return pl.from_pandas(data, include_index=any(data.index.names))
        except (TypeError, ValueError) as error:
            raise ClusterError(
                f"Polars cannot take this pandas frame: {error}. "
                "Pass only the columns you need, under distinct names."
            ) from error
    if library == "pyarrow" and hasattr(data, "scanner"):
        return pl.scan_pyarrow_dataset(data)
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        return pl.DataFrame(data)
    raise ClusterError(
        f"Cannot cluster a {type(data).__name__}. Pass a Polars or pandas frame, or a PyArrow "
        "table or dataset; `pl.DataFrame(data)` converts most other things."
    )
