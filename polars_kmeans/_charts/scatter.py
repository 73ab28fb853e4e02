"""Rows as points, on a plane or in a cube that turns when dragged."""

from collections.abc import Mapping
from itertools import product
from math import floor, log10
from typing import Any

import altair as alt
import numpy as np
import polars as pl

from polars_kmeans._charts.channels import COLORS, GREY, INK, Measure, Palette, named
from polars_kmeans._charts.layout import HEIGHT, MARKS, WIDTH, Chart, parameter_name, rigid, tip
from polars_kmeans._charts.projection import AXES, Cloud
from polars_kmeans._data.blocks import Array
from polars_kmeans._view.labelled import Group
from polars_kmeans._view.variables import Tails

_MOST_MARKED = 40  # clusters: the names and ellipses of more would hide the rows
_FEW_POINTS = 1_000  # which can be drawn large without covering each other
_ELLIPSE_RADIUS = np.sqrt(-2 * np.log(0.05))  # holds 95% of a two-dimensional normal
_ELLIPSE_CORNERS = 24  # enough for a smooth curve through them
_YAW, _PITCH = 0.55, 0.35  # radians: a first view in which no edge hides another
_RADIANS_PER_WIDTH = 3.5  # a drag across the chart shows the cube from behind
_REACH = 1.8  # a little over the distance to a corner of the cube


def scatter_chart(
    group: Group, budget: int = MARKS, *, centers: bool = True, ellipses: bool = True
) -> Chart:
    """The rows on a plane."""
    cloud = Cloud.of(group, 2)
    points, measures = cloud.points(budget)
    layers = [_point_marks(points, group, measures)]
    outlined = ellipses and group.is_labelled and len(group.labels.levels) <= _MOST_MARKED
    if outlined and len(outlines := _ellipses(cloud)):
        shade = alt.Chart(named(outlines)).mark_line(
            interpolate="cardinal-closed", filled=True, fillOpacity=0.13, aria=False
        )
        color = Palette.of(points["cluster"], group.label).color()
        layers.insert(0, shade.encode(color, order="order:Q"))
    if centers:
        layers += center_marks(cloud.centers())
    placed = [layer.encode(measures["x"].x("x"), measures["y"].y("y")) for layer in layers]
    title = cloud.heading(len(points))
    return alt.LayerChart(layer=placed, width=WIDTH, height=HEIGHT, title=title)


def _point_marks(points: pl.DataFrame, rows: Group, measures: Mapping[str, Measure]) -> alt.Chart:
    """The points in their clusters' colours and shapes, not yet placed."""
    size = 42 if len(points) <= _FEW_POINTS else 16
    tips = [measure.tip(field) for field, measure in measures.items()]
    chart: alt.Chart = alt.Chart(named(points)).mark_point(filled=True, size=size, opacity=0.75)
    for field, measure in measures.items():
        chart = measure.for_tips(chart, field)
    if not rows.is_labelled:
        return chart.encode(color=alt.value(COLORS[0]), tooltip=tips)
    palette = Palette.of(points["cluster"], rows.label)
    legend = len(palette.present) <= _MOST_MARKED
    styles = palette.color(legend=legend), palette.shape(legend=legend)
    return chart.encode(*styles, tooltip=[palette.tip(), *tips])


def center_marks(table: pl.DataFrame) -> list[alt.Chart]:
    """A cross for each centre, not yet placed, and its name if they are few."""
    if table.is_empty():
        return []
    centers, few = alt.Chart(named(table)), table["cluster"].n_unique() <= _MOST_MARKED
    cross = centers.mark_point(
        shape="cross", filled=True, size=130 if few else 24, color=INK, opacity=1
    ).encode(
        stroke=alt.value("white"),
        strokeWidth=alt.value(1 if few else 0),
        tooltip=[tip("cluster", "centre of")],
    )
    if not few:
        return [cross]
    names = centers.encode(text="cluster:N")
    halo = names.mark_text(dy=-13, fontWeight="bold", stroke="white", strokeWidth=3, aria=False)
    return [cross, halo, names.mark_text(dy=-13, fontWeight="bold", color=INK)]


def _ellipses(cloud: Cloud) -> pl.DataFrame:
    """Outlines that would hold 95% of each cluster of three or more rows, were it normal."""
    labels = cloud.near
    means = np.array([labels.means(at) for at in cloud.positions])
    dx, dy = (at - mean[labels.codes] for at, mean in zip(cloud.positions, means, strict=True))
    drawn = np.flatnonzero(labels.counts[:-1] >= 3)
    unbiased = labels.counts[drawn] / (labels.counts[drawn] - 1)
    xx, xy, yy = (labels.means(a * b)[drawn] * unbiased for a, b in [(dx, dx), (dx, dy), (dy, dy)])
    x, y = map(Tails.values_at, cloud.tails, means[:, drawn, None] + _outlines(xx, xy, yy))
    clusters = labels.decode(drawn.repeat(_ELLIPSE_CORNERS))
    corners = pl.DataFrame({"cluster": clusters, "x": x.ravel(), "y": y.ravel()})
    return corners.with_row_index("order")


def _outlines(xx: Array, xy: Array, yy: Array) -> Array:
    """A circle stretched by the Cholesky factor of each covariance: axis by cluster by corner."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)
    across = np.sqrt(xx)
    shear = xy / np.where(across > 0, across, np.inf)
    up = np.sqrt(np.maximum(yy - shear**2, 0))
    cos, sin = _ELLIPSE_RADIUS * np.cos(angles), _ELLIPSE_RADIUS * np.sin(angles)
    return np.array([np.outer(across, cos), np.outer(shear, cos) + np.outer(up, sin)])


def scatter3d_chart(group: Group, budget: int = MARKS, *, centers: bool = True) -> Chart:
    """The rows in a cube. Vega-Lite has no third dimension, so it is projected by two angles."""
    cloud = Cloud.of(group, 3)
    points, measures = cloud.points(budget // 2)  # each is redrawn on every move of a drag
    cube = _into_cube(points, measures)
    dots = _point_marks(points, group, measures).transform_calculate(**cube)
    layers = [_edges(), dots.encode(order="depth:Q"), _axis_names(points, measures)]
    if centers:
        layers += [marks.transform_calculate(**cube) for marks in center_marks(cloud.centers())]
    titles = [measure.title for measure in measures.values()]
    drag = parameter_name("drag", points, group.name, group.label, titles)
    scene = alt.layer(*(_projected(layer, drag) for layer in layers))
    chart = alt.LayerChart(layer=[_handle(drag), scene], width=WIDTH, height=WIDTH)
    chart.view = alt.ViewBackground(cursor="grab")
    chart = chart.resolve_scale(x="independent", y="independent")
    return rigid(chart, cloud.heading(len(points), "Drag to turn."))


def _handle(name: str) -> alt.Chart:
    """An invisible layer that pans: how far it has moved gives the angles."""
    unit = alt.Scale(domain=[0, 1])
    pan = alt.selection_interval(name=name, bind="scales", zoom=False)
    chart = alt.Chart(pl.DataFrame({"u": [0], "v": [0]}), name=f"{name}_view")
    marks: alt.Chart = (
        chart.mark_point(opacity=0, aria=False)
        .encode(alt.X("u:Q", scale=unit, axis=None), alt.Y("v:Q", scale=unit, axis=None))
        .add_params(pan)
    )
    return marks


def _projected(layer: alt.Chart, drag: str) -> alt.Chart:
    """Place marks that have coordinates `a`, `b` and `c` in the cube."""
    view = alt.Scale(domain=[-_REACH, _REACH], nice=False)
    return layer.transform_calculate(
        yaw=f"{_YAW} - {_RADIANS_PER_WIDTH} * ({drag}.u ? {drag}.u[0] : 0)",
        pitch=f"{_PITCH} + {_RADIANS_PER_WIDTH} * ({drag}.v ? {drag}.v[0] : 0)",
        across="datum.a * cos(datum.yaw) - datum.b * sin(datum.yaw)",
        away="datum.a * sin(datum.yaw) + datum.b * cos(datum.yaw)",
        up="datum.c * cos(datum.pitch) + datum.away * sin(datum.pitch)",
        depth="datum.c * sin(datum.pitch) - datum.away * cos(datum.pitch)",
    ).encode(alt.X("across:Q", scale=view, axis=None), alt.Y("up:Q", scale=view, axis=None))


def _into_cube(points: pl.DataFrame, measures: Mapping[str, Measure]) -> dict[str, Any]:
    """Expressions that stretch each axis to run from -1 to 1."""
    cube = {}
    for field, axis in zip("abc", AXES, strict=True):
        low, high = measures[axis].tails.positions(_extent(points[axis]))
        middle, reach = (low + high) / 2, (high - low) / 2 or 1
        cube[field] = f"({measures[axis].positions(axis)} - ({middle})) / {reach}"
    return cube


def _edges() -> alt.Chart:
    corners = list(product((-1, 1), repeat=3))
    ends = [
        (*corner, f"{axis} {corner[:axis] + corner[axis + 1 :]}")
        for axis in range(3)
        for corner in corners
    ]
    chart = alt.Chart(pl.DataFrame(ends, ["a", "b", "c", "edge"], orient="row"))
    marks: alt.Chart = chart.mark_line(color=GREY, strokeWidth=0.7, aria=False)
    return marks.encode(detail="edge:N")


def _axis_names(points: pl.DataFrame, measures: Mapping[str, Measure]) -> alt.Chart:
    """Each axis's name and range, beside the middle of one of its edges."""
    names = [
        f"{measures[axis].axis_title}\n{_range(points[axis], measures[axis])}" for axis in AXES
    ]
    places = {"a": [0.0, -1.25, -1.1], "b": [-1.25, 0.0, 1.1], "c": [-1.15, -1.15, 0.3]}
    chart = alt.Chart(pl.DataFrame({**places, "name": names})).encode(text="name:N")
    marks: alt.Chart = chart.mark_text(color=INK, fontSize=11, limit=160, lineBreak="\n")
    return marks


def _range(values: pl.Series, measure: Measure) -> str:
    low, high = np.clip(_extent(values), measure.tails.low, measure.tails.high).tolist()
    if (variable := measure.variable) and variable.period:
        ends = variable.wrapped(np.array([low, high])).tolist()
        return " to ".join(variable.text(end, high - low) for end in ends)
    if measure.is_time:
        days = pl.Series([low, high]).cast(pl.Int64).cast(pl.Datetime("ms")).dt.date()
        return " to ".join(map(str, days))
    decimals = 2 - floor(log10(high - low)) if high > low else 6
    return f"{round(low, decimals):.14g} to {round(high, decimals):.14g}"


def _extent(values: pl.Series) -> tuple[float, float]:
    array = values.to_numpy()
    return float(array.min()), float(array.max())
