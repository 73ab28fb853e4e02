"""The metrics, against outside answers."""

import numpy as np
import polars as pl
import pytest
from samples import as_it_comes, centers_of
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import haversine_distances

import polars_kmeans as pk


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "haversine"])
def test_cluster_distance_is_what_distance_measures(metric):
    frame = as_it_comes(60).select("lat", "lon", *["hour"] * (metric != "haversine"))
    model = frame.cluster.fit(k=3, metric=metric, scale="none")
    found = frame.cluster.predict(model, distance="all")["cluster_distances"].to_numpy()
    expected = [
        [pk.distance(row, center, metric) for center in centers_of(model)] for row in frame.rows()
    ]
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_haversine_is_in_kilometres():
    places = [[51.5, -0.12], [-33.9, 151.2]]
    expected = haversine_distances(np.radians(places))[0, 1] * 6371.0088
    assert pk.distance(*places, "haversine") == pytest.approx(expected)


def test_haversine_refuses_swapped_columns():
    frame = pl.DataFrame({"a": [151.2, 150, 140], "b": [-33.9, -30, -20]})
    with pytest.raises(pk.ClusterError, match=r"latitude within ±90.*'a' from 140 to 151.2"):
        frame.cluster.fit(k=2, metric="haversine")


@pytest.mark.parametrize(("name", "classes"), [("penguins", "species"), ("iris", "Species")])
def test_mahalanobis_finds_the_species(request, name, classes):
    found = (
        request.getfixturevalue(name)
        .cluster.kmeans(k=3, metric="mahalanobis")
        .drop_nulls("cluster")
    )
    assert adjusted_rand_score(found[classes], found["cluster"]) > 0.88


def test_mahalanobis_centres_are_the_means_and_choose_k_gives_the_same_model(iris):
    frame = iris.select("^Sepal.*$", "Petal.Width")
    model = frame.cluster.fit(k=3, metric="mahalanobis", scale="zscore")
    means = frame.cluster.predict(model).group_by("cluster").mean().sort("cluster")
    np.testing.assert_allclose(means.to_numpy(), model.centers.to_numpy())
    choice = frame.cluster.choose_k(k_max=4, metric="mahalanobis", scale="zscore")
    assert choice.model(3).centers.equals(model.centers)


@pytest.mark.parametrize(
    ("verb", "options", "message"),
    [
        ("distances", {"metric": "mahalanobis"}, "learned with the clusters"),
        ("fit", {"k": 2, "metric": "haversine", "importance": {"lat": 2}}, "kilometres"),
        ("fit", {"k": 2, "by": "kind", "streaming": True}, "groups are fitted in memory"),
        ("fit", {"k": 2, "outliers": 5}, "a share from 0 to 0.5"),
        ("fit", {"k": 2, "cyclic": {"lat": 0}}, "period above 0"),
        ("fit", {"k": 2, "importance": ["lat"]}, "factor above 0"),
        ("fit", {"k": 2, "scale": {"lat": "z"}}, "`scale` is 'z'"),
        ("fit", {"k": 2, "effort": "high"}, "`effort` is 'high'"),
        ("kmeans", {"k": "auto", "distance": "all"}, "not known before the fit"),
    ],
)
def test_what_cannot_work_is_refused_at_the_call(verb, options, message):
    with pytest.raises(pk.ClusterError, match=message):
        getattr(as_it_comes(30).lazy().cluster, verb)("lat", "lon", **options)
