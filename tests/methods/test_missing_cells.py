"""Rows with missing cells, against NumPy on the cells that they have."""

import numpy as np
import polars as pl
import pytest
from samples import blobs, centers_of, shuffled, table

PLAIN = {"scale": "none", "outliers": "keep"}


def gapped(n, d, seed):
    values = blobs(n, d, 4, apart=1.5, seed=seed)
    values[np.random.default_rng(seed).random(values.shape) < 0.25] = np.nan
    return values


@pytest.mark.filterwarnings("ignore:.* get no label")
@pytest.mark.parametrize("seed", range(4))
def test_the_fit_is_a_fixed_point_on_the_observed_cells(fit, seed):
    values, weights = gapped(500, 3 + seed, seed), np.arange(500) % 3 + 1.0
    frame = table(values).with_columns(w=weights)
    model = fit(frame, k=4, weights="w", **PLAIN)
    used = 2 * np.isnan(values).sum(axis=1) <= values.shape[1]
    values, weights = values[used], weights[used]
    squares = np.nansum((values[:, None] - centers_of(model)) ** 2, axis=2)
    labels = frame.cluster.predict(model)["cluster"]
    assert labels.is_not_null().to_list() == used.tolist()
    assert labels.drop_nulls().to_list() == squares.argmin(axis=1).tolist()

    def mean(rows):
        return np.ma.average(np.ma.masked_invalid(values[rows]), 0, weights[rows]).data

    np.testing.assert_allclose(
        centers_of(model), [mean(squares.argmin(axis=1) == c) for c in range(4)]
    )
    assert model.wcss == pytest.approx(weights @ squares.min(axis=1))
    assert model.total_ss == pytest.approx(
        weights @ np.nansum((values - mean(weights > 0)) ** 2, axis=1)
    )


def test_predict_takes_missing():
    model = pl.DataFrame({"a": [0, 1, 10, 11, 12], "b": [0, 1, 10, 11, 12]}).cluster.fit(k=2)
    batch = pl.DataFrame({"a": [None, 1, 9, None], "b": [2, 1, None, None]})

    def labels(**options):
        return batch.cluster.predict(model, **options)["cluster"].to_list()

    assert labels() == [1, 1, 0, None]
    assert labels(missing="keep") == [None, 1, None, None]
    assert labels(missing="drop") == [1]
    with pytest.raises(ValueError, match="'a' has missing values"):
        labels(missing="raise")


def test_rows_that_differ_only_in_their_gaps_make_one_cluster():
    frame = pl.DataFrame({"g": 0, "a": [1, 1, None, 5], "b": [2, None, 2, 7]})
    with pytest.warns(UserWarning, match="fewer than k=3"):
        assert frame.cluster.kmeans(k=3, by="g")["cluster"].to_list() == [0, 0, 0, 1]


def test_rows_that_tie_on_their_only_cell_settle_alike_in_any_order():
    rng = np.random.default_rng(0)
    amounts = np.where(rng.random(9000) < 0.07, np.nan, rng.integers(100, size=9000))
    frame = pl.DataFrame({"amount": amounts, "tier": 1000 * rng.integers(2, size=9000)})
    mixed, back = shuffled(frame)
    labelled = frame.cluster.kmeans(k=4)
    assert mixed.cluster.kmeans(k=4)[back].equals(labelled)
    assert labelled.filter(pl.col("amount").is_nan())["cluster"].n_unique() == 2


@pytest.mark.parametrize("seed", range(5))
def test_with_a_centre_for_each_row_a_group_still_breaks_ties_as_if_alone(seed):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((40, 2)) < 0.2, np.nan, rng.integers(2, size=(40, 2)))
    frame = table(values).with_columns(g=0)
    assert frame.cluster.kmeans("x0", "x1", k=4).equals(frame.cluster.kmeans(k=4, by="g"))
