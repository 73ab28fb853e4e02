"""Trimmed k-means."""

import numpy as np
import polars as pl
import pytest
from samples import as_it_comes, blobs, centers_of, squared_distances, table
from sklearn.metrics import adjusted_rand_score

from polars_kmeans._methods import budget


def test_iris_reaches_the_best_known(iris):
    model = iris.cluster.fit(k=3, scale="none", outliers=0.05)
    assert (model.n_outliers, model.wcss) == (8, pytest.approx(59.02414))


@pytest.mark.parametrize("sampled", [False, True])
def test_the_farthest_share_is_left_out(fit, monkeypatch, sampled):
    if sampled:
        monkeypatch.setattr(budget, "sample_rows", lambda k, width: 3000)
    values = blobs(8000, 2, 4, apart=8)
    values[:240] = np.random.default_rng(0).uniform(-300, 300, (240, 2))
    frame = table(values)
    model = fit(frame, k=4, scale="none", outliers=0.04)
    distances = squared_distances(values, centers_of(model)).min(axis=1)
    flags = frame.cluster.predict(model, flag_outliers=True)["cluster_outlier"]
    assert flags.arg_true().to_list() == sorted(distances.argsort()[-320:])
    assert (model.n_outliers, model.wcss) == (320, pytest.approx(np.sort(distances)[:-320].sum()))
    assert model.wcss < table(values[240:]).cluster.fit(k=4, scale="none").wcss
    assert bool(model.sample_size) == sampled


def test_nothing_is_trimmed_that_k_needs():
    frame = as_it_comes(900)[1:3].drop("id", "age", "w")
    assert frame.cluster.fit(frame.columns, k=2, metric="cosine", outliers=0.02).n_outliers == 0


@pytest.mark.parametrize("width", [4, 10])
def test_rows_with_missing_cells_are_trimmed_as_often_as_others(width):
    values = blobs(30_000, width, 3, apart=8)
    values[np.random.default_rng(0).random(values.shape) < 0.1] = np.nan
    frame = table(values)
    model = frame.cluster.fit(k=3, scale="none", outliers=0.05)
    flags = frame.cluster.predict(model, flag_outliers=True)["cluster_outlier"]
    assert flags.sum() == model.n_outliers
    for n_missing in range(3):
        share = flags.filter(np.isnan(values).sum(axis=1) == n_missing).mean()
        assert share == pytest.approx(0.05, abs=0.012)


def test_no_outlier_among_wide_rows_gets_a_centre():
    rng = np.random.default_rng(0)
    truth = np.arange(3000) % 20
    values = rng.normal(size=(20, 80))[truth] + rng.normal(size=(3000, 80))
    values[:120] *= 30
    labelled = pl.DataFrame({"e": values}).cluster.kmeans(k=20, outliers=0.04, flag_outliers=True)
    assert labelled["cluster_outlier"].arg_true().to_list() == [*range(120)]
    assert adjusted_rand_score(truth[120:], labelled["cluster"][120:]) == 1
