"""Starting centres that the user gives as a frame."""

from dataclasses import replace

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.columns import read
from polars_kmeans._data.groups import Layout
from polars_kmeans._features.feature import Feature
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans.errors import ClusterError


def given_centers(init: pl.DataFrame, recipe: Recipe) -> Array:
    """The centres in each table's fitted space, in the order of their numbers."""
    if "cluster" in init.columns and "cluster" not in recipe.names:
        init = init.sort("cluster")
        if init["cluster"].to_physical().to_list() != [*range(init.height)]:
            raise ClusterError(
                f"`init` numbers its centres {init['cluster'].head(9).to_list()}, but clusters run "
                f"from 0 to {init.height - 1}. Renumber them, or drop `cluster` to go by row order."
            )
    # A category may come as `model.centers` gives it: a column of shares for each level.
    features = tuple(
        part
        for feature in recipe.encoding.features
        for part in (
            [Feature(name, "boolean") for name in feature.names]
            if feature.kind == "category" and feature.name not in init.columns
            else [feature]
        )
    )
    encoding, k = replace(recipe.encoding, features=features), init.height
    try:
        columns = replace(recipe, encoding=encoding, computed={}).inputs(init.lazy()).columns
        numbers = encoding.numbers(read(init, columns))
        layout = Layout(np.full(len(recipe.extremes), k))
        each = numbers.take(np.arange(len(layout.slots)) % k)
        block = recipe.apply(layout.block(each, encoding.block))
    except ClusterError as error:
        raise ClusterError(f"The centres in `init` do not fit the features. {error}") from error
    for row in np.flatnonzero(~block.usable()[layout.slots]):
        raise ClusterError(f"Row {row % k} of `init` has a missing value or no direction.")
    return block.take(layout.slots).reshape(len(layout.counts), k, -1)
