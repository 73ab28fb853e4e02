import numpy as np
import polars as pl
import pytest
from samples import blobs, column, labels_of, shuffled, table
from sklearn.metrics import adjusted_rand_score, silhouette_score

import polars_kmeans as pk
from polars_kmeans._choose_k import recommendation

CORNERS = np.array([[0, 0], [8, 0], [4, 7]])


def around(centers, sizes, seed=0):
    points = np.repeat(centers, sizes, axis=0)
    return table(points + np.random.default_rng(seed).normal(size=points.shape))


def recommended(frame, *columns, **options):
    choice = frame.cluster.choose_k(*columns, methods="elbow", **options)
    return choice.k, choice.best_split, choice.evidence


@pytest.mark.parametrize(("factor", "evidence"), [(1, "strong"), (0.42, "weak")])
def test_evidence_follows_the_separation(factor, evidence):
    assert recommended(around(CORNERS * factor, 400)) == (3, 3, evidence)


def test_one_group_still_has_a_best_split():
    choice = table(blobs(500, 3, 1)).cluster.choose_k()
    assert (choice.k, choice.evidence) == (1, "none")
    assert choice.best_split >= 2
    assert "no natural groups" in choice.reason
    assert f"k={choice.best_split}" in choice.reason


def test_small_far_groups_count():
    assert recommended(around([[0, 0], [12, 0], [0, 14]], [5000, 100, 20])) == (3, 3, "strong")


@pytest.mark.parametrize("copies", [2, 10])
@pytest.mark.parametrize("n", [30, 200, 3000])
def test_copies_of_a_table_add_no_evidence(n, copies):
    frame = table(np.random.default_rng(n).random((n, 3)))
    assert recommended(pl.concat([frame] * copies)) == recommended(frame)
    assert recommended(frame)[0] == 1


@pytest.mark.parametrize("seed", range(3))
def test_skewed_noise_has_no_groups(seed):
    assert recommended(table(np.random.default_rng(seed).lognormal(size=(800, 4))))[0] == 1


def test_neither_order_seed_nor_criteria_change_the_answer():
    frame = table(blobs(700, 4, 5, apart=1.2))
    choice = shuffled(frame)[0].cluster.choose_k(seed=5, n_refs=5)
    assert (choice.k, choice.best_split, choice.evidence) == recommended(frame)
    assert frame.cluster.fit(k="auto").k == choice.k


def test_the_result_records_how_the_gap_was_read():
    choice = around(CORNERS, 30).cluster.choose_k(gap_rule="firstmax", gap_power=1, n_refs=5)
    assert (choice.gap_rule, choice.gap_power) == ("firstmax", 1)


@pytest.mark.parametrize("name", ["penguins", "iris"])
@pytest.mark.parametrize("scale", ["auto", "zscore"])
def test_the_classic_tables_as_they_come(request, name, scale):
    frame = request.getfixturevalue(name)
    tries = [*({"seed": seed} for seed in range(4)), {"k_max": 20}]
    (k,) = {frame.cluster.fit(k="auto", scale=scale, **options).k for options in tries}
    assert k in (2, 3)


def test_skewed_segments_are_found():
    logs = np.repeat([(5.3, 0.4, 4.5), (3.8, 1.7, 6.2), (2.2, 3.2, 8.2)], [1200, 600, 200], axis=0)
    values = np.exp(np.random.default_rng(0).normal(logs, [0.35, 0.45, 0.55]))
    values[:, :2] = np.ceil(values[:, :2])
    assert recommended(table(values)) == (3, 3, "strong")


@pytest.mark.parametrize("n_levels", [2, 4])
def test_an_unrelated_category_adds_no_clusters(n_levels):
    region = np.random.default_rng(1).choice([*"NESW"][:n_levels], 600)
    frame = around(CORNERS, 200).with_columns(region=region)
    assert recommended(frame, pl.all())[0] == recommended(frame.to_dummies("region"))[0] == 3


def test_typos_and_trimmed_rows_are_no_clusters():
    frame, strays = around(CORNERS, 200), np.random.default_rng(1).uniform(-60, 60, (20, 2))
    assert recommended(frame.vstack(table(np.array([[900.0, 3], [2, 700]]))))[0] == 3
    assert recommended(frame.vstack(table(strays)), outliers=0.05)[0] == 3


def test_a_rare_group_counts_but_a_stray_row_does_not():
    assert recommended(around([[0, 0], [9, 0]], [1940, 60]))[0] == 2
    frame = around([*CORNERS, [80, 80]], [200, 200, 200, 1])
    assert recommended(frame, scale="none", outliers="keep")[1] > 2


@pytest.mark.parametrize(
    ("peaks", "spread", "k"), [([0], 99, 1), ([23], 3, 1), ([0, 12], 1, 2), ([0, 8, 16], 1, 3)]
)
def test_a_clock_has_as_many_clusters_as_peaks(peaks, spread, k):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"hour": rng.normal(rng.choice(peaks, 600), spread) % 24})
    assert recommended(frame, cyclic={"hour": 24})[0] == k
    others = frame.with_columns(day=rng.integers(7, size=600), noise=rng.normal(size=600))
    options = {"cyclic": {"day": 7, "hour": 24}, "importance": {"day": 0.2, "noise": 0.2}}
    assert recommended(others, pl.all(), **options)[0] == k


@pytest.mark.parametrize(("apart", "k"), [(0, 1), (3, 3)])
def test_missing_cells_neither_make_clusters_nor_hide_them(fit, apart, k):
    values = blobs(600, 8, 3, apart)
    values[np.random.default_rng(1).random(values.shape) < 0.2] = np.nan
    assert fit(table(values), k="auto", k_min=1).k == k


def test_dozens_of_overlapping_clusters_are_worth_their_cost():
    grid = 5 * np.array([*np.ndindex(6, 6)])
    assert recommended(around(grid, 40), k_max=45)[0] == 36


def test_a_small_table_is_not_cut_into_scraps():
    assert recommended(table(blobs(30, 4, 1)), k_max=20)[1] <= 6
    assert recommended(column(0, 1, 2, 10, 11, 12, 30, 31, 32))[0] == 3


def test_the_answer_keeps_to_the_range():
    frame = around(CORNERS, 50)
    choice = frame.cluster.choose_k(k_min=4, k_max=6, n_refs=5)
    assert choice.table["k"].to_list() == [4, 5, 6]
    assert {choice.k, *choice.picks.values()} <= {4, 5, 6}
    assert choice.model().k == frame.cluster.fit(k="auto", k_min=4, k_max=6).k == choice.k
    assert frame.cluster.kmeans(k="auto", k_max=2)["cluster"].max() == 1
    k, best_split, evidence = recommended(table(blobs(300, 2, 1)), k_min=2)
    assert (k, evidence) == (best_split, "none")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"k_min": 0}, "`k_min`"), ({"k_min": 11}, "Raise `k_max`"), ({"k_min": 7}, "Lower `k_min`")],
)
def test_a_range_that_cannot_be_met(options, message):
    with pytest.raises(pk.ClusterError, match=message):
        around(CORNERS, 2).cluster.choose_k(**options)


def shoppers(rng):
    usual = np.repeat([(28, 4, 60), (45, 12, 110), (62, 7, 160)], 200, axis=0)
    return pl.DataFrame(rng.normal(usual, [5, 1.5, 18]), schema=["age", "items", "value"])


@pytest.mark.parametrize("seed", range(3))
class TestPlainTables:
    @pytest.fixture
    def rng(self, seed):
        return np.random.default_rng(seed)

    @pytest.mark.parametrize("apart", [12, 20])
    def test_two_incomes_beside_an_unrelated_age(self, rng, apart):
        income = 30_000 + 2_000 * rng.normal(np.repeat([0, apart], 200))
        frame = pl.DataFrame({"income": income, "age": rng.integers(18, 70, 400)})
        assert recommended(frame) == (2, 2, "strong")

    def test_an_unrelated_code(self, rng):
        frame = shoppers(rng).with_columns(region=rng.integers(1, 5, 600))
        assert recommended(frame, pl.all())[0] == 3

    def test_two_cities_by_two_levels_of_spend(self, rng):
        city, level = np.divmod(np.arange(800) % 4, 2)
        place = rng.normal(np.array([(40.7, -74.0), (34.1, -118.2)])[city], 0.1)
        frame = table(place).with_columns(spend=rng.lognormal(3 + 3 * level, 0.3))
        assert recommended(frame) == (4, 4, "strong")

    def test_four_accounts_that_few_hold(self, rng):
        held = (rng.random((3000, 4)) < 0.02) * rng.lognormal(7, 0.3, (3000, 4))
        assert recommended(table(np.hstack([around(CORNERS, 1000).to_numpy(), held])))[0] == 3

    def test_nine_flags_for_three_groups(self, rng):
        own = np.arange(600)[:, None] % 3 == np.arange(9) // 3
        flags = table(rng.random(own.shape) < np.where(own, 0.92, 0.05))
        assert recommended(flags.with_columns(tenure=rng.integers(72, size=600))) == (
            3,
            3,
            "strong",
        )

    def test_tight_log_normal_groups(self, rng):
        logs = np.repeat([(1, 1, 1), (4, 1, 3), (1, 4, 5), (5, 5, 7)], 150, axis=0)
        assert recommended(table(rng.lognormal(logs, 0.15))) == (4, 4, "strong")

    def test_two_nuisance_categories_that_mostly_agree(self, rng):
        first = rng.choice([*"abc"], 600)
        second = np.where(rng.random(600) < 0.85, first, rng.choice([*"abc"], 600))
        frame = around(CORNERS, 200).with_columns(first=first, second=second)
        k, _, evidence = recommended(frame, pl.all())
        assert k == 3 or evidence != "strong"


def test_a_coarse_valley_does_not_hide_finer_groups():
    """Two of the five touch, so only k=2 has a valley between every pair."""
    centers = [[0, 0], [0, 12], [60, 0], [60, 12], [60, 15]]
    assert recommended(around(centers, 200), scale="none")[0] >= 4


def test_chance_gaps_in_a_small_table_seldom_overrule_two_plain_groups():
    def chosen(rng):
        values = rng.normal(np.repeat([[0, 0], [20, 0]], 50, axis=0))
        return table(values).cluster.fit(k="auto", scale="zscore").k

    assert [chosen(np.random.default_rng(seed)) for seed in range(20)].count(2) >= 19


def test_a_few_strays_are_no_split():
    values = np.vstack([blobs(600, 2, 1), [[400, 0], [0, -500]]])
    model = table(values).cluster.fit(k="auto", scale="none", outliers="keep")
    assert model.clusters["size"].max() < 500


def test_a_shallow_dip_in_one_column_is_weak_evidence():
    assert recommended(around([[0], [3.3]], 1000)) == (2, 2, "weak")


def test_among_many_columns_a_row_makes_no_valley_by_its_own_pull():
    assert recommended(table(blobs(60, 500, 1)))[2] == "none"


def test_auto_gives_clusters_even_where_there_are_none():
    frame = table(blobs(300, 2, 1))
    assert frame.cluster.fit(k="auto").k == frame.cluster.choose_k().best_split >= 2
    assert frame.cluster.fit(k="auto", k_min=1).k == 1
    assert column(5, 5, 5).cluster.fit(k="auto").k == 1


@pytest.mark.parametrize(("factor", "is_named"), [(1, False), (0.42, True), (0, True)])
def test_the_reason_names_the_runner_up_unless_the_evidence_is_strong(factor, is_named):
    choice = around(CORNERS * factor, 400).cluster.choose_k(methods="elbow")
    assert choice.runner_up not in (None, 1, choice.best_split)
    assert (f"the runner-up is k={choice.runner_up}" in choice.reason) == is_named


def test_the_silhouette_from_centres_is_that_of_squared_distances():
    values, labels = blobs(80, 3, 4), np.arange(80) % 5
    centers = np.array([values[labels == c].mean(axis=0) for c in range(5)])
    squared = ((values[:, None] - centers) ** 2).sum(axis=2)
    expected = silhouette_score(values, labels, metric="sqeuclidean")
    assert recommendation._silhouette(squared, labels) == pytest.approx(expected)


def test_the_bound_for_a_normal_cloud_by_hand():
    assert recommendation._normal_unexplained(np.array([1.0]), 4) == pytest.approx(1 / 16)
    assert recommendation._normal_unexplained(np.array([16.0, 1]), 2) == pytest.approx(5 / 17)
    assert recommendation._normal_unexplained(np.array([16.0, 1]), 8) == pytest.approx(1 / 17)


def topics(k, each, noise=1.0, width=64):
    rng = np.random.default_rng(0)
    truth = np.arange(k).repeat(each)
    vectors = rng.normal(rng.normal(size=(k, width))[truth], noise).astype(np.float32)
    return pl.DataFrame({"embedding": vectors}), truth


@pytest.mark.parametrize("k", [3, 17, 45])
def test_plain_topics_are_counted_even_between_two_rungs(k):
    frame, truth = topics(k, 40)
    labelled = frame.cluster.kmeans(k="auto", metric="cosine")
    assert adjusted_rand_score(truth, labels_of(labelled)) > 0.99


def test_dozens_of_overlapping_topics_are_not_called_strong():
    choice = topics(60, 30, noise=1.7)[0].cluster.choose_k(metric="cosine")
    assert 40 <= choice.k <= 80
    assert choice.evidence == "weak"


def test_an_embedding_without_topics():
    assert topics(1, 600)[0].cluster.choose_k(metric="cosine").evidence == "none"


def test_the_ladder_grows_with_the_rows_and_a_stated_k_max_gives_every_k():
    frame, options = topics(17, 24)[0], {"metric": "cosine"}
    choice = frame.cluster.choose_k(**options)
    assert choice.table["k"].to_list() == [*range(1, 11), 14, 17, 20, 28, 34]
    assert choice.model().k == frame.cluster.fit(k="auto", **options).k == 17
    assert choice.picks["silhouette"] == 17
    assert "gap" not in choice.picks
    with pytest.raises(pk.ClusterError, match="14, 17, 20, 28 and 34 were fitted"):
        choice.model(15)
    assert frame.cluster.choose_k(k_max=22, **options).table["k"].to_list() == [*range(1, 23)]
    assert frame.cluster.report(**options).model.k == 17


def test_curves_and_wide_tables_keep_the_short_range():
    frame = topics(3, 100)[0]
    assert frame.cluster.choose_k(metric="correlation", methods="elbow").table["k"].max() == 10
    assert table(frame["embedding"].to_numpy()).cluster.choose_k(methods="elbow").table.height == 10


@pytest.mark.parametrize(("factor", "evidence"), [(1, "strong"), (0.42, "weak"), (0, "none")])
def test_the_model_tells_its_evidence_even_after_saving(tmp_path, factor, evidence):
    frame = around(CORNERS * factor, 400)
    frame.cluster.fit(k="auto").save(tmp_path / "model.json")
    model = pk.KMeansModel.load(tmp_path / "model.json")
    assert model.evidence == frame.cluster.choose_k(methods="elbow").model().evidence == evidence
    assert f"Evidence for k: {evidence}" in repr(model)


def test_a_k_that_was_given_or_forced_has_no_evidence():
    frame = around(CORNERS, 50)
    for model in frame.cluster.fit(k=3), frame.cluster.fit(k="auto", max_size=40):
        assert model.evidence is None
        assert "Evidence" not in repr(model)


def test_each_group_has_its_own_evidence(tmp_path):
    parts = [around(CORNERS * factor, 60).with_columns(g=factor) for factor in (0, 1, 2)]
    pl.concat(parts).cluster.fit(k="auto", by="g").save(tmp_path / "models.json")
    models = pk.GroupedModel.load(tmp_path / "models.json")
    assert [model.evidence for model in models.values()] == ["none", "strong", "strong"]
    assert "strong in 2 groups and none in 1 group" in repr(models)
