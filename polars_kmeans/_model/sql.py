"""`predict` as one statement: read the columns, prepare them, and take the nearest centre."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import attrgetter

import numpy as np
import polars as pl

from polars_kmeans._data.attach import check_outputs
from polars_kmeans._data.blocks import Array
from polars_kmeans._features.encode import LARGEST
from polars_kmeans._features.feature import Feature
from polars_kmeans._model.fitted import Fitted
from polars_kmeans._model.sql_pooled import Pooled
from polars_kmeans._model.sql_steps import Cells, Steps
from polars_kmeans._prepare.steps import Blank, Globe, Normalize, Whiten
from polars_kmeans._sql import exp
from polars_kmeans._sql.formulas import (
    Sql,
    among,
    call,
    case,
    first,
    indicator,
    or_zero,
    real,
    squared,
    total,
    unless_zero,
)
from polars_kmeans._sql.parameters import Parameters
from polars_kmeans._sql.statement import Statement
from polars_kmeans._sql.writer import Writer, inexpressible, without_tiny
from polars_kmeans.errors import ClusterError

MOST_TERMS = 50_000  # in the formula; a database takes many seconds to plan more
MOST_NUMBERS = 1_000_000  # in all groups' centres, for the same reason
_SPARE = 1e300  # the price of a cluster that a group lacks
_FEWEST_TICKS = 1000  # of a database's clock in a feature's range, for times to be told apart


def model_sql(
    runs: Sequence[Fitted],
    keys: Sequence[pl.Series],
    table: str | Sequence[str],
    dialect: str,
    name: str,
) -> str:
    """The statement for one model, or with `keys` for one in each group."""
    for computed in runs[0].recipe.computed:
        raise inexpressible(computed)
    model = Pooled(runs)
    columns = [feature.name for feature in model.encoding.features] + [key.name for key in keys]
    check_outputs(name, [name], columns)
    writer = Writer(dialect, [*columns, name])
    _check_size(model, writer)
    statement = Statement(writer, Parameters(writer, keys))
    steps = Steps(statement, model.present)
    cells, usable = _prepared(model, steps, _read(model, statement))
    return statement.select(table, _nearest(model, steps, cells, usable), name)


def _check_size(model: Pooled, writer: Writer) -> None:
    writer.check_width(max(model.width, model.k))
    terms = model.width * (model.k + 2 * model.width * model.has(Whiten))
    n_groups = model.starts[-1]
    if terms > MOST_TERMS or terms * n_groups > MOST_NUMBERS:
        raise ClusterError(
            f"The model has {terms * n_groups:,} numbers. SQL is written for at most "
            f"{MOST_TERMS:,} in a group and {MOST_NUMBERS:,} in all. Use fewer features, "
            "clusters or groups, or use `predict`."
        )


def _read(model: Pooled, statement: Statement) -> list[Cells]:
    """Each feature's values, with null for a placeholder. A category is still text."""
    features, values = model.encoding.features, Cells()
    ranges = model.gathered(lambda run: np.ptp(run.recipe.extremes, axis=1), "d")
    for feature, own, origins in zip(features, model.encoding.slices, model.origins.T, strict=True):
        _check_clock(feature, ranges[:, own.start].max(), statement.writer)
        offset = statement.given(-origins) if origins.any() else None
        read = statement.writer.values(feature, offset)
        for listed in _placeholders(model, own.start):
            given = statement.given(listed)
            read = [call("NULLIF", read[0], given if listed.all() else unless_zero(given))]
        values += read if feature.is_indicator else map(statement.writer.flushed, read)
    staged = iter(statement.stage("value", values))
    return [[next(staged) for _ in range(feature.size)] for feature in features]


def _placeholders(model: Pooled, j: int) -> Iterator[Array]:
    """Each group's first placeholder in a column, its second, and so on, or else 0."""
    for step in model.steps:
        for listed in step.values[:, j].T if isinstance(step, Blank) else ():
            if listed.any():
                yield listed
            # A table of doubles has -999.9 where Float32 has -999.900024.
            written = listed.astype(model.encoding.precision).astype(str).astype(float)
            if (written != listed).any():
                yield written


def _check_clock(feature: Feature, seconds: float, writer: Writer) -> None:
    is_time = feature.kind in ("datetime", "duration", "time")
    if is_time and 0 < seconds < _FEWEST_TICKS * (tick := writer.dialect.tick):
        raise ClusterError(
            f"Column {feature.name!r} spans {seconds:.2g} s, and {writer.dialect.title} reads "
            f"times only to {tick:g} s. Make it a number, both in the frame and in the table."
        )


def _prepared(model: Pooled, steps: Steps, values: list[Cells]) -> tuple[Cells, Sql]:
    """The row in the fitted space, and whether it gets a label."""
    statement, features = steps.statement, model.encoding.features
    cells = [
        cell for pair in zip(features, values, strict=True) for cell in _encoded(statement, *pair)
    ]
    cells = steps.own(reduce(lambda cells, step: steps.each_cell(step, cells), model.steps, cells))
    (usable,) = statement.stage("enough", [_has_enough(model, statement, values)])
    cells = statement.stage("x", cells)
    for step in model.steps:
        if isinstance(step, Normalize):
            cells = steps.normalized(step, cells)
    if model.has(Globe) or model.has(Normalize):  # these may leave a row without any cell
        (usable,) = statement.stage("usable", [usable.and_(first(cells).is_(exp.null()).not_())])
    for step in model.steps:
        if isinstance(step, Whiten):
            cells = steps.whitened(step, cells)
    return cells, usable


def _encoded(statement: Statement, feature: Feature, values: Cells) -> Cells:
    levels = map(statement.writer.literal, feature.levels)
    return [indicator(values[0].eq(level), "DOUBLE") for level in levels] or values


def _has_enough(model: Pooled, statement: Statement, values: list[Cells]) -> Sql:
    """Whether a row's group is known, and it lacks few enough features. An infinity is too many."""
    features = model.encoding.features

    def lacking(feature: Feature, own: Cells) -> Sql:
        absent = total(call("ABS", value) for value in own) if not feature.levels else own[0]
        branches: list[tuple[Sql, int]] = [(absent.is_(exp.null()), 1)]
        if feature.kind in ("number", "array"):
            branches.append((absent > real(LARGEST * feature.size), len(features)))
        literal = statement.writer.literal
        return case(((when, literal(count)) for when, count in branches), otherwise=literal(0))

    allowed = len(features) // 2 if model.runs[0].recipe.missing == "partial" else 0
    most = statement.given.column(np.full(model.starts[-1], allowed))
    return exp.LTE(this=total(map(lacking, features, values)), expression=most)


def _nearest(model: Pooled, steps: Steps, cells: Cells, usable: Sql) -> Sql:
    """The label of the first centre with the least squared distance plus price."""
    statement, given = steps.statement, steps.statement.given

    def cost(center: Array, price: Array) -> Sql:
        squares = [or_zero(squared(gap)) for gap in map(steps.shifted, cells, center)]
        # Outside a CASE, DuckDB would search the terms for repeats, in quadratic time.
        return case([(usable, total([*squares, given(price)] if price.any() else squares))])

    centers = without_tiny(model.gathered(attrgetter("ranked"), ".d"))
    prices = np.where(model.ranked("sizes") > 0, model.ranked("prices"), _SPARE)
    costs = statement.stage("cost", map(cost, centers.transpose(1, 2, 0), prices.T))
    (lowest,) = statement.stage("least", [among(statement.writer.dialect.least, costs)])
    labels = model.gathered(attrgetter("precedence"), ".").astype(int)
    if names := model.runs[0].names:
        labels = np.array(names, object)[labels]
    return case(zip(costs, map(given, labels.T), strict=True), of=lowest)
