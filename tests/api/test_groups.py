import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from samples import blobs, column, labels_of, peak_bytes, table

import polars_kmeans as pk
from polars_kmeans._data import groups


def test_a_small_group_gets_one_warning(run):
    frame = pl.DataFrame({"g": [*"ABCABABABD"], "x": [0, 100, 5, 1, 101, 10, 110, 11, 111, None]})
    with pytest.warns(pk.ClusterWarning, match="for each: 'C'.*null labels: 'D'") as caught:
        labelled = run(frame, "kmeans", k=2, by="g")
    assert len(caught) == 1
    assert labels_of(labelled) == [0, 0, 0, 0, 0, 1, 1, 1, 1, None]


@pytest.mark.parametrize(
    "options",
    [
        {"k": 6, "scale": "zscore"},
        {"k": 3, "scale": "robust", "weights": "w"},
        {"k": 3, "metric": "cosine", "scale": "none"},
        {"k": 4, "algorithm": "lloyd", "n_init": 1, "scale": "none"},
        {"init": table(np.eye(3)), "scale": "minmax"},
    ],
)
def test_groups_are_fitted_as_if_alone(options):
    rng = np.random.default_rng(0)
    keys = rng.permutation(np.arange(4).repeat([20, 150, 700, 6000]))
    frame = table(rng.random((len(keys), 3))).with_columns(g=keys, w=rng.integers(1, 4, len(keys)))
    frame = frame.with_columns(
        pl.col("g").replace(1, None), pl.when(pl.col("x1") < 0.98).then("x0")
    )
    labelled = frame.lazy().cluster.kmeans("^x.$", by="g", distance=True, **options).collect()
    for part in labelled.partition_by("g"):
        assert_frame_equal(part.cluster.kmeans("^x.$", distance=True, **options), part)
    over = frame.select(pl.col("^x.$").cluster.kmeans(**options).over("g"))
    assert labels_of(over) == labels_of(labelled)


def test_each_group_chooses_its_k():
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.normal(size=60) + np.arange(60) % k * 30 for k in (2, 3)])
    labelled = column(*values).with_columns(g=np.arange(120) // 60).cluster.kmeans(k="auto", by="g")
    assert [part["cluster"].n_unique() for part in labelled.partition_by("g")] == [2, 3]


def test_over_treats_a_small_group_as_by_does():
    frame = pl.DataFrame({"g": [*"AAB"], "x": [0, 1, 2]})
    with pytest.warns(pk.ClusterWarning, match="1 of 2 groups have fewer than k=2"):
        assert labels_of(frame.select(pl.col("x").cluster.kmeans(k=2).over("g"))) == [0, 1, 0]


@pytest.mark.parametrize("lacking", ["x2", "kind"])
@pytest.mark.parametrize(
    "options",
    [{}, {"balanced": True}, {"outliers": 0.05}, {"metric": "mahalanobis"}, {"k": "auto"}],
    ids=str,
)
def test_a_group_that_lacks_a_column_is_fitted_on_the_others(options, lacking):
    sides = np.arange(120) % 2
    values = np.random.default_rng(0).normal(size=(120, 3)) + 20 * sides[:, None]
    frame = table(values).with_columns(kind=np.where(sides, "a", "b"), g=np.arange(120) // 60)
    frame = frame.with_columns(pl.when(pl.col("g") == 1).then(lacking))
    options = {"k": 2, "by": "g", **options}
    labelled = frame.cluster.kmeans("^x.$", "kind", **options)
    for labels in labelled["cluster"].to_numpy().reshape(2, 60):
        assert labels.tolist() in (sides[:60].tolist(), (1 - sides[:60]).tolist())
    assert frame.cluster.predict(frame.cluster.fit("^x.$", "kind", **options)).equals(labelled)


def test_batches_of_groups_on_other_threads_do_not_stall_a_query():
    frame = table(np.random.default_rng(0).normal(size=(24_000, 60)))
    frame = frame.with_columns(g=np.arange(24_000) // 8)
    labelled = frame.lazy().cluster.kmeans(k=2, by="g", effort="quick").collect()
    assert_frame_equal(frame.tail(8).cluster.kmeans("^x.*$", k=2, effort="quick"), labelled.tail(8))


def test_no_rows(run):
    with pytest.raises(pk.ClusterError, match="no rows"):
        run(pl.DataFrame({"g": ["A"], "x": [0]}).clear(), "kmeans", k=2, by="g")


@pytest.mark.parametrize("verb", ["scale", "silhouette", "profile"])
def test_keys_are_names_in_every_verb(verb):
    frame = column(0, 1).with_columns(cluster=0, g=1)
    with pytest.raises(pk.ClusterError, match="`by` takes a column's name"):
        getattr(frame.cluster, verb)("x", by=pl.col("g"))


def test_a_group_without_values_scales_to_nulls():
    frame = pl.DataFrame({"x": [1.0, 2, None, None], "g": [0, 0, 1, 1]})
    assert_frame_equal(
        frame.with_columns(pl.col("x").cluster.scale().over("g")), frame.cluster.scale(by="g")
    )


def test_under_correlation_a_group_has_only_its_own_levels():
    rng = np.random.default_rng(0)
    frame = table(rng.normal(size=(300, 2))).with_columns(g=np.arange(300) % 2)
    kinds = np.where(frame["g"], rng.choice([*"ab"], 300), rng.choice([*"cdefghij"], 300))
    options = {"k": 4, "metric": "correlation", "scale": "none", "distance": True}
    labelled = frame.with_columns(kind=kinds).cluster.kmeans("^x.$", "kind", by="g", **options)
    for part in labelled.partition_by("g"):
        assert_frame_equal(part.cluster.kmeans("^x.$", "kind", **options), part)


def test_a_group_without_values_gets_no_labels_when_k_is_chosen():
    values = np.random.default_rng(0).normal(size=60) + np.arange(60) % 2 * 30
    frame = column(*values, None, None).with_columns(g=np.arange(62) // 60)
    with pytest.warns(pk.ClusterWarning, match="1 of 2 groups"):
        labels = labels_of(frame.cluster.kmeans(k="auto", by="g"))
    assert labels == [*labels_of(column(*values).cluster.kmeans(k="auto")), None, None]


def test_a_group_is_numbered_by_the_sizes_of_its_labels():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"a": rng.integers(4, size=600) * 1e13, "b": rng.normal(0, 10, 600)})
    labels = frame.with_columns(g=0).cluster.kmeans(k=12, by="g", scale="none")["cluster"]
    assert np.bincount(labels).tolist() == sorted(np.bincount(labels), reverse=True)


def test_many_groups_take_several_blocks_and_stay_in_place(monkeypatch):
    frame = table(np.random.default_rng(0).random((900, 2))).with_columns(g=np.arange(900) % 45)
    expected = frame.cluster.kmeans(k=2, by="g", scale="zscore", distance=True)
    scaled = frame.cluster.scale(by="g")
    monkeypatch.setattr(groups, "MOST_VALUES", 300)
    assert_frame_equal(frame.cluster.kmeans(k=2, by="g", scale="zscore", distance=True), expected)
    assert_frame_equal(frame.cluster.scale(by="g"), scaled)


@pytest.mark.filterwarnings("ignore:100,000 of 100,000 groups")
@pytest.mark.parametrize("verb", [{"k": 1}, {}])
def test_one_row_groups_need_little_memory(verb):
    frame = table(np.random.default_rng(0).random((100_000, 20))).with_row_index("g")
    call = frame.cluster.kmeans if verb else frame.cluster.scale
    assert peak_bytes(lambda: call(by="g", **verb)) < 7 * frame.estimated_size()


@pytest.mark.parametrize(("count", "ending"), [(5, "and 4.$"), (6, "4 and 1 more")])
def test_the_warning_names_five_groups(count, ending):
    with pytest.warns(pk.ClusterWarning, match=ending):
        pl.DataFrame({"g": range(count), "x": 1.0}).cluster.kmeans("x", k=2, by="g")


@pytest.mark.parametrize("n", [500, 20_000])
def test_a_group_that_did_not_converge_warns(n):
    frame = table(np.random.default_rng(0).random((n, 2))).with_columns(g=0)
    with pytest.warns(pk.ClusterWarning, match="did not converge"):
        frame.cluster.kmeans(k=8, by="g", algorithm="lloyd", max_iter=2)


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"weights": "w"}])
def test_groups_choose_the_k_and_the_clusters_that_they_would_alone(options):
    rng, parts = np.random.default_rng(0), []
    for g, n in enumerate([1, 3, 40, 90, 150, 150, 400, 5000]):
        values = blobs(n, 3, 1 + g % 5, apart=20, seed=g) * [1, 10, 100]
        values[rng.random(values.shape) < 0.03 * (g % 2)] = np.nan
        parts.append(table(values).with_columns(g=g, w=1 + rng.integers(3, size=n)))
    alone = [labels_of(part.cluster.kmeans("^x.$", k="auto", **options)) for part in parts]
    together = pl.concat(parts).cluster.kmeans("^x.$", k="auto", by="g", **options)
    assert [*map(labels_of, together.partition_by("g"))] == alone
    assert len({len({*labels}) for labels in alone}) > 3


def test_a_group_that_cannot_reach_k_min_is_named():
    frame = column(*range(12)).with_columns(g=pl.Series([*"aaaaaaaaaabb"]))
    with pytest.raises(pk.ClusterError, match="In the group 'b': Choosing k needs at least 3"):
        frame.cluster.kmeans("x", k="auto", k_min=3, by="g")
