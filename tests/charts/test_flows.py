import polars as pl
import pytest
from rendering import HOSTILE, Drawing, records

import polars_kmeans as pk
from polars_kmeans._charts.diagrams import flow_chart


def flows(*rows):
    return pl.DataFrame(rows, ["step", "before", "after", "rows"], orient="row")


MONTHS = flows((0, 0, 0, 40), (0, 0, 1, 10), (0, 1, 1, 25), (0, 1, None, 5), (0, None, 0, 20))


def test_bars_are_as_tall_as_their_rows_and_name_the_new_and_the_lost():
    drawing = Drawing(flow_chart(MONTHS, ["January", "February"], "Moves"))
    heights = [bar["y2"] - bar["y"] for bar in drawing.marks("rule")]
    assert [100 * h / sum(heights[:3]) for h in heights] == pytest.approx([50, 30, 20, 60, 35, 5])
    assert {"January", "0 (50)", "new (20)", "0 (60)", "lost (5)"} <= set(drawing.texts)


def test_ribbons_fill_each_bar_without_overlap():
    chart = flow_chart(MONTHS, ["January", "February"], "Moves")
    ribbons = pl.DataFrame(records(chart, "ribbon"))
    for bar in records(chart, "top", "bottom"):
        side, edge = ("target", "end") if bar["x"] else ("source", "start")
        own = ribbons.filter(pl.col(side) == bar["name"]).sort(edge)
        ends = (own[edge] + own["thickness"]).to_list()
        assert [*own[edge], bar["bottom"]] == pytest.approx([bar["top"], *ends], abs=0.01)
    assert len(Drawing(chart).marks("area")) == 5 * 13


def test_new_clusters_lie_beside_their_sources_in_any_row_order():
    splits = flows((0, 0, 0, 6), (0, 0, 1, 4), (1, 0, 1, 3), (1, 0, 2, 3), (1, 1, 0, 4))
    chart, again = (flow_chart(each, "123", "Splits") for each in (splits, splits.reverse()))
    assert [bar["name"] for bar in records(chart, "top") if bar["x"] == 2] == ["1", "2", "0"]
    assert chart.to_dict() == again.to_dict()


def test_labels_of_two_types_stay_text():
    chart = flow_chart(flows((0, HOSTILE, 1, 3), (0, "b", 2, 1)), [HOSTILE, "after"], HOSTILE)
    assert f"{HOSTILE} (3)" in Drawing(chart).texts
    assert "<img" not in chart.to_html()


def test_too_many_clusters_are_refused():
    with pytest.raises(pk.ClusterError, match="at most 1,000"):
        flow_chart(flows(*((0, i, i, 1) for i in range(501))), "ab", "Moves")
