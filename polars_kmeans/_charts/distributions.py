"""Each cluster's distribution of a column: boxes, bars of levels, curves and an outcome's means."""

import json
from collections.abc import Callable
from functools import partial
from math import ceil
from typing import Any

import altair as alt
import numpy as np
import polars as pl

from polars_kmeans._charts import layout
from polars_kmeans._charts.channels import INK, Measure, Palette, far_note, named
from polars_kmeans._charts.layout import Chart, heading, number_tip, plain, tip
from polars_kmeans._data.blocks import Array
from polars_kmeans._features.text import rating_strengths
from polars_kmeans._view.labelled import Coded, Group, as_categories
from polars_kmeans._view.variables import (
    Ranked,
    Tails,
    Variable,
    by_cluster,
    ranked_by_cluster,
    unwrapped,
    variables,
)
from polars_kmeans.errors import ClusterError, listed

_WHISKER = 1.5  # Tukey's reach, in interquartile ranges
_OUTLIERS = 2, 100  # the fewest and the most that are drawn on each side of a box
_STATISTICS = {
    "high": "upper whisker",
    "q3": "upper quartile",
    "median": "median",
    "q1": "lower quartile",
    "low": "lower whisker",
}
_MOST_LEVELS = 12  # more do not fit along a panel's axis
_MOST_BARS = layout.PAGE_WIDTH // 2  # in a panel: a bar under two pixels wide has no colour
_MOST_OUTCOMES = 20  # bars
_MOST_OVERLAID = 5  # clusters: more bands hide each other, so each gets a panel


def box_chart(group: Group, budget: int = layout.MARKS) -> Chart:
    """Tukey's boxes from all rows, with about `budget` outliers."""
    shown, cut = layout.first_panels(unwrapped(group), layout.MOST_PANELS)
    each = [_boxes(variable, group.labels, budget // len(shown)) for variable in shown]
    thinned = any(boxes["thinned"].any() for boxes, _ in each)
    note = "Boxes use all rows. Outliers are sampled, keeping the extremes." if thinned else None
    notes = cut, note, far_note(*(measure.tails for _, measure in each))
    palette = Palette.of(group.labels.levels, group.label)
    panels = [_box_panel(boxes, measure, palette, {}) for boxes, measure in each]
    subject = shown[0].title if len(shown) == 1 else "Distributions"
    title = heading(f"{subject} by {group.label}", *notes, width=48 if len(shown) == 1 else 80)
    return layout.arrange(panels, layout.panel_width(len(palette.present)), title)


def box_tile(group: Group, budget: int) -> Chart:
    """The boxes of the group's one column, for a page's grid."""
    boxes, measure = _boxes(unwrapped(group)[0], group.labels, budget)
    palette = Palette.of(group.labels.levels, group.label)
    panel = _box_panel(boxes, measure, palette, layout.TILE_AXIS)
    scale = "Log scale." if measure.tails.knee else ""
    return layout.tile(panel, measure.title, scale, far_note(measure.tails))


def _boxes(variable: Variable, labels: Coded, budget: int) -> tuple[pl.DataFrame, Measure]:
    clusters = ranked_by_cluster(variable, labels)
    most = int(np.clip(budget // (2 * len(labels.levels)), *_OUTLIERS))
    boxes = pl.DataFrame(
        [{"cluster": cluster, **_box(ranked, most)} for cluster, ranked in clusters.items()],
        schema_overrides={"cluster": labels.levels.dtype, "outliers": pl.List(pl.Float64)},
    )
    return named(boxes), Measure.of(variable, Tails.of(variable, clusters.values()))


def _box(ranked: Ranked, most: int) -> dict[str, Any]:
    values, (q1, median, q3) = ranked.values, ranked.quantiles([0.25, 0.5, 0.75])
    first = values.searchsorted(q1 - _WHISKER * (q3 - q1))
    end = values.searchsorted(q3 + _WHISKER * (q3 - q1), "right")
    sides = [np.unique(values[:first]), np.unique(values[end:])]
    return {
        "size": len(values),
        "low": min(values[first], q1),
        "q1": q1,
        "median": median,
        "q3": q3,
        "high": max(values[end - 1], q3),
        "outliers": [value for side in sides for value in _spaced(side, most).tolist()],
        "thinned": max(map(len, sides)) > most,
    }


def _spaced(values: Array, count: int) -> Array:
    """At most `count` values at even ranks, with the first and the last."""
    return values[np.linspace(0, len(values) - 1, min(count, len(values))).round().astype(np.intp)]


def _box_panel(
    boxes: pl.DataFrame, measure: Measure, palette: Palette, style: dict[str, Any]
) -> alt.LayerChart:
    width, y = layout.panel_width(len(palette.present)), partial(measure.y, style=style)
    thickness = min(44, 0.66 * width / len(palette.present))
    color = palette.color(legend=False)
    tips = [measure._replace(title=title).tip(field) for field, title in _STATISTICS.items()]
    base = alt.Chart(boxes.drop("outliers")).encode(palette.across(width))
    summary = measure.for_tips(base, *_STATISTICS).encode(
        tooltip=[palette.tip(), number_tip("size", "rows", ","), *tips]
    )
    layers = [
        summary.mark_rule(color=INK).encode(y("low"), y2="high"),
        summary.mark_bar(size=thickness, stroke=INK, strokeWidth=0.7, orient="vertical").encode(
            y("q1"), color, y2="q3"
        ),
        summary.mark_tick(
            size=thickness, thickness=2, color=INK, opacity=1, orient="horizontal"
        ).encode(y("median")),
    ]
    outliers = boxes.select("cluster", outlier="outliers").explode("outlier", empty_as_null=False)
    if len(outliers):
        points = measure.for_tips(alt.Chart(outliers), "outlier")
        layers.append(
            points.mark_point(size=18, strokeWidth=1.2, clip=True).encode(
                palette.across(width), y("outlier"), color, tooltip=[measure.tip("outlier")]
            )
        )
    return alt.LayerChart(layer=layers, width=width, height=layout.PANEL_HEIGHT)


def bar_chart(group: Group, budget: int = layout.MARKS) -> Chart:
    """The level shares of categorical columns, in as many of the largest clusters as fit."""
    labels = group.labels
    room = max(2, 2 * budget // (_MOST_LEVELS * len(labels.levels)))
    shown, cut = layout.first_panels(group.columns, min(layout.MOST_PANELS, room))
    tables = {values.name: _shares(values, labels) for values in shown}
    n_levels = max(table["level"].n_unique() for table in tables.values())
    codes, note = _largest(labels, _MOST_BARS // n_levels)
    largest = labels.decode(codes)
    palette = Palette.of(labels.levels, group.label).showing(largest)
    width = min(layout.panel_width(len(largest) * n_levels), layout.PAGE_WIDTH)
    panels = [
        _bar_panel(table.filter(pl.col("cluster").is_in(largest.implode())), name, palette, width)
        for name, table in tables.items()
    ]
    subject = shown[0].name if len(shown) == 1 else "Levels"
    return layout.arrange(panels, width, heading(f"{subject} by {group.label}", cut, note))


def _largest(labels: Coded, most: int) -> tuple[Array, str | None]:
    """The codes of the largest clusters in rising order, and a note if any are left out."""
    codes = np.sort(np.argsort(-labels.sizes, kind="stable")[:most])
    note = f"The {most} largest of {len(labels.levels):,} clusters."
    return codes, note if most < len(labels.levels) else None


def bar_tile(group: Group) -> Chart:
    """The shares in the group's one column, for a page's grid, which has the legend."""
    (values,), palette = group.columns, Palette.of(group.labels.levels, group.label)
    width = layout.panel_width(len(palette.present))
    panel = _bar_panel(_shares(values, group.labels), values.name, palette, width, in_grid=True)
    return layout.tile(panel, values.name, "Share of the cluster's rows.")


def _shares(values: pl.Series, labels: Coded) -> pl.DataFrame:
    """The `rows` of each `cluster` at each `level`, and their `share` of the cluster."""
    coded = Coded.of(as_categories(values, "columns"))
    counts = coded.against(labels)[:, :-1]
    names = [*coded.levels.cast(pl.String), "(missing)"]
    totals = counts.sum(axis=1)
    present = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
    n_shown = len(present) if len(present) <= _MOST_LEVELS else _MOST_LEVELS - 1
    common, rare = present[:n_shown], present[n_shown:]
    # A rating's answers come in their order, before any that are none.
    strengths = rating_strengths(names[:-1]) or {}
    order = sorted(common, key=lambda i: (strengths.get(names[i], np.inf), i))
    levels = [(names[i], counts[i]) for i in order]
    if len(rare):
        levels.append((f"({len(rare)} others)", counts[rare].sum(axis=0)))
    return pl.concat(
        pl.DataFrame(
            {"cluster": labels.levels, "level": name, "rows": n, "share": n / labels.sizes}
        )
        for name, n in levels
    )


def _bar_panel(
    shares: pl.DataFrame, name: str, palette: Palette, width: int, in_grid: bool = False
) -> alt.Chart:
    table = named(shares, "level")
    levels = table["level"].unique(maintain_order=True).to_list()
    title = None if in_grid else plain(name)
    across = layout.level_axis(levels, width, title=title, labelLimit=110)
    style = layout.TILE_AXIS if in_grid else {"title": "Share of the cluster's rows"}
    up = alt.Axis(format="%", tickCount=5, gridOpacity=0.5, **style)
    tips = [number_tip("rows", "rows", ","), number_tip("share", "share", ".1%")]
    marks: alt.Chart = (
        alt.Chart(table, width=width, height=layout.PANEL_HEIGHT)
        .mark_bar()
        .encode(
            alt.X("level:N", scale=alt.Scale(domain=levels), axis=across),
            alt.XOffset("cluster:N", scale=alt.Scale(domain=palette.present)),
            alt.Y("share:Q", axis=up),
            palette.color(legend=not in_grid, beneath=True),
            tooltip=[palette.tip(), tip("level", name), *tips],
        )
    )
    return marks


def outcome_chart(
    table: pl.DataFrame,
    name: str,
    label: str,
    overall: float,
    text: Callable[[float], str],
    is_rate: bool,
) -> Chart:
    """A bar for each `cluster`'s `mean` from the highest, with `low`, `high` and a `caption`."""
    palette = Palette.of(table["cluster"], label)
    table = table.drop_nulls("mean").sort("mean", descending=True, maintain_order=True)
    notes = [
        f"The dashed line is the whole table's {text(overall)}. "
        "A black line shows how far chance could move a bar (the 95% interval)."
    ]
    if len(table) > _MOST_OUTCOMES:
        half = _MOST_OUTCOMES // 2
        notes.append(f"The highest and the lowest {half} of {len(table):,} clusters.")
        table = pl.concat([table.head(half), table.tail(half)])
    bars = named(table.select("cluster", "mean", "low", "high")).with_columns(
        row=pl.Series(plain(f"{c}: {words}") for c, words in table["cluster", "caption"].rows()),
        text=pl.Series(map(text, table["mean"])),
        end=pl.max_horizontal("mean", "high", 0),
    )
    names = alt.Axis(title=None, ticks=False, labelLimit=360, labelPadding=8, labelFontSize=11)
    values = alt.Axis(title=None, format="~%" if is_rate else ",~r", tickCount=5, grid=False)
    base = alt.Chart(bars).encode(
        alt.Y("row:N", scale=alt.Scale(domain=bars["row"].to_list()), axis=names),
        tooltip=[palette.tip(), tip("text", name)],
    )
    whole = alt.Chart(bars.head(1)).mark_rule(color=INK, strokeDash=[4, 3])
    layers = [
        base.mark_bar(size=18).encode(alt.X("mean:Q", axis=values), palette.color(legend=False)),
        base.mark_rule(color=INK, strokeWidth=1.5).encode(x="low:Q", x2="high:Q"),
        whole.encode(x=alt.datum(overall)),
        base.mark_text(align="left", dx=6, fontWeight="bold").encode(x="end:Q", text="text:N"),
    ]
    chart = alt.LayerChart(layer=layers, width=290, height=28 * len(bars), view={"stroke": None})
    return layout.rigid(chart, heading(name, *notes, width=120))


def curves_chart(group: Group, budget: int = layout.MARKS) -> Chart:
    """Medians and quartiles in the columns' order, at as many points as the budget allows."""
    points, labels = _curve_points(group), group.labels
    largest, cut = _largest(labels, layout.MOST_PANELS)
    stride = min(ceil(len(points) * len(largest) / budget), len(points) - 1)
    is_array = len(group.columns) == 1
    names = [str(i) if is_array else plain(point.name) for i, point in enumerate(points)]
    table = _quartiles(points, names, labels, stride).filter(pl.col("code").is_in(largest.tolist()))
    notes = ["The line is the median, and the band holds the middle half of the rows."]
    if stride > 1:
        notes.append(f"One point in {stride:,} is drawn.")
    subject = group.columns[0].name if is_array else f"{names[0]} to {names[-1]}"
    title = heading(f"{subject} by {group.label}", *notes, cut)
    palette = Palette.of(labels.levels, group.label)
    if len(largest) <= _MOST_OVERLAID:
        width = layout.PAGE_WIDTH - 140  # which leaves room for the legend
        chart = _curve_panel(table, names, palette, width, layout.HEIGHT, legend=True)
        return chart.properties(title=title)
    panels, height = [], layout.PANEL_HEIGHT * 2 // 3
    for own in table.sort("code", "position").partition_by("code"):
        panel = _curve_panel(own, names, palette, layout.PANEL_WIDTH, height, legend=False)
        name = f"{plain(group.label)} {own['cluster'][0]}"
        panel.title = alt.TitleParams(name, fontSize=11, anchor="start", frame="group", color=INK)
        panels.append(panel)
    shared: Chart = layout.arrange(panels, layout.PANEL_WIDTH, title).resolve_scale(y="shared")
    return shared


def _curve_points(group: Group) -> list[Variable]:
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


def _curve_panel(
    table: pl.DataFrame, names: list[str], palette: Palette, width: int, height: int, legend: bool
) -> alt.LayerChart:
    scale = alt.Scale(domain=[0, len(names) - 1], nice=False)
    base = alt.Chart(table).encode(
        alt.X("position:Q", scale=scale, axis=_curve_axis(names, width)),
        palette.color(legend=legend),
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


def _curve_axis(names: list[str], width: int) -> alt.Axis:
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
