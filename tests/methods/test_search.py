"""The search, against known optima."""

import itertools

import numpy as np
import polars as pl
import pytest
from samples import blobs, centers_of, column, labels_of, squared_distances, table

from polars_kmeans._data.blocks import Block
from polars_kmeans._data.passes import in_blocks
from polars_kmeans._methods import coreset
from polars_kmeans._methods.assign import Centers
from polars_kmeans._methods.solution import Settings
from polars_kmeans._methods.solver import METHODS


@pytest.mark.parametrize(("algorithm", "wcss"), [("lloyd", 8), ("hartigan", 4.5), ("auto", 4.5)])
def test_single_row_moves_go_beyond_lloyd(algorithm, wcss):
    assert column(0, 4, 7).cluster.fit(init=column(2, 7), algorithm=algorithm).wcss == wcss


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["penguins", "iris"])
def test_reaches_the_best_of_3000_starts_in_r(request, r_results, name, seed):
    frame, expected = request.getfixturevalue(name), r_results[name]
    found = [
        frame.cluster.fit(expected["columns"], k=k, scale="zscore", seed=seed).wcss
        for k in range(1, 11)
    ]
    assert found == pytest.approx(expected["wcss"], rel=1e-8)


def test_equals_brute_force():
    for seed in range(10):
        values = np.random.default_rng(seed).normal(size=(8, 2))
        members = np.eye(3)[np.array([*itertools.product(range(3), repeat=8)])]
        sums, sizes = members.swapaxes(1, 2) @ values, np.maximum(members.sum(axis=1), 1)
        least = (values**2).sum() - ((sums**2).sum(axis=2) / sizes).sum(axis=1).max()
        assert table(values).cluster.fit(k=3, scale="none").wcss == pytest.approx(least)


def test_finds_every_cluster_of_a_grid():
    truth = np.array([*itertools.product(range(8), repeat=2)]) * 7.0
    values = truth.repeat(40, axis=0) + np.random.default_rng(0).normal(size=(2560, 2))
    centers = centers_of(table(values).cluster.fit(k=64))
    assert squared_distances(truth, centers).min(axis=1).max() < 1


@pytest.mark.parametrize("init", ["k-means++", "random", "random-partition"])
@pytest.mark.parametrize("algorithm", ["lloyd", "hartigan"])
def test_more_starts_are_never_worse(algorithm, init):
    frame = table(blobs(400, 2, 12))
    options = {"k": 12, "algorithm": algorithm, "init": init, "scale": "none"}
    wcss = [frame.cluster.fit(n_init=n, **options).wcss for n in (1, 2, 5, 40)]
    assert (np.diff(wcss) < 1e-9).all()
    assert wcss[-1] < wcss[0]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_hartigan_leaves_no_move_that_gains(metric):
    values = blobs(70, 3, 1)
    options = {"k": 9, "algorithm": "hartigan", "init": "random", "n_init": 1, "metric": metric}
    labels = np.array(labels_of(table(values).cluster.kmeans(**options)))
    if metric == "cosine":
        values /= np.linalg.norm(values, axis=1, keepdims=True)

    def merit(labels):
        members = np.eye(9)[labels]
        lengths = np.linalg.norm(members.T @ values, axis=1)
        return (
            lengths if metric == "cosine" else lengths**2 / np.maximum(members.sum(axis=0), 1)
        ).sum()

    for row, cluster in itertools.product(range(70), range(9)):
        assert merit(np.where(np.arange(70) == row, cluster, labels)) <= merit(labels) + 1e-9


@pytest.mark.parametrize("apart", [30, 100_000])
def test_a_small_far_group_survives_the_sample(apart):
    values = np.random.default_rng(0).normal(size=(600_000, 2))
    values[:, 0] += np.arange(600_000) % 3 * apart
    values[:20, 1] += 400
    values[:20, 0] = values[20:40, 1]
    model = table(values).cluster.fit(k=4, scale="none")
    assert model.clusters["size"][-1] == 20
    assert model.sample_size < 10_000


@pytest.mark.parametrize("by_int8", [False, True])
def test_a_row_is_drawn_with_the_chance_that_its_nearest_centre_gives(monkeypatch, by_int8):
    monkeypatch.setattr(coreset, "int8_pays", lambda k, width: by_int8)
    values = blobs(100_000, 3, 5)
    centers, copies, typical = values[:7].copy(), 0.01, 2.0
    odds = coreset.Chances(np.full(8, copies), typical, Centers(centers))
    (drawn,) = coreset._draw(np.uint64(1), odds, Block.of(values, np.ones(len(values))))

    def chances(rows):
        return np.minimum(copies * (typical + squared_distances(rows, centers).min(axis=1)), 1)

    np.testing.assert_allclose(drawn.weights, 1 / chances(drawn.values), rtol=1e-12)
    assert len(drawn.weights) == pytest.approx(chances(values).sum(), rel=0.04)


def test_the_sample_survives_heavy_duplicates():
    values = np.random.default_rng(0).normal(size=(200_000, 2))
    values[:120_000] = np.arange(120_000)[:, None] % 4 / 10
    for seed in range(5):
        drawn = coreset.draw(
            in_blocks(values, np.ones(200_000)),
            200_000,
            2000,
            5,
            Settings(METHODS["auto"], seed=seed),
        )
        weights = np.sort(drawn.points.weights)
        assert weights[-4:].tolist() == [30_000] * 4
        assert weights[:-4].sum() == pytest.approx(80_000, rel=0.15)
        assert len(drawn) == pytest.approx(2000, rel=0.25)


def test_duplicates_are_fitted_as_distinct_rows():
    frame = table(blobs(500, 2, 4))
    once, often = (pl.concat([frame] * n).cluster.fit(k=9, scale="none") for n in (1, 400))
    assert often.sample_size is None
    np.testing.assert_allclose(centers_of(often), centers_of(once))


def test_plain_clusters_are_found_in_few_rows_and_others_are_not():
    values = blobs(60_000, 4, 6, apart=2.5, seed=3)
    quick, long = (
        table(values).cluster.fit(k=6, scale="none", effort=effort)
        for effort in ("normal", "thorough")
    )
    assert quick.sample_size < long.sample_size
    assert quick.wcss == pytest.approx(long.wcss, rel=1e-6)
    noise = table(np.random.default_rng(0).random((60_000, 4)))
    assert noise.cluster.fit(k=6, scale="none").sample_size == long.sample_size


@pytest.mark.parametrize("k", [3, 7])
def test_the_first_rung_ends_the_same_on_every_path(fit, k):
    frame = table(blobs(40_000, 2, 3, apart=1.5, seed=1))
    model, expected = fit(frame, k=k, scale="none"), frame.cluster.fit(k=k, scale="none")
    assert model.sample_size == expected.sample_size == {3: 1024, 7: 4096}[k]
    np.testing.assert_allclose(centers_of(model), centers_of(expected), atol=1e-12)


@pytest.mark.parametrize(("n", "d", "k"), [(1500, 6, 30), (6000, 80, 60)])
def test_more_effort_finds_tighter_clusters(n, d, k):
    frame = table(blobs(n, d, 3 * k, apart=0.5))
    quick, normal, thorough = (
        sum(frame.cluster.fit(k=k, scale="none", effort=each, seed=seed).wcss for seed in range(3))
        for each in ("quick", "normal", "thorough")
    )
    assert quick > normal > thorough


@pytest.mark.parametrize("metric", ["euclidean", "haversine"])
def test_float32_places_within_100_metres_converge(metric):
    offsets = np.random.default_rng(0).random((5000, 2)) * [9e-4, 1.3e-3]
    places = pl.DataFrame((offsets + np.array([48.85, 2.35])).astype("f4"), ["lat", "lon"])
    single, double = (places.cast(t).cluster.fit(k=8, metric=metric) for t in (pl.Float32, float))
    assert single.converged
    assert single.wcss == pytest.approx(double.wcss, rel=0.03)


def test_near_duplicate_float32_embeddings_converge():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=16) + 1e-6 * rng.normal(size=(2000, 16))).astype("f4")
    assert pl.DataFrame({"e": values}).cluster.fit("e", k=8, metric="cosine").converged


def test_iterations_count_lloyds_steps_and_hartigans_sweeps():
    frame = column(0, 4, 7)
    counts = [frame.cluster.fit(init=column(2, 7), algorithm=a).n_iter for a in ("lloyd", "auto")]
    assert counts == [1, 4]  # two sweeps to move the 4 and settle, and one after relocation
