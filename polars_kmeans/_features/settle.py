"""A pass over the values settles which columns are features, and what their text stands for.

Every decision is made on tallies of whole columns, so the order of the rows cannot matter.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.frames import describe, misreading
from polars_kmeans._data.passes import Source
from polars_kmeans._features import text
from polars_kmeans._features.feature import OTHER, Feature, all_missing, uneven_lists
from polars_kmeans._features.select import (
    CALENDAR_RANGES,
    FEWEST_NUMBERS,
    RARE,
    Hint,
    Inputs,
    LeftOut,
    hint_in,
    nothing_to_use,
    words,
)
from polars_kmeans.errors import ClusterError, listed, warn

MOST_LEVELS = 1000

_FREQUENT_LEVELS = 20  # that a category keeps if all of its levels are rare
_FEWEST_ROWS = 20  # with fewer, whole numbers may all differ by chance
_DENSE = 0.8  # of the row numbers, a filter must have left this share
_LONG = 10**6  # a whole number of seven digits, such as a phone number
_WRITTEN_DATES = 1900_01, 2200_12_31  # as 202401 and 20240131 are
_HASHES = 2**16  # so many values are compared to tell whether all differ
_PROBE = 2**14  # rows that show whether a long column has many levels
_IDLE = LeftOut.CONSTANT, LeftOut.EMPTY

Frames = Source[pl.DataFrame]


def needs_settling(inputs: Inputs) -> bool:
    """Whether there is text, a list, or a name that casts doubt on its column."""
    optional = inputs.selection.optional
    beside_embedding = len(inputs.features) > 1 and any(
        f.kind == "array" and f.name in optional for f in inputs.features
    )
    return beside_embedding or any(map(hint_in, optional)) or not inputs.is_settled


def may_be_left_out(inputs: Inputs, extremes: Array, n_rows: int) -> bool:
    """Whether the extremes allow that an optional number is empty, constant or a row number."""
    if not any(f.kind != "array" and f.name in inputs.selection.optional for f in inputs.features):
        return False
    low, high = extremes
    n_integers = high - low + 1
    counting = (n_integers >= n_rows / 2) & (n_integers * _DENSE <= n_rows)
    whole = (np.floor(low) == low) & (np.floor(high) == high)
    return bool(((high <= low) | (counting & whole & (n_rows >= _FEWEST_ROWS))).any())


def settle(inputs: Inputs, frames: Frames) -> Inputs:
    """The inputs without the columns that turn out to be no features, and with all levels."""
    tallies = _checked_tallies(inputs, frames)
    for name, tally in tallies.items():
        if missing := inputs.options.missing_words(name):
            counts = {level: n for level, n in tally.counts.items() if level not in missing}
            tallies[name] = replace(tally, counts=counts)
    reasons = _left_out(inputs, frames, tallies)
    kept = [feature for feature in inputs.features if feature.name not in reasons]
    ratings = text.rating_words(
        {f.name: tallies[f.name].counts for f in kept if f.kind == "category" and not f.width}
    )
    features = (
        f if f.width else _settled(f, tallies[f.name], ratings.get(f.name), inputs) for f in kept
    )
    return inputs.settled(tuple(features), reasons)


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
    counts: text.Counts = field(default_factory=dict)  # by weight; past the limit, a sample

    @property
    def is_flag(self) -> bool:
        """Two neighbouring whole numbers, such as 0 and 1."""
        return self.whole and self.high - self.low == 1


_Tallies = dict[str, _Tally]


def _tally(inputs: Inputs, frame: pl.DataFrame) -> _Tallies:
    weights = None
    if inputs.weights is not None:
        weights = frame.to_series(len(inputs.features)).cast(float).fill_nan(0).fill_null(0)
    tallies = {}
    for feature, values in zip(inputs.features, frame, strict=False):
        if feature.width and feature.name not in inputs.selection.optional:
            continue
        tally = _Tally(len(values), len(values) - values.null_count())
        if feature.kind == "category":
            tally = replace(tally, counts=_count_levels(values, weights))
        elif feature.kind != "array":
            tally = _with_range(tally, values)
        elif not feature.width:
            lengths = values.list.len()
            tally = _with_range(tally, lengths.filter(lengths > 0))
        tallies[feature.name] = tally
    return tallies


def _with_range(tally: _Tally, values: pl.Series) -> _Tally:
    exact = values.dtype.is_integer()
    values = values if exact else values.cast(pl.Float64)
    low, high = values.min(), values.max()
    if not isinstance(low, int | float) or not isinstance(high, int | float) or low != low:
        return tally
    whole = exact or (low % 1 == 0 and high % 1 == 0 and (values.floor() == values).all())
    return replace(tally, low=low, high=high, whole=whole)


def _count_levels(values: pl.Series, weights: pl.Series | None = None) -> text.Counts:
    if len(values) > _PROBE and values.head(_PROBE).n_unique() > MOST_LEVELS + 1:
        # Most rows cannot be in the sample, and it is far quicker to hash than to count them.
        values = values.cast(pl.String)
        limit = values.head(_PROBE).drop_nulls().unique().hash().sort()[MOST_LEVELS]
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
    if len(counts) <= MOST_LEVELS:
        return counts
    levels = pl.Series([*counts])
    return {level: counts[level] for level in levels[levels.hash().arg_sort()[: MOST_LEVELS + 1]]}


def _merge_counts(parts: Collection[text.Counts]) -> text.Counts:
    counts: dict[str, float] = {}
    for part in parts:
        for level, count in part.items():
            counts[level] = counts.get(level, 0) + count
    return _sampled(counts)


def _merge_tallies(parts: list[_Tallies]) -> _Tallies:
    merged = {}
    for name in parts[0]:
        each = (vars(part[name]).values() for part in parts)
        n_rows, n_values, low, high, whole, counts = zip(*each, strict=True)
        merged[name] = _Tally(
            sum(n_rows), sum(n_values), min(low), max(high), all(whole), _merge_counts(counts)
        )
    return merged


def _positions(inputs: Inputs, names: Collection[str]) -> dict[str, int]:
    return {f.name: position for position, f in enumerate(inputs.features) if f.name in names}


def _all_distinct(inputs: Inputs, frames: Frames, names: Collection[str]) -> set[str]:
    """The columns in which no value repeats, among the values with the least hashes."""
    if not names:
        return set()
    least = frames.fold(partial(_least_hashes, _positions(inputs, names)), _merge_hashes)
    return {name for name, hashes in least.items() if hashes.n_unique() == len(hashes)}


def _least_hashes(positions: dict[str, int], frame: pl.DataFrame) -> dict[str, pl.Series]:
    columns = {name: frame.to_series(position) for name, position in positions.items()}
    return {name: values.drop_nulls().hash().bottom_k(_HASHES) for name, values in columns.items()}


def _merge_hashes(parts: list[dict[str, pl.Series]]) -> dict[str, pl.Series]:
    return {name: pl.concat([part[name] for part in parts]).bottom_k(_HASHES) for name in parts[0]}


def _count_odd(positions: dict[str, int], frame: pl.DataFrame) -> _Tallies:
    """Tally the values that Polars cannot read as numbers."""
    tallies = {}
    for name, position in positions.items():
        values = frame.to_series(position)
        odd = values.filter(values.cast(float, strict=False).is_null())
        tallies[name] = _Tally(0, 0, counts=_count_levels(odd))
    return tallies


def _checked_tallies(inputs: Inputs, frames: Frames) -> _Tallies:
    """Tally the columns, and refuse numbers, or dates that were named, that are held as text."""
    tallies = frames.fold(partial(_tally, inputs), _merge_tallies)
    schema, optional = inputs.selection.schema, inputs.selection.optional
    texts = {name: tally for name, tally in tallies.items() if schema[name] == pl.String}
    numeric = {
        name: tally
        for name, tally in texts.items()
        if text.looks_numeric(tally.counts, tally.n_values)
        and not (name in optional and hint_in(name) in (Hint.CODE, Hint.SERIAL))
    }
    # A sample of the levels may lack the one "NA" that made a column text.
    sampled = [name for name, tally in numeric.items() if len(tally.counts) > MOST_LEVELS]
    step = partial(_count_odd, _positions(inputs, sampled))
    odd = frames.fold(step, _merge_tallies) if sampled else {}
    cures = {}
    for name, tally in numeric.items():
        levels = {*tally.counts, *odd.get(name, tally).counts}
        if cure := text.cure_for(levels, tally.n_rows - tally.n_values):
            cures[name] = cure
    if cures:
        way_out = "Cast a real category to Categorical, or leave a column out with `exclude`."
        if len(texts) == len(schema):  # no number at all was read as one
            way_out = misreading(schema.names()) + way_out
        raise text.numbers_as_text(cures, way_out)
    for name, tally in texts.items():
        if name not in optional and text.holds_dates(tally.counts):
            raise text.dates_as_text(name, max(tally.counts))
    return tallies


# Which of the optional columns are features


def _left_out(inputs: Inputs, frames: Frames, tallies: _Tallies) -> dict[str, LeftOut]:
    """The rules of the default selection."""
    optional = [f for f in inputs.features if f.name in inputs.selection.optional]
    reasons = _no_measurements(inputs, frames, tallies)
    for feature in optional:
        if feature.kind == "category" and (reason := _no_category(tallies[feature.name])):
            reasons[feature.name] = reason

    usable = [f for f in inputs.features if f.name not in reasons and f.kind != "array"]
    categories = [
        f for f in usable if f.is_indicator or (f.name in tallies and tallies[f.name].is_flag)
    ]
    embeddings = [f.name for f in optional if f.kind == "array"]
    if embeddings and len(usable) - len(categories) < FEWEST_NUMBERS:
        beside = (f.name for f in optional if f in usable)
        return reasons | dict.fromkeys(beside, LeftOut.BESIDE_EMBEDDING)
    if 2 * len(categories) <= len(usable):
        described = (f.name for f in optional if f.kind == "category" and f in usable)
        reasons |= dict.fromkeys(described, LeftOut.TEXT)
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
        elif hint is Hint.CALENDAR and _is_calendar(name, tally):
            reasons[name] = LeftOut.CALENDAR
        elif hint is Hint.SERIAL:
            if_distinct[name] = LeftOut.IDENTIFIER
        elif _spans_the_rows(tally):
            if_distinct[name] = LeftOut.ROW_NUMBER
    distinct = _all_distinct(inputs, frames, if_distinct)
    return reasons | {name: reason for name, reason in if_distinct.items() if name in distinct}


def _is_calendar(name: str, tally: _Tally) -> bool:
    first, last = _WRITTEN_DATES
    as_a_date = first <= tally.low and tally.high <= last
    return as_a_date or (tally.low >= 0 and tally.high <= CALENDAR_RANGES[words(name)[0]])


def _spans_the_rows(tally: _Tally) -> bool:
    """Whether there is a whole number for each row, and few to spare."""
    n_integers, n = tally.high - tally.low + 1, tally.n_values
    return _FEWEST_ROWS <= n <= n_integers and n >= _DENSE * max(n_integers, tally.n_rows)


def _no_category(tally: _Tally) -> LeftOut | None:
    counts = tally.counts
    if len(counts) < 2:
        return LeftOut.CONSTANT if counts else LeftOut.EMPTY
    if text.holds_dates(counts):
        return LeftOut.DATES_AS_TEXT
    if len(counts) > min(MOST_LEVELS, tally.n_values / 2) or not _common(counts, RARE):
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
    # With nothing beside it to identify, a run of whole numbers is the data.
    identifies = not {*considered.values()} <= {LeftOut.ROW_NUMBER, LeftOut.EXCLUDED, *_IDLE}
    numbers = [f.name for f in inputs.features if f.kind == "number"]
    for allowed in [LeftOut.CALENDAR], [] if identifies else [LeftOut.ROW_NUMBER], _IDLE:
        if taken := {name for name in numbers if reasons[name] in allowed}:
            return {name: why for name, why in reasons.items() if name not in taken}
    raise nothing_to_use(inputs.selection.source, considered)


# What the text of a feature stands for


def _settled(feature: Feature, tally: _Tally, rating: text.Words | None, inputs: Inputs) -> Feature:
    if feature.kind == "array":
        if tally.low > tally.high:
            raise all_missing(feature.name)
        if tally.low < tally.high:
            raise uneven_lists(feature.name, int(tally.low), int(tally.high))
        return replace(feature, size=int(tally.low))
    counts = tally.counts
    if not counts:
        raise all_missing(feature.name)
    if len(counts) > MOST_LEVELS:
        raise ClusterError(
            f"Column {feature.name!r} has more than {MOST_LEVELS:,} distinct values, the limit "
            "for a categorical feature. Leave it out if it is an identifier, or merge its rare "
            "levels."
        )
    missing = tuple((word, None) for word in inputs.options.missing_words(feature.name))
    if rating:
        return replace(feature, kind="rating", words=rating + missing)
    if answers := text.yes_or_no(counts):
        return replace(feature, kind="boolean", words=answers + missing)
    return _pooled(replace(feature, words=missing), counts, inputs.options.rare_share(feature.name))


def _common(counts: Mapping[str, float], share: float) -> set[str]:
    least = share * sum(counts.values()) * (1 - 1e-9)  # sums of weights vary in the last digits
    return {level for level, count in counts.items() if count >= least}


def _pooled(feature: Feature, counts: Mapping[str, float], rare_share: float) -> Feature:
    """The category with its levels, of which the rare ones share an indicator."""
    kept = _common(counts, rare_share)
    if not kept:
        by_frequency = sorted(counts, key=lambda level: (-np.float32(counts[level]), level))
        kept = {*by_frequency[:_FREQUENT_LEVELS]}
    if len(counts) - len(kept) < 2:
        return replace(feature, levels=tuple(sorted(counts)))
    kept.discard(OTHER)
    rare = tuple(sorted(counts.keys() - kept))
    return replace(feature, levels=(*sorted(kept), OTHER), pooled=rare)
