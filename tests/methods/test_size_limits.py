"""`min_size`, `max_size` and `balanced`."""

import numpy as np
import polars as pl
import pytest
from samples import (
    blobs,
    centers_of,
    cheapest_transport,
    column,
    labels_of,
    shuffled,
    squared_distances,
    table,
)

import polars_kmeans as pk

RAW = {"scale": "none", "outliers": "keep"}


def lopsided(n, d=2, seed=0):
    return np.random.default_rng(seed).lognormal(0, 0.7, (n, d))


def sizes_of(frame, weights=None):
    labelled = frame.drop_nulls("cluster")
    return np.bincount(labelled["cluster"], weights and labelled[weights])


def test_a_case_worked_by_hand(run):
    frame = column(0, 1, 2, 3, None, 10, 11)
    assert labels_of(run(frame, "kmeans", k=2, balanced=True)) == [0, 0, 0, 1, None, 1, 1]
    model = frame.cluster.fit(k=2, max_size=3, **RAW)
    assert (model.centers["x"].to_list(), model.wcss) == ([1, 8], 40)
    assert model.total_ss == pytest.approx(113.5)


def test_the_expression_takes_limits():
    frame = pl.DataFrame({"x": [0, 1, 2, 10] * 2, "g": [0] * 4 + [1] * 4})
    labels = pl.col("x").cluster.kmeans(k=2, balanced=True).over("g")
    assert labels_of(frame.select(labels)) == [0, 0, 1, 1] * 2


@pytest.mark.parametrize("seed", range(12))
def test_labels_are_a_linear_programmes_optimum_and_predict_repeats_them(seed):
    rng = np.random.default_rng(seed)
    n, k = int(rng.integers(30, 200)), int(rng.integers(2, 9))
    values, least, most = lopsided(n, 2, seed), n // k - seed % 3, -(-n // k) + seed % 4
    frame, options = table(values), {"k": k, "min_size": least, "max_size": most, **RAW}
    model, labels = frame.cluster.fit(**options), labels_of(frame.cluster.kmeans(**options))
    costs = squared_distances(values, centers_of(model))
    assert model.wcss == pytest.approx(cheapest_transport(costs, np.ones(n), least, most))
    assert model.wcss == pytest.approx(costs[np.arange(n), labels].sum())
    assert model.clusters["size"].to_list() == np.bincount(labels).tolist()
    assert least <= model.clusters["size"].min() <= model.clusters["size"].max() <= most
    assert labels_of(frame.cluster.predict(model)) == labels
    means = [values[np.equal(labels, c)].mean(axis=0) for c in range(k)]
    np.testing.assert_allclose(centers_of(model), means)


@pytest.mark.parametrize("seed", range(24))
def test_weight_limits_hold_with_room_and_otherwise_to_within_the_heaviest_row(seed):
    rng = np.random.default_rng(seed)
    n, k, room = int(rng.integers(60, 200)), int(rng.integers(2, 7)), seed % 2
    values = lopsided(n, 2, seed).round(9 if seed % 3 else 0)
    frame = table(values).with_columns(w=rng.uniform(0.1, 3, n) ** 2)
    mean, heaviest = frame["w"].sum() / k, frame["w"].max()
    limits = {"min_size": mean - heaviest, "max_size": mean + heaviest}
    options = {"k": k, "weights": "w", **(limits if room else {"balanced": True}), **RAW}
    labelled, model = frame.cluster.kmeans(**options), frame.cluster.fit(**options)
    assert np.abs(sizes_of(labelled, "w") - mean).max() <= heaviest
    np.testing.assert_allclose(model.clusters["size"], sizes_of(labelled, "w"))
    assert seed % 3 == 0 or labels_of(frame.cluster.predict(model)) == labels_of(labelled)


def test_equal_weights_are_as_good_as_none_and_a_weight_of_0_takes_no_room():
    frame = table(lopsided(100))
    expected = labels_of(frame.cluster.kmeans(k=7, max_size=15, **RAW))
    weighted = pl.concat([frame.with_columns(w=0.01), frame.with_columns(w=0.0)])
    labelled = weighted.cluster.kmeans(weights="w", max_size=0.15, **RAW)
    assert labels_of(labelled) == expected * 2


@pytest.mark.parametrize("seed", range(6))
def test_a_weighted_maximum_without_room_gets_more_clusters_or_an_error(seed):
    rng = np.random.default_rng(seed)
    places = table(rng.random((60, 2))).with_columns(w=rng.integers(20, 61, 60))
    fewest, options = -(-places["w"].sum() // 250), {"weights": "w", "max_size": 250}
    labelled = places.cluster.kmeans(**options)
    assert sizes_of(labelled, "w").max() <= 250
    assert len(sizes_of(labelled, "w")) <= fewest + 2  # one search in twenty needs the second
    assert places.cluster.predict(places.cluster.fit(**options)).equals(labelled)
    twice = pl.concat([places.with_columns(g=0), places.with_columns(g=1)])
    assert labels_of(twice.cluster.kmeans(by="g", **options)) == labels_of(labelled) * 2


def test_a_limit_that_whole_rows_cannot_meet_is_an_error():
    frame = pl.DataFrame({"x": [0, 1, 2], "w": [6, 6, 7]})
    with pytest.raises(pk.ClusterError, match=r"`max_size` is 10.*weighs 12"):
        frame.cluster.fit("x", k=2, weights="w", max_size=10)
    with pytest.raises(pk.ClusterError, match=r"`min_size` is 9.*weighs 7"):
        frame.cluster.fit("x", k=2, weights="w", min_size=9)
    assert frame.cluster.fit("x", weights="w", max_size=10).k == 3


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_wide_rows_get_the_best_assignment_to_centres_near_their_means(metric, dtype):
    values = np.vstack([blobs(1500, 64, 2, apart=1), blobs(700, 64, 3, apart=1, seed=1)])
    frame = pl.DataFrame({"e": values.astype(dtype)})
    options = {"k": 4, "balanced": True, "metric": metric, **RAW}
    model, labelled = frame.cluster.fit(**options), frame.cluster.kmeans(**options)
    assert sizes_of(labelled).tolist() == [550] * 4
    assert frame.cluster.predict(model).equals(labelled)
    if metric == "cosine":
        values /= np.linalg.norm(values, axis=1, keepdims=True)
    costs = squared_distances(values, model.centers["e"].to_numpy())
    assert model.wcss == pytest.approx(cheapest_transport(costs, np.ones(2200), 550, 550))
    assert model.wcss <= 1.01 * frame.cluster.fit(effort="thorough", **options).wcss


def test_a_row_heavier_than_a_fair_share_gets_a_cluster_to_itself():
    frame = pl.DataFrame({"x": range(7), "w": [100.0, 1, 1, 1, 1, 1, 1]})
    labelled = frame.cluster.kmeans(k=3, weights="w", balanced=True, **RAW)
    assert labels_of(labelled) == [0, 1, 1, 1, 2, 2, 2]


@pytest.mark.parametrize("seed", range(20))
def test_a_maximum_with_room_holds_beside_giant_rows_gaps_and_a_minimum(seed):
    rng = np.random.default_rng(seed)
    values, weights, k = lopsided(40, 2, seed), rng.lognormal(0, 4, 40), int(rng.integers(3, 20))
    values[::5, 0], most = np.nan, weights.sum() / k + weights.max()
    limits = {"min_size": weights.min(), "max_size": most}
    labelled = table(values).with_columns(w=weights).cluster.kmeans(k=k, weights="w", **limits)
    assert 0 < sizes_of(labelled, "w").min() <= sizes_of(labelled, "w").max() <= most


@pytest.mark.parametrize("seed", range(8))
def test_no_cluster_is_empty_among_equal_weighted_rows(seed):
    frame = pl.DataFrame({"x": 1, "w": np.random.default_rng(seed).lognormal(0, 2, 25)})
    most = frame["w"].sum() / 9 + frame["w"].max()
    sizes = sizes_of(frame.cluster.kmeans("x", k=9, weights="w", max_size=most, **RAW), "w")
    assert np.count_nonzero(sizes) == 9
    assert sizes.max() <= most


def test_equal_rows_are_shared_even_among_more_clusters_than_values():
    frame = column(*[0] * 90_000, *[10] * 30_000)
    model = frame.cluster.fit(k=4, balanced=True, **RAW)
    assert (sorted(model.centers["x"]), model.wcss) == ([0, 0, 0, 10], 0)
    assert sizes_of(frame.cluster.kmeans(k=4, balanced=True, **RAW)).tolist() == [30_000] * 4
    assert frame.cluster.fit(k=2, balanced=True, **RAW).wcss == 60_000 * 25


@pytest.mark.parametrize(("n", "digits"), [(500, 9), (500, 0), (40_000, 9), (40_000, 1)])
@pytest.mark.parametrize("weights", [None, "w"])
def test_row_order_does_not_matter(n, digits, weights):
    frame = table(lopsided(n).round(digits)).with_columns(w=pl.int_range(n) % 7 + 1)
    other, restore = shuffled(frame)
    options = {"k": 6, "balanced": True, "weights": weights}
    a, b = (each.cluster.fit("x0", "x1", **options) for each in (frame, other))
    assert a.clusters["size"].equals(b.clusters["size"])
    assert a.wcss == pytest.approx(b.wcss, rel=1e-12)
    if digits == 9:
        labels = other.cluster.kmeans("x0", "x1", **options)[restore]
        assert labels_of(labels) == labels_of(frame.cluster.predict(a))


def test_limits_that_do_not_bind_change_nothing():
    frame = table(blobs(600, 3, 5))
    assert frame.cluster.kmeans(k=5, min_size=2, max_size=500).equals(frame.cluster.kmeans(k=5))


def test_a_small_far_group_survives_a_maximum():
    values = np.vstack([lopsided(30_000), lopsided(5) + 1000])
    sizes = table(values).cluster.fit(k=5, max_size=9000, **RAW).clusters["size"]
    assert (sizes.min(), sizes.max()) == (5, 9000)


def test_balanced_iris_reaches_the_best_known_wcss():
    # 81.2778 is the result of Lin, He and Xiao's program (IJCAI 2019).
    iris = pl.read_csv("data/iris.csv")
    assert iris.cluster.fit(k=3, balanced=True, **RAW).wcss == pytest.approx(81.2778, abs=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "cosine"},
        {"metric": "correlation"},
        {"metric": "mahalanobis"},
        {"scale": "log"},
        {"outliers": 0.1},
        {"algorithm": "lloyd"},
        {"effort": "quick"},
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_limits_hold_with_other_options(options, dtype):
    frame, options = table(lopsided(300, 4).astype(dtype)), {"k": 5, "balanced": True, **options}
    labelled, model = frame.cluster.kmeans(**options), frame.cluster.fit(**options)
    assert sizes_of(labelled).tolist() == [60] * 5
    assert frame.cluster.predict(model).equals(labelled)


def test_territories_across_the_date_line():
    lon = [177.0, 178, 179, 179.5, -179.5, -179, -170, -169, -168]
    frame = pl.DataFrame({"lat": np.linspace(-17, -16, 9), "lon": lon})
    labels = labels_of(frame.cluster.kmeans(k=3, balanced=True))
    assert [len({*labels[i : i + 3]}) for i in (0, 3, 6)] == [1, 1, 1]


def test_wild_and_partial_rows_count_but_wild_ones_pull_no_centre():
    values = blobs(600, 4, 3, apart=6)
    values[:2, 0], values[2::5, 1], values[3, :3] = (1e5, -1e5), np.nan, np.nan
    frame = table(values)
    labelled = frame.cluster.kmeans(k=4, balanced=True)
    model = frame.cluster.fit(k=4, balanced=True)
    assert sizes_of(labelled).tolist() == [150, 150, 150, 149]
    assert (model.n_outliers, model.n_missing) == (2, 1)
    assert np.abs(centers_of(model)).max() < 30
    assert frame.cluster.predict(model).equals(labelled)


@pytest.mark.parametrize("options", [{"k": 3, "balanced": True}, {"max_size": 25}], ids=str)
def test_each_group_is_fitted_as_if_alone(options):
    frame = table(lopsided(200)).with_columns(g=(pl.int_range(200) % 7).clip(0, 2))
    labelled = frame.cluster.kmeans(by="g", **options)
    for group in labelled.partition_by("g"):
        assert labels_of(group.cluster.kmeans("x0", "x1", **options)) == labels_of(group)
    assert frame.cluster.predict(frame.cluster.fit(by="g", **options)).equals(labelled)


@pytest.mark.parametrize(
    ("most", "k"), [(10, 10), (11, 10), (12, 9), (12.9, 9), (100, 1), (1, 100)]
)
def test_a_maximum_alone_gives_the_fewest_clusters(most, k):
    model = table(lopsided(100)).cluster.fit(max_size=most)
    assert model.k == k
    assert model.clusters["size"].max() <= most


def test_an_automatic_k_is_the_closest_that_the_limits_allow():
    frame = table(blobs(600, 2, 4, apart=30))
    limits = [{"balanced": True}, {"max_size": 100}, {"min_size": 250}]
    assert [frame.cluster.fit(k="auto", **each).k for each in limits] == [4, 6, 2]


def test_a_group_that_cannot_meet_the_limits_is_named_and_keeps_its_k():
    frame = pl.DataFrame({"x": range(14), "g": ["small"] * 4 + ["large"] * 10})
    with pytest.raises(pk.ClusterError, match=r"large.*2 × 4 = 8"):
        frame.cluster.kmeans("x", k=2, by="g", max_size=4)


def test_copies_are_shared_within_groups_and_among_many_levels():
    frame = pl.DataFrame({"x": [1] * 6 + [2] * 6, "g": [0, 1] * 6})
    assert sizes_of(frame.cluster.kmeans("x", k=3, by="g", balanced=True)).tolist() == [4] * 3
    words = pl.DataFrame({"word": ["a"] * 900 + [f"w{i}" for i in range(300)]})
    assert sizes_of(words.cluster.kmeans("word", k=4, balanced=True)).tolist() == [300] * 4


def test_trimmed_rows_count_but_pull_no_centre():
    frame = column(0, 1, 2, 3, 4, 10, 11, 12, 13, 100)
    options = {"k": 2, "balanced": True, "outliers": 0.1, "scale": "none"}
    model = frame.cluster.fit(**options)
    assert model.centers["x"].to_list() == [2, 11.5]
    assert (model.clusters["size"].to_list(), model.n_outliers, model.wcss) == ([5, 5], 1, 15)
    flags = frame.cluster.kmeans(flag_outliers=True, **options)["cluster_outlier"]
    assert flags.arg_true().to_list() == [9]


def test_the_report_and_sensitivity_keep_to_the_limits():
    frame = table(lopsided(40_000))
    variants = frame.cluster.sensitivity(k=2, min_size=20_000, effort="quick")
    assert {"zscore", "minmax"} <= {*variants["setting"]}
    assert variants["adjusted_rand"].max() > 0.5
    report = frame.head(300).cluster.report(max_size=60)
    assert report.model.clusters["size"].to_list() == [60] * 5


def test_a_saved_model_keeps_its_prices_and_a_refit_its_territories(tmp_path):
    frame = table(lopsided(400))
    frame.cluster.fit(k=5, balanced=True).save(tmp_path / "model.json")
    model = pk.KMeansModel.load(tmp_path / "model.json")
    before = frame.cluster.predict(model)
    assert sizes_of(before).tolist() == [80] * 5
    after = frame[:380].cluster.kmeans(init=model, balanced=True)
    assert sizes_of(after).tolist() == [76] * 5
    assert (after["cluster"] == before["cluster"][:380]).mean() > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 3, "max_size": 3}, "3 × 3 = 9, and the data has 10 rows.*least 4.*least 4"),
        ({"k": 3, "min_size": 4}, "3 × 4 = 12, and the data has 10 rows.*at most 3"),
        ({"k": 3, "max_size": 15, "weights": "w"}, "3 × 15 = 45.*a weight of 55"),
        ({"k": 9, "max_size": 9, "weights": "w"}, "one row alone weighs 10"),
        ({"k": 11, "balanced": True}, "only 10 usable rows"),
    ],
)
def test_limits_that_cannot_be_met_show_the_arithmetic(options, message):
    frame = pl.DataFrame({"x": range(10), "w": range(1, 11)})
    with pytest.raises(pk.ClusterError, match=message):
        frame.cluster.fit("x", **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 2, "min_size": 5, "max_size": 4}, "`min_size` is 5.*`max_size`"),
        ({"k": 2, "max_size": 0}, "`max_size` is 0"),
        ({"k": 2, "max_size": float("nan")}, "`max_size` is nan"),
        ({"k": 2, "min_size": "3"}, "`min_size` is '3'"),
        ({"k": 2, "max_size": True}, "`max_size` is True"),
        ({"k": 2, "balanced": 3}, "`balanced` is 3"),
        ({"k": 2, "balanced": True, "algorithm": "hartigan"}, "hartigan"),
        ({"k": 10**6, "balanced": True}, "up to 5,000"),
        ({"balanced": True}, "`k` is None"),
    ],
)
def test_bad_limits_are_refused_at_the_call(options, message):
    with pytest.raises(pk.ClusterError, match=message):
        column(1, 2, 3).lazy().cluster.kmeans(**options)


@pytest.mark.parametrize("verb", ["choose_k", "stability"])
def test_verbs_that_look_for_natural_groups_take_no_limits(verb):
    with pytest.raises(pk.ClusterError, match="`max_size` does not work with `choose_k`"):
        getattr(column(1, 2, 3).cluster, verb)(max_size=2)


def test_limits_need_all_rows_in_memory():
    with pytest.raises(pk.ClusterError, match="in memory"):
        column(1, 2, 3).lazy().cluster.fit(k=2, balanced=True, streaming=True)
