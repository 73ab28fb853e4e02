"""What each cluster is like: its means and shares against all rows', and its typical rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.frames import Column, Frame, attach, literal, unclaimed, with_nulls
from polars_kmeans._data.sampling import ROUNDING
from polars_kmeans._features.select import Columns, Hint, LeftOut, hint_in, is_our_output
from polars_kmeans._model.model import with_predictions
from polars_kmeans._model.predict import Outputs, predict
from polars_kmeans._view.labelled import (
    AnyModel,
    Coded,
    Group,
    Labelled,
    is_categorical,
    unit_weight,
)
from polars_kmeans._view.variables import (
    Ranked,
    Tails,
    Variable,
    by_cluster,
    can_describe,
    unwrapped,
)
from polars_kmeans.errors import ClusterError, check_count

_WHOLE = 10  # the spread from which values are written without decimals
_MOST_EXAMPLES = 2**32 - 1  # rows that Polars can count


class _Trait(NamedTuple):
    """A variable, or one level of a category as a 0/1 indicator."""

    column: str
    level: str | None
    moments: Array  # the size, mean and variance in each cluster
    variable: Variable | None = None
    medians: Array | None = None  # of each cluster and then of all, if they replace the means

    @property
    def statistic(self) -> str:
        if self.variable is None:
            return "share"
        if self.variable.period:
            return "circular mean"
        return "mean" if self.medians is None else "median"

    def typical(self, means: Array) -> Array:
        """What to show for the clusters and for all rows, given their means."""
        if self.medians is not None:
            return self.medians
        return self.variable.wrapped(means) if self.variable else means

    def written(self, values: Array, spread: float) -> list[str | None]:
        spreads = np.full(len(values), spread) if self.medians is None else _precisions(values)
        write = self.variable.text if self.variable else lambda share, _: f"{share:.0%}"
        pairs = zip(values.tolist(), spreads.tolist(), strict=True)
        return [None if np.isnan(value) else write(value, own) for value, own in pairs]


def _precisions(medians: Array) -> Array:
    """Medians may differ by powers of ten, so each is written as finely as its own size needs."""
    span = np.nanmax(medians) - np.nanmin(medians)
    sizes = abs(medians).clip(span / _WHOLE**3, span)
    return np.where(medians == medians.round(), np.maximum(sizes, _WHOLE), sizes)


def described(labelled: Labelled, named: Columns) -> list[Group]:
    """The groups, with the columns to profile.

    By default those are a model's features and what its `exclude` left out. Without a model they
    are what a bare fit would take: numbers and Booleans, and text if categories are the majority.
    """
    if named:
        return labelled.read(named)
    schema, model = labelled.frame.collect_schema(), labelled.model
    free = [name for name in schema if name not in labelled.taken]
    if model is None:
        categories = (name for name in free if is_categorical(schema[name]))
        extra = [
            n for n in categories if hint_in(n) is not Hint.KEY and not is_our_output(n, schema)
        ]
    else:
        extra = [name for name in free if model._recipe.considered.get(name) is LeftOut.EXCLUDED]
    try:
        usual, refusal = labelled.columns(()), None
    except ClusterError as error:  # there are no numbers, but there may be categories
        usual, refusal = {}, error
    groups = labelled.collect(usual | {name: name for name in extra})
    whole = (pl.concat(parts) for parts in zip(*(group.columns for group in groups), strict=True))
    kept = {each.name for each in whole if each.name in extra and can_describe(each)}
    if model is None and len(kept) <= len(usual):
        kept = {name for name in kept if schema[name] == pl.Boolean}
    if refusal and (model is not None or not kept):
        raise refusal
    kept |= usual.keys()
    return [replace(g, columns=[each for each in g.columns if each.name in kept]) for g in groups]


def profile(groups: list[Group]) -> pl.DataFrame:
    """The verb `profile`."""
    return pl.concat(group.keyed(group_profile(group).drop("statistic")) for group in groups)


def group_profile(group: Group, robust: bool = False) -> pl.DataFrame:
    """A row for each cluster and trait. Missing values are left out column by column.

    If `robust`, a column with a long tail has medians for means, and is compared on a log scale.
    """
    labels = group.labels
    amounts = {
        values.name: [
            _with_medians(variable, labels) if robust else (variable, None)
            for variable in unwrapped(replace(group, columns=[values]))
        ]
        for values in group.columns
        if group.has_amounts(values)
    }
    numbers = [_finite(variable.values) for own in amounts.values() for variable, _ in own]
    found = iter(moments(numbers, labels))  # one pass for all columns
    traits: list[_Trait] = []
    for values in group.columns:
        if values.name in amounts:
            for variable, medians in amounts[values.name]:
                traits.append(_Trait(variable.name, None, next(found), variable, medians))
        else:
            traits += _levels(values, labels)
    return _contrast(traits, labels)


def without_repeats(table: pl.DataFrame) -> pl.DataFrame:
    """A profile that says each thing once, with the number of `copies` that a level stands for.

    A level is a copy if it has the shares of one in an earlier column. Of two levels that are
    left, the second tells all.
    """
    trait, is_amount = ["column", "level"], pl.col("level").is_null()
    shares = pl.col("mean").round(12)
    traits = table.group_by(trait, maintain_order=True).agg(shares).filter(~is_amount)
    kept = (
        traits.with_columns(copies=pl.col("column").n_unique().over("mean") - 1)
        .filter(pl.col("column") == pl.col("column").first().over("mean"))
        .filter(((pl.len() != 2) | (pl.col("level") == pl.last("level"))).over("column"))
    )
    counted = table.join(kept.drop("mean"), on=trait, how="left", maintain_order="left")
    return counted.filter(is_amount | pl.col("copies").is_not_null())


def _with_medians(variable: Variable, labels: Coded) -> tuple[Variable, Array | None]:
    """The values to compare, and any medians. Equal medians would hide what the tail holds."""
    clusters = by_cluster(variable, labels)
    if not (tails := Tails.of(variable, clusters.values())).is_long:
        return variable, None
    labelled = Ranked.of(variable.values, labels.weights, np.concatenate(labels.members))
    medians = np.full(len(labels.levels) + 1, np.nan)
    medians[[*clusters, -1]] = [each.quantiles(0.5) for each in (*clusters.values(), labelled)]
    if np.nanmin(medians) == np.nanmax(medians):
        return variable, None
    finite = np.where(np.isfinite(variable.values), variable.values, np.nan)
    return replace(variable, values=tails.positions(finite)), medians


def moments(numbers: list[pl.Series], labels: Coded) -> Array:
    """By column: the size, mean and variance of each cluster's values, or 0 if it has none."""
    found = np.zeros((3, len(numbers), len(labels.levels) + 1))
    if numbers:
        columns = {str(i): values for i, values in enumerate(numbers)}
        rows = pl.LazyFrame({"code": labels.codes, "weight": labels.weights, **columns})
        aggregates = _aggregates(pl.exclude("code", "weight"), labels.weights is not None)
        named = (expr.name.suffix(f" {i}") for i, expr in enumerate(aggregates))
        table = rows.group_by("code").agg(named).collect()
        values = np.nan_to_num(table.drop("code").to_numpy())
        found[:, :, table["code"].to_numpy()] = values.T.reshape(3, len(numbers), -1)
    return found[:, :, :-1].swapaxes(0, 1)


def _aggregates(values: pl.Expr, weighted: bool) -> list[pl.Expr]:
    if not weighted:
        return [values.count(), values.mean(), values.var(ddof=0)]
    size = values.is_not_null().cast(pl.Float64).dot("weight")
    mean = values.dot("weight") / size
    return [size, mean, ((values - mean) ** 2).dot("weight") / size]


def _finite(values: Array) -> pl.Series:
    return with_nulls(values, np.flatnonzero(~np.isfinite(values)))


def _levels(values: pl.Series, labels: Coded) -> list[_Trait]:
    coded = Coded.of(values)
    counts = coded.against(labels)[:-1, :-1]
    sizes = counts.sum(axis=0)
    shares = counts / np.where(sizes > 0, sizes, 1) if len(counts) else np.zeros((1, len(sizes)))
    return [
        _Trait(values.name, level, np.array([sizes, p, p * (1 - p)]))
        for level, p in zip(coded.levels.cast(pl.String).to_list() or [None], shares, strict=True)
    ]


def _contrast(traits: list[_Trait], labels: Coded) -> pl.DataFrame:
    """The clusters' means against the overall ones. A category's variance is that of its levels."""
    sizes, means, variances = np.stack([trait.moments for trait in traits], axis=2)
    with np.errstate(invalid="ignore", divide="ignore"):  # NaN stands for no values
        overall = (sizes * means).sum(axis=0) / sizes.sum(axis=0)
        between = (sizes * (means - overall) ** 2).sum(axis=0)
        total = between + (sizes * variances).sum(axis=0)
        spread = np.sqrt(total / (sizes.sum(axis=0) - unit_weight(labels.weights)))
    varies = spread > ROUNDING * abs(overall)
    between, total, spread = np.where(varies, [between, total, spread], 0)
    _, column = np.unique([trait.column for trait in traits], return_inverse=True)
    between, total = (np.bincount(column, squares)[column] for squares in (between, total))
    means = np.where(sizes > 0, means, np.nan)
    own = zip(traits, np.vstack([means, overall]).T, strict=True)
    typical = np.array([trait.typical(values) for trait, values in own])
    texts = [*map(_Trait.written, traits, typical, spread.tolist())]
    cluster, trait = np.indices(means.shape).reshape(2, -1)
    table = {
        "cluster": labels.levels.gather(cluster),
        "size": labels.sizes[cluster],
        "column": pl.Series([each.column for each in traits]).gather(trait),
        "level": pl.Series([each.level for each in traits], dtype=pl.String).gather(trait),
        "mean": typical[trait, cluster],
        "overall": typical[trait, -1],
        "z": ((means - overall) / np.where(varies, spread, np.inf)).ravel(),
        "explained": (between / np.where(total > 0, total, 1))[trait],
        "text": pl.Series([own[c] for c in range(len(means)) for own in texts], dtype=pl.String),
        "overall_text": pl.Series([own[-1] for own in texts], dtype=pl.String).gather(trait),
        "statistic": pl.Series([each.statistic for each in traits]).gather(trait),
    }
    return pl.DataFrame(table).fill_nan(None)


def examples(frame: Frame, model: AnyModel, n: int, name: str = "cluster") -> Frame:
    """The verb `examples`. An incomplete row comes last, as it is near in fewer columns."""
    check_count("n", n)
    labelled = with_predictions(frame, model, name, distance=True)
    keys: list[str] = [*model._model.by]

    def lacks_values(rows: pl.DataFrame) -> list[pl.Series]:
        return [predict(model._model, rows, Outputs(), missing="keep")[0].is_null()]

    flag: str = unclaimed("incomplete", labelled.collect_schema())
    needed: list[Column] = [*model._recipe.inputs(frame.lazy()).columns, *keys]
    labelled = attach(labelled, needed, lacks_values, {flag: pl.Boolean()}, row_by_row=True)
    distance = literal(f"{name}_distance")
    # To rank all rows takes several times as long as to find the few that can win.
    rough = pl.when(flag).then(np.inf).otherwise(distance)
    limit = rough.bottom_k(min(int(n), _MOST_EXAMPLES)).max().over([*map(literal, [*keys, name])])
    score = pl.struct(incomplete=flag, distance=distance)
    return least_of_each(labelled.filter(rough <= limit), [*keys, name], score, int(n)).drop(flag)


def least_of_each(frame: Frame, keys: list[str], score: pl.Expr, n: int) -> Frame:
    """The `n` rows of least score for each label, which is the last key.

    The rows' content breaks ties, so that their order cannot.
    """
    labels, content = [*map(literal, keys)], pl.struct(pl.exclude(pl.Object)).hash()
    contenders = frame.filter(labels[-1].is_not_null() & (score.rank("min").over(labels) <= n))
    return contenders.sort(*labels, score, content).filter(pl.int_range(pl.len()).over(labels) < n)
