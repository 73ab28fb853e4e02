"""A pass over the values settles which columns are features, and what their text stands for.

Every decision is made on tallies of whole columns, so the order of the rows cannot matter.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf, isnan
from typing import TypeVar

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.frames import describe, misreading
from polars_kmeans._data.passes import Source
from polars_kmeans._features import text
from polars_kmeans._features.feature import OTHER, TEXT_TYPES, Feature, all_missing, uneven_lists
from polars_kmeans._features.select import (
    CALENDAR_RANGES,
    FEWEST_NUMBERS,
    RARE,
    FeatureOptions,
    Hint,
    Inputs,
    LeftOut,
    hint_in,
    nothing_to_use,
    words,
)
from polars_kmeans.errors import ClusterError, listed, warn

Frames = Source[pl.DataFrame]
Result = TypeVar("Result")

_MOST_LEVELS = 1000
_FREQUENT_LEVELS = 20  # that a category keeps if all of its levels are rare
_FEWEST_ROWS = 20  # with fewer, whole numbers may all differ by chance
_DENSE = 0.8  # of the row numbers, a filter must have left this share
_LONG = 10**6  # a whole number of seven digits, such as a phone number
_FIRST_MONTH, _FIRST_DAY, _LAST_DAY = 1900_01, 1900_01_01, 2200_12_31  # dates written as numbers
_HASHES = 2**16  # so many values are compared to tell whether all differ
_PROBE = 2**14  # rows that show whether a long column has many levels
_IDLE = LeftOut.CONSTANT, LeftOut.EMPTY


def needs_settling(inputs: Inputs) -> bool:
    """Whether there is text, a list, or a name that casts doubt on its column."""
    optional = inputs.selection.optional
    beside_embedding = len(inputs.features) > 1 and any(
        f.kind == "array" and f.name in optional for f in inputs.features
    )
    return beside_embedding or any(map(hint_in, optional)) or not inputs.is_settled


def may_be_left_out(inputs: Inputs, extremes: Array, n_rows: int) -> bool:
    """Whether by its extremes an optional number may be empty, constant, a date or a row number."""
    if not any(f.kind != "array" and f.name in inputs.selection.optional for f in inputs.features):
        return False
    low, high = extremes
    whole = (np.floor(low) == low) & (np.floor(high) == high)
    n_integers = high - low + 1
    counting = (n_integers >= n_rows / 2) & (n_integers * _DENSE <= n_rows)
    dated = (low >= _FIRST_DAY) & (high <= _LAST_DAY)
    return bool(((high <= low) | (whole & (dated | (counting & (n_rows >= _FEWEST_ROWS))))).any())


def settle(inputs: Inputs, frames: Frames) -> Inputs:
    """The inputs without the columns that turn out to be no features, and with all levels."""
    tallies = {
        name: tally.without(inputs.options.missing_words(name))
        for name, tally in _checked_tallies(inputs, frames).items()
    }
    reasons = _left_out(inputs, frames, tallies)
    kept = {feature.name: feature for feature in inputs.features if feature.name not in reasons}
    unsettled = [name for name, feature in kept.items() if not feature.width]
    ratings = text.rating_words({name: tallies[name].counts for name in unsettled})
    for name in unsettled:
        if kept[name].kind == "array":
            kept[name] = _with_length(kept[name], tallies[name])
        else:
            kept[name] = _with_meaning(kept[name], tallies[name], ratings.get(name), inputs.options)
    return inputs.settled(tuple(kept.values()), reasons)


def not_to_scale(inputs: Inputs, frames: Frames) -> set[str]:
    """The optional columns that are identifiers or parts of a date. Misread text is refused."""
    reasons = _no_measurements(inputs, frames, _checked_tallies(inputs, frames))
    return {name for name, why in reasons.items() if why not in _IDLE}


# Tallies


@dataclass(frozen=True)
class _Tally:
    """What a column holds. The range of a List is that of its lengths."""

    n_rows: int
    n_values: int
    low: float = inf
    high: float = -inf
    whole: bool = True
    as_dates: bool = True  # whether every value reads as a date, as 20240131 does
    counts: text.Counts = field(default_factory=dict)  # by weight

    @property
    def is_flag(self) -> bool:
        """Two neighbouring whole numbers, such as 0 and 1."""
        return self.whole and self.high - self.low == 1

    @property
    def is_sample(self) -> bool:
        """Whether there are too many levels, of which `counts` then holds only some."""
        return len(self.counts) > _MOST_LEVELS

    def without(self, levels: Collection[str]) -> "_Tally":
        """The tally without these levels. A sample keeps them, or it would pass for the whole."""
        if self.is_sample or not levels:
            return self
        return replace(self, counts={v: n for v, n in self.counts.items() if v not in levels})


_Tallies = dict[str, _Tally]
_Measure = Callable[[pl.Series, pl.Series | None], Result]  # of some values and their weights
_Merge = Callable[[list[Result]], Result]


def _by_column(
    inputs: Inputs,
    frames: Frames,
    names: Iterable[str],
    step: _Measure[Result],
    merge: _Merge[Result],
) -> dict[str, Result]:
    """Measure these columns in one pass, which is spared if there are none."""
    if not (names := {*names}):
        return {}
    return frames.fold(partial(_measure_each, inputs, names, step), partial(_merge_each, merge))


def _measure_each(
    inputs: Inputs, names: set[str], step: _Measure[Result], frame: pl.DataFrame
) -> dict[str, Result]:
    weights = None
    if inputs.weights is not None:
        weights = frame.to_series(len(inputs.features)).cast(float).fill_nan(0).fill_null(0)
    columns = zip(inputs.features, frame, strict=False)
    return {f.name: step(values, weights) for f, values in columns if f.name in names}


def _merge_each(merge: _Merge[Result], parts: list[dict[str, Result]]) -> dict[str, Result]:
    return {name: merge([part[name] for part in parts]) for name in parts[0]}


def _tally(values: pl.Series, weights: pl.Series | None) -> _Tally:
    tally = _Tally(len(values), values.count())
    if isinstance(values.dtype, TEXT_TYPES):
        return replace(tally, counts=_count_levels(values, weights))
    if values.dtype == pl.List:
        values = values.list.len().replace(0, None)
    if not values.dtype.is_integer():
        values = values.cast(pl.Float64)
    low, high = values.min(), values.max()
    if not isinstance(low, int | float) or not isinstance(high, int | float) or isnan(low):
        return tally
    whole = isinstance(low, int) or (low % 1 == high % 1 == 0 and (values.floor() == values).all())
    as_dates = whole and low >= _FIRST_DAY and high <= _LAST_DAY and _reads_as_dates(values)
    return replace(tally, low=low, high=high, whole=whole, as_dates=as_dates)


def _reads_as_dates(values: pl.Series) -> bool:
    digits = values.unique().cast(pl.Int64, strict=False).drop_nulls().cast(pl.String)
    return not digits.str.to_date("%Y%m%d", strict=False).has_nulls()


def _merge_tallies(parts: list[_Tally]) -> _Tally:
    return _Tally(
        sum(part.n_rows for part in parts),
        sum(part.n_values for part in parts),
        min(part.low for part in parts),
        max(part.high for part in parts),
        all(part.whole for part in parts),
        all(part.as_dates for part in parts),
        _merge_counts([part.counts for part in parts]),
    )


def _count_levels(values: pl.Series, weights: pl.Series | None) -> text.Counts:
    if len(values) > _PROBE and values.head(_PROBE).n_unique() > _MOST_LEVELS + 1:
        # Most rows cannot be in the sample, and it is far quicker to hash than to count them.
        values = values.cast(pl.String)
        limit = values.head(_PROBE).drop_nulls().unique().hash().sort()[_MOST_LEVELS]
        sampled = values.hash() <= limit
        values = values.filter(sampled)
        weights = None if weights is None else weights.filter(sampled)
    if weights is None:
        counted = values.alias("level").value_counts()
    else:
        counted = pl.DataFrame({"level": values, "count": weights}).group_by("level").sum()
    counts = dict(counted.rows())
    counts.pop(None, None)
    return _sampled(counts)


def _sampled(counts: dict[str, float]) -> text.Counts:
    """The levels with the least hashes. One more than the limit shows that there are too many."""
    if len(counts) <= _MOST_LEVELS:
        return counts
    levels = pl.Series([*counts])
    least = levels.hash().arg_sort().head(_MOST_LEVELS + 1)
    return {level: counts[level] for level in levels[least]}


def _merge_counts(parts: list[text.Counts]) -> text.Counts:
    counts: dict[str, float] = {}
    for part in parts:
        for level, count in part.items():
            counts[level] = counts.get(level, 0) + count
    return _sampled(counts)


def _count_no_numbers(values: pl.Series, weights: pl.Series | None) -> text.Counts:
    """The texts that Polars cannot read as numbers."""
    return _count_levels(values.filter(values.cast(float, strict=False).is_null()), None)


def _least_hashes(values: pl.Series, weights: pl.Series | None) -> pl.Series:
    """A sample of the values in which all copies of one stay together."""
    return values.drop_nulls().hash().bottom_k(_HASHES)


def _merge_hashes(parts: list[pl.Series]) -> pl.Series:
    return pl.concat(parts).bottom_k(_HASHES)


def _checked_tallies(inputs: Inputs, frames: Frames) -> _Tallies:
    """Tally the columns, and refuse numbers, or dates that were named, that are held as text."""
    schema, optional = inputs.selection.schema, inputs.selection.optional
    in_doubt = (
        feature.name
        for feature in inputs.features
        if not feature.width or (feature.name in optional and feature.kind != "array")
    )
    tallies = _by_column(inputs, frames, in_doubt, _tally, _merge_tallies)
    texts = {name: tally for name, tally in tallies.items() if schema[name] == pl.String}
    if cures := _cures(inputs, frames, texts):
        way_out = "Cast a real category to Categorical, or leave a column out with `exclude`."
        if len(texts) == len(schema):  # no number at all was read as one
            way_out = misreading(schema.names()) + way_out
        raise text.numbers_as_text(cures, way_out)
    for name, tally in texts.items():
        if name not in optional and text.holds_dates(tally.counts):
            raise text.dates_as_text(name, tally.counts)
    return tallies


def _cures(inputs: Inputs, frames: Frames, texts: _Tallies) -> dict[str, text.Cure]:
    """How to get numbers from each column of text that holds some."""
    codes = {n for n in inputs.selection.optional if hint_in(n) in (Hint.CODE, Hint.SERIAL)}
    numeric = {
        name: tally
        for name, tally in texts.items()
        if name not in codes and text.looks_numeric(tally.counts, tally.n_values)
    }
    # A sample of the levels may lack the one "NA" that made a column text.
    sampled = (name for name, tally in numeric.items() if tally.is_sample)
    no_numbers = _by_column(inputs, frames, sampled, _count_no_numbers, _merge_counts)
    cures = {}
    for name, tally in numeric.items():
        levels = {*tally.counts, *no_numbers.get(name, ())}
        if cure := text.cure_for(levels, tally.n_rows - tally.n_values):
            cures[name] = cure
    return cures


# Which of the optional columns are features


def _left_out(inputs: Inputs, frames: Frames, tallies: _Tallies) -> dict[str, LeftOut]:
    """The rules of the default selection."""
    optional = inputs.selection.optional
    reasons = _no_measurements(inputs, frames, tallies)
    texts = [f.name for f in inputs.features if f.kind == "category" and f.name in optional]
    reasons |= {name: reason for name in texts if (reason := _no_category(tallies[name]))}

    usable = {f.name: f for f in inputs.features if f.name not in reasons and f.kind != "array"}
    n_categories = sum(
        feature.is_indicator or (name in tallies and tallies[name].is_flag)
        for name, feature in usable.items()
    )
    embeddings = [f.name for f in inputs.features if f.kind == "array" and f.name in optional]
    if embeddings and len(usable) - n_categories < FEWEST_NUMBERS:
        return reasons | dict.fromkeys(usable.keys() & optional, LeftOut.BESIDE_EMBEDDING)
    if 2 * n_categories <= len(usable):
        reasons |= dict.fromkeys(usable.keys() & texts, LeftOut.FEW_CATEGORIES)
    if embeddings:
        reasons |= dict.fromkeys(embeddings, LeftOut.EMBEDDING)
        used = [repr(f.name) for f in inputs.features if f.name not in reasons]
        warn(
            f"The frame has both numbers and the embedding {embeddings[0]!r}, and only the "
            f"numbers are used: {listed(used, 9)}. Name the columns that you mean."
        )
    _check_separator(inputs)
    return reasons if len(reasons) < len(inputs.features) else _last_resort(inputs, reasons)


def _no_measurements(inputs: Inputs, frames: Frames, tallies: _Tallies) -> dict[str, LeftOut]:
    """The optional numbers that measure nothing. A name counts only if the values agree."""
    reasons, if_distinct = {}, {}
    for feature in inputs.features:
        name = feature.name
        if name not in inputs.selection.optional or feature.kind not in ("number", "boolean"):
            continue
        tally, hint = tallies[name], hint_in(name)
        if tally.low > tally.high:
            reasons[name] = LeftOut.EMPTY
        elif tally.low == tally.high and not inputs.options.directional:
            reasons[name] = LeftOut.CONSTANT
        elif not tally.whole or (tally.low, tally.high) == (0, 1):
            continue
        elif hint in (Hint.KEY, Hint.CODE) or (hint is Hint.SERIAL and tally.low >= _LONG):
            reasons[name] = LeftOut.IDENTIFIER
        elif tally.as_dates or (hint is Hint.CALENDAR and _is_calendar(name, tally)):
            reasons[name] = LeftOut.CALENDAR
        elif hint is Hint.SERIAL:
            if_distinct[name] = LeftOut.IDENTIFIER
        elif _spans_the_rows(tally):
            if_distinct[name] = LeftOut.ROW_NUMBER
    hashes = _by_column(inputs, frames, if_distinct, _least_hashes, _merge_hashes)
    distinct = [name for name, own in hashes.items() if own.n_unique() == len(own)]
    return reasons | {name: if_distinct[name] for name in distinct}


def _is_calendar(name: str, tally: _Tally) -> bool:
    as_a_date = tally.low >= _FIRST_MONTH and tally.high <= _LAST_DAY
    return as_a_date or (tally.low >= 0 and tally.high <= CALENDAR_RANGES[words(name)[0]])


def _spans_the_rows(tally: _Tally) -> bool:
    """Whether there is a whole number for each row, and few to spare."""
    n_integers, n = tally.high - tally.low + 1, tally.n_values
    return _FEWEST_ROWS <= n <= n_integers and n >= _DENSE * max(n_integers, tally.n_rows)


def _no_category(tally: _Tally) -> LeftOut | None:
    counts = text.merged_spellings(tally.counts) or tally.counts
    if len(counts) < 2:
        return LeftOut.CONSTANT if counts else LeftOut.EMPTY
    if text.holds_dates(counts):
        return LeftOut.DATES_AS_TEXT
    if tally.is_sample or len(counts) > tally.n_values / 2 or not _common(counts, RARE):
        return LeftOut.FREE_TEXT
    return None


def _check_separator(inputs: Inputs) -> None:
    """A file that was read as one column would pass for a category."""
    schema = inputs.selection.schema
    lone_text = len(inputs.selection.considered) == 1 and schema.dtypes() == [pl.String]
    if lone_text and inputs.selection.optional and misreading(schema.names()):
        raise ClusterError(f"There is only one column, of text. {describe(schema)}")


def _last_resort(inputs: Inputs, reasons: dict[str, LeftOut]) -> dict[str, LeftOut]:
    """If nothing else is left, take back numbers that are no identifiers."""
    considered = {name: why for name, why in inputs.selection.considered.items() if why} | reasons
    turns = [(LeftOut.CALENDAR,), (LeftOut.ROW_NUMBER,), _IDLE]
    # A run of whole numbers is the data only if there is nothing beside it to identify.
    if {*considered.values()} - {LeftOut.ROW_NUMBER, LeftOut.EXCLUDED, *_IDLE}:
        turns.remove((LeftOut.ROW_NUMBER,))
    numbers = [f.name for f in inputs.features if f.kind == "number"]
    for allowed in turns:
        if taken := {name for name in numbers if reasons[name] in allowed}:
            return {name: why for name, why in reasons.items() if name not in taken}
    raise nothing_to_use(inputs.selection.source, considered)


# The length of a List, and what text stands for


def _with_length(feature: Feature, tally: _Tally) -> Feature:
    if tally.low > tally.high:
        raise all_missing(feature.name)
    if tally.low < tally.high:
        raise uneven_lists(feature.name, int(tally.low), int(tally.high))
    return replace(feature, size=int(tally.low))


def _with_meaning(
    feature: Feature, tally: _Tally, rating: text.Words | None, options: FeatureOptions
) -> Feature:
    """A column of text as a rating, as yes and no, or as a category."""
    name, counts = feature.name, tally.counts
    if tally.is_sample:
        raise ClusterError(
            f"Column {name!r} has more than {_MOST_LEVELS:,} distinct values, the limit for a "
            "categorical feature. Leave it out if it is an identifier, or merge its rare levels."
        )
    missing = options.missing_words(name)
    if answers := rating or text.yes_or_no(counts):
        feature = replace(feature, kind="rating" if rating else "boolean")
        return replace(feature, words=(*answers, *((word, None) for word in missing)))
    if options.guesses_missing(name):
        missing = text.missing_markers(counts)
    if options.tidies(name) and (merged := text.merged_spellings(counts)):
        feature, counts = replace(feature, folded=True), merged
    dropped = {*map(feature.spelling, missing)}
    counts = {level: n for level, n in counts.items() if feature.spelling(level) not in dropped}
    if not counts:
        raise all_missing(name)
    feature = replace(feature, words=tuple((word, None) for word in missing))
    return _pooled(feature, counts, options.rare_share(name))


def _common(counts: text.Counts, share: float) -> set[str]:
    least = share * sum(counts.values()) * (1 - 1e-9)  # sums of weights vary in the last digits
    return {level for level, count in counts.items() if count >= least}


def _pooled(feature: Feature, counts: text.Counts, rare_share: float) -> Feature:
    """The category with its levels, of which the rare ones share an indicator."""
    kept = _common(counts, rare_share)
    if not kept:
        kept = {*text.by_frequency(counts)[:_FREQUENT_LEVELS]}
    if len(counts) - len(kept) < 2:
        return replace(feature, levels=tuple(sorted(counts)))
    kept.discard(OTHER)
    rare = tuple(sorted(counts.keys() - kept))
    return replace(feature, levels=(*sorted(kept), OTHER), pooled=rare)
