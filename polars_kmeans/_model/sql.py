"""`predict` as one statement: read the columns, prepare them, and take the nearest centre."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, replace
from functools import cached_property, reduce
from operator import attrgetter
from typing import Any

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._features.encode import LARGEST, Encoding
from polars_kmeans._features.feature import Feature
from polars_kmeans._model.fitted import Fitted
from polars_kmeans._prepare.steps import STEPS, MissingCodes, Step, Whiten
from polars_kmeans._sql import exp
from polars_kmeans._sql import formulas as f
from polars_kmeans._sql.dialects import TINY, Writer, inexpressible
from polars_kmeans._sql.formulas import Sql
from polars_kmeans._sql.statement import Cells, SqlRow
from polars_kmeans.errors import ClusterError

Dimension = tuple[str, str | int | None]  # a feature, and a level, an element or its sine
Identity = tuple[type[Step], tuple[str, ...]]  # a kind of step, and the features that it wraps

MOST_TERMS = 50_000  # in the formula; a database takes many seconds to plan more
MOST_NUMBERS = 1_000_000  # in all groups' centres, for the same reason
_SPARE = 1e300  # the price of a cluster that a group lacks
_FEWEST_TICKS = 1000  # of a database's clock in a feature's range, for times to be told apart


class Pooled:
    """The models of all groups in one space, so that one formula serves them all.

    Groups that were fitted apart may differ in their levels, steps and number of clusters. Arrays
    are indexed by group, and where a group lacks a step, its numbers for it are 0.
    """

    def __init__(self, runs: Sequence[Fitted]) -> None:
        self.runs = runs
        self.starts = np.cumsum([0, *(len(run.assigner.centers) for run in runs)])
        self.k = max(run.assigner.centers.shape[1] for run in runs)
        self._own_steps = [*map(_identified, runs)]
        found = dict.fromkeys(identity for steps in self._own_steps for identity in steps)
        identities = sorted(found, key=lambda identity: STEPS.index(identity[0]))
        places = {each: i for i, each in enumerate(_dimensions(self.encoding, identities))}
        self.width = len(places)
        own = map(_dimensions, (run.recipe.encoding for run in runs), self._own_steps)
        self._own_places = [[places[each] for each in dimensions] for dimensions in own]
        self.steps = [*map(self._step, identities)]
        # Which dimensions each group has.
        self.present = self.gathered(lambda run: np.ones_like(run.assigner.centers[:, 0]), "d") > 0

    @cached_property
    def encoding(self) -> Encoding:
        """Each category has the levels of all groups."""
        encodings = [run.recipe.encoding for run in self.runs]
        features = (
            replace(same[0], levels=tuple(sorted({x for own in same for x in own.levels})))
            for same in zip(*(encoding.features for encoding in encodings), strict=True)
        )
        return replace(encodings[0], features=tuple(features))

    @property
    def origins(self) -> Array:
        """By feature, as whole numbers of any size."""
        by_run = [[feature.origin for feature in run.recipe.encoding.features] for run in self.runs]
        return np.array(by_run, object).repeat(np.diff(self.starts), axis=0)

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

    def _step(self, identity: Identity) -> Step:
        steps = {i: own[identity] for i, own in enumerate(self._own_steps) if identity in own}
        i, step = next(iter(steps.items()))
        changes: dict[str, Any] = {n: self._own_places[i][j] for n, j in step.positions.items()}
        for each in fields(step):
            if (axes := each.metadata["axes"]) is not None:
                arrays = {run: getattr(own, each.name) for run, own in steps.items()}
                changes[each.name] = self._joined(arrays, axes).astype(each.metadata["dtype"])
        return replace(step, **changes)


def _identified(run: Fitted) -> dict[Identity, Step]:
    owners = run.recipe.encoding.owners
    return {
        (type(step), tuple(owners[j].name for j in step.positions.values())): step
        for step in run.recipe.steps
    }


def _dimensions(encoding: Encoding, steps: Iterable[Identity]) -> list[Dimension]:
    features = encoding.features
    parts = ((own.name, part) for own in features for part in own.levels or range(own.size))
    return [*parts, *((names[0], None) for _, names in steps if names)]


def model_sql(
    runs: Sequence[Fitted],
    keys: Sequence[pl.Series],
    table: str | Sequence[str],
    dialect: str,
    name: str,
) -> str:
    """The statement for one model, or with `keys` for one in each group."""
    if computed := runs[0].recipe.computed:
        raise inexpressible(next(iter(computed)))
    model = Pooled(runs)
    columns = [feature.name for feature in model.encoding.features] + [key.name for key in keys]
    writer = Writer(dialect, columns, name)
    _check_size(model, writer)
    row = SqlRow(writer, keys, model.present, model.encoding.precision)
    cells, usable = _prepared(model, row, _read(model, row))
    return row.select(table, _nearest(model, row, cells, usable))


def _check_size(model: Pooled, writer: Writer) -> None:
    writer.check_width(max(model.width, model.k))
    terms = model.width * model.k
    if any(isinstance(step, Whiten) for step in model.steps):  # its two matrices
        terms += 2 * model.width**2
    n_groups = model.starts[-1]
    if terms > MOST_TERMS or terms * n_groups > MOST_NUMBERS:
        raise ClusterError(
            f"The model has {terms * n_groups:,} numbers. SQL is written for at most "
            f"{MOST_TERMS:,} in a group and {MOST_NUMBERS:,} in all. Use fewer features, "
            "clusters or groups, or use `predict`."
        )


def _read(model: Pooled, row: SqlRow) -> Cells:
    """The row's encoded columns."""
    features, values, writer = model.encoding.features, Cells(), row.writer
    ranges = model.gathered(lambda run: np.ptp(run.recipe.extremes, axis=1), "d")
    for feature, own, origins in zip(features, model.encoding.slices, model.origins.T, strict=True):
        _check_clock(feature, ranges[:, own.start].max(), writer)
        offset = row.given(-origins) if origins.any() else None
        read = writer.values(feature, offset)
        values += read if feature.is_indicator else map(writer.flushed, read)
    staged, cells = iter(row.stage("value", values)), Cells()
    for feature in features:
        read = [next(staged) for _ in range(feature.size)]
        if feature.kind == "category":
            read = [
                f.cast(f.indicator(read[0].eq(code)), "DOUBLE") for code in range(feature.width)
            ]
        cells += read
    return cells


def _check_clock(feature: Feature, seconds: float, writer: Writer) -> None:
    is_time = feature.kind in ("datetime", "duration", "time")
    if is_time and 0 < seconds < _FEWEST_TICKS * (tick := writer.dialect.tick):
        raise ClusterError(
            f"Column {feature.name!r} spans {seconds:.2g} s, and {writer.dialect.title} reads "
            f"times only to {tick:g} s. Make it a number, both in the frame and in the table."
        )


def _prepared(model: Pooled, row: SqlRow, cells: Cells) -> tuple[Cells, Sql]:
    """The row in the fitted space, and whether it gets a label."""

    def through(steps: Iterable[Step], cells: Cells) -> Cells:
        return reduce(lambda cells, step: step.sql(cells, row), steps, cells)

    codes = [step for step in model.steps if isinstance(step, MissingCodes)]
    mixing = [step for step in model.steps if step.mixes_columns]
    cells = through(codes, cells)
    (usable,) = row.stage("enough", [_has_enough(model, row, cells)])
    cells = through((step for step in model.steps if step not in codes + mixing), cells)
    # A dimension that a row's group lacks is missing.
    cells = row.stage("x", map(row.where, model.present.T, cells))
    if model.width > model.encoding.width:  # half a place is none, which may leave no cell
        (usable,) = row.stage("placed", [usable.and_(f.is_known(f.first(cells)))])
    if mixing:  # and so may a row without a direction
        cells = through(mixing, cells)
        (usable,) = row.stage("usable", [usable.and_(f.is_known(f.first(cells)))])
    return cells, usable


def _has_enough(model: Pooled, row: SqlRow, cells: Cells) -> Sql:
    """Whether a row's group is known, and it lacks few enough features. An infinity is too many."""
    features, values = model.encoding.features, [cells[own] for own in model.encoding.slices]

    def lacking(feature: Feature, own: Cells) -> Sql:
        size = own[0] if feature.levels else f.total(f.call("ABS", value) for value in own)
        branches: list[tuple[Sql, Sql]] = [(size.is_(exp.null()), exp.convert(1))]
        if feature.kind in ("number", "array"):
            branches.append((size > f.real(LARGEST * feature.size), exp.convert(len(features))))
        return f.case(branches, otherwise=exp.convert(0))

    allowed = len(features) // 2 if model.runs[0].recipe.missing == "partial" else 0
    most = row.given(np.full(model.starts[-1], allowed), shared=False)
    return exp.LTE(this=f.total(map(lacking, features, values)), expression=most)


def _nearest(model: Pooled, row: SqlRow, cells: Cells, usable: Sql) -> Sql:
    """The label of the first centre with the least squared distance plus price."""

    def cost(center: Array, price: Array) -> Sql:
        squares = [f.or_zero(f.squared(gap)) for gap in map(row.shifted, cells, center)]
        # Outside a CASE, DuckDB would search the terms for repeats, in quadratic time.
        return f.case([(usable, f.total([*squares, row.given(price)] if price.any() else squares))])

    centers = model.gathered(attrgetter("assigner.ranked_centers"), ".d")
    centers[np.abs(centers) < TINY] = 0  # as a table's numbers are
    ks = np.concatenate([run.assigner.ks for run in model.runs])
    prices = model.gathered(attrgetter("assigner.ranked_prices"), ".")
    prices[np.arange(model.k) >= ks[:, None]] = _SPARE
    costs = row.stage("cost", map(cost, centers.transpose(1, 2, 0), prices.T))
    (lowest,) = row.stage("least", [f.among(row.writer.dialect.least, costs)])
    labels = model.gathered(attrgetter("assigner.precedence"), ".").astype(int)
    if names := model.runs[0].names:
        labels = np.array(names, object)[labels]
    # In `CASE lowest WHEN cost`, ClickHouse would match null with null.
    return f.case(zip(map(lowest.eq, costs), map(row.given, labels.T), strict=True))
