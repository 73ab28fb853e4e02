"""The rows that rules are to describe."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.columns import Column, literal, unclaimed
from polars_kmeans._evaluate.rules.conditions import Subject
from polars_kmeans._features.feature import Feature
from polars_kmeans._features.select import Columns, Selection, select
from polars_kmeans._model.model import KMeansModel, check_model
from polars_kmeans._prepare.steps import MissingCodes
from polars_kmeans._view.labelled import Coded, Labelled
from polars_kmeans.errors import ClusterError


class Rows(NamedTuple):
    """The rows that have a label and a weight above 0."""

    subjects: list[Subject]
    values: pl.DataFrame  # a column for each subject
    clusters: Coded
    weights: Array


def read_rows(
    frame: pl.LazyFrame,
    columns: Columns,
    label: str,
    model: KMeansModel | None,
    weights: str | None,
) -> Rows:
    """A model supplies the columns and the labels that are not given."""
    if model is not None:
        check_model(model)
        model._recipe.inputs(frame)
        columns = columns or (*_sources(model, frame.collect_schema()),)
        if label == "cluster":
            label = unclaimed(label, model.features)
            frame = frame.with_columns(model.expr().alias(label))
    source = Labelled(frame, label, weights=weights)
    selection = select(frame, columns, exclude=source.taken)
    subjects = [*_subjects(frame, selection, _placeholders(model) if model else {})]
    (group,) = source.collect({str(j): subject.expr() for j, subject in enumerate(subjects)})
    group = group.labelled()
    _check_finite(subjects, group.columns)
    amounts = group.labels.weights
    amounts = np.ones(len(group.labels.codes), np.int64) if amounts is None else amounts
    return Rows(subjects, pl.DataFrame(group.columns), group.labels, amounts)


def _sources(model: KMeansModel, schema: pl.Schema) -> Iterator[Column]:
    """The columns that a model reads. People know `income`, and not its logarithm."""
    for name, column in zip(model.features, model._recipe.columns, strict=True):
        if roots := literal(column).meta.root_names():
            yield from roots
        else:  # a selector names none
            yield name if name in schema else column


def _placeholders(model: KMeansModel) -> dict[str, tuple[Any, ...]]:
    """For each column that the model reads as it is, the values that stand for a missing one."""
    recipe = model._recipe
    if (blank := recipe.find(MissingCodes)) is None:
        return {}
    return {
        feature.name: (*feature.decode(listed[listed != 0, None])[0],)
        for feature, listed in zip(recipe.encoding.owners, blank.values[0], strict=True)
        if listed.any() and feature.name not in recipe.computed
    }


def _subjects(
    frame: pl.LazyFrame, selection: Selection, placeholders: dict[str, tuple[Any, ...]]
) -> Iterator[Subject]:
    for name, column in selection.columns.items():
        dtype = selection.schema[name]
        feature = Feature.of(name, dtype)
        if isinstance(dtype, pl.List):
            longest = frame.select(literal(column).list.len().max()).collect().item()
            feature = replace(feature, size=longest or 1)
        if isinstance(dtype, pl.Array | pl.List):
            for element, part in enumerate(feature.names):
                yield Subject(part, column, cast(pl.DataType, dtype.inner), element)
        else:
            listed = placeholders.get(name, ()) if isinstance(column, str) else ()
            yield Subject(name, column, dtype, placeholders=listed)


def _check_finite(subjects: list[Subject], values: list[pl.Series]) -> None:
    for subject, column in zip(subjects, values, strict=True):
        if column.dtype.is_float() and column.is_infinite().any():
            raise ClusterError(
                f"Column {subject.name!r} holds an infinity. Filter those rows out, or replace "
                "the value with null."
            )
