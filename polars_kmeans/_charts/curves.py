"""Each cluster's typical curve along an Array, or along columns in a sequence."""

import json
from math import ceil

import altair as alt
import numpy as np
import polars as pl

from polars_kmeans._charts import layout
from polars_kmeans._charts.channels import INK, Palette, named
from polars_kmeans._charts.layout import Chart, heading, number_tip, plain, tip
from polars_kmeans._describe.tails import by_cluster
from polars_kmeans._view.labelled import Coded, Group
from polars_kmeans._view.variables import Variable, variables
from polars_kmeans.errors import ClusterError, listed

_MOST_OVERLAID = 5  # clusters: more bands hide each other, so each gets a panel
_SPREAD = "The line is the median, and the band holds the middle half of the rows."


def curves_chart(group: Group, budget: int = layout.MARKS) -> Chart:
    """Medians and quartiles in the columns' order, at as many points as the budget allows."""
    points, labels = _points(group), group.labels
    largest = np.sort(np.argsort(-labels.sizes, kind="stable")[: layout.MOST_PANELS])
    stride = min(ceil(len(points) * len(largest) / budget), len(points) - 1)
    is_array = len(group.columns) == 1
    names = [str(i) if is_array else plain(point.name) for i, point in enumerate(points)]
    table = _quartiles(points, names, labels, stride).filter(pl.col("code").is_in(largest.tolist()))
    notes = [_SPREAD]
    if stride > 1:
        notes.append(f"One point in {stride:,} is drawn.")
    if len(largest) < len(labels.levels):
        notes.append(f"The {len(largest)} largest of {len(labels.levels):,} clusters.")
    subject = group.columns[0].name if is_array else f"{names[0]} to {names[-1]}"
    title = heading(f"{subject} by {group.label}", *notes)
    palette = Palette.of(labels.levels, group.label)
    if len(largest) <= _MOST_OVERLAID:
        chart = _curves(table, names, palette, layout.PAGE_WIDTH - 140, layout.HEIGHT, legend=True)
        return chart.properties(title=title)
    panels = [
        _curves(
            own, names, palette, layout.PANEL_WIDTH, layout.PANEL_HEIGHT * 2 // 3, legend=False
        ).properties(
            title=alt.TitleParams(
                f"{plain(group.label)} {own['cluster'][0]}",
                fontSize=11,
                anchor="start",
                frame="group",
                color=INK,
            )
        )
        for own in table.sort("code", "position").partition_by("code")
    ]
    shared: Chart = layout.arrange(panels, layout.PANEL_WIDTH, title).resolve_scale(y="shared")
    return shared


def _points(group: Group) -> list[Variable]:
    points = variables(group.columns)
    is_mixed = 1 < len(group.columns) < len(points)
    if len(points) < 2 or is_mixed or any(point.kind != "number" for point in points):
        found = listed([f"{values.name!r} ({values.dtype})" for values in group.columns])
        raise ClusterError(
            f"A curve needs one Array of numbers, or several numeric columns, but got {found}. "
            "Show a single column with `plot.box`."
        )
    return points


def _quartiles(
    points: list[Variable], names: list[str], labels: Coded, stride: int
) -> pl.DataFrame:
    """A row for each point and each cluster that has values there."""
    rows = [
        (code, position, names[position], *ranked.quantiles([0.25, 0.5, 0.75]).tolist())
        for position in range(0, len(points), stride)
        for code, ranked in by_cluster(points[position], labels).items()
    ]
    if not rows:
        raise ClusterError("The labelled rows have no values in these columns. Name others.")
    table = pl.DataFrame(rows, ["code", "position", "name", "q1", "median", "q3"], orient="row")
    return named(table.with_columns(cluster=labels.levels.gather(table["code"])))


def _curves(
    table: pl.DataFrame, names: list[str], palette: Palette, width: int, height: int, legend: bool
) -> alt.LayerChart:
    scale = alt.Scale(domain=[0, len(names) - 1], nice=False)
    base = alt.Chart(table).encode(
        alt.X("position:Q", scale=scale, axis=_axis(names, width)), palette.color(legend=legend)
    )
    axis = alt.Axis(title=None, tickCount=height // 50 + 1, gridOpacity=0.5, format=",.14~g")
    low, median = (
        alt.Y(f"{field}:Q", scale=alt.Scale(zero=False), axis=axis) for field in ("q1", "median")
    )
    tips = [
        palette.tip(),
        tip("name", "at"),
        number_tip("q3", "upper quartile"),
        number_tip("median", "median"),
        number_tip("q1", "lower quartile"),
    ]
    layers = [
        base.mark_area(fillOpacity=0.18).encode(low, y2="q3:Q"),
        base.mark_line(strokeWidth=2.5).encode(median),
        base.mark_circle(size=120, opacity=0).encode(median, tooltip=tips),
    ]
    return alt.LayerChart(layer=layers, width=width, height=height)


def _axis(names: list[str], width: int) -> alt.Axis:
    """As many names as fit, at a step that divides the curve if one is near: every sixth hour."""
    room = min(layout.LETTER * max(map(len, names)), width // 3) + 4 * layout.LETTER
    least = ceil(len(names) * room / width)
    step = next((n for n in range(least, 2 * least) if len(names) % n == 0), least)
    return alt.Axis(
        title=None,
        grid=False,
        values=[*range(0, len(names), step)],
        tickCount=len(names),
        labelExpr=f"{json.dumps(names[::step])}[datum.value / {step}]",
        labelLimit=room,
    )
