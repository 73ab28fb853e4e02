"""Numbers that stand for a missing value, such as -999: those that the user lists, or a guess.

A value alone cannot tell a code from a price, so `_verdict` weighs what the table says of it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, time, timedelta
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.entries import require
from polars_kmeans._data.sampling import RAW_SAMPLE_ROWS
from polars_kmeans._features.feature import Feature
from polars_kmeans._prepare.plan import Plan
from polars_kmeans._prepare.steps.outliers import bulk_of, fences
from polars_kmeans._prepare.steps.step import Step, Treatment, saved
from polars_kmeans._prepare.training import TrainingData
from polars_kmeans.errors import ClusterError, listed, warn

if TYPE_CHECKING:
    from polars_kmeans._sql.statement import Cells, SqlRow

Codes = dict[tuple[int, int], list[float]]  # by table and column

# What codebooks use: 7 to 9, 66 to 8888888, 95 to 9999999 and 999.9; below zero also -1 and -100.
_NINES = [10.0**digits - less for digits in range(2, 10) for less in (0.01, 0.1, 1, 2, 3, 4, 5)]
_REPEATED_DIGITS = [digit * (10**digits // 9) for digits in range(2, 8) for digit in (6, 7, 8)]
_POSITIVE = np.array([7, 8, 9, *_NINES, *_REPEATED_DIGITS])
_USUAL = np.concatenate([_POSITIVE, -_POSITIVE, -np.arange(1, 7), -(10.0 ** np.arange(2, 7))])
_USUAL = np.union1d(
    _USUAL, _USUAL[np.abs(_USUAL) < 1e5].astype(np.float32)
)  # as Float32 holds 999.9
_CODE_TYPES: dict[str, type] = {
    "number": Real,
    "array": Real,
    "date": date,
    "datetime": date,
    "time": time,
    "duration": timedelta,
}
_OUTERMOST = 6  # distinct values at each end of a column, as several codes and a typo may be there
_MANY_VALUES = 20
_TOO_COMMON = 0.25  # of the rows; so common a 999 is an answer, such as "never"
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
        given = _given(data.plan)
        codes = {cell: own for cell, own in codes.items() if own and cell[1] not in given}
        if not (longest := max(map(len, [*codes.values(), *given.values()]), default=0)):
            return []
        counts = np.zeros((data.n_tables, data.plan.encoding.width), int)
        values = np.zeros((*counts.shape, longest))
        for cell, own in [*codes.items(), *(((slice(None), j), own) for j, own in given.items())]:
            counts[cell] = len(own)
            values[cell][..., : len(own)] = own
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
        listed = " and ".join(f"{v:.10g}" if isinstance(v, float) else str(v) for v in shown)
        return Treatment(f"{listed} taken as missing")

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
    found = {}
    for feature, own in zip(plan.encoding.features, plan.encoding.slices, strict=True):
        if (codes := plan.codes_for(feature.name)) is None or feature.kind not in _CODE_TYPES:
            continue
        suited = [code for code in codes if isinstance(code, _CODE_TYPES[feature.kind])]
        if len(suited) < len(codes) and isinstance(plan.missing_values, Mapping):
            raise ClusterError(
                f"`missing_values` lists {[*codes]!r}, but column {feature.name!r} cannot hold all "
                f"of those. List values of its own kind, {feature.kind}."
            )
        numbers = sorted({_encoded(feature, code) for code in suited})
        found |= dict.fromkeys(range(own.start, own.stop), numbers)
    return found


def _encoded(feature: Feature, code: Any) -> float:
    if isinstance(code, Real):
        return float(code - feature.origin)
    value = pl.Series([code])
    if feature.zone and getattr(code, "tzinfo", None) is None:  # as the column's own clock shows it
        value = value.cast(pl.Datetime).dt.replace_time_zone(feature.zone)
    return float(feature.encode(value, pl.Float64).item())


class _Candidate(NamedTuple):
    """Values at one end of a column that look like codes, and stand apart from its other values."""

    table: int
    column: int
    values: list[float]
    repeated: list[float]  # those that more than one row has
    share: float  # of the rows
    is_far: bool
    is_impossible: bool  # a negative amount or a far negative number, a far date, or 0° on a map
    among_ratings: bool  # the other values are a few consecutive whole numbers
    among_many: bool


def _guessed(data: TrainingData) -> Codes:
    """The codes of each table and column that has any. It warns of those that it cannot judge."""
    candidates = _candidates(data)
    n_columns = Counter((each.table, value) for each in candidates for value in each.repeated)
    codes: Codes = {}
    doubtful = {}
    for each in candidates:
        # The most columns that repeat one of these values, counting this one.
        shared = max(n_columns[each.table, v] + (v not in each.repeated) for v in each.values) > 1
        verdict = _verdict(data, each, shared)
        if verdict == "code":
            codes.setdefault((each.table, each.column), []).extend(each.values)
        elif verdict == "unclear":
            doubtful[data.plan.encoding.owners[each.column].name] = each.repeated[0]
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
    # Among a handful of uneven values, as in a price list, 99 is just one more.
    stands_out = candidate.among_ratings or (candidate.among_many and candidate.share < _TOO_COMMON)
    if stands_out and shared:
        return "code"
    if not (candidate.is_far and candidate.repeated):
        return "real"
    if _rows_differ(data, candidate):
        return "unclear" if candidate.among_many else "real"
    return "code" if stands_out else "unclear"


def _rows_differ(data: TrainingData, candidate: _Candidate) -> bool:
    """Whether the rows with these values are unlike the others in some other column."""
    span = data.sample.cut(*data.sample.spans[candidate.table])
    rows = np.unique(span.values()[span.weights.ravel() > 0], axis=0)  # copies are no evidence
    marked = np.isin(rows[:, candidate.column], candidate.values)
    others = np.ma.masked_invalid(np.delete(rows, candidate.column, axis=1))
    above = others > others.mean(axis=0)
    difference = np.ma.abs(above[marked].mean(axis=0) - above.mean(axis=0))
    chance = above.std(axis=0) * np.ma.sqrt(1 / above[marked].count(axis=0).clip(1) - 1 / len(rows))
    return bool(np.ma.filled(difference > _STANDARD_ERRORS * chance, False).any())


def _candidates(data: TrainingData) -> list[_Candidate]:
    """A quick look at all columns finds the few that need a closer one."""
    plan, moments, found = data.plan, data.summary.moments, []
    is_date = [plan.encoding.owners[j].kind in ("date", "datetime") for j in plan.scalars]
    is_place = [any(j in pair for pair in plan.named_places) for j in plan.scalars]
    for tables, columns in data.sorted_sample:
        # The sample may lack a rare code, which is then likely to be the least or greatest value.
        low, high = (end[tables[:, None], plan.scalars] for end in (moments.low, moments.high))
        values = np.concatenate([low[..., None], columns.values, high[..., None]], axis=-1)
        suspect = np.diff(values).max(axis=-1) >= (high - low) / 4
        suspect[suspect] = _is_usual(values[suspect]).any(axis=-1)
        suspect |= ((low < 0) & _is_usual(low)) | is_date | is_place
        for i, c in np.argwhere(suspect & (high > low) & plan.may_have_codes[plan.scalars]):
            distinct, each = np.unique(values[i, c], return_inverse=True)
            shares = np.pad(columns.shares[i, c], 1)
            column = _Column(
                distinct,
                np.bincount(each, shares),
                shares[shares > 0].min(initial=1),
                is_date[c],
                is_place[c],
            )
            is_sampled = data.summary.n_usable[tables[i]] > RAW_SAMPLE_ROWS
            found += column.candidates(int(tables[i]), int(plan.scalars[c]), is_sampled)
    return found


def _is_usual(values: Array) -> Array:
    """Which of these values a codebook would use."""
    return np.asarray(_USUAL[_USUAL[:-1].searchsorted(values)] == values)


class _Column(NamedTuple):
    """A column's distinct values in order, with their shares of the rows."""

    values: Array
    shares: Array
    lightest: float  # the share of one row
    is_date: bool
    is_place: bool

    def candidates(self, table: int, column: int, is_sampled: bool) -> list[_Candidate]:
        """One for each end that has codelike values apart from the rest."""
        values = self.values
        apart, rest = self._apart()
        is_centred = values[0] == -values[-1] and len(values) <= _MANY_VALUES  # as from -2 to 2
        if len(rest) < 2 or is_centred:
            return []
        least, greatest = fences(rest[0], rest[-1])
        far = (values < least) | (values > greatest)
        impossible = self._below_an_amount(rest) | (far & ((values < 0) | self.is_date))
        impossible |= (values == 0) & self.is_place
        repeated = self.shares > self.lightest
        if is_sampled and not self.is_date:  # a sample hides rare repeats
            repeated |= far & (np.abs(values) >= 99)
        is_few = len(rest) <= _MANY_VALUES
        return [
            _Candidate(
                table,
                column,
                values[end].tolist(),
                values[end & repeated].tolist(),
                self.shares[end].sum(),
                far[end].any(),
                impossible[end].any(),
                among_ratings=is_few and bool((np.diff(rest) == 1).all()),
                among_many=not is_few,
            )
            for end in (apart & (values < rest[0]), apart & (values > rest[-1]))
            if end.any()
        ]

    def _apart(self) -> tuple[Array, Array]:
        """Which values look like codes and stand apart, and the bulk of the other values."""
        values, ranks = self.values, np.arange(len(self.values))
        depth = np.minimum(ranks, ranks[::-1])
        apart = depth == 0 if self.is_date else (depth < _OUTERMOST) & _is_usual(values)
        apart |= (values == 0) & self.is_place
        while np.count_nonzero(self.shares[~apart]) > 1:
            low, high = bulk_of(values[~apart], self.shares[~apart], self.lightest)
            if low == high:
                break
            rest = values[~apart & (values >= low) & (values <= high)]
            gaps = np.maximum(low - values, values - high)
            wide = (gaps >= (high - low) / 2) & (gaps > np.diff(rest).max())
            minus_one = (values == -1) & (values[0] == -1) & (low == 0)
            joining = apart & ~(wide | minus_one | self._below_an_amount(rest))
            if not joining.any():
                return apart, rest
            apart &= ~joining  # these continue the others, as 7 does a rating from 1 to 6
        return apart, values[:0]

    def _below_an_amount(self, rest: Array) -> Array:
        """The negative values, if the others never are and do not lead down to them."""
        next_below = rest[0] - np.diff(rest).min()
        return np.asarray((rest[0] >= 0) & (self.values < min(0, next_below)))
