"""The analysis behind a report: run each verb once, and gather its tables, charts and code."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, cast

import polars as pl

from polars_kmeans._features.selection import Columns, existing
from polars_kmeans._namespace.options import FitOptions, Options
from polars_kmeans._namespace.report_code import reproduction, written
from polars_kmeans._results.confusion import confusion
from polars_kmeans._results.groups import Group, collect_groups, unclaimed
from polars_kmeans._results.profile import group_profile
from polars_kmeans._results.report import Report
from polars_kmeans.errors import ClusterError, ClusterWarning, check_count

if TYPE_CHECKING:
    from polars_kmeans._results.choice import KChoice

_CHOICE_OPTIONS = ("k_max", "methods", "n_refs", "gap_rule", "gap_power", "gap_reference")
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
    from polars_kmeans._namespace.frame import Cluster
    from polars_kmeans._results.report_charts import report_charts

    if k == "auto" and not isinstance(init := options.get("init", ""), str):
        k = Options(init=init).checked_k(None)
    _check(frame.collect_schema(), k, truth, options)
    given = options if k == "auto" else {"k": k, **options}
    choosing = {name: value for name, value in options.items() if name in _CHOICE_OPTIONS}
    resampling = {name: value for name, value in options.items() if name == "n_resamples"}
    fitting = {name: options[name] for name in options if name not in choosing | resampling}
    Options.of(cast(FitOptions, fitting))  # refuses an unknown option before any work

    data = frame.collect()
    # The known classes must not slip into the default selection.
    verbs = Cluster(data if columns or truth is None else data[:, _others(data, truth)])
    with _noting_warnings() as noted:
        choice = _choice(verbs, columns, k, choosing | fitting)
        count = choice.k if choice and k == "auto" else int(k)
        if choice and count <= choice.table.height:
            model = choice.model(count)
        else:
            model = verbs.fit(*columns, k=count, **fitting)
        stability = verbs.stability(*columns, k=count, **resampling, **fitting)
        sensitivity = verbs.sensitivity(*columns, k=count, **fitting)
        label = unclaimed("cluster", data.columns)
        labelled = Cluster(data).predict(model, name=label).lazy()

    features = model.recipe.inputs(labelled).selection.columns
    (group,) = collect_groups(labelled, features, label, None)
    profile = group_profile(group)
    compared = None if truth is None else confusion(labelled, truth, label=label)
    return Report(
        model=model,
        choice=choice,
        profile=profile,
        stability=stability,
        sensitivity=sensitivity,
        confusion=compared,
        columns=_roles(data.schema, group, truth, options.get("weights")),
        settings={name: written(name, value) for name, value in given.items()},
        warnings=tuple(noted),
        charts=report_charts(group, model, profile, choice, compared),
        code=reproduction(model, fitting, given, truth),
    )


def _check(schema: pl.Schema, k: object, truth: str | None, options: dict[str, Any]) -> None:
    """Refuse now what would otherwise fail after the long part."""
    if k != "auto":
        check_count("k", k)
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
    """Every verb would repeat the same warnings: list them, and issue each one once."""
    noted: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ClusterWarning)
        yield noted
    for message, category in dict.fromkeys((str(w.message), w.category) for w in caught):
        if category is ClusterWarning:
            noted.append(message)
        warnings.warn(message, category, stacklevel=2)


def _choice(verbs: Any, columns: Columns, k: int | str, options: dict[str, Any]) -> KChoice | None:
    """The evidence on k. A given k is compared with its neighbours too, unless it is large."""
    if not isinstance(k, str):
        if k > _LARGEST_COMPARED_K or not isinstance(options.get("init", ""), str):
            return None
        options = {"k_max": max(10, k + 2), **options}
    choice: KChoice = verbs.choose_k(*columns, **options)
    return choice


def _roles(schema: pl.Schema, group: Group, truth: str | None, weights: str | None) -> pl.DataFrame:
    """What became of each column, the features first."""
    others = {truth: "known classes", weights: "weights"}
    rows: dict[str, tuple[pl.DataType, str, int | None]] = {
        values.name: (values.dtype, "clustered on", _missing(values)) for values in group.columns
    }
    for name, dtype in schema.items():
        rows.setdefault(name, (dtype, others.get(name, "not used"), None))
    table = [(name, str(dtype.base_type()), *rest) for name, (dtype, *rest) in rows.items()]
    return pl.DataFrame(table, ["column", "type", "role", "missing"], orient="row")


def _missing(values: pl.Series) -> int:
    return (values.alias("").fill_nan(None) if values.dtype.is_float() else values).null_count()
