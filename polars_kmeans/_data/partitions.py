"""Splitting a large source into partitions that a worker can read by itself."""

from collections.abc import Callable, Sequence
from functools import partial
from os import PathLike, fspath
from typing import Any

import polars as pl

from polars_kmeans.errors import ClusterError

Location = str | PathLike[str] | Sequence[pl.LazyFrame]
Partition = Callable[[list[str] | None], pl.LazyFrame]  # takes the columns needed, if known

_MOST_BYTES = 2**28


def partitions_of(source: Location, n_threads: int) -> tuple[pl.LazyFrame, list[Partition]]:
    """A few of the rows, for their schema, and the partitions."""
    if isinstance(source, str | PathLike):
        return _parquet(fspath(source), n_threads)
    frames = source if isinstance(source, list | tuple) else ()
    if not frames or not all(isinstance(frame, pl.LazyFrame) for frame in frames):
        raise ClusterError(
            f"`source` is {type(source).__name__}. Use a Parquet path or glob, or a list of "
            "LazyFrames that is not empty."
        )
    return frames[0], [partial(_given, frame) for frame in frames]


def _given(frame: pl.LazyFrame, columns: list[str] | None) -> pl.LazyFrame:
    return frame


def _parquet(pattern: str, n_threads: int) -> tuple[pl.LazyFrame, list[Partition]]:
    import pyarrow.dataset
    from fsspec.core import url_to_fs

    files, path = url_to_fs(pattern)
    paths = (
        [path]
        if files.isfile(path)
        else files.glob(f"{path}/**/*.parquet" if files.isdir(path) else path)
    )
    if not paths:
        raise ClusterError(f"`source` is {pattern!r}, which matches no Parquet file.")
    dataset = pyarrow.dataset.dataset(sorted(paths), filesystem=files, format="parquet")
    groups = [group for file in dataset.get_fragments() for group in file.split_by_row_group()]
    n_bytes = sum(group.row_groups[0].total_byte_size for group in groups)
    # Each partition is a task in every pass, so make few, but enough for all threads.
    count = min(n_threads * (1 + n_bytes // (n_threads * _MOST_BYTES)), len(groups))
    shares = [
        groups[len(groups) * i // count : len(groups) * (i + 1) // count] for i in range(count)
    ]
    if not shares:
        raise ClusterError(f"`source` is {pattern!r}, which has no rows.")
    head = pl.DataFrame(dataset.head(64, batch_readahead=0, fragment_readahead=0)).lazy()
    return head, [partial(_read_groups, share) for share in shares]


def _read_groups(groups: list[Any], columns: list[str] | None) -> pl.LazyFrame:
    frames = [pl.DataFrame(group.to_table(columns=columns, use_threads=False)) for group in groups]
    return pl.concat(frames, how="diagonal_relaxed", rechunk=False).lazy()
