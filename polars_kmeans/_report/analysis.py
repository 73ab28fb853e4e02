"""The analysis behind a report: prepare the table once, and gather its tables, charts and code."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any, Literal

import polars as pl

from polars_kmeans._data import progress
from polars_kmeans._data.columns import existing, unclaimed
from polars_kmeans._data.table import Table
from polars_kmeans._evaluate.choice import KChoice
from polars_kmeans._evaluate.choose_k import MOST_DRAWS, Criteria, choose
from polars_kmeans._evaluate.confusion import confusion
from polars_kmeans._evaluate.labelled import Group, Labelled
from polars_kmeans._evaluate.profile import group_profile
from polars_kmeans._evaluate.sensitivity import RESAMPLES, sensitivity_of, stability_of
from polars_kmeans._fit import fit
from polars_kmeans._model.model import KMeansModel, with_predictions
from polars_kmeans._options import Options
from polars_kmeans._prepare.prepare import PreparedData
from polars_kmeans._prepare.select import Columns
from polars_kmeans._report.code import reproduction, written
from polars_kmeans._report.report import Report
from polars_kmeans.errors import ClusterWarning, check_count, warn

_CHOICE_OPTIONS = [option.name for option in fields(Criteria)]
_OTHER_OPTIONS = [*_CHOICE_OPTIONS, "n_resamples"]
_LARGEST_COMPARED_K = 20


def report(
    frame: pl.LazyFrame,
    columns: Columns,
    *,
    k: int | Literal["auto"] = "auto",
    truth: str | None = None,
    **options: Any,
) -> Report:
    """Run the whole analysis. `options` are those of `fit`, `choose_k` and `stability`."""
    from polars_kmeans._report.charts import report_charts

    if k == "auto" and not isinstance(init := options.get("init", ""), str):
        k = Options(init=init).checked_k(None)
    _check(frame.collect_schema(), truth, options)
    given = options if k == "auto" else {"k": k, **options}
    fitting = {name: options[name] for name in options if name not in _OTHER_OPTIONS}
    checked = Options.of(fitting)
    checked_k = checked.checked_k(k)
    criteria = _criteria(checked_k, checked, options)

    data = frame.collect()
    # The known classes must not slip into the default selection.
    candidates = data if columns or truth is None else data[:, _others(data, truth)]
    with _noting_warnings() as noted, progress.shown(checked.progress):
        table = checked.table(candidates, columns)
        prepared, choice, model = _fits(table, checked, criteria, checked_k)
        stability = stability_of(prepared, model, int(options.get("n_resamples", RESAMPLES)))
        sensitivity = sensitivity_of(prepared, model)
        label = unclaimed("cluster", data.columns)
        labelled = Labelled(with_predictions(data, model, label, False).lazy(), label)

    features = model._recipe.inputs(labelled.frame).selection.columns
    (group,) = labelled.collect(features)
    described = group
    if model._recipe.computed:  # a logarithm that has its source's name would pass for the source
        numeric = {name for name, dtype in data.schema.items() if dtype.is_numeric()}
        own = {name: name if name in numeric else each for name, each in features.items()}
        (described,) = labelled.collect(own)
    profile = group_profile(described)
    compared = None if truth is None else confusion(labelled, truth)
    return Report(
        model=model,
        choice=choice,
        profile=profile,
        stability=stability,
        sensitivity=sensitivity,
        confusion=compared,
        columns=_roles(data.schema, group, model, truth, options.get("weights")),
        settings={name: written(name, value) for name, value in given.items()},
        warnings=tuple(noted),
        charts=report_charts(group, described, model, profile, choice, compared),
        code=reproduction(model, fitting, given, truth),
    )


def _check(schema: pl.Schema, truth: str | None, options: dict[str, Any]) -> None:
    """Refuse now what would otherwise fail after the long part."""
    check_count("n_resamples", options.get("n_resamples", RESAMPLES), most=MOST_DRAWS)
    if truth is not None:
        existing(schema, truth, "truth")


def _others(data: pl.DataFrame, name: str) -> list[int]:
    return [i for i, other in enumerate(data.columns) if other != name]


@contextmanager
def _noting_warnings() -> Iterator[list[str]]:
    """List the warnings for the page, and issue each once though several fits give it."""
    noted: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ClusterWarning)
        yield noted
    for message, category in dict.fromkeys((str(w.message), w.category) for w in caught):
        noted += [message] * (category is ClusterWarning)
        warn(message, category)


def _criteria(k: int | str, checked: Options, options: dict[str, Any]) -> Criteria | None:
    """The evidence to gather. A given k is compared with its neighbours too, unless it is large."""
    given = {name: options[name] for name in _CHOICE_OPTIONS if name in options}
    if isinstance(k, str):
        return Criteria(**given)
    compared = k <= _LARGEST_COMPARED_K and isinstance(checked.init, str)
    return Criteria(**{"k_max": max(10, k + 2), **given}) if compared else None


def _fits(
    table: Table, options: Options, criteria: Criteria | None, k: int | Literal["auto"]
) -> tuple[PreparedData, KChoice | None, KMeansModel]:
    """The model is the very fit that was scored, if there is one."""
    choices = []

    def chosen(data: PreparedData) -> int:
        choices.append(choose(data, criteria) if criteria else None)
        return choices[0].k if choices[0] and k == "auto" else int(k)

    found = fit(table, options, chosen)
    return found.data, choices[0], found.model


def _roles(
    schema: pl.Schema, group: Group, model: KMeansModel, truth: str | None, weights: str | None
) -> pl.DataFrame:
    """What became of each column, the features first."""
    others = {truth: "known classes", weights: "weights"}
    rows: dict[str, tuple[pl.DataType, str, int | None]] = {}
    for values in group.columns:
        role = "clustered on" + ", through an expression" * (values.name in model._recipe.computed)
        rows[values.name] = values.dtype, role, _missing(values)
    for name, dtype in schema.items():
        rows.setdefault(name, (dtype, others.get(name, "not used"), None))
    table = [(name, str(dtype.base_type()), *rest) for name, (dtype, *rest) in rows.items()]
    return pl.DataFrame(table, ["column", "type", "role", "missing"], orient="row")


def _missing(values: pl.Series) -> int:
    return (values.alias("").fill_nan(None) if values.dtype.is_float() else values).null_count()
