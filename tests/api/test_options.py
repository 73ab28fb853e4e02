"""The options are visible, the same in every verb, and checked at the call."""

import pydoc
from dataclasses import fields
from inspect import signature

import pytest
from samples import column

import polars_kmeans as pk
from polars_kmeans._options import Options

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
