"""Values far from the rest of their column: placeholders such as -999, and wild ones.

A value is far if a gap of `GAP` times the range of the rest cuts it off. A pass lists the outermost
values of each column that may have such a gap, and gives every other column as one stretch.
"""

import re
from typing import NamedTuple

import numpy as np

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import Rows
from polars_kmeans._data.statistics import Sorted
from polars_kmeans._kernels.ties import TIE

GAP = 3  # a gap of 1 would swallow small real clusters, and the tails of money

_LISTED = 2000  # distinct values at each end of a column; more are no handful
_GLANCE = 16  # tiles, or more in a short table, from which to see if a column may have a gap
_WILD_SHARE, _SMALL_TABLE_SHARE, _FEW = 0.01, 0.05, 2  # wild rows: 1%, or 2 in up to 5%
_GROUP_ROWS, _GROUP_VALUES = 10, 3  # so many close together are a cluster, however far
_REPEATS, _MANY_VALUES = 5, 20  # a placeholder that is not all nines stands out from a continuum
_NINES = re.compile(r"-?9{2,}(\.9+)?")

Stretches = Array  # a row for each: least value, greatest value, weight, distinct values
Tails = dict[tuple[int, int], Stretches]  # by span and column
LOW, HIGH, WEIGHT, COUNT = range(4)


def tails(block: Block, columns: Array, low: Array, high: Array) -> Tails:
    """The stretches of those of these columns that may have a gap, given their extremes."""
    found, glance = {}, block
    if len(block.spans) == 1 and (stride := len(block.tiles) // _GLANCE) > 1:
        glance = Block(block.tiles[::stride], block.weights[::stride], block.spans, 0)
        glance.spans = np.array([[0, len(glance.tiles)]])
    for tables, some in Sorted.of(glance, columns):
        ends = low[tables][:, columns], high[tables][:, columns]
        for table, j in np.argwhere(_may_have_gap(some, *ends)):
            span = block.cut(*block.spans[tables[table]])
            core = (
                _core(Sorted(*(each[table, j] for each in some))) if glance is not block else None
            )
            found[int(tables[table]), int(columns[j])] = _stretches(span, columns[j], core)
    return found


def relisted(rows: Rows, columns: Array) -> Tails:
    """The stretches of these columns from every block. It takes a pass."""

    def step(block: Block) -> Tails:
        return {(0, j): _stretches(block, j, None) for j in columns.tolist()}

    return rows.fold(step, lambda parts: {key: joined([p[key] for p in parts]) for key in parts[0]})


def _may_have_gap(some: Sorted, low: Array, high: Array) -> Array:
    values, (q10, q90) = some.values, some.quantiles(0.1, 0.9)
    widest = np.maximum(np.diff(values).max(axis=-1), values[..., 0] - low)
    widest = np.maximum(widest, high - values[..., -1])
    # The second test is for placeholders, which may be common enough to reach those quantiles.
    return np.asarray((high > low) & ((widest > GAP * (q90 - q10)) | (3 * widest > high - low)))


def _core(glanced: Sorted) -> tuple[float, float] | None:
    """Values between which a long column has no gap, so that only its tails need sorting."""
    q10, q90 = glanced.quantiles(0.1, 0.9)
    values = np.unique(glanced.values)
    values = values[(values >= 2 * q10 - q90) & (values <= 2 * q90 - q10)]
    unbroken = len(values) > _MANY_VALUES and GAP * np.diff(values).max() < values[-1] - values[0]
    return (values[0], values[-1]) if unbroken else None


def _stretches(block: Block, j: int, core: tuple[float, float] | None) -> Stretches:
    values, weights = block.tiles[:, j].ravel(), block.weights.ravel()
    if core is None:
        return _listed(values, weights)
    rows = np.flatnonzero(~((values >= core[0]) & (values <= core[1])))
    inside = whole(*core, weights.sum() - weights[rows].sum())
    return joined([inside, _listed(values[rows], weights[rows])])


def _listed(values: Array, weights: Array) -> Stretches:
    counted = (weights > 0) & (values == values)
    values, weights = values[counted], weights[counted]
    if (weights == 1).all():
        values, weights = np.unique(values, return_counts=True)
    else:
        values, each = np.unique(values, return_inverse=True)
        weights = np.bincount(each, weights)
    rows = np.column_stack([values, values, weights, np.ones(len(values))])
    return _shortened(rows)


def joined(parts: list[Stretches]) -> Stretches:
    """The stretches of a column from those of its parts. Stretches that overlap become one."""
    rows = np.concatenate(parts)
    rows = rows.compress(rows[:, LOW] <= rows[:, HIGH], axis=0)
    rows = rows.take(rows[:, LOW].argsort(kind="stable"), axis=0)
    reach = np.maximum.accumulate(rows[:, HIGH])
    return _shortened(_merged(rows, np.flatnonzero(rows[:, LOW] > np.append(-np.inf, reach[:-1]))))


def _shortened(rows: Stretches) -> Stretches:
    if len(firsts := np.arange(len(rows))) <= 2 * _LISTED:
        return rows
    return _merged(rows, np.delete(firsts, firsts[_LISTED + 1 : -_LISTED]))


def _merged(rows: Stretches, firsts: Array) -> Stretches:
    high, sums = np.maximum.reduceat(rows[:, HIGH], firsts), np.add.reduceat(rows[:, 2:], firsts)
    sums[high == rows[firsts, LOW], 1] = 1
    return np.column_stack([rows[firsts, LOW], high, sums])


def whole(low: float, high: float, weight: float) -> Stretches:
    """A column without a gap. It counts as varied, which can only make more values far."""
    return np.array([[low, high, weight, _LISTED]])


class Verdict(NamedTuple):
    """What is far in one column."""

    placeholders: list[float]
    low: float  # of the values that are neither placeholders nor wild
    high: float
    n_wild: int  # distinct values


def judge(rows: Stretches, lightest: float, blanks: bool) -> Verdict:
    """Take out a column's placeholders, if it may have `blanks`, and then its wild values."""
    suspects = _repeated(rows, lightest) & blanks
    rest = rows[~suspects]
    if len(rest) == 0 or rest[0, LOW] == rest[-1, HIGH]:
        return Verdict([], rows[0, LOW], rows[-1, HIGH], 0)
    placeholders = suspects & _beyond(rows, *_bulk(rest, lightest))
    rest = rows[~placeholders]
    low, high = _bulk(rest, lightest)
    n_wild = int(rest[_beyond(rest, low, high), COUNT].sum())
    return Verdict(rows[placeholders, LOW].tolist(), low, high, n_wild)


def without(rows: Stretches, placeholders: Array) -> Stretches:
    """A column less some placeholders, unless it holds nothing else."""
    listed = np.isin(rows[:, LOW], placeholders[placeholders != 0]) & (rows[:, COUNT] == 1)
    return rows if listed.all() else rows[~listed]


def fences(low: Array | float, high: Array | float) -> tuple[Array, Array]:
    """Beyond these, a value is far from a range. Nothing is far from a single value."""
    low, high = (np.where(np.isfinite(end), end, 0.0) for end in (low, high))
    reach = np.where(high > low, GAP * (high - low), np.inf)
    return low - reach, high + reach


def _beyond(rows: Stretches, low: float, high: float) -> Array:
    least, greatest = fences(low, high)
    return np.asarray((rows[:, HIGH] < least) | (rows[:, LOW] > greatest))


def _repeated(rows: Stretches, lightest: float) -> Array:
    """The outermost values that could be placeholders. Zero never is: it is too often meant."""
    found, total = np.zeros(len(rows), bool), rows[:, WEIGHT].sum()
    varied = rows[:, COUNT].sum() > _MANY_VALUES
    for inward in (range(len(rows)), range(len(rows) - 1, -1, -1)):
        for i in inward[:3]:  # a typo or another code may lie beyond it
            value, greatest, weight, _ = rows[i].tolist()
            common = varied and weight >= max(_WILD_SHARE * total, _REPEATS * lightest)
            coded = _NINES.fullmatch(f"{value:.0f}" if value.is_integer() else f"{value:.7g}")
            repeated = weight > lightest if coded else common and value.is_integer()
            found[i] = repeated and value == greatest != 0 and 2 * weight < total
    return found


def _bulk(rows: Stretches, lightest: float) -> tuple[float, float]:
    """The range of all but the wild values. It grows from the middle until a gap stops it."""
    weights, total = rows[:, WEIGHT], rows[:, WEIGHT].sum()
    spare = max(_WILD_SHARE * total, min(_SMALL_TABLE_SHARE * total, _FEW * lightest)) * (1 + TIE)
    inside = (weights.cumsum() > spare) & (weights[::-1].cumsum()[::-1] > spare)
    while True:
        low, high = rows[inside, LOW].min(), rows[inside, HIGH].max()
        near = ~_beyond(rows, low, high)
        if (near == inside).all():
            near = inside | _grouped(rows, ~inside, high - low)
        if (near == inside).all():
            return float(low), float(high)
        inside = near


def _grouped(rows: Stretches, far: Array, width: float) -> Array:
    """The far stretches that begin a group, no wider than the bulk, of a cluster's size."""
    if not far.any():
        return far
    some, found = rows[far], np.zeros(len(rows), bool)
    sums = np.vstack([[0, 0], some[:, 2:].cumsum(axis=0)])
    weight, count = (sums[some[:, LOW].searchsorted(some[:, LOW] + width, "right")] - sums[:-1]).T
    # The lightest far value counts as one row, so that copies of a typo are no cluster.
    n_rows = np.maximum(weight / some[:, WEIGHT].min(), count)
    found[far] = (n_rows >= _GROUP_ROWS) & (count >= _GROUP_VALUES)
    return found
