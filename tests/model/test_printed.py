"""What a model prints, and what a fit warns of."""

import numpy as np
import polars as pl
import pytest
from samples import blobs, table

import polars_kmeans as pk


def cells(model):
    lines = [line for line in repr(model).splitlines() if line.startswith("│")]
    return [[cell.strip() for cell in line.strip("│").split("┆")] for line in lines]


def test_a_category_shows_its_leading_level_and_a_logarithm_is_typical():
    frame = pl.DataFrame({"spend": [1, 1, 1, 1, 1000, 1000], "plan": [*"aaab", *"bb"]})
    rows = cells(frame.cluster.fit("spend", "plan", k=2, scale={"spend": "log"}))
    assert rows[0] == ["cluster", "size", "typical spend", "plan"]
    assert [row[-1] for row in rows[-2:]] == ["a (75%)", "b (100%)"]


def test_dozens_of_features_go_down_the_page_with_the_most_telling_first():
    rng, sides = np.random.default_rng(0), np.arange(400) < 300
    noise = {f"noise{j}": rng.choice([*"xyz"], 400) for j in range(28)}
    frame = pl.DataFrame(noise | {"side": np.where(sides, "left", "<right>"), "x": 50.0 * sides})
    model = frame.cluster.fit(pl.all(), k=2, scale="none")
    rows = cells(model)
    assert rows[:4] == [
        ["cluster", "0", "1"],
        ["size", "300", "100"],
        ["x", "50", "0"],
        ["side", "left (100%)", "<right> (100%)"],
    ]
    assert len(rows) == 22
    assert "Of 30 features" in repr(model)
    assert "<right>" not in model._repr_html_()


def test_a_model_remembers_its_weights(tmp_path):
    frame = table(blobs(50, 2, 2)).with_columns(w=2)
    frame.cluster.fit(k=2, weights="w").save(tmp_path / "model.json")
    assert pk.KMeansModel.load(tmp_path / "model.json").weights == "w"
    assert frame.cluster.fit("x0", k=2).weights is None


@pytest.mark.parametrize("options", [{}, {"by": "g"}, {"by": "g", "balanced": True}], ids=str)
def test_a_fit_that_leaves_over_a_tenth_unlabelled_warns_once(options):
    def lacking(n_rows):
        frame = table(blobs(600, 3, 3)).with_columns(g=pl.int_range(600) % 2)
        return frame.with_columns(pl.when(pl.int_range(600) >= n_rows).then(pl.col("x0", "x1")))

    assert lacking(60).cluster.kmeans("^x.$", k=3, **options)["cluster"].null_count() == 60
    with pytest.warns(
        pk.ClusterWarning, match=r"200 of 600 rows \(33%\) get no label.*`exclude`"
    ) as caught:
        lacking(200).cluster.kmeans("^x.$", k=3, **options)
    assert len(caught) == 1
