"""Gather an analysis into a report: its tables, words, charts and code. This loads Altair."""

import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import polars as pl

from polars_kmeans._charts.channels import Palette
from polars_kmeans._charts.distributions import bar_tile, box_tile, curves_chart, outcome_chart
from polars_kmeans._charts.heat_maps import profile_map
from polars_kmeans._charts.layout import MARKS, Chart
from polars_kmeans._charts.scatter import scatter_chart
from polars_kmeans._charts.scores import usual_methods
from polars_kmeans._compare.confusion import confusion
from polars_kmeans._data import progress
from polars_kmeans._describe.outcomes import outcomes
from polars_kmeans._describe.profile import group_profile
from polars_kmeans._features.select import Columns
from polars_kmeans._report import Report
from polars_kmeans._report.analysis import (
    LARGEST_COMPARED_K,
    NOT_FOR_FIT,
    Analysis,
    Request,
    analyse,
)
from polars_kmeans._report.findings import findings, handling, treatment_lines, verdict
from polars_kmeans._report.sentences import Description, Outcome, descriptions
from polars_kmeans._rules.find import find_rules
from polars_kmeans._rules.rules import Rules
from polars_kmeans._view.labelled import Group, is_categorical
from polars_kmeans.errors import ClusterWarning, NoRowsError, warn

_CLEARLY_BETTER = 0.05  # of the rows: worth reading twice the rules for
_USEFUL_RULE = 2 / 3  # of the rows that meet it are in its cluster
_PLAIN = {"!=": "is not", "<=": "≤", ">=": "≥", "null": "missing"}
_SIGN_OR_QUOTE = re.compile(r'"(?:\\.|[^"\\])*"|(?<= )(?:[!<>]=|null\b)')
_OWN_TILES, _OTHER_TILES = 9, 6  # whole rows of the page's grid
_MOST_CLUSTERS = 40  # that a chart can tell apart
_HALF_WIDTH = 370  # pixels, which leave room for an axis and a legend in half of the page
_FEW_VALUES = 6  # whole numbers that span fewer make bars, as their boxes would be flat


def report(frame: pl.LazyFrame, selected: Columns, **given: Any) -> Report:
    """The verb `report`, with the arguments that differ from their defaults."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ClusterWarning)
        request = Request.of(frame, selected, given)
        with progress.shown(request.options.progress):
            finished = _report(analyse(frame.collect(), request), caught)
    for message, category in _distinct(caught):
        warn(message, category)
    return finished


def _distinct(caught: list[warnings.WarningMessage]) -> list[tuple[str, type[Warning]]]:
    """Each warning once, though several fits gave it."""
    return [*dict.fromkeys((str(each.message), each.category) for each in caught)]


def _report(found: Analysis, caught: list[warnings.WarningMessage]) -> Report:
    request, choice, described = found.request, found.choice, descriptions(found)
    clusters = _cluster_table(found, described)
    compared = None if request.truth is None else confusion(found.labelled, request.truth)
    head, told = findings(found, clusters), [Outcome(found, name) for name in request.outcomes]
    own, others = map(_ranked, found.readable, found.profiles)
    rules = _rules(found, len(clusters))
    charts = {
        "outcomes": [_outcome_chart(outcome, described, found.label) for outcome in told],
        "curves": [curves_chart(curve.group) for curve in found.curves],
        "profile": _heat_map(own, found.profiles[0]),
        "distributions": _tiles(own, found.profiles[0], _OWN_TILES),
        "other_profile": _heat_map(others, found.profiles[1]),
        "other_distributions": _tiles(others, found.profiles[1], _OTHER_TILES),
        "overview": _overview(found, own),
        "choice": [choice.plot(method) for method in usual_methods(choice.table)] if choice else [],
        "confusion": [compared.plot()] if compared else [],
    }
    steps = (each for own in found.recipe.treatments().values() for each in own)
    telling = [values.name for values in own.columns if values.name in found.features]
    page = {
        "findings": head,
        "outcomes_told": told,
        "descriptions": described,
        "features": [*dict.fromkeys([*telling, *found.features])],
        "handling": [*handling(found)],
        "treatments": treatment_lines(found.columns),
        "meanings": [*dict.fromkeys(step.meaning for step in steps if step.meaning)],
        "weights": found.weights,
        "useful_rules": _useful_rules(rules) if rules else [],
        "color_of": Palette.of(found.labels.levels, found.label).color_of,
    }
    title = request.given.get("title")
    summary = title, f"{head.subject}. {head.headline}", head.advice, *(o.summary for o in told)
    return Report(
        title=title or head.subject,
        model=found.model,
        choice=choice,
        clusters=clusters,
        outcomes=outcomes(found.labelled, (*request.outcomes.values(),)) if told else None,
        keywords=found.keywords,
        profile=group_profile(found.described).drop("statistic"),
        examples=found.examples,
        rules=rules,
        stability=found.stability,
        sensitivity=found.sensitivity,
        confusion=compared,
        columns=found.columns,
        settings={name: _written(name, value) for name, value in request.given.items()},
        charts=charts,
        code=_reproduction(found),
        _summary=[*filter(None, summary)],
        _page=page,
        # Last, as the work above may warn too.
        warnings=tuple(text for text, kind in _distinct(caught) if kind is ClusterWarning),
    )


def _cluster_table(found: Analysis, described: list[Description]) -> pl.DataFrame:
    labels = found.labels
    scored = pl.DataFrame({"of": found.frame.get_column(found.label), "width": found.silhouettes})
    widths = dict(scored.group_by("of").mean().rows())
    jaccards = {} if found.stability is None else dict(found.stability["cluster", "jaccard"].rows())
    table = {
        "cluster": labels.levels,
        "rows": labels.counts[:-1],
        "share": labels.sizes / labels.sizes.sum(),
        "sentence": [each.sentence for each in described],
        "also": [each.second_sentence for each in described],
        "silhouette": pl.Series(map(widths.get, labels.levels), dtype=pl.Float64),
        "jaccard": pl.Series(map(jaccards.get, labels.levels), dtype=pl.Float64),
    }
    return pl.DataFrame(table).with_columns(verdict=verdict(found.stability))


def _rules(found: Analysis, k: int) -> Rules | None:
    """One rule a cluster, unless more do clearly better. None for many clusters, or for vectors."""
    has_vectors = any(values.dtype.is_nested() for values in found.fitted.columns)
    if has_vectors or not 1 < k <= LARGEST_COMPARED_K:
        return None
    named, weights = (*found.familiar_features.values(),), found.weights
    rules = partial(find_rules, found.frame.lazy(), named, found.label, weights=weights)
    with warnings.catch_warnings(action="ignore", category=ClusterWarning):  # the page shows it
        few = rules(max_leaves=k)
        more = rules() if few.agreement < 1 - _CLEARLY_BETTER else few
    return more if more.agreement > few.agreement + _CLEARLY_BETTER else few


def _useful_rules(rules: Rules) -> list[dict[str, Any]]:
    """The rules that are right often enough to follow, in words, with their `share` of the rows."""
    table = rules._for_reading()[0].with_columns(share=pl.col("rows") / pl.sum("rows"))
    plain = [_SIGN_OR_QUOTE.sub(lambda m: _PLAIN.get(m[0], m[0]), rule) for rule in table["rule"]]
    useful = table.with_columns(rule=pl.Series(plain)).filter(pl.col("purity") >= _USEFUL_RULE)
    return useful.to_dicts()


def _reproduction(found: Analysis) -> str:
    """A script that expects the data in `df`."""
    request, columns = found.request, ["columns"]
    lines = ["import polars as pl", "import polars_kmeans", ""]
    lines.append(f"# df is the table that was analysed. Polars was version {pl.__version__}.")
    if request.model is not None:
        columns = []
    elif found.recipe.computed:
        lines.append("# columns holds the names and expressions that the report was given.")
    else:
        lines.append(f"columns = {[*found.features]!r}")
    if found.model is not None:
        if request.model is None:
            fitting = {n: value for n, value in request.given.items() if n not in NOT_FOR_FIT}
            lines.append("model = " + _call("fit", columns, {"k": found.model.k} | fitting))
        lines.append("labelled = df.cluster.predict(model)")
    return "\n".join([*lines, "report = " + _call("report", columns, request.given)])


def _call(verb: str, positional: list[str], options: Mapping[str, object]) -> str:
    named = [f"{name}={_written(name, value)}" for name, value in options.items()]
    return f"df.cluster.{verb}({', '.join(positional + named)})"


def _written(name: str, value: object) -> str:
    """An option as Python source. One that has none, such as a model, is left to a variable."""
    if isinstance(value, np.generic):
        value = value.item()
    is_literal = isinstance(value, str | int | float | list | tuple | dict | None)
    return repr(value) if is_literal else name


def _outcome_chart(outcome: Outcome, described: list[Description], label: str) -> Chart:
    table = outcome.table.with_columns(caption=pl.Series(each.caption for each in described))
    return outcome_chart(table, outcome.name, label, outcome.overall, outcome.text, outcome.is_rate)


def _ranked(group: Group, profile: pl.DataFrame | None) -> Group:
    """With the columns that have values, from the one that the clusters explain best."""
    if profile is None:
        return group
    known = profile.drop_nulls("mean").select("column", pl.col("explained").round(9))
    explained = dict(known.iter_rows())
    filled = [values for values in group.columns if values.name in explained]
    return replace(group, columns=sorted(filled, key=lambda values: -explained[values.name]))


def _overview(found: Analysis, own: Group) -> list[Chart]:
    """All features at once, and then the most telling pair in its own units."""
    whole = found.fitted
    if found.embedding is not None and len(whole.labels.levels) > _MOST_CLUSTERS:
        return []
    if found.model is None:
        whole = replace(whole, columns=[v for v in whole.columns if not is_categorical(v.dtype)])
    names = {values.name for values in whole.columns}
    width = sum(each.width for each in found.recipe.encoding.features if each.name in names)
    views = [(whole, found.model)] if width > 1 else []
    if width > 2 and (pair := _pair(own)):
        views.append((pair, None))
    charts = []
    for group, model in views:
        with suppress(NoRowsError):  # each row lacks a value in some column
            rows = replace(group, model=model).labelled().as_map()
            chart = scatter_chart(rows, ellipses=group is whole)
            charts.append(chart.properties(width=_HALF_WIDTH))
    return charts


def _pair(own: Group) -> Group | None:
    """A map, or else the two most telling amounts, which come first."""
    amounts = {values.name: values for values in own.columns if not _has_few_values(values)}
    for place in own.places:
        if {*place} <= amounts.keys():
            return replace(own, columns=[amounts[name] for name in place])
    if len(amounts) < 2 or len(own.labels.levels) > _MOST_CLUSTERS:
        return None
    return replace(own, columns=[*amounts.values()][:2])


def _heat_map(group: Group, profile: pl.DataFrame | None) -> list[Chart]:
    if profile is None or not group.columns:
        return []
    names = [values.name for values in group.columns]
    return [profile_map(profile.filter(pl.col("column").is_in(names)), group.label)]


def _tiles(group: Group, profile: pl.DataFrame | None, most: int) -> list[Chart]:
    """The distributions. Of a category that has one row there, the heat map says all."""
    if profile is None or len(group.labels.levels) > _MOST_CLUSTERS:
        return []
    is_alone = pl.col("level").n_unique().over("column") == 1
    told = {*profile.filter(is_alone, pl.col("level").is_not_null())["column"]}
    shown = [values for values in group.columns if values.name not in told]
    each = [replace(group, columns=[values]) for values in shown[:most]]
    return [
        bar_tile(one) if _has_few_values(one.columns[0]) else box_tile(one, MARKS // 4)
        for one in each
    ]


def _has_few_values(values: pl.Series) -> bool:
    if not values.dtype.is_integer():
        return is_categorical(values.dtype)
    return cast(int, values.max()) - cast(int, values.min()) < _FEW_VALUES
