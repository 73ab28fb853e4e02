"""A model knows more about its columns than a frame does: which wrap, and their placeholders."""

from dataclasses import replace

import numpy as np
import polars as pl

from polars_kmeans._evaluate.labelled import Group
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._prepare.steps import Blank, Globe


def as_modelled(group: Group, recipe: Recipe) -> Group:
    """The group with null for each placeholder, and with the features that wrap or are places."""
    owners, globes = recipe.encoding.owners, (s for s in recipe.steps if isinstance(s, Globe))
    places = [(owners[globe.latitude].name, owners[globe.longitude].name) for globe in globes]
    columns = [without_placeholders(values, recipe) for values in group.columns]
    return replace(group, columns=columns, periods=recipe.cyclic, places=[*places, *group.places])


def without_placeholders(values: pl.Series, recipe: Recipe) -> pl.Series:
    """Any column. If it is a feature, null takes the place of its placeholders."""
    encoding, blank = recipe.encoding, recipe.find(Blank)
    if blank is None or values.name in recipe.computed:
        return values
    precision = pl.Float32 if encoding.precision == "float32" else pl.Float64
    for feature, own in zip(encoding.features, encoding.slices, strict=True):
        if feature.name == values.name and (listed := blank.values[0, own.start]).any():
            plain = values.alias("")
            kept = ~np.isin(feature.encode(plain, precision)[:, 0], listed[listed != 0])
            return plain.zip_with(pl.Series(kept), plain.clear(1)).alias(values.name)
    return values
