"""Who moved where between two frames, against counts made by hand."""

import polars as pl
import pytest

import polars_kmeans as pk

JANUARY = pl.DataFrame({"id": [1, 2, 3, 4, 5, 6], "cluster": [0, 0, 0, 0, 1, 1]})
FEBRUARY = pl.DataFrame({"id": [8, 7, 5, 3, 2, 1], "cluster": [1, 0, 1, 1, 0, 0]})
MOVES = [
    (0, 0, 2, 0.5),
    (0, 1, 1, 0.25),
    (0, None, 1, 0.25),
    (1, 1, 1, 0.5),
    (1, None, 1, 0.5),
    (None, 0, 1, 0.5),
    (None, 1, 1, 0.5),
]


@pytest.mark.parametrize("later", [FEBRUARY, FEBRUARY.lazy(), FEBRUARY.cast(pl.Int16).to_pandas()])
def test_moves_with_new_and_lost_keys(later):
    found = JANUARY.cluster.transitions(later, on="id")
    assert isinstance(found, pk.Transitions)
    assert found.table.columns == ["before", "after", "rows", "share"]
    assert (found.table.rows(), found.stayed) == (MOVES, 0.75)
    assert repr(found).startswith("75% of the 4 in both frames stayed. New: 2. Lost: 2.\nshape")


def test_one_move_in_a_thousand_is_not_said_to_be_none():
    earlier = pl.DataFrame({"id": range(1000), "cluster": [0, 1] * 500})
    later = earlier.with_columns(cluster=pl.Series([1, 1] + [0, 1] * 499))
    assert repr(earlier.cluster.transitions(later, on="id")).startswith("99% of the 1,000")
    assert repr(earlier.cluster.transitions(earlier, on="id")).startswith("100% of the 1,000")


def test_a_key_without_a_label_is_neither_new_nor_lost():
    earlier = pl.concat([JANUARY, pl.DataFrame({"id": [9, 10], "cluster": [None, 0]})])
    later = pl.concat([FEBRUARY, pl.DataFrame({"id": [9, 10], "cluster": [0, None]})])
    found = earlier.cluster.transitions(later, on="id")
    assert (found.table.rows(), found.n_missing) == (MOVES, 2)
    assert "Left out for a null label: 2 keys." in repr(found)


def test_a_key_weighs_what_it_did_first():
    earlier, later = JANUARY.with_columns(w="id"), FEBRUARY.with_columns(w=10 * pl.col("id"))
    found = earlier.cluster.transitions(later, on="id", weights="w")
    assert (found.table["rows"].to_list(), found.stayed) == ([3, 3, 4, 5, 6, 70, 80], 8 / 11)


def test_a_weighted_model_needs_its_weights_in_both_frames_or_neither():
    earlier = JANUARY.with_columns(x=pl.col("id") ** 2, w=0.01)
    model = earlier.cluster.fit("x", k=2, weights="w")
    assert "of the 0.06 in both" in repr(earlier.cluster.transitions(earlier, "id", model=model))
    with pytest.raises(pk.ClusterError, match="Only one frame has the model's weights, 'w'"):
        earlier.cluster.transitions(earlier.drop("w"), "id", model=model)


def test_groups_and_keys_of_several_columns():
    def twice(frame):
        return frame.join(pl.DataFrame({"rows": ["a", None]}), how="cross")

    found = twice(JANUARY).cluster.transitions(twice(FEBRUARY), on="id", by="rows")
    assert found.table.rows() == [(key, *move) for key in ("a", None) for move in MOVES]
    assert len(found.plot().concat) == 2
    earlier, later = (twice(frame).fill_null("b") for frame in (JANUARY, FEBRUARY))
    later = later.cast({"rows": pl.Categorical})
    assert earlier.cluster.transitions(later, on=["id", "rows"]).table["rows"][0] == 4


def test_a_model_labels_both_frames_if_one_lacks_labels():
    earlier = pl.DataFrame({"id": [1, 2, 3], "x": [0, 1, 10], "cluster": 7})
    model = earlier.cluster.fit("x", k=2).with_names({0: "low", 1: "high"})
    later = pl.DataFrame({"id": [1, 2, 3], "x": [0, 9, 10]})
    table = earlier.cluster.transitions(later, on="id", model=model).table
    assert table[:, :3].rows() == [("low", "low", 1), ("low", "high", 1), ("high", "high", 1)]


def test_labels_of_two_fits_are_pointed_out():
    swapped = JANUARY.with_columns(cluster=1 - pl.col("cluster"))
    assert "100% would have" in repr(JANUARY.cluster.transitions(swapped, on="id"))


def test_frames_that_share_no_key():
    for later in (FEBRUARY.with_columns(pl.col("id") + 100), FEBRUARY.clear()):
        found = JANUARY.cluster.transitions(later, on="id")
        assert found.stayed is None
        assert "No key is in both frames" in found.plot().title.subtitle[0]


def test_labels_of_two_types_and_markup():
    later = FEBRUARY.with_columns(pl.col("cluster").replace_strict({0: "0", 1: "<script>"}))
    found = JANUARY.cluster.transitions(later, on="id")
    assert found.stayed == 0.5
    assert "<script>" not in found._repr_html_()


@pytest.mark.parametrize(
    ("later", "on", "message"),
    [
        (pl.concat([FEBRUARY] * 2), "id", "repeated in the later frame, such as id = 1"),
        (FEBRUARY, "cluster", "repeated in this frame"),
        (FEBRUARY.with_columns(pl.col("id").replace(8, None)), "id", "null in 1 row of the later"),
        (FEBRUARY.cast({"id": pl.String}), "id", "Cast them to one type"),
        (FEBRUARY.drop("id"), "id", "`on` names 'id', which is not a column"),
        (FEBRUARY.drop("cluster"), "id", "there is no such column"),
        (FEBRUARY, pl.col("id"), "`on` takes a column's name"),
        (FEBRUARY, [], "`on` is empty"),
        ("february.csv", "id", "Cannot cluster a str"),
    ],
)
def test_bad_input(later, on, message):
    with pytest.raises(pk.ClusterError, match=message):
        JANUARY.cluster.transitions(later, on=on)
