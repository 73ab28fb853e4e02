"""Whole rows that stand for their clusters."""

from functools import partial

import numpy as np
import polars as pl

from polars_kmeans._data.frames import Frame, literal, numbered
from polars_kmeans._model.model import GroupedModel, KMeansModel, with_predictions
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._view.labelled import without_missing_codes
from polars_kmeans.errors import check_count

_MOST = 2**32 - 1  # rows that Polars can count


def examples(
    frame: Frame, model: KMeansModel | GroupedModel, n: int, name: str = "cluster"
) -> Frame:
    """The verb `examples`. An incomplete row comes last, as it is near in fewer columns."""
    check_count("n", n)
    labelled = with_predictions(frame, model, name, distance=True)
    features = pl.struct(numbered(model._recipe.columns))
    incomplete = features.map_batches(
        partial(_is_incomplete, model._recipe), pl.Boolean, is_elementwise=True
    )
    keys: list[str] = [*getattr(model, "by", ()), name]
    distance = literal(f"{name}_distance")
    # To rank all rows takes several times as long as to find the few that can win.
    rough = pl.when(incomplete).then(np.inf).otherwise(distance)
    near = labelled.filter(
        rough <= rough.bottom_k(min(int(n), _MOST)).max().over([*map(literal, keys)])
    )
    return least_of_each(near, keys, pl.struct(incomplete=incomplete, distance=distance), int(n))


def least_of_each(frame: Frame, keys: list[str], score: pl.Expr, n: int) -> Frame:
    """The `n` rows of least score for each label, which is the last key.

    The rows' content breaks ties, so that their order cannot.
    """
    labels, content = [*map(literal, keys)], pl.struct(pl.exclude(pl.Object)).hash()
    contenders = frame.filter(labels[-1].is_not_null() & (score.rank("min").over(labels) <= n))
    return contenders.sort(*labels, score, content).filter(pl.int_range(pl.len()).over(labels) < n)


def _is_incomplete(recipe: Recipe, rows: pl.Series) -> pl.Series:
    pairs = zip(recipe.encoding.features, rows.struct.unnest(), strict=True)
    missing = [
        f.is_missing(without_missing_codes(v.alias(f.name), recipe).alias("")) for f, v in pairs
    ]
    return pl.Series(np.any(missing, axis=0))
