"""Scores of a clustering: each way of choosing k as a curve, and the rows' silhouette widths."""

from collections.abc import Mapping

import altair as alt
import numpy as np
import polars as pl

from polars_kmeans._charts.channels import COLORS, GREY, INK, Measure, Palette, named
from polars_kmeans._charts.layout import (
    HEIGHT,
    MARKS,
    PANEL_HEIGHT,
    PANEL_WIDTH,
    WIDTH,
    Chart,
    arrange,
    heading,
    number_tip,
    rigid,
)
from polars_kmeans._describe.tails import ranked_by_cluster
from polars_kmeans._view.labelled import Group
from polars_kmeans._view.variables import variables
from polars_kmeans.errors import ClusterError, check_choice

# Method: its column, its name, and the title of its axis.
METHODS = {
    "elbow": ("wcss", "Elbow", "Within-cluster sum of squares"),
    "silhouette": ("silhouette", "Silhouette", "Mean silhouette width"),
    "gap": ("gap", "Gap statistic", "Gap, ± one standard error"),
    "calinski_harabasz": ("calinski_harabasz", "Calinski–Harabasz", "Index (higher is better)"),
    "davies_bouldin": ("davies_bouldin", "Davies–Bouldin", "Index (lower is better)"),
}
_USUAL = ("elbow", "silhouette", "gap")
_PICKED = COLORS[5]
_THINNEST, _GAP = 12, 6  # pixels: a small cluster still has room for its name


def choice_chart(
    table: pl.DataFrame,
    picks: Mapping[str, int],
    recommended: int,
    method: str | None = None,
    note: str | None = None,
) -> Chart:
    """One method's curve, or by default the elbow, silhouette and gap, as far as they were run."""
    check_choice("method", method, [None, *METHODS])
    run = _scored(table)
    if method is not None and method not in run:
        raise ClusterError(
            f"`method` is {method!r}, which has no scores here. Add it to `methods` in "
            f"`choose_k`, or plot one of {', '.join(map(repr, run))}."
        )
    notes = f"Dashed line: the recommended k = {recommended}.", note
    if method:
        curve = _curve(table, method, picks.get(method), recommended)
        return rigid(curve, heading(_verdict(method, picks.get(method)), *notes, width=48))
    panels = [
        _curve(table, name, picks.get(name), recommended).properties(
            title=alt.TitleParams(_verdict(name, picks.get(name)), fontSize=12, fontWeight="normal")
        )
        for name in usual_methods(table)
    ]
    return arrange(panels, PANEL_WIDTH, heading("The number of clusters", *notes))


def usual_methods(table: pl.DataFrame) -> list[str]:
    """Which of the elbow, silhouette and gap have scores."""
    return [name for name in _scored(table) if name in _USUAL]


def _scored(table: pl.DataFrame) -> list[str]:
    return [name for name, (column, _, _) in METHODS.items() if table[column].count()]


def _curve(table: pl.DataFrame, method: str, pick: int | None, recommended: int) -> alt.LayerChart:
    column, name, axis_title = METHODS[method]
    scores = table.select("k", score=pl.col(column), error="gap_se").filter(
        pl.col("score").is_finite()
    )
    across = _k_axis(table["k"].to_list())
    up = Measure(axis_title).y
    base = alt.Chart(scores).encode(across, up("score"), tooltip=["k:Q", number_tip("score", name)])
    rule = alt.Chart(pl.DataFrame({"k": [recommended]})).mark_rule(color=GREY, strokeDash=[4, 3])
    layers = [rule.encode(across), base.mark_line(color=INK, strokeWidth=1.5)]
    if method == "gap":
        ends = {"low": "datum.score - datum.error", "high": "datum.score + datum.error"}
        layers.append(
            base.transform_calculate(**ends).mark_rule(color=INK).encode(up("low"), y2="high")
        )
    layers.append(base.mark_circle(color=INK, size=28, opacity=1))
    if pick is not None:
        ring = base.mark_point(color=_PICKED, size=190, strokeWidth=2.5, opacity=1)
        layers.append(ring.transform_filter(f"datum.k == {pick}"))
    return alt.LayerChart(layer=layers, width=PANEL_WIDTH, height=PANEL_HEIGHT)


def _verdict(method: str, pick: int | None) -> str:
    name = METHODS[method][1]
    return name if pick is None else f"{name} picks k = {pick}"


def _k_axis(ks: list[int]) -> alt.X:
    scale = alt.Scale(domain=[min(ks) - 0.5, max(ks) + 0.5], nice=False, zero=False)
    if max(ks) - min(ks) >= len(ks):  # a ladder
        scale = alt.Scale(type="log", domain=[min(ks) / 1.2, max(ks) * 1.2], nice=False)
        ks = [k for k in ks if k in (1, 2, 4) or k >= 10][::-2]
    axis = alt.Axis(title="Number of clusters, k", values=ks, format="d", grid=False)
    return alt.X("k:Q", scale=scale, axis=axis)


def silhouette_chart(group: Group, budget: int = MARKS) -> Chart:
    """The widths in the group's one column."""
    if len(group.labels.levels) < 2:
        raise ClusterError(
            f"Column {group.label!r} holds one cluster, and a silhouette compares two or more. "
            "Fit with a larger `k`."
        )
    clusters = _clusters(group, budget // 3)
    scored, labelled = clusters["scored"].sum(), group.labels.counts[:-1].sum()
    note = f"From a sample: {scored:,} of {labelled:,} rows have a width."
    return _draw_widths(clusters, group.label, note if scored < labelled else None)


def _clusters(group: Group, budget: int) -> pl.DataFrame:
    """Each cluster's `size`, rows `scored`, `mean` and falling `widths`, about `budget` in all."""
    labels = group.labels
    clusters = ranked_by_cluster(variables(group.columns)[0], labels)
    density = min(1, budget / sum(len(ranked.values) for ranked in clusters.values()))
    sizes = dict(zip(labels.levels, labels.sizes.tolist(), strict=True))
    bars = [
        {
            "cluster": cluster,
            "size": sizes[cluster],
            "scored": (scored := len(ranked.values)),
            "mean": np.average(ranked.values, weights=ranked.weights),
            "widths": ranked.quantiles(np.linspace(1, 0, max(2, int(density * scored)))).tolist(),
        }
        for cluster, ranked in clusters.items()
    ]
    return pl.DataFrame(bars, schema_overrides={"cluster": labels.levels.dtype})


def _draw_widths(clusters: pl.DataFrame, label: str, note: str | None) -> Chart:
    palette = Palette.of(clusters["cluster"], label)
    bands = _bands(named(clusters))
    mean = clusters.select(pl.col("mean").dot("size") / pl.col("size").sum()).item()
    height = round(bands["top"][-1] + bands["thickness"][-1] + _GAP)
    down = alt.Scale(domain=[height, 0], nice=False)
    lowest = min(0.0, *clusters["widths"].list.min())
    across = alt.Scale(domain=[lowest, 1], nice=False)
    axis = alt.Axis(title="Silhouette width", tickCount=6, gridOpacity=0.5)
    bars = _bars(bands, palette).encode(
        alt.X("width:Q", scale=across, axis=axis, stack=None), alt.Y("at:Q", scale=down, axis=None)
    )
    overall = alt.Chart(pl.DataFrame({"width": [mean]})).mark_rule(color=INK, strokeDash=[4, 3])
    title = heading(
        f"Silhouette widths by {label}", f"The dashed line is the mean, {mean:.2f}.", note
    )
    layers = [bars, overall.encode(alt.X("width:Q", axis=axis)), _names(bands)]
    return rigid(alt.LayerChart(layer=layers, width=WIDTH - 40, height=height), title)


def _bands(clusters: pl.DataFrame) -> pl.DataFrame:
    """Give each cluster a horizontal band, as thick as its share of the rows."""
    thickness = (HEIGHT * (pl.col("size") / pl.col("size").sum())).clip(_THINNEST)
    return clusters.with_columns(thickness=thickness, top=(thickness + _GAP).cum_sum() - thickness)


def _bars(bands: pl.DataFrame, palette: Palette) -> alt.Chart:
    # One stepped area a cluster, since thin rectangles leave seams. Its last step needs an end.
    closed = bands.with_columns(width=pl.concat_list("widths", pl.col("widths").list.last()))
    rank = pl.int_range(pl.len()).over("cluster") / (pl.len().over("cluster") - 1)
    steps = (
        closed.drop("widths")
        .explode("width", empty_as_null=False)
        .select(
            "cluster",
            "mean",
            pl.col("width").round(4),
            at=(pl.col("top") + rank * pl.col("thickness")).round(2),
        )
    )
    tips = [palette.tip(), number_tip("mean", "mean width", ".3f")]
    chart = alt.Chart(steps).mark_area(orient="horizontal", interpolate="step-before")
    marks: alt.Chart = chart.encode(palette.color(legend=False), tooltip=tips)
    return marks


def _names(bands: pl.DataFrame) -> alt.Chart:
    names = [
        f"{cluster}: {size:,.10g} {'row' if size == 1 else 'rows'}, mean {mean:.2f}"
        for cluster, size, mean in bands.select("cluster", "size", "mean").iter_rows()
    ]
    table = bands.select(at=pl.col("top") + pl.col("thickness") / 2, name=pl.Series(names))
    chart = alt.Chart(table).mark_text(align="right", dx=-6, fontSize=11, color=INK)
    marks: alt.Chart = chart.encode(x=alt.value(0), y=alt.Y("at:Q", axis=None), text="name:N")
    return marks
