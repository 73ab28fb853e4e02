"""Long tails, far values and columns that wrap stay readable, in the data's own units."""

from datetime import time

import numpy as np
import polars as pl
import pytest
from rendering import Drawing, records

from polars_kmeans._charts.channels import COLORS

OF = np.arange(3000) % 3
NOISE = np.random.default_rng(0).normal(size=(3, 3000))
TIMES = pl.Series(((8 * OF + NOISE[0]) % 24 * 3.6e12).astype(int)).cast(pl.Time)


def table(a):
    return pl.DataFrame({"a": a, "b": 4 * OF + NOISE[1], "c": NOISE[2], "cluster": OF})


def mistyped(*values):
    return table(np.concatenate([values, (1000 + 5 * OF + NOISE[0])[len(values) :]]))


AWKWARD = {
    "long tail": table(np.exp(3 + 2 * OF + NOISE[0])),
    "zeros too": table(np.exp(3 + 2 * OF + NOISE[0]) * (NOISE[2] > -1)),
    "typos": mistyped(1e6, -3e4),
    "placeholders": mistyped(*[-999] * 120),
    "midnight": table(TIMES),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_boxes_can_be_seen_and_part_the_clusters(name):
    boxes = Drawing(AWKWARD[name].cluster.plot.box("a")).marks("rect")
    heights = [box["height"] for box in boxes if box["fill"] in COLORS]
    assert len(heights) == 3
    assert 8 < min(heights) <= max(heights) < 60


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("columns", [["a", "b"], ["a", "b", "c"]])
def test_points_are_spread_out_with_centres_among_them(name, columns):
    marks = Drawing(AWKWARD[name].cluster.plot.scatter(columns)).marks("symbol")
    centers = [mark["x"] for mark in marks if mark.get("shape") == "cross"]
    middles = [np.median([m["x"] for m in marks if m["fill"] == color]) for color in COLORS[:3]]
    assert centers == pytest.approx(middles, abs=30)
    assert np.ptp(middles) > 120


@pytest.mark.parametrize("name", AWKWARD)
def test_the_cube_is_filled(name):
    marks = Drawing(AWKWARD[name].cluster.plot.scatter3d("a", "c", "b")).marks("symbol")
    assert np.ptp([mark["x"] for mark in marks if mark.get("shape") == "cross"]) > 60


@pytest.mark.parametrize("name", AWKWARD)
def test_the_steps_spread_the_points_too(name):
    marks = Drawing(AWKWARD[name].cluster.plot.steps("a", "b", k=3)).marks("symbol")
    assert np.ptp(np.quantile([mark["x"] for mark in marks], [0.1, 0.9])) > 150


def test_scales_are_declared_and_keep_the_true_values():
    assert "a (log scale)" in Drawing(AWKWARD["long tail"].cluster.plot.box("a")).texts
    chart = AWKWARD["typos"].cluster.plot.scatter("a", "b")
    assert chart.title.subtitle == ["2 far values are drawn at the edge."]
    assert max(row["x"] for row in records(chart, "x")) == 1e6


def test_ratings_keep_a_plain_axis():
    assert "a" in Drawing(table(np.exp(NOISE[0]).round().clip(1, 10)).cluster.plot.box("a")).texts


def test_a_small_remote_cluster_is_not_far():
    df = mistyped(*2000 + NOISE[0, :5]).with_columns(cluster=np.append([3] * 5, OF[5:]))
    assert "far" not in str(df.cluster.plot.box("a").title.subtitle)


def test_the_heat_map_has_medians_where_a_mean_would_mislead():
    df = AWKWARD["typos"]
    texts = Drawing(df.cluster.plot.profile("a", "b")).texts
    assert {"a (median)", "b", f"{df.filter(cluster=0)['a'].median():,.0f}"} <= set(texts)


def test_times_average_around_the_clock():
    df = pl.DataFrame({"at": [time(23), time(0, 30), time(11), time(13)], "cluster": [0, 0, 1, 1]})
    assert df.cluster.profile("at")["text"].to_list() == ["23:45", "12:00"]
    assert "00:00" in Drawing(AWKWARD["midnight"].cluster.plot.box("a")).texts


def test_a_name_has_the_colour_of_its_number():
    names = pl.Series(["z", "y", "x"], dtype=pl.Enum(["z", "y", "x"]))
    df = table(NOISE[0]).with_columns(cluster=names.gather(OF)).filter(OF > 0)
    fills = {mark["fill"] for mark in Drawing(df.cluster.plot.box("a")).marks("rect")}
    assert fills & set(COLORS) == set(COLORS[1:3])


HOURS = (8 * OF + NOISE[0]) % 24
EAST = (np.array([180, 165, -171])[OF] + NOISE[0] + 180) % 360 - 180
MODELLED = {
    "cyclic": (table(HOURS)["a", "b"], {"cyclic": {"a": 24}}),
    "place": (pl.DataFrame({"lat": 5 * OF + NOISE[1], "lon": EAST}), {}),
    "haversine": (pl.DataFrame({"p": 5 * OF + NOISE[1], "q": EAST}), {"metric": "haversine"}),
    "mahalanobis": (table(6 * OF + NOISE[0]).drop("cluster"), {"metric": "mahalanobis"}),
    "logarithm": (AWKWARD["long tail"].drop("cluster"), {}),
    "typos": (AWKWARD["typos"].drop("cluster"), {}),
    "placeholders": (AWKWARD["placeholders"].drop("cluster"), {}),
    "missing": (mistyped(*[np.nan] * 900).drop("cluster"), {"scale": "none"}),
    "lists": (table(6 * OF + NOISE[0]).select(pl.concat_list("a", "b", "c")), {}),
}


@pytest.mark.parametrize("name", MODELLED)
def test_a_models_clusters_are_drawn_whole_around_their_named_centres(name):
    df, options = MODELLED[name]
    model = df.cluster.fit(k=3, **options).with_names({0: "z", 1: "y", 2: "x"})
    drawing = Drawing(df.cluster.plot.scatter(model=model))
    centers = [mark["x"] for mark in drawing.marks("symbol") if mark.get("shape") == "cross"]
    for center, color in zip(centers, COLORS[:3], strict=True):
        places = [mark["x"] for mark in drawing.marks("symbol") if mark["fill"] == color]
        assert np.quantile(np.subtract(places, center), [0.1, 0.9]) == pytest.approx(0, abs=70)
    assert np.ptp(centers) > 120
    assert [mark["text"] for mark in drawing.marks("text")][:3] == ["z", "y", "x"]


def test_a_longitude_is_known_by_its_name_and_written_as_in_the_data():
    df = MODELLED["place"][0].with_columns(cluster=OF)
    assert {"164", "-172"} <= {
        t.replace("\N{MINUS SIGN}", "-") for t in Drawing(df.cluster.plot.box("lon")).texts
    }
    assert df.cluster.profile("lon")["mean"].abs().to_list() == pytest.approx(
        [180, 165, 171], abs=0.2
    )


def test_a_model_tells_box_and_profile_what_wraps():
    df, options = MODELLED["cyclic"]
    model = df.cluster.fit(k=3, **options)
    assert all(
        box["q3"] - box["q1"] < 2 for box in records(df.cluster.plot.box("a", model=model), "q1")
    )
    cells = records(df.cluster.plot.profile("a", model=model), "text")
    assert sorted(round(float(cell["text"])) % 24 for cell in cells) == [0, 8, 16]


def test_components_keep_rows_with_gaps():
    chart = mistyped(*[np.nan] * 900).cluster.plot.scatter()
    assert len(Drawing(chart).marks("symbol")) == 3000 + 3
