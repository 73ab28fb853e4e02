"""Scaled columns, each over its own values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array, Block, columns_of, empty_tiles, most_rows
from polars_kmeans._data.frames import with_nulls_of
from polars_kmeans._data.groups import Groups, Layout
from polars_kmeans._data.passes import InMemory
from polars_kmeans._features.encode import Encoding, Numbers, precision_of
from polars_kmeans._features.feature import Feature
from polars_kmeans._prepare.cleaned import Cleaned
from polars_kmeans._prepare.plan import Plan, Scaling
from polars_kmeans._prepare.scale import learn_steps
from polars_kmeans._prepare.summary import Summary
from polars_kmeans._prepare.survey import summarized

_VALUES_AT_ONCE = 2**18  # in a task; they stay in the cache from summary to scaling


def scaled_dtype(dtype: pl.DataType) -> pl.DataType:
    """Float32 stays, and all else becomes Float64."""
    if isinstance(dtype, pl.Array):
        return pl.Array(scaled_dtype(dtype.inner), dtype.size)  # type: ignore[arg-type]
    if isinstance(dtype, pl.List):
        return pl.List(scaled_dtype(dtype.inner))  # type: ignore[arg-type]
    return pl.Float32() if dtype == pl.Float32 else pl.Float64()


class Scaled(NamedTuple):
    """Some of the columns, and what was found in them."""

    columns: list[pl.Series]
    encoding: Encoding
    summary: Summary


def scale_columns(
    features: Sequence[Feature],
    columns: Sequence[pl.Series],
    method: Scaling,
    groups: Groups | None = None,
    weights: Sequence[pl.Series] = (),
) -> Iterator[Scaled]:
    """A task takes a few short columns or a long one. Only "auto" needs to see them all."""
    count = (
        len(features) if method == "auto" else max(_VALUES_AT_ONCE // max(len(columns[0]), 1), 1)
    )
    shares = [slice(first, first + count) for first in range(0, len(features), count)]
    runs = groups.batches(min(count, len(features))) if groups else ()
    layouts = [(rows, Layout(groups.counts[some])) for some, rows in runs if groups]
    tasks = (_read(features[own], columns[own], weights) for own in shares)
    results = pool.feed(lambda task: _scale(*task, method, layouts), tasks)
    for own, (encoding, lines, summary) in zip(shares, results, strict=True):
        rebased = encoding.rebased((each.dtype for each in columns[own]), summary.extremes)
        if rebased == encoding:
            yield Scaled([*map(_like, columns[own], _split(lines, encoding))], encoding, summary)
        else:
            yield from scale_columns(rebased.features, columns[own], method, groups, weights)


def _read(
    features: Sequence[Feature], columns: Sequence[pl.Series], weights: Sequence[pl.Series]
) -> tuple[Encoding, Numbers]:
    encoding = Encoding(tuple(features), precision_of(series.dtype for series in columns))
    return encoding, encoding.numbers(pl.DataFrame([*columns, *weights]))


def _scale(
    encoding: Encoding, numbers: Numbers, method: Scaling, layouts: list[tuple[Array, Layout]]
) -> tuple[Encoding, Array, Summary]:
    """The scaled rows, with a line for each column."""

    plan = Plan(encoding, method, wild=method == "auto", wraps=False)

    def scale(blocks: list[Block]) -> Summary:
        summary = summarized(rows := InMemory(blocks), plan, plan.blanks)
        cleaned = Cleaned.of(rows, summary, plan, missing=None)
        for step in learn_steps(rows, cleaned.summary, plan, lambda: cleaned.excerpt):
            rows.map(step.apply)
        return summary

    tiles = empty_tiles(numbers.n_rows, encoding.width, encoding.precision)
    blocks = _blocks_within(tiles, encoding, numbers)
    summary = (
        summarized(InMemory(blocks), replace(plan, scale="none")) if layouts else scale(blocks)
    )
    lines = columns_of(tiles, numbers.n_rows)
    for rows, layout in layouts:
        block = layout.block(numbers.take(rows), partial(encoding.block, missing=None))
        scale([block])
        lines[:, rows] = columns_of(block.tiles, block.n_rows)[:, layout.slots]
    return encoding, lines, summary


def _blocks_within(tiles: Array, encoding: Encoding, numbers: Numbers) -> list[Block]:
    """Blocks that share one array. For a single column, that is then the result itself."""
    count, lanes = -(-most_rows(encoding.width) // tiles.shape[2]), tiles.shape[2]

    def block(first: int) -> Block:
        rows = numbers.take(slice(first * lanes, (first + count) * lanes))
        return encoding.block(rows, missing=None, tiles=tiles[first : first + count])

    return pool.run(block, range(0, max(len(tiles), 1), count))


def _split(lines: Array, encoding: Encoding) -> Iterator[pl.Series]:
    """A column for each feature. To slice one Series takes a tenth of the time to make another."""
    joined, length = pl.Series(lines.ravel()), lines.shape[1]
    for feature, own in zip(encoding.features, encoding.slices, strict=True):
        if feature.kind == "array":
            yield pl.Series(np.ascontiguousarray(lines[own].T))
        else:
            yield joined.slice(own.start * length, length)


def _like(original: pl.Series, scaled: pl.Series) -> pl.Series:
    """Scaled values in the precision of their column, with its nulls."""
    dtype = scaled_dtype(original.dtype)
    return with_nulls_of(original, scaled if scaled.dtype == dtype else scaled.cast(dtype))
