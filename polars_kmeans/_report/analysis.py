"""The analysis behind a report: prepare the table once, and gather its tables, charts and code."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any, Literal, cast

import polars as pl

from polars_kmeans._api.kmeans import with_predictions
from polars_kmeans._data import progress
from polars_kmeans._data.memory import MemoryTable
from polars_kmeans._evaluate.choice import KChoice
from polars_kmeans._evaluate.choose_k import Criteria, choose, fitted
from polars_kmeans._evaluate.confusion import confusion
from polars_kmeans._evaluate.labelled import Group, collect_groups, unclaimed
from polars_kmeans._evaluate.profile import group_profile
from polars_kmeans._evaluate.sensitivity import RESAMPLES, sensitivity_of, stability_of
from polars_kmeans._fit import Study, table_of
from polars_kmeans._model.model import KMeansModel
from polars_kmeans._options import FitOptions, Options
from polars_kmeans._prepare.select import Columns, existing
from polars_kmeans._report.code import reproduction, written
from polars_kmeans._report.report import Report
from polars_kmeans.errors import ClusterError, ClusterWarning, check_count, warn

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
    checked = Options.of(cast(FitOptions, fitting))
    checked_k = checked.checked_k(k)
    criteria = _criteria(checked_k, checked, options)

    data = frame.collect()
    # The known classes must not slip into the default selection.
    candidates = data if columns or truth is None else data[:, _others(data, truth)]
    with _noting_warnings() as noted, progress.shown(checked.progress):
        table = cast(MemoryTable, table_of(candidates, columns, checked))
        study = Study.of(table, checked)
        choice = choose(study, criteria) if criteria else None
        model = _model(study, choice, checked_k)
        stability = stability_of(study, model, int(options.get("n_resamples", RESAMPLES)))
        sensitivity = sensitivity_of(table, study, model)
        label = unclaimed("cluster", data.columns)
        labelled = with_predictions(data, model, label, False).lazy()

    features = model.recipe.inputs(labelled).selection.columns
    (group,) = collect_groups(labelled, features, label, None)
    described = group
    if model.recipe.computed:  # a logarithm that has its source's name would pass for the source
        numeric = {name for name, dtype in data.schema.items() if dtype.is_numeric()}
        own = {name: name if name in numeric else each for name, each in features.items()}
        (described,) = collect_groups(labelled, own, label, None)
    profile = group_profile(described)
    compared = None if truth is None else confusion(labelled, truth, label=label)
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
    check_count("n_resamples", options.get("n_resamples", RESAMPLES))
    if truth is not None:
        existing(schema, truth, "truth")
    if "by" in options:
        raise ClusterError(
            f"`by` is {options['by']!r}, but a report describes one fit. "
            "Filter the frame to a group, and report on that."
        )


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


def _model(study: Study, choice: KChoice | None, k: int | Literal["auto"]) -> KMeansModel:
    """The very fit that was scored, if there is one."""
    if choice and (k == "auto" or k <= choice.table.height):
        return choice.model(None if k == "auto" else k)
    return fitted(study, k)


def _roles(
    schema: pl.Schema, group: Group, model: KMeansModel, truth: str | None, weights: str | None
) -> pl.DataFrame:
    """What became of each column, the features first."""
    others = {truth: "known classes", weights: "weights"}
    rows: dict[str, tuple[pl.DataType, str, int | None]] = {}
    for values in group.columns:
        role = "clustered on" + ", through an expression" * (values.name in model.recipe.computed)
        rows[values.name] = values.dtype, role, _missing(values)
    for name, dtype in schema.items():
        rows.setdefault(name, (dtype, others.get(name, "not used"), None))
    table = [(name, str(dtype.base_type()), *rest) for name, (dtype, *rest) in rows.items()]
    return pl.DataFrame(table, ["column", "type", "role", "missing"], orient="row")


def _missing(values: pl.Series) -> int:
    return (values.alias("").fill_nan(None) if values.dtype.is_float() else values).null_count()
