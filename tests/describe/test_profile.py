from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from rendering import ODD_NAMES

import polars_kmeans as pk

SMALL = pl.DataFrame({"a": [0, 2, 10, 12], "plan": [*"ffpf"], "cluster": [0, 0, 1, 1]})


def test_numbers_by_hand():
    table = SMALL.cluster.profile()
    assert table.select("cluster", "size", "column", "mean", "overall").rows() == [
        (0, 2, "a", 1, 6),
        (1, 2, "a", 11, 6),
    ]
    spread = (104 / 3) ** 0.5
    assert table["z"].to_list() == pytest.approx([-5 / spread, 5 / spread])
    assert table["explained"].to_list() == pytest.approx([100 / 104] * 2)


def test_levels_by_hand():
    table = SMALL.cluster.profile("plan")
    assert table.select("level", "mean", "overall", "text").rows() == [
        ("f", 1, 0.75, "100%"),
        ("p", 0, 0.25, "0%"),
        ("f", 0.5, 0.75, "50%"),
        ("p", 0.5, 0.25, "50%"),
    ]
    assert table["explained"].to_list() == pytest.approx([1 / 3] * 4)


def test_variance_explained_adds_up_to_rs(iris, r_results):
    table = iris.cluster.kmeans(k=3, scale="zscore").cluster.profile()
    total, _, within, *_ = r_results["iris"]["wcss"]
    assert table["explained"].mean() == pytest.approx(1 - within / total)


def test_missing_values_and_labels_are_left_out():
    df = pl.DataFrame({"a": [1.0, float("nan"), None, 3, 99], "cluster": [0, 0, 1, 2, None]})
    assert df.cluster.profile().select("size", "mean", "overall").rows() == [
        (2, 1, 2),
        (1, None, 2),
        (1, 3, 2),
    ]


def test_a_constant_column_sets_nothing_apart():
    df = pl.DataFrame({"cluster": [0] * 3 + [1] * 1000}).with_columns(a=0.1)
    table = df.cluster.profile()
    assert table.select("z", "explained").rows() == [(0, 0), (0, 0)]


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ([date(2020, 1, 1), date(2020, 1, 3)], "2020-01-02"),
        ([datetime(2020, 1, 1, 6), datetime(2020, 1, 1, 8)], "2020-01-01 07:00:00"),
        ([timedelta(hours=1), timedelta(hours=2)], "1:30:00"),
        ([4000, 5000], "4,500"),
        ([0.001, 0.002], "0.00150"),
    ],
)
def test_means_are_written_in_their_own_units(values, text):
    assert pl.DataFrame({"a": values, "cluster": 0}).cluster.profile("a")["text"].item() == text


def test_groups_are_profiled_on_their_own():
    both = pl.concat([SMALL.with_columns(pl.col("a") + 100, site=2), SMALL.with_columns(site=1)])
    table = both.cluster.profile(by="site")
    assert table.select("site", "mean", "overall").rows() == [
        (1, 1, 6),
        (1, 11, 6),
        (2, 101, 106),
        (2, 111, 106),
    ]


def test_odd_names():
    df = pl.DataFrame({name: [i, i + 1] for i, name in enumerate(ODD_NAMES)} | {"cluster": [0, 0]})
    expected = [(name, i + 0.5) for i, name in enumerate(ODD_NAMES)]
    assert df.cluster.profile().select("column", "mean").rows() == expected


def test_a_missing_label_column():
    with pytest.raises(pk.ClusterError, match=r"`label` is 'segment'.*'plan'"):
        SMALL.cluster.profile(label="segment")


def test_a_year_has_no_thousands_separator():
    frame = pl.DataFrame({"born": [1960, 1980], "paid": [1000, 2000], "cluster": [0, 1]})
    assert frame.cluster.profile()["text"].to_list() == ["1960", "1,000", "1980", "2,000"]


def test_an_infinity_is_left_out_and_left_in_place():
    frame = pl.DataFrame({"x": [1.0, float("inf"), 3.0], "cluster": [0, 0, 1]})
    assert frame.cluster.profile()["mean"].to_list() == [1, 3]
    assert frame["x"].to_list() == [1, float("inf"), 3]


ANSWERS = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree", "Don't know"]


def test_a_worded_rating_has_a_mean_and_its_nearest_answer():
    frame = pl.DataFrame(
        {"q": pl.Series(ANSWERS).gather([0, 0, 1, 5, 2, 3, 4, 4]), "cluster": [0] * 4 + [1] * 4}
    )
    table = frame.cluster.profile("q")
    assert table["mean"].to_list() == pytest.approx([4 / 3, 17 / 4])
    assert table["text"].to_list() == ["1.3 ≈ Strongly disagree", "4.2 ≈ Agree"]
    # A group in which nobody disagrees numbers the answers as the others do.
    assert frame.cluster.profile("q", by="cluster")["mean"].equals(table["mean"])


@pytest.fixture(scope="module")
def members():
    rows = np.arange(40)
    return pl.DataFrame(
        {
            "member_id": [f"m{row % 5}" for row in rows],
            "name": [f"person {row}" for row in rows],
            "age": 20.5 + rows,
            "plan": np.where(rows < 20, "free", "paid"),
            "region": np.array(["north", "south", "?"])[rows % 3],
            "left": rows % 4 == 0,
            "cluster": rows // 20,
        }
    )


def described(table):
    return table["column"].unique(maintain_order=True).to_list()


def test_by_default_text_is_described_if_categories_are_the_majority(members):
    assert described(members.cluster.profile()) == ["age", "plan", "region", "left"]
    assert described(members.drop("age").cluster.profile()) == ["plan", "region", "left"]
    measured = members.with_columns(height=2 * pl.col("age"), weight=3 * pl.col("age"))
    assert described(measured.cluster.profile()) == ["age", "height", "weight", "left"]
    with pytest.raises(pk.ClusterError, match="no numeric column"):
        members.select("name", "cluster").cluster.profile()


def test_what_a_model_excluded_is_still_described(members):
    model = members.cluster.fit(k=2, exclude=["plan", "left", "name"])
    assert described(members.cluster.profile(model=model)) == [*model.features, "plan", "left"]
