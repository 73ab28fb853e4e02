import numpy as np
import polars as pl
import pytest
from samples import blobs, column, shuffled, table

import polars_kmeans as pk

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


def test_one_lump_still_has_a_best_split():
    choice = table(blobs(500, 3, 1)).cluster.choose_k()
    assert (choice.k, choice.evidence) == (1, "none")
    assert choice.best_split >= 2
    assert "one lump" in choice.reason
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
def test_skewed_noise_is_one_lump(seed):
    assert recommended(table(np.random.default_rng(seed).lognormal(size=(800, 4))))[0] == 1


def test_neither_order_seed_nor_criteria_change_the_answer():
    frame = table(blobs(700, 4, 5, apart=1.2))
    choice = shuffled(frame)[0].cluster.choose_k(seed=5, n_refs=5)
    assert (choice.k, choice.best_split, choice.evidence) == recommended(frame)
    assert frame.cluster.fit(k="auto").k == choice.k


def test_the_result_records_how_the_gap_was_read():
    choice = around(CORNERS, 30).cluster.choose_k(gap_rule="firstmax", gap_power=1, n_refs=5)
    assert (choice.gap_rule, choice.gap_power) == ("firstmax", 1)
    assert "power 1 and the rule firstmax" in repr(choice)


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
    assert fit(table(values), k="auto").k == k


def test_dozens_of_overlapping_clusters_are_worth_their_cost():
    grid = 5 * np.array([*np.ndindex(6, 6)])
    assert recommended(around(grid, 40), k_max=45)[0] == 36


def test_a_small_table_is_not_cut_into_scraps():
    rng = np.random.default_rng(0)
    families = np.repeat([[0] * 6, [6] * 6], 10, axis=0) + 1.5 * rng.normal(size=(20, 6))
    assert recommended(around(families * 3, 4), k_max=20)[0] <= 10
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
