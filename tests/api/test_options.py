"""The options are visible, the same in every verb, and checked at the call."""

import pydoc
from dataclasses import fields
from inspect import signature
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from samples import column

import polars_kmeans as pk
from polars_kmeans._options import FitOptions, Options

FITTING = [
    *(getattr(pk.Cluster, name) for name in ("kmeans", "fit", "choose_k")),
    *(getattr(pk.Cluster, name) for name in ("stability", "sensitivity", "report")),
    pk.ClusterExpr.kmeans,
    pk.fit_distributed,
]


@pytest.mark.parametrize("verb", FITTING, ids=lambda verb: verb.__qualname__)
def test_every_verb_shows_every_option_with_its_default(verb):
    shown = {name: each.default for name, each in signature(verb).parameters.items()}
    assert {o.name: shown.get(o.name, "absent") for o in fields(Options)} == vars(Options())
    assert "max_iter: 'int' = 300" in pydoc.render_doc(verb).replace(": int =", ": 'int' =")
    assert "The same data and seed give the same clusters" in verb.__doc__


def test_each_option_has_a_type_a_default_and_words():
    declared = {name: hint.__forward_arg__ for name, hint in FitOptions.__annotations__.items()}
    assert declared == {each.name: each.type for each in fields(Options)}
    lines = pk.Cluster.fit.__doc__.partition("Other Parameters")[2].splitlines()
    assert {name for line in lines for name in line.split(", ")} >= {*declared}
    reference = (Path(__file__).parents[2] / "docs/reference.md").read_text("utf-8")
    table = reference.partition("## Options of a fit")[2].partition("## Results")[0]
    assert [name for name in declared if f"`{name}`" not in table] == []


@pytest.mark.parametrize(
    ("given", "n_outliers"), [({"outliers": "auto"}, 1), ({}, 0), ({"outliers": "keep"}, 0)]
)
def test_a_report_and_a_fit_read_outliers_alike_under_a_textbook_method(given, n_outliers):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"x": [*rng.normal(0, 1, 117), *rng.normal(8, 1, 83), 1e6]})
    model = frame.cluster.fit(k=2, algorithm="lloyd", **given)
    report = frame.cluster.report(k=2, algorithm="lloyd", methods="elbow", n_resamples=2, **given)
    assert model.n_outliers == n_outliers
    assert report.model.clusters.equals(model.clusters)


def test_the_silhouette_chart_takes_every_option_of_the_space(iris):
    columns = iris.columns[:2]
    labelled = iris.cluster.kmeans(columns, k=3, importance={columns[0]: 5})
    widths = labelled.cluster.silhouette(columns, importance={columns[0]: 5})["silhouette"]
    chart = labelled.cluster.plot.silhouette(columns, importance={columns[0]: 5})
    assert f"{widths.mean():.2f}" in chart.title.subtitle[0]


@pytest.mark.parametrize(
    ("verb", "wrong", "right"),
    [
        ("kmeans", "sacle", "scale"),
        ("fit", "n_clusters", "k"),
        ("choose_k", "kmax", "k_max"),
        ("report", "truht", "truth"),
        ("scale", "methods", "method"),
        ("profile", "labels", "label"),
    ],
)
def test_a_misspelt_option_gets_the_nearest_name(verb, wrong, right):
    with pytest.raises(pk.ClusterError, match=f"no option `{wrong}`. Did you mean `{right}`"):
        getattr(column(1, 2).cluster, verb)(**{wrong: 1})


@pytest.mark.parametrize(
    ("verb", "name"),
    [
        ("choose_k", "n_refs"),
        ("choose_k", "k_max"),
        ("fit", "n_init"),
        ("stability", "n_resamples"),
    ],
)
def test_endless_work_is_refused(verb, name):
    options = {name: 10**9} | ({} if verb == "choose_k" else {"k": 2})
    with pytest.raises(pk.ClusterError, match=f"`{name}` is 1000000000. Use a whole number from"):
        getattr(column(1, 2, 3).cluster, verb)(**options)


def test_a_model_or_a_k_in_the_place_of_columns_is_named(iris):
    with pytest.raises(pk.ClusterError, match="Pass `k=` by keyword"):
        iris.cluster.kmeans(3)
    with pytest.raises(pk.ClusterError, match="Pass `model=` by keyword"):
        iris.cluster.rules(iris.cluster.fit(k=2))
    with pytest.raises(pk.ClusterError, match="Pass `model=` by keyword"):
        iris.cluster.profile(iris.cluster.fit(k=2, by="Species"))
