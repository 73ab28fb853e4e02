"""In the verbs that read labels, a weight is a number of copies."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from rendering import records
from samples import blobs, table

import polars_kmeans as pk

RNG = np.random.default_rng(0)
FRAME = table(blobs(60, 2, 3)).with_columns(
    x2=pl.Series(RNG.normal(size=60)).scatter([3, 4], None),
    cluster=RNG.integers(3, size=60),
    kind=RNG.choice(["a", "b", "c"], 60),
    site=np.arange(60) % 2,
    w=pl.Series(RNG.integers(4, size=60)).scatter(7, None),
)
COPIES = FRAME[np.arange(60).repeat(FRAME["w"].fill_null(0))]
CASES = [(FRAME, COPIES), (FRAME.with_columns(w=1 / 64), FRAME)]
cases = pytest.mark.parametrize(("weighted", "plain"), CASES, ids=["copies", "equal shares"])


@cases
@pytest.mark.parametrize("by", [None, "site"])
def test_profile(weighted, plain, by):
    found = weighted.cluster.profile("x0", "x2", "kind", by=by, weights="w")
    expected = plain.cluster.profile("x0", "x2", "kind", by=by)
    assert_frame_equal(found.drop("size"), expected.drop("size"))
    assert found["size"].sum() == 5 * weighted["w"].sum()


@cases
def test_confusion(weighted, plain):
    found = weighted.cluster.confusion("kind", weights="w")
    expected = plain.cluster.confusion("kind")
    for score in "accuracy", "adjusted_rand", "nmi":
        assert getattr(found, score) == pytest.approx(getattr(expected, score))
    assert found.n_rows == (weighted["w"] > 0).sum()


@cases
def test_silhouette(run, weighted, plain):
    found = run(weighted, "silhouette", "x0", "x1", scale="none", weights="w", name="s")
    expected = plain.cluster.silhouette("x0", "x1", scale="none", name="s")
    assert_frame_equal(
        found.select("x0", "s").drop_nulls(),
        expected.select("x0", "s").unique("x0", keep="first", maintain_order=True),
    )


@cases
@pytest.mark.parametrize(
    ("chart", "columns", "field"),
    [("box", ["x2"], "q1"), ("box", ["x0"], "median"), ("bar", ["kind"], "share")],
)
def test_charts(weighted, plain, chart, columns, field):
    found = getattr(weighted.cluster.plot, chart)(columns, weights="w")
    expected = getattr(plain.cluster.plot, chart)(columns)
    assert [row[field] for row in records(found, field)] == pytest.approx(
        [row[field] for row in records(expected, field)]
    )


def test_centres_are_weighted_means():
    found = FRAME.cluster.plot.scatter("x0", "x1", weights="w").layer[-1].data["x"]
    expected = COPIES.group_by("cluster").agg(pl.mean("x0")).sort("cluster")["x0"]
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(
    ("weights", "message"), [("x0", "from 0 to"), ("kind", "Cast it"), ("nope", "not a column")]
)
def test_bad_weights(weights, message):
    with pytest.raises(pk.ClusterError, match=message):
        FRAME.cluster.profile(weights=weights)
