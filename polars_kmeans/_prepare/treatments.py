"""A recipe in plain words."""

import numpy as np
import polars as pl

from polars_kmeans._features.feature import Feature
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._prepare.steps import Blank, Circle, Globe, Log, Whiten

_SCALED = {
    "zscore": "z-scored",
    "minmax": "scaled from 0 to 1",
    "robust": "scaled by its median and quartiles",
    "log": "z-scored",
    "auto": "standardised",
}
_SCHEMA = {"column": pl.String, "used": pl.Boolean, "treatment": pl.String}


def treatments(recipe: Recipe) -> pl.DataFrame:
    """A row for each column that was considered, in the recipe's first table."""
    pairs = zip(recipe.encoding.features, recipe.encoding.slices, strict=True)
    used = {f.name: ", ".join(_words(recipe, f, own.start)) for f, own in pairs}
    left_out = {name: f"left out: {reason}" for name, reason in recipe.considered.items()}
    rows = [(name, name in used, words) for name, words in (left_out | used).items()]
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def _words(recipe: Recipe, feature: Feature, j: int) -> list[str]:
    if recipe.empty[0, j]:
        return ["has no value here"]
    words = []
    if (blank := recipe.find(Blank)) and (values := blank.values[0, j]).any():
        shown = feature.decode(values[values != 0, None])[0].to_list()
        listed = " and ".join(f"{v:.10g}" if isinstance(v, float) else str(v) for v in shown)
        words.append(f"{listed} taken as missing")
    if n_wild := int(recipe.n_wild[0, j]):
        words.append(f"{n_wild:,} wild value{'s' * (n_wild > 1)} set aside")
    if (log := recipe.find(Log)) and log.knee[0, j]:
        words.append("logarithm")
    words.append(_wrapped(recipe, feature, j) or _scaled(recipe, feature, j))
    if (factor := recipe.importance.get(feature.name, 1)) != 1:
        words.append(f"importance {factor:g}")
    if (whiten := recipe.find(Whiten)) and np.count_nonzero(whiten.matrix[0, j]) > 1:
        words.append("decorrelated")
    return words


def _wrapped(recipe: Recipe, feature: Feature, j: int) -> str | None:
    for step in recipe.steps:
        if isinstance(step, Circle) and step.column == j:
            return "wraps at midnight" if feature.kind == "time" else f"wraps every {step.period:g}"
        if isinstance(step, Globe) and j in (step.latitude, step.longitude):
            return f"{'latitude' if j == step.latitude else 'longitude'} on the globe"
    return None


def _scaled(recipe: Recipe, feature: Feature, j: int) -> str:
    scale, (low, high) = recipe.scale, recipe.extremes[0, :, j]
    method = scale if isinstance(scale, str) else scale.get(feature.name, "auto")
    as_it_is = recipe.rescale.spread[0, j] == 1 / recipe.importance.get(feature.name, 1)
    if feature.kind == "category":
        return f"an indicator for each of {feature.width:,} levels"
    if feature.kind == "boolean" or (method == "auto" and as_it_is and (low, high) == (0, 1)):
        return "an indicator" if feature.kind == "boolean" else "as it is, from 0 to 1"
    if method == "none" or (method == "auto" and as_it_is):
        several = method == "auto" and len(recipe.encoding.features) > 1 and high - low != 1
        return "as it is" + ": the columns share a scale" * bool(several and high > low)
    return "scaled as a whole" if feature.size > 1 and method == "auto" else _SCALED[method]
