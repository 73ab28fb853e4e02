"""Every preparation gives the same labels in any row order, on every path, and once saved."""

import json

import numpy as np
import polars as pl
import pytest
from samples import as_it_comes, shuffled

import polars_kmeans as pk

NUMBERS = ["spent", "score", "age"]
CASES = {
    "default": (NUMBERS, {}),
    "everything": (
        [*NUMBERS, "hour", "lat", "lon", "kind"],
        {"cyclic": {"hour": 24}, "importance": {"age": 2}},
    ),
    "weights": (NUMBERS, {"weights": "w"}),
    "mapping": (NUMBERS, {"scale": {"spent": "log", "age": "robust"}}),
    "keep": (NUMBERS, {"missing": "keep", "scale": "zscore"}),
    "cosine": (["spent", "age", "hour", "lon"], {"metric": "cosine"}),
    "correlation": (["spent", "age", "hour", "lon"], {"metric": "correlation", "scale": "minmax"}),
    "haversine": (["lat", "lon"], {"metric": "haversine"}),
    "mahalanobis": ([*NUMBERS, "kind"], {"metric": "mahalanobis"}),
    "trimmed": (NUMBERS, {"outliers": 0.05}),
    "lloyd": (NUMBERS, {"algorithm": "lloyd"}),
}
EXTRAS = {"distance": "all", "flag_outliers": True}


@pytest.fixture(
    scope="module",
    params=[(name, 300) for name in CASES] + [("default", 20_000), ("everything", 6000)],
    ids=str,
)
def case(request):
    (columns, options), n = CASES[request.param[0]], request.param[1]
    frame, options = as_it_comes(n), {"k": 4, **options}
    return frame, columns, options, frame.cluster.kmeans(columns, **options, **EXTRAS)


def assert_same(found, expected):
    assert found.schema == expected.schema
    exact = ["cluster", "cluster_outlier"]
    assert found.select(exact).equals(expected.select(exact))
    for name in ("cluster_distance", "cluster_distances"):
        assert found[name].is_null().equals(expected[name].is_null())
        ours, theirs = (frame[name].drop_nulls().to_numpy() for frame in (found, expected))
        np.testing.assert_allclose(ours, theirs, atol=1e-7)


def test_a_lazy_query_in_another_order(case):
    frame, columns, options, expected = case
    mixed, back = shuffled(frame)
    assert_same(mixed.lazy().cluster.kmeans(columns, **options, **EXTRAS).collect()[back], expected)


def test_expression(case):
    frame, columns, options, expected = case
    assert frame.select(pl.col(columns).cluster.kmeans(**options)).equals(
        expected.select("cluster")
    )


def test_models_from_anywhere_and_their_files(case, fit, tmp_path):
    frame, columns, options, expected = case
    model = fit(shuffled(frame)[0], columns, **options)
    model.save(tmp_path / "model.json")
    loaded = pk.KMeansModel.load(tmp_path / "model.json")
    assert_same(frame.cluster.predict(loaded, **EXTRAS), expected)
    assert repr(loaded) == repr(model)
    assert loaded.preparation.equals(model.preparation)
    assert model.n_outliers == expected["cluster_outlier"].sum()


@pytest.mark.filterwarnings("ignore:.*get no label")
def test_groups_are_as_if_alone(case, tmp_path):
    frame, columns, options, expected = case
    other = as_it_comes(150, seed=5).with_columns(pl.col("age") * 12)
    both = pl.concat([other.with_columns(g=pl.lit("b")), frame.with_columns(g=pl.lit("a"))])
    found = both.cluster.kmeans(columns, by="g", **options, **EXTRAS)
    assert_same(found[150:].drop("g"), expected)
    assert_same(found[:150].drop("g"), other.cluster.kmeans(columns, **options, **EXTRAS))
    over = both.select(pl.col(columns).cluster.kmeans(**options).over("g"))
    assert over.equals(found.select("cluster"))
    both.cluster.fit(columns, by="g", **options).save(tmp_path / "groups.json")
    models = pk.GroupedModel.load(tmp_path / "groups.json")
    assert_same(both.reverse().lazy().cluster.predict(models, **EXTRAS).collect().reverse(), found)
    assert_same(frame.cluster.predict(models["a"], **EXTRAS), expected)


def test_a_label_is_the_nearest_centre(case):
    labelled = case[3].drop_nulls("cluster")
    distances = labelled["cluster_distances"].to_numpy()
    assert labelled["cluster"].to_list() == distances.argmin(axis=1).tolist()
    np.testing.assert_allclose(labelled["cluster_distance"], distances.min(axis=1), atol=1e-12)


def test_a_refit_of_the_same_rows_keeps_the_labels(case):
    frame, columns, options, expected = case
    model = frame.cluster.fit(columns, **options)
    again = frame.cluster.kmeans(init=model, **options)
    assert again["cluster"].eq_missing(expected["cluster"]).mean() > 0.97


@pytest.mark.parametrize("n_gaps", [0, 9])
@pytest.mark.parametrize("far", [[777] * 8, [100_000]])
def test_far_values_are_judged_alike_in_a_sorted_table(fit, far, n_gaps):
    values = [*np.arange(16) % 5, *[None] * n_gaps, *far]
    frame = pl.DataFrame({"x": values, "y": np.sqrt(range(len(values)))}, strict=False)
    assert fit(frame.sort("x"), k=2).preparation.equals(frame.cluster.fit(k=2).preparation)


def test_a_file_that_lacks_a_step_is_refused(case, tmp_path):
    frame, columns, options, _ = case
    frame.cluster.fit(columns, **options).save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    for i in range(len(document["steps"])):
        steps = document["steps"][:i] + document["steps"][i + 1 :]
        path.write_text(json.dumps(document | {"steps": steps}))
        with pytest.raises(pk.ClusterError, match="is damaged"):
            pk.KMeansModel.load(path)
