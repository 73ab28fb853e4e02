import numpy as np
import polars as pl
import pytest
from rendering import HOSTILE, ODD_NAMES, Drawing, records

import polars_kmeans as pk

VALUES = np.random.default_rng(0).lognormal(size=(60, 12))
NAMES = [f"h{hour}" for hour in range(12)]
DAYS = pl.DataFrame(VALUES, NAMES).with_columns(cluster=np.arange(60) % 2)


def quartiles(chart):
    table = pl.DataFrame(records(chart, "median")).sort("cluster", "position")
    return table["q1", "median", "q3"].to_numpy()


@pytest.mark.parametrize("dtype", [None, pl.Array(pl.Float64, 12), pl.List(pl.Float64)])
def test_curves_are_the_quartiles_in_the_order_of_the_columns(dtype):
    frame = DAYS if dtype is None else DAYS.select("cluster", pl.concat_list(NAMES).cast(dtype))
    expected = [np.quantile(VALUES[c::2], [0.25, 0.5, 0.75], axis=0).T for c in (0, 1)]
    chart = frame.cluster.plot.curves()
    assert quartiles(chart) == pytest.approx(np.vstack(expected))
    line = Drawing(chart).marks("line")[:12]
    assert [point["x"] for point in line] == sorted(point["x"] for point in line)
    assert np.corrcoef([point["y"] for point in line], expected[0][:, 1])[0, 1] < -0.999


def test_a_weight_counts_as_copies_and_a_null_as_nothing():
    weighted = DAYS.with_columns(w=1 + np.arange(60) % 3)
    copies = weighted[np.repeat(range(60), weighted["w"])].drop("w")
    padded = pl.concat([copies, pl.DataFrame({"cluster": [0]})], how="diagonal")
    expected = quartiles(padded.cluster.plot.curves())
    assert quartiles(weighted.cluster.plot.curves(weights="w")) == pytest.approx(expected)


def test_many_clusters_get_a_panel_each_and_long_curves_stay_small():
    frame = pl.DataFrame({"load": np.tile(VALUES, 30), "cluster": np.arange(60) % 30})
    chart = frame.cluster.plot.curves("load")
    assert len(chart.concat) == 24
    assert len(records(chart, "median")) <= 3_000
    assert "The 24 largest of 30 clusters." in " ".join(Drawing(chart).texts)


def test_odd_names_stay_text():
    frame = pl.DataFrame(VALUES[:, :5], ODD_NAMES[-5:]).with_columns(cluster=pl.lit(HOSTILE))
    chart = frame.cluster.plot.curves()
    assert {"ends in \\", HOSTILE} <= set(Drawing(chart).texts)
    assert "<img" not in chart.to_html()


@pytest.mark.parametrize("columns", [["h0"], ["h0", "day"], ["h0", "pair"]])
def test_what_is_no_curve_is_refused(columns):
    frame = DAYS.with_columns(day=pl.date(2024, 1, 1), pair=pl.concat_arr("h0", "h1"))
    with pytest.raises(pk.ClusterError, match="A curve needs"):
        frame.cluster.plot.curves(columns)


@pytest.mark.parametrize("dtype", [pl.String, pl.Null])
def test_an_empty_column_of_any_type_is_a_point_without_values(dtype):
    frame = pl.DataFrame({"jan": [1, 9], "feb": None, "mar": [2, 8], "cluster": [0, 1]})
    chart = frame.cast({"feb": dtype}).cluster.plot.curves("jan", "feb", "mar")
    (points,) = chart.to_dict()["datasets"].values()
    drawn = [(point["position"], point["median"]) for point in points]
    assert drawn == [(0, 1), (0, 9), (2, 2), (2, 8)]
