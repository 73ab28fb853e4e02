"""Whole rows that stand for their clusters."""

import polars as pl

from polars_kmeans._data.attach import Frame
from polars_kmeans._data.columns import literal
from polars_kmeans._model.attach import with_predictions
from polars_kmeans._model.model import KMeansModel
from polars_kmeans.errors import check_count


def examples(frame: Frame, model: KMeansModel, n: int, name: str = "cluster") -> Frame:
    """The verb `examples`."""
    check_count("n", n)
    labelled = with_predictions(frame, model, name, distance=True)
    return least_of_each(labelled, name, literal(f"{name}_distance"), int(n))


def least_of_each(frame: Frame, label: str, score: pl.Expr, n: int) -> Frame:
    """Each label's `n` rows of least score. Their content breaks ties, so their order cannot."""
    labels, content = literal(label), pl.struct(pl.exclude(pl.Object)).hash()
    contenders = frame.filter(labels.is_not_null() & (score.rank("min").over(labels) <= n))
    return contenders.sort(labels, score, content).filter(pl.int_range(pl.len()).over(labels) < n)
