"""`predict` as one statement: read the columns, prepare them, and take the nearest centre."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from math import tau
from operator import attrgetter
from typing import Any, get_args

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.frames import check_outputs
from polars_kmeans._features.encode import LARGEST, Encoding
from polars_kmeans._features.feature import Feature
from polars_kmeans._model.fitted import Fitted
from polars_kmeans._prepare.steps import (
    Circle,
    Globe,
    Log,
    MissingCodes,
    Normalize,
    Rescale,
    Step,
    Whiten,
)
from polars_kmeans._sql import exp
from polars_kmeans._sql.formulas import (
    Sql,
    among,
    call,
    case,
    first,
    indicator,
    minus,
    or_zero,
    over,
    real,
    squared,
    times,
    total,
    unless_zero,
)
from polars_kmeans._sql.statement import Parameters, Statement, Writer, inexpressible, without_tiny
from polars_kmeans.errors import ClusterError

# The models of all groups in one space, so that one formula serves them all.
#
# Groups that were fitted apart may differ in their levels, steps and number of clusters.

Dimension = tuple[str, str | int | None]  # a feature, and a level, an element or its sine
Identity = tuple[type[Step], tuple[str, ...]]  # a kind of step, and the features that it wraps

_WRAPPED = "column", "latitude", "longitude"
_AXES = {"values": "d.", "radius": "", "start": "", "matrix": "dd", "slopes": "dd"}  # others: "d"


class Pooled:
    """Arrays are indexed by group. Where a group lacks a step, its numbers for it are 0."""

    def __init__(self, runs: Sequence[Fitted]) -> None:
        self.runs, self.starts = runs, np.cumsum([0, *(len(run.centers) for run in runs)])
        self.k = max(run.centers.shape[1] for run in runs)
        self._own_steps = [*map(_identified, runs)]
        found = dict.fromkeys(identity for steps in self._own_steps for identity in steps)
        self._identities = sorted(found, key=lambda identity: get_args(Step).index(identity[0]))
        dimensions = _dimensions(self.encoding, self._identities)
        self._places = {dimension: place for place, dimension in enumerate(dimensions)}
        self.width = len(dimensions)

    @cached_property
    def encoding(self) -> Encoding:
        """Each category has the levels of all groups."""
        encodings = [run.recipe.encoding for run in self.runs]
        features = (
            replace(same[0], levels=tuple(sorted({level for f in same for level in f.levels})))
            for same in zip(*(encoding.features for encoding in encodings), strict=True)
        )
        return replace(encodings[0], features=tuple(features))

    @property
    def origins(self) -> Array:
        """By feature, as whole numbers of any size."""
        by_run = [[feature.origin for feature in run.recipe.encoding.features] for run in self.runs]
        return np.array(by_run, object).repeat(np.diff(self.starts), axis=0)

    @cached_property
    def present(self) -> Array:
        """Which dimensions each group has."""
        return self.gathered(lambda run: np.ones_like(run.centers[:, 0]), "d") > 0

    @cached_property
    def steps(self) -> list[Step]:
        return [*map(self._step, self._identities)]

    def has(self, kind: type[Step]) -> bool:
        return any(identity[0] is kind for identity in self._identities)

    def ranked(self, field: str) -> Array:
        """A value for each cluster, in the order that decides ties."""
        return self.gathered(
            lambda run: np.take_along_axis(getattr(run, field), run.precedence, axis=1), "."
        )

    def gathered(self, read: Callable[[Fitted], Array], axes: str) -> Array:
        """An array of each run as one. Its other `axes` are dimensions ("d") or lists (".")."""
        return self._joined(dict(enumerate(map(read, self.runs))), axes)

    def _joined(self, arrays: dict[int, Array], axes: str) -> Array:
        longest = np.max([array.shape for array in arrays.values()], axis=0)[1:]
        shape = (self.width if axis == "d" else n for axis, n in zip(axes, longest, strict=True))
        whole = np.zeros((self.starts[-1], *shape))
        for i, array in arrays.items():
            own = zip(axes, array.shape[1:], strict=True)
            places = (self._own_places[i][:n] if axis == "d" else range(n) for axis, n in own)
            whole[np.ix_(range(*self.starts[i : i + 2]), *places)] = array
        return whole

    @cached_property
    def _own_places(self) -> list[list[int]]:
        """Where each run's dimensions lie."""
        own = map(_dimensions, (run.recipe.encoding for run in self.runs), self._own_steps)
        return [[self._places[dimension] for dimension in dimensions] for dimensions in own]

    def _step(self, identity: Identity) -> Step:
        steps = {i: own[identity] for i, own in enumerate(self._own_steps) if identity in own}
        i, step = next(iter(steps.items()))
        changes: dict[str, Any] = {}
        for name, value in vars(step).items():
            if name in _WRAPPED:
                changes[name] = self._own_places[i][value]
            elif isinstance(value, np.ndarray):
                arrays = dict(zip(steps, map(attrgetter(name), steps.values()), strict=True))
                changes[name] = self._joined(arrays, _AXES.get(name, "d"))
        return replace(step, **changes)


def _identified(run: Fitted) -> dict[Identity, Step]:
    def wrapped(step: Step) -> tuple[str, ...]:
        columns = (value for name, value in vars(step).items() if name in _WRAPPED)
        return tuple(run.recipe.encoding.owners[j].name for j in columns)

    return {(type(step), wrapped(step)): step for step in run.recipe.steps}


def _dimensions(encoding: Encoding, steps: Iterable[Identity]) -> list[Dimension]:
    parts = ((f.name, part) for f in encoding.features for part in f.levels or range(f.size))
    return [*parts, *((names[0], None) for kind, names in steps if kind in (Circle, Globe))]


Cells = list[Sql]


@dataclass(frozen=True)
class Steps:
    statement: Statement
    present: Array  # by group: the dimensions that it has

    def each_cell(self, step: Step, cells: Cells) -> Cells:
        """Take a step that works on single columns. Any other leaves the cells as they are."""
        match step:
            case Log(origin, knee):
                return [*map(self._logged, cells, origin.T, knee.T)]
            case Rescale(shift, spread):
                return [*map(self._rescaled, cells, shift.T, spread.T)]
            case Circle(j, period):
                angle = _angle(cells[j], period)
                return self._expanded(cells, step.radius, {j: _cos(angle)}, _sin(angle))
            case Globe(latitude, longitude):
                north, east = _angle(cells[latitude], 360), _angle(cells[longitude], 360)
                x, y = times(_cos(north), _cos(east)), times(_cos(north), _sin(east))
                z = case([(cells[longitude].is_(exp.null()).not_(), _sin(north))])
                return self._expanded(cells, step.radius, {latitude: x, longitude: y}, z)
            case MissingCodes() | Normalize() | Whiten():
                return cells

    def own(self, cells: Cells) -> Cells:
        """A dimension that a row's group lacks is missing."""
        return [*map(self._where, self.present.T, cells)]

    def normalized(self, step: Normalize, cells: Cells) -> Cells:
        stage = self.statement.stage
        count = unless_zero(total(indicator(cell.is_(exp.null()).not_()) for cell in cells))
        if step.centered:  # measured from its first value, a constant row is exactly 0
            start, count = stage("first", [first(cells), count])
            (mean,) = stage("mean", [over(total(or_zero(minus(x, start)) for x in cells), count)])
            cells = [minus(minus(cell, start), mean) for cell in cells]
        share = over(count, self._given(self.present.sum(axis=1, dtype=float)))
        squares = unless_zero(total(or_zero(squared(cell)) for cell in cells))
        (length,) = stage("length", [call("SQRT", over(squares, share))])
        return stage("unit", (over(cell, length) for cell in cells))

    def whitened(self, step: Whiten, cells: Cells) -> Cells:
        stage, means = self.statement.stage, [*map(self._given, step.mean.T)]
        deviations = stage("deviation", map(or_zero, map(minus, cells, means)))
        predicted = map(total, zip(means, self._product(deviations, step.slopes), strict=True))
        filled = stage("filled", map(first, zip(cells, predicted, strict=True)))
        return stage("round", self._product(filled, step.matrix))

    def shifted(self, cell: Sql, by: Array) -> Sql:
        return minus(cell, self._given(by)) if by.any() else cell

    def _given(self, values: Array) -> Sql:
        return self.statement.given(values)

    def _where(self, groups: Array, value: Sql, otherwise: Sql | None = None) -> Sql:
        if groups.all():
            return value
        return case([(self._given(groups.astype(int)).eq(1), value)], otherwise=otherwise)

    def _rescaled(self, cell: Sql, shift: Array, spread: Array) -> Sql:
        cell, spread = self.shifted(cell, shift), np.where(spread > 0, spread, 1)
        return cell if (spread == 1).all() else over(cell, self._given(spread))

    def _logged(self, cell: Sql, origin: Array, knee: Array) -> Sql:
        if not knee.any():
            return cell
        return self._where(knee > 0, call("ASINH", self._rescaled(cell, origin, knee)), cell)

    def _expanded(self, cells: Cells, radius: Array, replaced: dict[int, Sql], last: Sql) -> Cells:
        cells, length = [*cells], self._given(radius)
        for j, value in replaced.items():
            cells[j] = self._where(radius > 0, times(length, value), cells[j])
        return [*cells, times(length, last)]

    def _product(self, cells: Cells, matrices: Array) -> Cells:
        return [
            total(times(cells[i], self._given(column[i])) for i in np.flatnonzero(column.any(1)))
            for column in matrices.T
        ]


def _angle(cell: Sql, period: float) -> Sql:
    """Whole turns come off first. Not every database takes the remainder of a double."""
    turns = call("FLOOR", over(cell, real(period)))
    return times(minus(cell, times(turns, real(period))), real(tau / period))


def _cos(angle: Sql) -> Sql:
    return call("COS", angle)


def _sin(angle: Sql) -> Sql:
    return call("SIN", angle)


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
        for listed in step.values[:, j].T if isinstance(step, MissingCodes) else ():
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
