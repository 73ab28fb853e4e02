"""Clusters' names."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import polars as pl

from polars_kmeans.errors import ClusterError


def label_type(names: tuple[str, ...]) -> pl.DataType:
    """Labels are the clusters' names if they have any, and otherwise their numbers."""
    return pl.Enum(names) if names else pl.Int32()


def named(numbers: pl.Series, names: tuple[str, ...]) -> pl.Series:
    """Clusters' numbers as labels of that type."""
    return pl.Series(numbers.name, names, label_type(names)).gather(numbers) if names else numbers


def renamed(labels: tuple[str, ...], names: Mapping[Any, str]) -> tuple[str, ...]:
    """New names, given by the clusters' numbers or by their present labels."""
    numbers: dict[object, int] = {key: c for c, label in enumerate(labels) for key in (c, label)}
    if not isinstance(names, Mapping):
        raise ClusterError(f"`names` is {names!r}. Use a mapping, such as {{0: 'Loyal'}}.")
    found = [*labels]
    for key, name in names.items():
        if key not in numbers:
            raise ClusterError(
                f"There is no cluster {key!r}: they run from 0 to {len(labels) - 1}."
            )
        if not isinstance(name, str):
            raise ClusterError(f"The name for cluster {key!r} is {name!r}. Use a string.")
        found[numbers[key]] = name
    for name in (name for name, count in Counter(found).items() if count > 1):
        raise ClusterError(f"Two clusters would be called {name!r}. Give each its own name.")
    return tuple(found)
