"""Splitting a large source into partitions that a worker can read by itself."""

import os
from collections.abc import Sequence
from itertools import pairwise

import polars as pl

from polars_kmeans.errors import ClusterError

Location = str | os.PathLike[str] | Sequence[pl.LazyFrame]

_MOST_BYTES = 2**28  # of a partition, as a worker holds it twice while it makes the blocks
_ROWS_TO_WEIGH = 64


def partitions_of(source: Location, n_threads: int) -> list[pl.LazyFrame]:
    """Queries for consecutive parts of the source. There is at least one."""
    if isinstance(source, str | os.PathLike):
        try:
            return _slices(_scan(os.fspath(source)), n_threads)
        except (OSError, pl.exceptions.PolarsError) as error:
            raise ClusterError(
                f"`source` is {source!r}, which matches no Parquet file that can be read: {error}"
            ) from error
    frames = source if isinstance(source, list | tuple) else ()
    if not frames or not all(isinstance(frame, pl.LazyFrame) for frame in frames):
        raise ClusterError(
            f"`source` is {type(source).__name__}. Use a Parquet path or glob, or a list of "
            "LazyFrames that is not empty."
        )
    return [*frames]


def _scan(path: str) -> pl.LazyFrame:
    if "://" not in path:  # workers may have another working folder
        path = os.path.abspath(os.path.expanduser(path))
    hidden = [".", "_"] if os.path.isdir(path) else None  # Spark's checksums and markers
    return pl.scan_parquet(path, glob=not os.path.exists(path), hidden_file_prefix=hidden)


def _slices(query: pl.LazyFrame, n_threads: int) -> list[pl.LazyFrame]:
    """Each partition is a task in every pass, so make few, but enough for all threads."""
    n_rows = query.select(pl.len()).collect().item()
    n_bytes = n_rows * query.head(_ROWS_TO_WEIGH).collect().estimated_size() / _ROWS_TO_WEIGH
    count = n_threads * (1 + int(n_bytes / (n_threads * _MOST_BYTES)))
    cuts = [n_rows * i // count for i in range(count + 1)]
    return [query.slice(start, end - start) for start, end in pairwise(cuts)]
