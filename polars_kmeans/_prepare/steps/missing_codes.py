"""Numbers that stand for a missing value, such as -999: those that the user lists, or a guess.

A value alone cannot tell a code from a price, so `_verdict` weighs what the table says of it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, time, timedelta
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, cast

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.entries import require
from polars_kmeans._data.sampling import RAW_SAMPLE_ROWS
from polars_kmeans._features.feature import Feature
from polars_kmeans._features.text import TOO_COMMON
from polars_kmeans._prepare.plan import Plan
from polars_kmeans._prepare.steps.outliers import bulk_of, fences
from polars_kmeans._prepare.steps.step import Step, Treatment, saved
from polars_kmeans._prepare.training import TrainingData
from polars_kmeans.errors import ClusterError, listed, warn

if TYPE_CHECKING:
    from polars_kmeans._sql.statement import Cells, SqlRow

Codes = dict[tuple[int, int], list[float]]  # by table and column

_CODE_TYPES: dict[str, type] = {
    "number": Real,
    "array": Real,
    "date": date,
    "datetime": date,
    "time": time,
    "duration": timedelta,
}
_OUTERMOST = 6  # distinct values at each end of a column, as several codes and a typo may be there
_MANY_VALUES = 20  # more than a rating or a price list has
_LEAST_UNSEEN = 99  # a far code of this size need not be seen twice in a sample
_STANDARD_ERRORS = 4  # by which rows differ in another column, beyond chance among many columns


@dataclass(frozen=True, eq=False)
class MissingCodes(Step):
    """Each column's codes become missing."""

    key = "missing_codes"
    values: Array = saved("d.")
    counts: Array = saved("d", int, least=0)  # how many of a column's values are codes, not padding

    def __post_init__(self) -> None:
        require((self.counts <= self.values.shape[2]).all(), "`counts` exceeds the codes.")

    @classmethod
    def learn(cls, data: TrainingData) -> list[Self]:
        return cls._of(data, _guessed(data) if data.plan.may_have_codes.any() else {})

    @classmethod
    def for_refit(cls, data: TrainingData, earlier: MissingCodes | None) -> list[Self]:
        """An earlier model's codes, without a new guess."""
        columns = range(data.plan.encoding.width)
        return cls._of(data, {(0, j): [*earlier.of_column(j)] for j in columns} if earlier else {})

    @classmethod
    def _of(cls, data: TrainingData, codes: Codes) -> list[Self]:
        """The step for these codes, and for those that the user gave in their place."""
        for j, own in _given(data.plan).items():
            codes |= {(table, j): own for table in range(data.n_tables)}
        if not (longest := max(map(len, codes.values()), default=0)):
            return []
        counts = np.zeros((data.n_tables, data.plan.encoding.width), int)
        values = np.zeros((*counts.shape, longest))
        for (table, j), own in codes.items():
            counts[table, j], values[table, j, : len(own)] = len(own), own
        return [cls(values, counts)]

    def of_column(self, column: int) -> Array:
        """The codes of an encoded column in the first table."""
        return self.values[0, column, : self.counts[0, column]]

    @property
    def padded(self) -> Array:
        """The codes by table, column and slot, with NaN in the slots that hold none."""
        used = np.arange(self.values.shape[2]) < self.counts[..., None]
        return np.where(used, self.values, np.nan)

    def apply(self, block: Block) -> None:
        codes, erased = self.padded.astype(block.tiles.dtype), np.zeros(block.weights.shape, bool)
        for j, slot in np.argwhere(~np.isnan(codes).all(axis=0)):
            cells = block.tiles[:, j] == block.by_row(codes[:, j, slot])
            np.copyto(block.tiles[:, j], np.nan, where=cells)
            erased |= cells
        erased.flat[block.incomplete] = True
        block.incomplete = np.flatnonzero(erased.ravel()[: block.n_rows])
        block.tiles[block.n_rows // block.lanes :, :, block.n_rows % block.lanes :] = 0

    def describe(self, feature: Feature, column: int) -> Treatment | None:
        if not len(codes := self.of_column(column)):
            return None
        shown = codes.tolist() if feature.size > 1 else feature.decode(codes[:, None])[0].to_list()
        words = [f"{code:.10g}" if isinstance(code, float) else str(code) for code in shown]
        return Treatment(f"{listed(words, _OUTERMOST)} taken as missing")

    def sql(self, cells: Cells, row: SqlRow) -> Cells:
        from polars_kmeans._sql.formulas import call

        cells, codes = [*cells], self.padded
        for j, slot in np.argwhere(~np.isnan(codes).all(axis=0)):
            used, exact = ~np.isnan(codes[:, j, slot]), self.values[:, j, slot]
            # A table of doubles has -999.9 where Float32 has -999.900024.
            single = exact.astype(row.precision)
            forms = np.unique([single.astype(float), single.astype(str).astype(float)], axis=0)
            for form in forms:
                cells[j] = call("NULLIF", cells[j], row.where(used, row.given(form)))
        changed = np.flatnonzero(self.counts.any(axis=0))
        for j, cell in zip(changed, row.stage("known", [cells[j] for j in changed]), strict=True):
            cells[j] = cell
        return cells


def _given(plan: Plan) -> dict[int, list[float]]:
    """The codes that the user listed for each encoded column. Those of a text are its feature's."""
    found: dict[int, list[float]] = {}
    if plan.missing_values is None:
        return found
    by_column = isinstance(plan.missing_values, Mapping)
    for feature, own in zip(plan.encoding.features, plan.encoding.slices, strict=True):
        if (codes := plan.codes_for(feature.name)) is None or feature.kind not in _CODE_TYPES:
            continue
        suited = [code for code in codes if isinstance(code, _CODE_TYPES[feature.kind])]
        if by_column and len(suited) < len(codes):
            raise ClusterError(
                f"`missing_values` lists {[*codes]!r}, but column {feature.name!r} cannot hold all "
                f"of those. List values of its own kind, {feature.kind}."
            )
        numbers = sorted({_encoded(feature, code) for code in suited})
        found |= dict.fromkeys(range(own.start, own.stop), numbers)
    is_used = any(found.values()) or any(each.missing_words for each in plan.encoding.features)
    if plan.missing_values and not (by_column or is_used):
        raise ClusterError(
            f"`missing_values` lists {[*plan.missing_values]!r}, but no feature can hold any of "
            "those. List numbers for numbers, and texts for text."
        )
    return found


def _encoded(feature: Feature, code: Any) -> float:
    if isinstance(code, Real):
        return float(cast(float, code) - feature.origin)
    value = pl.Series([code])
    if feature.zone and getattr(code, "tzinfo", None) is None:  # as the column's own clock shows it
        value = value.cast(pl.Datetime).dt.replace_time_zone(feature.zone)
    return float(feature.encode(value, pl.Float64).item())


# The guess


def _usual_codes() -> Array:
    """What codebooks use, in order."""
    nines = [10.0**digits - less for digits in range(2, 10) for less in (0.01, 0.1, 1, 2, 3, 4, 5)]
    repeated_digits = [int(digit * length) for digit in "678" for length in range(2, 8)]
    either_sign = np.array([7, 8, 9, *nines, *repeated_digits])
    only_negative = np.array([1, 2, 3, 4, 5, 6, 1e2, 1e3, 1e4, 1e5, 1e6])
    codes = np.concatenate([either_sign, -either_sign, -only_negative])
    return np.union1d(codes, codes[np.abs(codes) < 1e5].astype(np.float32))  # as it holds 999.9


_USUAL = _usual_codes()


def _is_usual(values: Array) -> Array:
    return np.asarray(_USUAL[_USUAL[:-1].searchsorted(values)] == values)


class _Column(NamedTuple):
    """A column's distinct values in order, with their shares of the rows."""

    table: int
    position: int
    values: Array
    shares: Array
    lightest: float  # the share of one row
    is_date: bool
    is_place: bool
    is_sampled: bool


class _Candidate(NamedTuple):
    """Values at one end of a column that look like codes, and stand apart from its other values."""

    column: _Column
    values: list[float]
    repeated: list[float]  # those that more than one row has
    share: float  # of the rows
    is_far: bool
    is_impossible: bool  # a negative amount or a far negative number, a far date, or 0° on a map
    rest: Array  # the bulk of the column's other values


def _guessed(data: TrainingData) -> Codes:
    """The codes of each table and column that has any. It warns of those that it cannot judge."""
    candidates = [each for column in _suspects(data) for each in _candidates(column)]
    repeating = defaultdict(set)  # by table and value: the columns that repeat it
    for each in candidates:
        for value in each.repeated:
            repeating[each.column.table, value].add(each.column.position)
    codes: Codes = {}
    doubtful = {}
    for each in candidates:
        table, position = each.column.table, each.column.position
        shared = any(repeating[table, value] - {position} for value in each.values)
        verdict = _verdict(data, each, shared)
        if verdict == "code":
            codes.setdefault((table, position), []).extend(each.values)
        elif verdict == "unclear":
            doubtful[data.plan.encoding.owners[position].name] = each.repeated[0]
    if doubtful:
        name, value = next(iter(doubtful.items()))
        found = listed([f"{value:.10g} in {name!r}" for name, value in doubtful.items()])
        warn(
            f"The value {found} may be a code for a missing value, and was kept as a real one. "
            f"If it is a code, pass `missing_values={{{name!r}: [{value:.10g}]}}`. "
            f"If it is real, `missing_values={{{name!r}: []}}` ends this warning."
        )
    return codes


def _verdict(
    data: TrainingData, candidate: _Candidate, shared: bool
) -> Literal["code", "real", "unclear"]:
    """What these values are, given whether other columns have them too."""
    if candidate.share >= 0.5 or not (candidate.repeated or shared):
        return "real"
    if candidate.is_impossible and len(candidate.values) <= 2:  # more may be a thin tail
        return "code"
    among_many = len(candidate.rest) > _MANY_VALUES
    # Among a handful of uneven values, as in a price list, 99 is just one more.
    stands_out = _is_rating(candidate.rest) or (among_many and candidate.share < TOO_COMMON)
    if stands_out and shared:
        return "code"
    if not (candidate.is_far and candidate.repeated):
        return "real"
    if _rows_differ(data, candidate):
        return "unclear" if among_many else "real"
    return "code" if stands_out else "unclear"


def _rows_differ(data: TrainingData, candidate: _Candidate) -> bool:
    """Whether the rows with these values are unlike the others in some other column."""
    column = candidate.column
    span = data.sample.cut(*data.sample.spans[column.table])
    rows = np.unique(span.values()[span.weights.ravel() > 0], axis=0)  # copies are no evidence
    marked = np.isin(rows[:, column.position], candidate.values)
    others = np.ma.masked_invalid(np.delete(rows, column.position, axis=1))
    above = others > others.mean(axis=0)
    difference = np.ma.abs(above[marked].mean(axis=0) - above.mean(axis=0))
    chance = above.std(axis=0) * np.ma.sqrt(1 / above[marked].count(axis=0).clip(1) - 1 / len(rows))
    return bool(np.ma.filled(difference > _STANDARD_ERRORS * chance, False).any())


def _suspects(data: TrainingData) -> Iterator[_Column]:
    """A quick look at all columns finds the few that need a closer one."""
    plan, moments = data.plan, data.summary.moments
    is_date = [plan.encoding.owners[j].kind in ("date", "datetime") for j in plan.scalars]
    is_place = [any(j in pair for pair in plan.named_places) for j in plan.scalars]
    for tables, columns in data.sorted_sample:
        # The sample may lack a rare code, which is then likely to be the least or greatest value.
        low, high = (end[tables[:, None], plan.scalars] for end in (moments.low, moments.high))
        values = np.concatenate([low[..., None], columns.values, high[..., None]], axis=-1)
        suspect = np.diff(values).max(axis=-1) >= (high - low) / 4  # a leap between two values
        suspect[suspect] = _is_usual(values[suspect]).any(axis=-1)
        suspect |= ((low < 0) & _is_usual(low)) | is_date | is_place
        for i, c in np.argwhere(suspect & (high > low) & plan.may_have_codes[plan.scalars]):
            table, position = int(tables[i]), int(plan.scalars[c])
            distinct, each = np.unique(values[i, c], return_inverse=True)
            by_row = np.pad(columns.shares[i, c], 1)
            shares, lightest = np.bincount(each, by_row), by_row[by_row > 0].min(initial=1)
            kind = is_date[c], is_place[c], data.summary.n_usable[table] > RAW_SAMPLE_ROWS
            yield _Column(table, position, distinct, shares, lightest, *kind)


def _candidates(column: _Column) -> Iterator[_Candidate]:
    """One for each end that has codelike values apart from the rest."""
    values, (apart, rest) = column.values, _apart(column)
    is_centred = values[0] == -values[-1] and len(values) <= _MANY_VALUES  # as from -2 to 2
    if len(rest) < 2 or is_centred:
        return
    least, greatest = fences(rest[0], rest[-1])
    far = (values < least) | (values > greatest)
    impossible = _below_an_amount(values, rest) | (far & ((values < 0) | column.is_date))
    impossible |= (values == 0) & column.is_place
    repeated = column.shares > column.lightest
    if column.is_sampled and not column.is_date:
        repeated |= far & (np.abs(values) >= _LEAST_UNSEEN)
    for end in (apart & (values < rest[0]), apart & (values > rest[-1])):
        if end.any():
            own, twice = values[end].tolist(), values[end & repeated].tolist()
            share = column.shares[end].sum()
            yield _Candidate(column, own, twice, share, far[end].any(), impossible[end].any(), rest)


def _apart(column: _Column) -> tuple[Array, Array]:
    """Which values look like codes and stand apart, and the bulk of the other values.

    All codelike values near the ends start apart. Those that continue the others then join them,
    as 7 does a rating from 1 to 6, until no more do.
    """
    values, ranks = column.values, np.arange(len(column.values))
    depth = np.minimum(ranks, ranks[::-1])
    apart = depth == 0 if column.is_date else (depth < _OUTERMOST) & _is_usual(values)
    apart |= (values == 0) & column.is_place
    while np.count_nonzero(column.shares[~apart]) > 1:
        low, high = bulk_of(values[~apart], column.shares[~apart], column.lightest)
        if low == high:
            break
        rest = values[~apart & (values >= low) & (values <= high)]
        distance = np.maximum(low - values, values - high)
        # After a rating one skipped step is enough. A count starts at 0, and may skip by chance.
        needed = 0 if low == 1 and _is_rating(rest) else (high - low) / 2
        stays = (distance >= needed) & (distance > np.diff(rest).max())
        stays |= _below_an_amount(values, rest)
        if values[0] == -1 and low == 0:
            stays[0] = True
        if stays[apart].all():
            return apart, rest
        apart &= stays
    return apart, values[:0]


def _is_rating(values: Array) -> bool:
    """Whether distinct values are a few consecutive numbers."""
    return len(values) <= _MANY_VALUES and bool((np.diff(values) == 1).all())


def _below_an_amount(values: Array, rest: Array) -> Array:
    """The negative values, if the others never are and do not lead down to them."""
    next_below = rest[0] - np.diff(rest).min()
    return np.asarray((rest[0] >= 0) & (values < min(0, next_below)))
