"""The analysis behind a report: get the clusters, and gather their tables, words and charts."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from polars_kmeans._compare.confusion import confusion
from polars_kmeans._data import progress
from polars_kmeans._describe.profile import group_profile
from polars_kmeans._features.select import Columns
from polars_kmeans._report.clustering import Clustering, clustering
from polars_kmeans._report.clusters import cluster_table, descriptions
from polars_kmeans._report.code import reproduction, written
from polars_kmeans._report.columns import column_roles, described_columns, readable_columns
from polars_kmeans._report.examples import example_rows, quoted_examples, shown_examples
from polars_kmeans._report.findings import findings
from polars_kmeans._report.handling import handling
from polars_kmeans._report.report import Report
from polars_kmeans._report.request import LARGEST_COMPARED_K, Request
from polars_kmeans._rules.find import find_rules
from polars_kmeans._rules.rules import Rules
from polars_kmeans.errors import ClusterWarning, warn

_CLEARLY_BETTER = 0.05  # of the rows: worth reading twice the rules for


def report(frame: pl.LazyFrame, selected: Columns, **given: Any) -> Report:
    """The verb `report`, with the arguments that differ from their defaults."""
    request = Request.of(frame.collect_schema(), selected, given)
    with _noting_warnings() as noted, progress.shown(request.options.progress):
        found = clustering(frame.collect(), request)
        told = _report(found)
    return replace(told, warnings=tuple(noted))


def _report(found: Clustering) -> Report:
    from polars_kmeans._report.charts import report_charts

    fitted, described = found.group(found.features), described_columns(found)
    readable = readable_columns(described)
    typical = group_profile(readable, robust=True) if readable.columns else None
    rows = example_rows(found)
    shown = shown_examples(found, rows)
    quotes = {} if shown is None else quoted_examples(found, shown)
    told = descriptions(found, described.labels, typical, quotes)
    table = cluster_table(found, described.labels, told)
    request, roles = found.request, column_roles(found, fitted, described)
    compared = None if request.truth is None else confusion(found.labelled, request.truth)
    return Report(
        model=found.model,
        choice=found.choice,
        clusters=table,
        profile=group_profile(described).drop("statistic"),
        examples=rows,
        rules=_rules(found, len(table)),
        stability=found.stability,
        sensitivity=found.sensitivity,
        confusion=compared,
        columns=roles,
        settings={name: written(name, value) for name, value in request.given.items()},
        warnings=(),
        charts=report_charts(found, fitted, readable, typical, compared),
        code=reproduction(found),
        _findings=findings(found, table),
        _handling=handling(found, table, roles),
        _shown_examples=shown,
        _descriptions=told,
    )


def _rules(found: Clustering, k: int) -> Rules | None:
    """One rule a cluster, unless more do clearly better. None for many clusters, or for vectors."""
    if found.is_embedded or not 1 < k <= LARGEST_COMPARED_K:
        return None
    named, weights = (*found.familiar_features.values(),), found.labelled.weights
    rules = partial(find_rules, found.frame.lazy(), named, found.label, weights=weights)
    with warnings.catch_warnings(action="ignore", category=ClusterWarning):  # the page shows it
        few = rules(max_leaves=k)
        more = rules() if few.agreement < 1 - _CLEARLY_BETTER else few
    return more if more.agreement > few.agreement + _CLEARLY_BETTER else few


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
