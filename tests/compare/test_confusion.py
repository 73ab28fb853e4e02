import polars as pl
import pytest
from rendering import HOSTILE, ODD_NAMES, Drawing

import polars_kmeans as pk


def from_counts(counts):
    rows = [
        ("abc"[i], j) for i, row in enumerate(counts) for j, n in enumerate(row) for _ in range(n)
    ]
    return pl.DataFrame(rows, ["truth", "cluster"], orient="row")


def test_penguins(penguins):
    labelled = penguins.cluster.kmeans("bill_length_mm", "bill_depth_mm", k=3, scale="zscore")
    found = labelled.cluster.confusion("species")
    assert found.recall.select("species", "cluster", "matched", "size").rows() == [
        ("Adelie", 0, 147, 151),
        ("Chinstrap", 2, 54, 68),
        ("Gentoo", 1, 116, 123),
    ]
    assert found.accuracy == 317 / 342
    assert found.adjusted_rand == pytest.approx(0.825933, abs=1e-6)
    assert (found.n_rows, found.n_missing) == (342, 2)
    assert "Accuracy 92.7%" in repr(found)


def test_the_optimal_matching_lies_on_the_diagonal():
    found = from_counts([[5, 4], [4, 0]]).cluster.confusion("truth")
    assert found.accuracy == 8 / 13
    assert found.table.to_dict(as_series=False) == {"truth": ["a", "b"], "1": [4, 0], "0": [5, 4]}
    cells = sorted(Drawing(found.plot()).marks("text"), key=lambda cell: (cell["y"], cell["x"]))
    assert [cell["text"] for cell in cells] == ["4", "5", "0", "4"]


def test_unequal_numbers_of_classes_and_clusters():
    more_classes = from_counts([[5, 0], [2, 1], [0, 4]]).cluster.confusion("truth")
    assert more_classes.recall.select("cluster", "recall").rows() == [(0, 1), (None, 0), (1, 1)]
    more_clusters = from_counts([[1, 0, 5], [2, 3, 0]]).cluster.confusion("truth")
    assert more_clusters.table.columns == ["truth", "2", "1", "0"]
    assert more_clusters.accuracy == 8 / 11


def test_rows_without_a_class_or_a_label_are_left_out():
    df = pl.DataFrame({"truth": ["a", "b", None, "c"], "cluster": [0, 1, 1, None]})
    found = df.lazy().cluster.confusion("truth")
    assert (found.accuracy, found.n_rows, found.n_missing) == (1, 2, 2)
    assert found.recall["truth"].to_list() == ["a", "b"]


def test_each_group_is_matched_on_its_own():
    df = pl.DataFrame({"site": [*"qqpp"], "truth": [*"abab"], "cluster": [1, 0, 0, 1]})
    assert df.cluster.confusion("truth").accuracy == 0.5
    found = df.cluster.confusion("truth", by="site")
    assert (found.accuracy, found.adjusted_rand, found.nmi) == (1, 1, 1)
    assert found.table.rows() == [
        ("p", "a", 1, 0),
        ("p", "b", 0, 1),
        ("q", "a", 0, 1),
        ("q", "b", 1, 0),
    ]
    assert {"site = p", "site = q"} <= set(Drawing(found.plot()).texts)


@pytest.mark.parametrize("name", [*ODD_NAMES, "0", "recall"])
def test_odd_names(name):
    found = pl.DataFrame({name: [name, HOSTILE + "!"], "cluster": [0, 1]}).cluster.confusion(name)
    assert found.accuracy == 1
    assert set(found.table.to_series(0)) == set(found.recall.to_series(0)) == {name, HOSTILE + "!"}
    assert "<img" not in found._repr_html_()


def test_too_many_cells_to_draw_are_declared():
    df = pl.DataFrame({"truth": range(80), "cluster": range(80)})
    assert "fullest cells" in str(df.cluster.confusion("truth").plot().to_dict()["title"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"truth": [1]}, "`label` is 'cluster'.*`kmeans`.*'truth'"),
        ({"cluster": [1]}, "truth"),
        ({"truth": [0.5], "cluster": [1]}, "`truth` is 'truth'.*Float64.*bin this"),
        ({"truth": [None, 1], "cluster": [1, None]}, "No row has both"),
        ({"truth": [1], "cluster": [None]}, "'cluster' is all null"),
        ({"truth": range(1001), "cluster": 0}, "1,001 distinct"),
    ],
)
def test_errors(data, message):
    with pytest.raises(pk.ClusterError, match=message):
        pl.DataFrame(data).cluster.confusion("truth")


@pytest.mark.parametrize("dtype", [pl.Duration, pl.Binary])
def test_labels_that_have_no_text_are_refused(dtype):
    frame = pl.DataFrame({"cluster": pl.Series([0, 1]).cast(dtype), "truth": ["a", "b"]})
    with pytest.raises(pk.ClusterError, match="not categories"):
        frame.cluster.confusion("truth")
