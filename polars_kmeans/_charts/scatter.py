"""Rows as points on a plane, with each cluster's centre and ellipse."""

from collections.abc import Mapping

import altair as alt
import numpy as np
import polars as pl

from polars_kmeans._charts.cloud import Cloud
from polars_kmeans._charts.layout import HEIGHT, MARKS, WIDTH, Chart
from polars_kmeans._charts.measure import Measure
from polars_kmeans._charts.palette import COLORS, INK, Palette, named
from polars_kmeans._charts.text import tip
from polars_kmeans._data.blocks import Array
from polars_kmeans._describe.tails import Tails
from polars_kmeans._model.model import KMeansModel
from polars_kmeans._view.labelled import Group

_MOST_MARKED = 40  # clusters: the names and ellipses of more would hide the rows
_FEW_POINTS = 1_000  # which can be drawn large without covering each other
_ELLIPSE_RADIUS = np.sqrt(-2 * np.log(0.05))  # holds 95% of a two-dimensional normal
_ELLIPSE_CORNERS = 24  # enough for a smooth curve through them


def scatter_chart(
    group: Group,
    budget: int = MARKS,
    *,
    model: KMeansModel | None,
    centers: bool = True,
    ellipses: bool = True,
) -> Chart:
    """The rows on a plane."""
    cloud = Cloud.of(group, 2, model)
    points, measures = cloud.points(budget)
    palette = Palette.of(points["cluster"], group.label) if group.is_labelled else None
    layers = [point_marks(points, palette, measures)]
    outlined = ellipses and len(group.labels.levels) <= _MOST_MARKED
    if palette and outlined and len(outlines := _ellipses(cloud)):
        layers.insert(0, _ellipse_marks(outlines, palette))
    if centers:
        layers += center_marks(cloud.centers())
    placed = [layer.encode(measures["x"].x("x"), measures["y"].y("y")) for layer in layers]
    title = cloud.heading(len(points))
    return alt.LayerChart(layer=placed, width=WIDTH, height=HEIGHT, title=title)


def point_marks(
    points: pl.DataFrame, palette: Palette | None, measures: Mapping[str, Measure]
) -> alt.Chart:
    """The points in their clusters' colours and shapes, not yet placed."""
    size = 42 if len(points) <= _FEW_POINTS else 16
    tips = [measure.tip(field) for field, measure in measures.items()]
    chart: alt.Chart = alt.Chart(named(points)).mark_point(filled=True, size=size, opacity=0.75)
    for field, measure in measures.items():
        chart = measure.for_tips(chart, field)
    if palette is None:
        return chart.encode(color=alt.value(COLORS[0]), tooltip=tips)
    legend = len(palette.present) <= _MOST_MARKED
    styles = palette.color(legend=legend), palette.shape(legend=legend)
    return chart.encode(*styles, tooltip=[palette.tip(), *tips])


def center_marks(table: pl.DataFrame) -> list[alt.Chart]:
    """A cross for each centre, not yet placed, and its name if they are few."""
    centers, few = alt.Chart(named(table)), table["cluster"].n_unique() <= _MOST_MARKED
    cross = centers.mark_point(
        shape="cross", filled=True, size=130 if few else 24, color=INK, opacity=1
    ).encode(stroke=alt.value("white"), strokeWidth=alt.value(1 if few else 0))
    names = centers.encode(text="cluster:N")
    halo = names.mark_text(dy=-13, fontWeight="bold", stroke="white", strokeWidth=3, aria=False)
    text = names.mark_text(dy=-13, fontWeight="bold", color=INK)
    cross = cross.encode(tooltip=[tip("cluster", "centre of")])
    return [] if table.is_empty() else [cross, halo, text] if few else [cross]


def _ellipses(cloud: Cloud) -> pl.DataFrame:
    """Outlines that would hold 95% of each cluster of three or more rows, were it normal."""
    labels = cloud.near
    means = np.array([labels.means(at) for at in cloud.positions])
    dx, dy = (at - mean[labels.codes] for at, mean in zip(cloud.positions, means, strict=True))
    drawn = np.flatnonzero(labels.counts[:-1] >= 3)
    unbiased = labels.counts[drawn] / (labels.counts[drawn] - 1)
    xx, xy, yy = (labels.means(a * b)[drawn] * unbiased for a, b in [(dx, dx), (dx, dy), (dy, dy)])
    x, y = map(Tails.restored, cloud.tails, means[:, drawn, None] + _outlines(xx, xy, yy))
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


def _ellipse_marks(ellipses: pl.DataFrame, palette: Palette) -> alt.Chart:
    chart = alt.Chart(named(ellipses)).mark_line(
        interpolate="cardinal-closed", filled=True, fillOpacity=0.13, aria=False
    )
    marks: alt.Chart = chart.encode(palette.color(), order="order:Q")
    return marks
