"""Scaled columns, each over its own values."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce

import numpy as np
import polars as pl

from polars_kmeans._engine import pool
from polars_kmeans._engine.blocks import Array, most_rows
from polars_kmeans._engine.seam import InMemory
from polars_kmeans._features.encoding import Encoding, precision_of
from polars_kmeans._features.feature import Feature
from polars_kmeans._features.scaling import Method, Scaling
from polars_kmeans._features.summary import Summary, merge_summaries, summarize
from polars_kmeans._sources.grouped import Layout


def scaled_dtype(dtype: pl.DataType) -> pl.DataType:
    """Float32 stays, and all else becomes Float64."""
    if isinstance(dtype, pl.Array):
        return pl.Array(scaled_dtype(dtype.inner), dtype.size)  # type: ignore[arg-type]
    return pl.Float32() if dtype == pl.Float32 else pl.Float64()


def scale_columns(
    features: Sequence[Feature], columns: list[pl.Series], method: Method, layout: Layout | None
) -> tuple[list[pl.Series], Summary]:
    """Scale the features' columns, which weights may follow."""
    frame, columns = pl.DataFrame(columns), columns[: len(features)]
    encoding = Encoding(tuple(features), precision_of(series.dtype for series in columns))
    encode = partial(encoding.block, missing=None)
    if layout:
        blocks = [layout.block(frame, encode)]
    else:
        blocks = pool.run(encode, [*frame.iter_slices(most_rows(encoding.width))] or [frame])
    rows = InMemory(blocks)
    summary = rows.fold(partial(summarize, method), merge_summaries)
    scaling = Scaling.learn(rows, summary, encoding, method, "euclidean")
    parts = pool.run(lambda block: scaling.apply(block).columns(), blocks)
    parts = [parts[0].take(layout.slots, axis=1)] if layout else parts
    chunks = zip(*(_split(part, encoding) for part in parts), strict=True)
    return [*map(_like, columns, chunks)], summary._replace(n_rows=frame.height, n_weightless=0)


def _split(lines: Array, encoding: Encoding) -> Iterator[pl.Series]:
    """A column for each feature. To slice one Series takes a tenth of the time to make another."""
    joined, length = pl.Series(lines.ravel()), lines.shape[1]
    for feature, own in zip(encoding.features, encoding.slices, strict=True):
        if feature.kind == "array":
            yield pl.Series(np.ascontiguousarray(lines[own].T))
        else:
            yield joined.slice(own.start * length, length)


def _like(original: pl.Series, chunks: Sequence[pl.Series]) -> pl.Series:
    """Scaled values in the precision of their column, with its nulls."""
    scaled, dtype = reduce(pl.Series.append, chunks), scaled_dtype(original.dtype)
    scaled = scaled if scaled.dtype == dtype else scaled.cast(dtype)
    if not original.has_nulls():
        return scaled
    return scaled.zip_with(original.is_not_null(), pl.Series([None], dtype=dtype))
