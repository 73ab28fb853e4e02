import numpy as np
import polars as pl
import pytest
from samples import blobs, shuffled, table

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
