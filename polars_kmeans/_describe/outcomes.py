"""Each cluster's rate or mean of an outcome, with its 95% interval."""

from math import lgamma
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._describe.profile import moments
from polars_kmeans._features.select import Columns
from polars_kmeans._features.text import yes_or_no
from polars_kmeans._view.labelled import Coded, Group, Labelled, is_categorical
from polars_kmeans.errors import ClusterError, listed

_CONFIDENCE = 0.95
_Z = NormalDist().inv_cdf((1 + _CONFIDENCE) / 2)
_GREATEST = 1e100  # whose square is still finite
_YES, _NO = {"true", "1", "yes"}, {"false", "0", "no", "n"}


class _Event(NamedTuple):
    """The value of a two-valued column whose rate is given."""

    level: str
    spellings: list[Any]  # in the column, such as "Yes" and "yes "


def outcomes(labelled: Labelled, columns: Columns) -> pl.DataFrame:
    """The verb `outcomes`. It names the counted `level` only where a reader could not know it."""
    if not columns:
        raise ClusterError(
            'Name the columns to compare the clusters on, as in `outcomes("churn")`.'
        )
    table = outcome_table(labelled.read(columns)).drop("overall")
    is_plain = {_folded(level) for level in table["level"].drop_nulls().unique()} <= _YES
    return table.drop("level") if is_plain else table


def outcome_table(groups: list[Group]) -> pl.DataFrame:
    """A row for each group, column and cluster, with the `overall` mean and a rate's `level`."""
    groups = [group.labelled() for group in groups]
    weights = [group.labels.weights for group in groups if group.labels.weights is not None]
    all_weights = np.concatenate(weights) if weights else None
    # One value is counted throughout, even if another is rarer in some group.
    columns = zip(*(group.columns for group in groups), strict=True)
    events = [_event(pl.concat(parts), all_weights) for parts in columns]
    return pl.concat(
        group.keyed(_estimates(values, event, group.labels))
        for group in groups
        for values, event in zip(group.columns, events, strict=True)
    )


def _event(column: pl.Series, weights: Array | None) -> _Event | None:
    """True, 1 or yes, or else the rarer of two values. None for an amount, which has a mean."""
    values = column.alias("")
    levels = _two_levels(values, column.name)
    if levels is None:
        return None
    if yes := levels.keys() & _YES:
        return levels[min(yes)]
    if answers := yes_or_no(levels):  # such as Y and N
        return next(levels[word] for word, number in answers if number)
    if levels.keys() <= _NO:
        return _Event("1" if values.dtype.is_numeric() else "yes", [])

    def size(event: _Event) -> float:
        return float(np.average(_happened(values, event).fill_null(False), weights=weights))

    return min(reversed(levels.values()), key=size)


def _two_levels(values: pl.Series, name: str) -> dict[str, _Event] | None:
    """A column's values in order, if it has at most two. Decimals are amounts, but for 0 and 1."""
    if is_categorical(values.dtype):
        levels: dict[str, _Event] = {}
        for text in values.unique().drop_nulls().cast(pl.String).sort():
            if key := _folded(text):
                levels.setdefault(key, _Event(text.strip(), [])).spellings.append(text)
            if len(levels) > 2:
                some = [repr(event.level[:40]) for event in levels.values()]
                raise ClusterError(
                    f"Outcome {name!r} has more than two values, such as {listed(some)}. Pass "
                    f"`pl.col({name!r}) == {some[0]}` for the rate of one, or use `profile` for "
                    "all. If it holds numbers as text, cast it."
                )
        return levels
    if not (values.dtype.is_numeric() or values.dtype == pl.Null):
        raise ClusterError(
            f"Outcome {name!r} is {values.dtype}. Use numbers, or a column of two values; for "
            "a time, take a difference and its `.dt.total_days()`."
        )
    known = _amounts(values).drop_nulls()
    ends: list[Any] = [] if known.is_empty() else sorted({known.min(), known.max()})
    if any(abs(end) > _GREATEST for end in ends):
        raise ClusterError(
            f"Outcome {name!r} holds an infinity, or a value beyond {_GREATEST:g}. Filter those "
            "rows out, or replace the value with null."
        )
    may_be_levels = {*ends} <= {0, 1} or (values.dtype.is_integer() and len(ends) == 2)
    if not (may_be_levels and known.is_in(ends).all()):
        return None
    return {str(int(end)): _Event(str(int(end)), [end]) for end in ends}


def _folded(text: str) -> str:
    return text.strip().casefold()


def _amounts(values: pl.Series) -> pl.Series:
    return values if values.dtype.is_integer() else values.cast(pl.Float64).fill_nan(None)


def _happened(values: pl.Series, event: _Event) -> pl.Series:
    """True where the event happened, and null where that is unknown."""
    if not is_categorical(values.dtype):
        return _amounts(values).is_in(event.spellings)
    text = values.cast(pl.String)
    return text.is_in(event.spellings).zip_with(
        text.str.strip_chars() != "", pl.Series([None], dtype=pl.Boolean)
    )


def _estimates(column: pl.Series, event: _Event | None, labels: Coded) -> pl.DataFrame:
    plain = column.alias("")
    values = _amounts(plain) if event is None else _happened(plain, event)
    ((sizes, means, variances),) = moments([values.cast(pl.Float64)], labels)
    totals, counts = sizes * means, _effective_counts(values, labels, sizes)
    with np.errstate(invalid="ignore", divide="ignore"):  # NaN stands for too few values
        if event is None:
            low, high = _t_interval(means, variances, counts)
        else:
            low, high = _wilson_interval(means, counts)
        means, total = np.where(sizes > 0, means, np.nan), totals.sum() or np.nan
        overall, lifts = totals.sum() / sizes.sum(), means / (total / sizes.sum())
    table = {
        "outcome": column.name,
        "cluster": labels.levels,
        "rows": sizes.astype(labels.sizes.dtype),
        "mean": means,
        "low": low,
        "high": high,
        "lift": lifts,
        "share": totals / total,
        "level": pl.Series([event and event.level] * len(sizes), dtype=pl.String),
        "overall": overall,
    }
    return pl.DataFrame(table).fill_nan(None)


def _effective_counts(values: pl.Series, labels: Coded, sizes: Array) -> Array:
    """How many rows of evidence each cluster has.

    Whole weights are copies. Others are a survey's, whose sum may be a whole population, so they
    count by Kish's effective sample size.
    """
    if labels.weights is None or not (labels.weights % 1).any():
        return sizes
    squares = labels.weights**2 * values.is_not_null().to_numpy()
    summed = np.bincount(labels.codes, squares, len(sizes) + 1)[:-1]
    return np.asarray(np.round(sizes**2 / np.where(summed > 0, summed, 1), 10))


def _wilson_interval(rates: Array, sizes: Array) -> tuple[Array, Array]:
    """Wilson's score interval, which stays between 0 and 1 and holds for rare events too."""
    middle = (sizes * rates + _Z**2 / 2) / (sizes + _Z**2)
    reach = _Z * np.sqrt(sizes * rates * (1 - rates) + _Z**2 / 4) / (sizes + _Z**2)
    reach = np.where(sizes > 0, reach, np.nan)
    return (middle - reach).clip(0, rates), (middle + reach).clip(rates, 1)


def _t_interval(means: Array, variances: Array, sizes: Array) -> tuple[Array, Array]:
    """Student's interval for a mean, which takes two rows."""
    freedom = np.where(sizes >= 2, sizes - 1, np.nan)
    reach = _t_quantile(freedom) * np.sqrt(variances / freedom)
    return means - reach, means + reach


def _t_quantile(freedom: Array) -> Array:
    """The t that bounds the central 95%, by Newton's method from the normal one.

    In the angle `arctan(t / sqrt(freedom))`, the density is a power of the cosine.
    """
    freedom = freedom.clip(max=1e7)  # beyond which only rounding changes
    scale = 2 / np.sqrt(np.pi) * np.exp([lgamma((n + 1) / 2) - lgamma(n / 2) for n in freedom])
    nodes, weights = np.polynomial.legendre.leggauss(32)
    angle = np.arctan(_Z / np.sqrt(freedom))
    for _ in range(8):
        heights = np.cos(np.outer((nodes + 1) / 2, angle)) ** (freedom - 1)
        covered = scale * angle * (weights @ heights) / 2
        angle += (_CONFIDENCE - covered) / (scale * np.cos(angle) ** (freedom - 1))
    return np.asarray(np.sqrt(freedom) * np.tan(angle))
