import gc
import itertools
import weakref

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pyarrow.dataset
import pytest
from polars.testing import assert_frame_equal
from samples import BILL, blobs, centers_of, column, labels_of, shuffled, squared_distances, table

import polars_kmeans as pk


def test_penguins(run, penguins):
    labelled = run(run(penguins, "scale"), "kmeans", BILL, k=3, distance=True)
    counts = dict(labelled["cluster"].value_counts().rows())
    assert counts == {0: 153, 1: 125, 2: 64, None: 2}
    assert labelled["cluster"].dtype == pl.Int32
    assert (labelled["cluster_distance"] ** 2).sum() == pytest.approx(186.374698)
    assert labelled["species"].equals(penguins["species"])


@pytest.mark.parametrize("name", ["penguins", "iris"])
def test_equals_r(request, r_results, name):
    frame, expected = request.getfixturevalue(name), r_results[name]
    scaled = frame.cluster.scale(expected["columns"])
    model = scaled.cluster.fit(expected["columns"], k=3)
    assert model.clusters["size"].to_list() == expected["k3"]["sizes"]
    assert model.clusters["wcss"].to_list() == pytest.approx(expected["k3"]["wcss"])
    np.testing.assert_allclose(centers_of(model), expected["k3"]["centers_scaled"], atol=1e-9)
    assert (model.total_ss, model.n_rows) == pytest.approx((expected["wcss"][0], expected["rows"]))


def test_any_order_gives_each_value_its_label():
    values = [0, 1, 2, 10, 11, 12, 30, 31, 32]
    for order in itertools.islice(itertools.permutations(values), 0, None, 20_011):
        assert labels_of(column(*order).cluster.kmeans(k=3)) == [min(v // 10, 2) for v in order]


@pytest.mark.parametrize("n", [300, 20_000, 400_000])
@pytest.mark.parametrize("algorithm", ["auto", "lloyd"])
def test_shuffling_changes_no_label(n, algorithm):
    frame = table(np.random.default_rng(n).random((n, 2)))
    options = {"k": 7, "scale": "zscore", "algorithm": algorithm, "max_iter": 2000}
    other, restore = shuffled(frame)
    assert_frame_equal(other.cluster.kmeans(**options)[restore], frame.cluster.kmeans(**options))


@pytest.mark.parametrize("n_customers", [2_000, 30_000])
def test_upstream_rounding_changes_almost_no_label(n_customers):
    rng = np.random.default_rng(3)
    orders = table(rng.integers(1, 300, size=(8 * n_customers, 2)) / 100)
    orders = orders.with_columns(customer=rng.integers(n_customers, size=orders.height))
    sums, runs = [], []
    for seed in range(6):
        totals = shuffled(orders, seed)[0].lazy().group_by("customer").agg(pl.all().sum())
        labelled = totals.cluster.kmeans("x0", "x1", k=8, scale="zscore").sort("customer").collect()
        sums.append(labelled["x0"])
        runs.append(labelled["cluster"])
    assert not sums[0].equals(sums[1])
    assert min((runs[0] == other).mean() for other in runs) >= 0.999


def test_missing_values(run):
    frame = column(1.0, 2, None, np.nan, 8, 9)
    assert labels_of(run(frame, "kmeans", k=2)) == [0, 0, None, None, 1, 1]
    assert run(frame, "kmeans", k=2, missing="drop")["x"].to_list() == [1, 2, 8, 9]
    assert frame.cluster.fit(k=2).centers["x"].to_list() == [1.5, 8.5]
    with pytest.raises(pk.ClusterError, match="'x' has missing"):
        run(frame, "kmeans", k=2, missing="raise")


@pytest.mark.parametrize(("offset", "dtype"), [(5e6, pl.Float32), (1.7e12, pl.Float64)])
def test_a_large_offset(offset, dtype):
    frame = column(*(offset + np.array([0, 1, 2, 10, 11, 12])), dtype=dtype)
    model = frame.cluster.fit(k=2)
    assert model.wcss == 4
    assert (
        frame.cluster.predict(model, distance=True)["cluster_distance"].to_list() == [1, 0, 1] * 2
    )
    assert frame.cluster.predict(model).cluster.silhouette("x")["silhouette"][1] == pytest.approx(
        0.9
    )


def test_tight_clusters_far_apart():
    assert column(*np.add.outer([0, 1e9], [0, 1, 10, 11]).ravel()).cluster.fit(k=4).wcss == 2


def test_the_ends_of_the_range_of_k():
    frame = table(blobs(37, 2, 3))
    one = frame.cluster.fit(k=1, scale="none")
    assert one.wcss == one.total_ss == pytest.approx(frame.var().sum_horizontal().item() * 36)
    assert frame.cluster.fit(k=37, scale="zscore").wcss == 0


@pytest.mark.parametrize("options", [{}, {"algorithm": "lloyd", "init": column(1, 2, 3)}])
def test_too_few_distinct_rows(run, options):
    with pytest.raises(pk.ClusterError, match=r"`k` is 3.*only 2 distinct"):
        run(column(4, 4, 4, 9, 9, 9), "kmeans", k=3, **options)


@pytest.mark.parametrize(
    "options",
    [
        *({"k": k} for k in (0, -1, 2.5, True, "3", None)),
        *(
            {"k": 2, name: "nonsense"}
            for name in (
                "scale",
                "metric",
                "algorithm",
                "init",
                "missing",
                "weights",
                "by",
                "n_init",
                "tol",
                "seed",
                "nstart",
            )
        ),
        {"k": 2, "max_iter": 0},
        {"k": 2, "tol": -1},
        {"k": 2, "name": "x"},
        {"k": 2, "metric": "cosine"},
        {"k": 3, "init": column(1, 2)},
    ],
)
def test_bad_options_fail_at_the_call(options):
    with pytest.raises(pk.ClusterError, match=f"`{[*options][-1]}`|`k`"):
        column(1, 2, 3).lazy().cluster.kmeans(**options)


def test_a_second_fit_ignores_and_replaces_the_first(run):
    frame = column(0, 1, 2, 3, 10)
    once = run(frame, "kmeans", k=3, distance=True).with_columns(pl.col("cluster") * 1000)
    assert_frame_equal(
        run(once, "kmeans", k=2, distance=True), run(frame, "kmeans", k=2, distance=True)
    )


def test_lazy_is_lazy():
    batches = []

    def counted(frame):
        batches.append(frame.height)
        return frame

    source = column(0, 1, 2, 10, 11, 12, 13).lazy().map_batches(counted)
    query = source.cluster.scale().cluster.kmeans(k=2, distance=True)
    assert query.collect_schema().names() == ["x", "cluster", "cluster_distance"]
    assert not batches
    assert labels_of(query.head(2).collect()) == [1, 1]
    assert batches == [7]
    assert labels_of(query.filter(pl.col("x") < 0).collect()) == [1, 1, 1]


def test_names_selectors_and_expressions(run, penguins):
    expected = labels_of(penguins.cluster.kmeans(BILL, k=3, scale="zscore"))
    for columns in (BILL, [cs.starts_with("bill")], ["^bill.*$"], [pl.col(BILL) * 2]):
        assert labels_of(run(penguins, "kmeans", *columns, k=3, scale="zscore")) == expected
    assert labels_of(penguins.select(pl.col(BILL).cluster.kmeans(k=3, scale="zscore"))) == expected


def test_a_model_applies_its_expressions_to_new_data():
    model = column(1, 2, 100, 200, 400).cluster.fit(pl.col("x").log(), k=2)
    assert labels_of(column(5, 50).cluster.predict(model)) == [1, 0]


def test_other_libraries(penguins):
    expected = penguins.cluster.kmeans(BILL, k=3, scale="zscore")["cluster"]
    arrow = penguins.to_arrow()
    for data in (arrow, penguins.to_pandas(), pyarrow.dataset.dataset(arrow)):
        labelled = pk.Cluster(data).kmeans(BILL, k=3, scale="zscore")
        assert labelled.lazy().collect()["cluster"].equals(expected)
    indexed = pd.DataFrame({"x": [1, 2]}, index=pd.Index(["a", "b"], name="who"))
    assert pk.Cluster(indexed).kmeans(k=2)["who"].to_list() == ["a", "b"]
    with pytest.raises(pk.ClusterError, match="ndarray"):
        pk.Cluster(np.eye(2))


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_the_nearest_centre_is_the_most_similar(metric):
    values = blobs(300, 4, 5, apart=1) * np.random.default_rng(0).lognormal(size=(300, 1))
    values[7] = 0.0 if metric == "cosine" else 0.1
    model = table(values).cluster.fit(k=5, metric=metric, scale="none")
    labels = table(values).cluster.predict(model)["cluster"]
    assert (model.n_missing, labels[7]) == (1, None)
    rows, centers = np.delete(values, 7, axis=0), centers_of(model)
    rows -= rows.mean(axis=1, keepdims=True) * (metric == "correlation")
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    labels = labels.drop_nulls().to_numpy()
    np.testing.assert_array_equal((rows @ centers.T).argmax(axis=1), labels)
    sums = np.array([rows[labels == c].sum(axis=0) for c in range(5)])
    np.testing.assert_allclose(
        centers, sums / np.linalg.norm(sums, axis=1, keepdims=True), atol=1e-12
    )
    assert model.wcss == pytest.approx(squared_distances(rows, centers).min(axis=1).sum())
    assert model.total_ss == pytest.approx(
        table(values).cluster.fit(k=1, metric=metric, scale="none").wcss
    )


def test_correlation_needs_three_columns(penguins):
    with pytest.raises(pk.ClusterError, match="only two directions"):
        penguins.lazy().cluster.kmeans(BILL, k=2, metric="correlation")


def test_a_frame_is_freed_without_the_garbage_collector():
    gc.disable()
    try:
        frame = column(1, 2, 3)
        frame.cluster.kmeans(k=2)
        alive = weakref.ref(frame)
        del frame
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("verb", ["kmeans", "report"])
def test_a_warning_points_at_the_callers_line(penguins, verb):
    with pytest.warns(pk.ClusterWarning, match="embedding") as caught:
        getattr(penguins.with_columns(e=pl.lit([0.5, 1.0])).cluster, verb)(k=2)
    assert [warning.filename for warning in caught] == [__file__]
