import numpy as np
import polars as pl
import pytest
from samples import BILL, blobs, centers_of, column, labels_of, table

import polars_kmeans as pk


@pytest.mark.parametrize("n", [60, 30_000])
@pytest.mark.parametrize("scale", ["none", "zscore", "minmax", "robust"])
def test_a_weight_is_so_many_copies(scale, n):
    rng = np.random.default_rng(0)
    frame, weights = table(rng.random((n, 2))), rng.integers(0, 12, size=n)
    copies = frame[np.arange(n).repeat(weights)].cluster.fit(k=5, scale=scale)
    weighted = frame.with_columns(w=weights).cluster.fit(k=5, scale=scale, weights="w")
    np.testing.assert_allclose(centers_of(weighted), centers_of(copies))
    assert weighted.wcss == pytest.approx(copies.wcss)
    assert weighted.clusters["size"].to_list() == copies.clusters["size"].to_list()
    assert (weighted.n_rows, weighted.n_missing) == (n, 0)


@pytest.mark.parametrize("weight", [1 / 342, 1000])
@pytest.mark.parametrize("scale", ["zscore", "robust"])
def test_only_ratios_matter(run, penguins, weight, scale):
    plain = penguins.cluster.kmeans(BILL, "sex", k=4, scale=scale)
    weighted = run(
        penguins.with_columns(w=weight), "kmeans", BILL, "sex", k=4, scale=scale, weights="w"
    )
    assert labels_of(weighted) == labels_of(plain)


def test_zero_is_labelled_and_null_is_missing(run):
    frame = column(0, 1, 10, 1000, 5).with_columns(w=pl.Series([1, 1, 1, 0, None]))
    assert labels_of(run(frame, "kmeans", k=2, weights="w")) == [0, 0, 1, 1, None]
    assert labels_of(frame.select(pl.all().cluster.kmeans(k=2, weights="w"))) == [0, 0, 1, 1, None]


@pytest.mark.parametrize(
    ("weight", "message"), [(-1, "holds -1"), (np.inf, "holds inf"), (0, "Every weight is 0")]
)
def test_bad_weights(run, weight, message):
    with pytest.raises(pk.ClusterError, match=message):
        run(table(blobs(9, 1, 2)).with_columns(w=weight), "kmeans", k=2, weights="w")


def test_weights_may_have_an_empty_name():
    model = pl.DataFrame({"x": [0, 1, 9], "": 0.25}).cluster.fit(k=2, weights="")
    assert model.clusters["size"].to_list() == [0.5, 0.25]
