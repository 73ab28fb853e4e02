import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from samples import BILL, blobs, column, labels_of, shuffled, table
from sklearn.metrics import calinski_harabasz_score, davies_bouldin_score

import polars_kmeans as pk
from polars_kmeans._choose_k import stability
from polars_kmeans._choose_k.gap import Gap, dispersions
from polars_kmeans._data.blocks import Block


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize(("name", "tolerance"), [("penguins", 0.01), ("iris", 0.03)])
def test_equals_r(request, r_results, name, tolerance, power):
    frame, expected = request.getfixturevalue(name), r_results[name]
    found = frame.cluster.choose_k(
        expected["columns"], scale="zscore", n_refs=1000, gap_power=power
    ).table
    for score in ("silhouette", "calinski_harabasz"):
        assert found[score].to_list() == pytest.approx(expected[score], abs=1e-6)
    assert found["gap"].to_list() == pytest.approx(
        expected[f"gap_power_{power}"]["gap"], abs=tolerance
    )
    assert found["gap_se"].to_list() == pytest.approx(
        expected[f"gap_power_{power}"]["se"], rel=0.15
    )


def test_penguins(penguins):
    choice = penguins.lazy().cluster.choose_k(BILL, scale="zscore")
    assert (choice.k, choice.picks["gap"], choice.picks["silhouette"]) == (3, 3, 3)
    assert choice.model(5).wcss == choice.table["wcss"][4]
    assert not choice.sample_sizes
    auto = penguins.lazy().cluster.kmeans(BILL, k="auto", scale="zscore").collect()
    assert auto.equals(penguins.cluster.predict(choice.model()))
    assert auto.equals(penguins.cluster.kmeans(BILL, k=3, scale="zscore"))


def test_a_large_table_declares_its_samples():
    values = blobs(30_000, 3, 4, apart=10)
    choice = table(values).cluster.choose_k(k_max=6, n_refs=10, scale="none")
    assert (choice.k, choice.sample_sizes) == (4, {"silhouette": 10_000, "gap": 2000})
    assert "silhouette on 10,000" in repr(choice)
    labels, row = (
        labels_of(table(values).cluster.predict(choice.model())),
        choice.table.row(3, named=True),
    )
    assert row["davies_bouldin"] == pytest.approx(davies_bouldin_score(values, labels))
    assert row["calinski_harabasz"] == pytest.approx(calinski_harabasz_score(values, labels))


@pytest.mark.parametrize("n", [200, 12_000])
def test_a_row_depends_on_neither_k_max_nor_order(n):
    frame = table(blobs(n, 2, 3))
    short = frame.cluster.choose_k(k_max=4, n_refs=5, scale="zscore").table
    long = shuffled(frame)[0].cluster.choose_k(k_max=18, n_refs=5, scale="zscore").table
    assert_frame_equal(long.head(4), short)


def test_wcss_never_rises_even_with_poor_fits():
    options = {"algorithm": "lloyd", "init": "random", "n_init": 1, "scale": "none"}
    choice = table(blobs(300, 2, 15, apart=30)).cluster.choose_k(
        k_max=25, methods=["elbow"], **options
    )
    assert choice.table["wcss"].diff().max() < 0
    assert choice.table["gap"].null_count() == 25
    assert [*choice.picks] == ["elbow"]


@pytest.mark.parametrize(("power", "expected"), [(1, [5.5, 1]), (2, [52, 2])])
def test_dispersions_by_hand(power, expected):
    block = Block.of(np.array([[0.0], [2], [10], [12]]), np.ones(4))
    assert (
        dispersions(block, [np.array([[6.0]]), np.array([[1.0], [11]])], power).tolist() == expected
    )


def test_the_gap_takes_the_mean_of_the_logs():
    assert Gap.of(np.array([1.0]), np.array([[1.0], [100]])).gap[0] == pytest.approx(
        2.303, abs=1e-3
    )


@pytest.mark.parametrize(
    ("rule", "k"),
    [
        ("Tibs2001SEmax", 2),
        ("firstSEmax", 3),
        ("firstmax", 4),
        ("globalSEmax", 6),
        ("globalmax", 7),
    ],
)
def test_the_rules_of_r(rule, k):
    assert (
        Gap(np.array([0.20, 0.48, 0.55, 0.62, 0.58, 0.84, 0.90]), np.full(7, 0.1)).pick(rule) == k
    )


STRUCTURELESS = {
    "uniform": lambda rng, d: rng.random((400, d)),
    "normal": lambda rng, d: rng.normal(size=(400, d)),
    "ratings": lambda rng, d: rng.integers(1, 6, (400, d)),
    "flags": lambda rng, d: rng.random((400, d)) < 0.3,
    "counts": lambda rng, d: rng.poisson(2, (400, d)),
    "words": lambda rng, d: rng.choice(["a", "b", "c"], (400, d)),
}


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("kind", STRUCTURELESS)
def test_no_structure_gives_one(kind, d):
    frame = table(STRUCTURELESS[kind](np.random.default_rng(d), d))
    assert frame.cluster.choose_k(pl.all(), scale="none").k == 1


def test_groups_among_discrete_values_are_found():
    assert column(*[0, 1, 2, 10, 11, 12] * 30).cluster.choose_k().k == 2
    rng = np.random.default_rng(0)
    flags = (rng.random((300, 9)) < 0.08) ^ np.eye(3, dtype=bool).repeat(3, axis=1)[
        np.arange(300) % 3
    ]
    assert table(flags).cluster.choose_k(pl.all()).k == 3


def test_the_range_is_trimmed():
    choice = column(4, 4, 4, 9, 9, 9).cluster.choose_k()
    assert choice.table["k"].to_list() == [1, 2]
    assert choice.table["gap"][1] is None
    assert "2 distinct rows" in choice.reason


def test_a_short_range_is_called_short():
    values = np.arange(8).repeat(40)[:, None] * [30.0, 0] + blobs(320, 2, 1)
    assert "k_max" in table(values).cluster.choose_k(k_max=8, scale="none").reason


@pytest.mark.parametrize("frame", [column(1), column(2, 2, 2)])
def test_one_distinct_row(frame):
    with pytest.raises(pk.ClusterError, match="at least 2 distinct"):
        frame.cluster.choose_k()


@pytest.mark.parametrize(
    "options",
    [
        {"k_max": 1},
        {"methods": ["aic"]},
        {"methods": []},
        {"n_refs": 1},
        {"gap_rule": "x"},
        {"gap_power": 3},
        {"gap_reference": "x"},
        {"init": column(1)},
    ],
)
def test_bad_options(options):
    with pytest.raises(pk.ClusterError, match=f"`{next(iter(options))}`"):
        column(1, 2, 3).cluster.choose_k(**options)


@pytest.mark.parametrize("name", ["penguins", "iris"])
def test_stability_equals_clusterboot(request, r_results, name):
    frame, expected = request.getfixturevalue(name), r_results[name]
    found = frame.cluster.stability(expected["columns"], k=3, scale="zscore", n_resamples=500)
    assert found.columns == ["cluster", "jaccard"]
    assert found["jaccard"].to_list() == pytest.approx(
        expected["k3"]["bootstrap_jaccard"], abs=0.03
    )


def test_sensitivity_equals_separate_fits(penguins):
    from sklearn.metrics import adjusted_rand_score

    def labels(**options):
        return penguins.cluster.kmeans(BILL, **{"k": 3, "scale": "zscore", **options})[
            "cluster"
        ].drop_nulls()

    found = penguins.cluster.sensitivity(BILL, k=3, scale="zscore")
    assert "correlation" not in found["setting"]
    for change, setting, k, agreement in found.rows():
        other = labels(k=k) if change == "k" else labels(**{change: setting})
        assert agreement == pytest.approx(adjusted_rand_score(labels(), other))


def test_a_long_cluster_is_not_split():
    noise = blobs(900, 2, 1, apart=0) * np.array([[1, 1], [1, 1], [2.5, 1]]).repeat(300, axis=0)
    values = np.array([[0, 0], [60, 0], [30, 50]]).repeat(300, axis=0) + noise
    choice = table(values).cluster.choose_k()
    assert choice.picks["gap"] > choice.k == 3


def test_copies_of_a_few_points_are_clusters():
    choice = table(np.array([[0, 0], [100, 100], [200, 0]]).repeat(50, axis=0)).cluster.choose_k(
        scale="none"
    )
    assert (choice.k, choice.table["gap"][2]) == (3, None)
    assert (
        table(np.array([[*"aaa"], [*"bbb"]]).repeat(50, axis=0)).cluster.choose_k(pl.all()).k == 2
    )


def test_small_integer_types_do_not_overflow():
    frame, options = table(blobs(400, 2, 3)), {"k_max": 4, "n_refs": 100, "n_init": 2, "seed": 1}
    narrow = {name: np.int8(value) for name, value in options.items()}
    assert_frame_equal(
        *(frame.cluster.choose_k(scale="none", **o).table for o in (narrow, options))
    )


def test_on_long_tails_the_answer_does_not_follow_k_max():
    values = np.random.default_rng(0).lognormal(size=(1500, 12)) * np.random.default_rng(
        1
    ).lognormal(sigma=0.3, size=(1500, 1))
    choices = [table(values).cluster.choose_k(scale="zscore", k_max=most) for most in (12, 16)]
    assert [
        choice.picks["gap"] >= most - 1 for choice, most in zip(choices, (12, 16), strict=True)
    ] == [True, True]
    assert choices[0].k == choices[1].k == 1


def test_each_pick_is_read_from_its_own_curve(iris):
    choice = iris.cluster.choose_k(scale="zscore", gap_rule="Tibs2001SEmax")
    curves = choice.table
    assert choice.picks["gap"] == 3 != curves["gap"].arg_max() + 1
    assert choice.picks["silhouette"] == curves["silhouette"].arg_max() + 1 == 2
    assert choice.picks["calinski_harabasz"] == curves["calinski_harabasz"].arg_max() + 1
    assert choice.picks["davies_bouldin"] == curves["davies_bouldin"].arg_min() + 1


def test_the_gap_does_not_depend_on_the_origin():
    values = blobs(200, 3, 3)
    here, there = (
        table(values + shift).cluster.choose_k(scale="none") for shift in (0, [90, 0, 40])
    )
    assert there.table["gap"].to_list() == pytest.approx(here.table["gap"].to_list(), abs=0.02)


@pytest.mark.parametrize("copies", [[3], [2, 4, 10]])
def test_a_weight_counts_as_copies(copies):
    plain = table(blobs(60, 2, 3))
    frame = plain.with_columns(w=np.resize(copies, 60))
    options = {"scale": "none", "methods": ["silhouette", "calinski_harabasz"]}
    choice = frame.cluster.choose_k(weights="w", **options)
    repeated = plain[np.arange(60).repeat(frame["w"])]
    assert_frame_equal(choice.table, repeated.cluster.choose_k(**options).table)
    model = choice.model(3)
    widths = frame.cluster.predict(model).cluster.silhouette(model=model, weights="w")["silhouette"]
    assert choice.table["silhouette"][2] == pytest.approx(np.average(widths, weights=frame["w"]))


def test_resamples_in_several_batches_are_as_many_as_asked(monkeypatch):
    frame, options = table(blobs(100, 2, 1)), {"k": 4, "n_resamples": 5}
    drawn, resample = [], stability._resample
    monkeypatch.setattr("polars_kmeans._choose_k.samples._VALUES_AT_ONCE", 1)
    monkeypatch.setattr(stability, "_resample", lambda *given: drawn.append(1) or resample(*given))
    frame.cluster.stability(**options)
    assert len(drawn) == 5


def test_sensitivity_tries_the_other_metrics_and_declares_only_a_real_sample(monkeypatch):
    monkeypatch.setattr(stability, "SENSITIVITY_ROWS", 100)
    whole, sampled = (table(blobs(n, 3, 3)).cluster.sensitivity(k=3) for n in (100, 150))
    metrics = set(whole.filter(change="metric")["setting"])
    assert "cosine" in metrics
    assert "euclidean" not in metrics
    assert "sample_size" not in whole.columns
    assert sampled["sample_size"][0] == pytest.approx(100, abs=3)


def test_the_flows_are_those_between_the_models():
    frame = table(blobs(300, 2, 4))
    choice = frame.cluster.choose_k(k_max=5, methods="elbow")
    labels = [frame.cluster.predict(choice.model(k))["cluster"] for k in (3, 4)]
    expected = pl.DataFrame({"before": labels[0], "after": labels[1]})
    found = choice._stages.flows().filter(step=2).drop("step")
    assert sorted(found.rows()) == sorted(expected.group_by("before", "after").len().rows())
    assert "k = 5" in choice.plot("flows").to_json()
