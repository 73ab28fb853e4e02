"""How good a clustering is: the ways of choosing k, the rows' silhouette widths, and drift."""

from collections.abc import Mapping

import altair as alt
import numpy as np
import polars as pl

from polars_kmeans._charts import layout
from polars_kmeans._charts.channels import COLORS, GREY, INK, Measure, Palette, named
from polars_kmeans._charts.layout import Chart, heading, number_tip, plain, plain_columns, tip
from polars_kmeans._view.labelled import Group
from polars_kmeans._view.variables import ranked_by_cluster, variables
from polars_kmeans.errors import ClusterError, check_choice

# Method: its column, its name, and the title of its axis.
_METHODS = {
    "elbow": ("wcss", "Elbow", "Within-cluster sum of squares"),
    "silhouette": ("silhouette", "Silhouette", "Mean silhouette width"),
    "gap": ("gap", "Gap statistic", "Gap, ± one standard error"),
    "calinski_harabasz": ("calinski_harabasz", "Calinski–Harabasz", "Index (higher is better)"),
    "davies_bouldin": ("davies_bouldin", "Davies–Bouldin", "Index (lower is better)"),
}
_USUAL = ("elbow", "silhouette", "gap")
_PICKED = COLORS[5]
_THINNEST, _SPACING = 12, 6  # pixels: a small cluster still has room for its name
_MOST_LINES = 20
_LINE_HEIGHT = 22
_THEN = plain("then")
_DRIFT_COLORS = {_THEN: GREY, "now": INK, "now, drifted": COLORS[5]}


def choice_chart(
    table: pl.DataFrame,
    picks: Mapping[str, int],
    recommended: int,
    method: str | None = None,
    note: str | None = None,
) -> Chart:
    """One method's curve, or by default the elbow, silhouette and gap, as far as they were run."""
    check_choice("method", method, [None, *_METHODS])
    run = _scored(table)
    if method is not None and method not in run:
        raise ClusterError(
            f"`method` is {method!r}, which has no scores here. Add it to `methods` in "
            f"`choose_k`, or plot one of {', '.join(map(repr, run))}."
        )
    notes = f"Dashed line: the recommended k = {recommended}.", note
    if method:
        curve = _curve(table, method, picks.get(method), recommended)
        return layout.rigid(curve, heading(_verdict(method, picks.get(method)), *notes, width=48))
    panels = [
        _curve(table, name, picks.get(name), recommended).properties(
            title=alt.TitleParams(_verdict(name, picks.get(name)), fontSize=12, fontWeight="normal")
        )
        for name in usual_methods(table)
    ]
    return layout.arrange(panels, layout.PANEL_WIDTH, heading("The number of clusters", *notes))


def usual_methods(table: pl.DataFrame) -> list[str]:
    """Which of the elbow, silhouette and gap have scores."""
    return [name for name in _scored(table) if name in _USUAL]


def _scored(table: pl.DataFrame) -> list[str]:
    return [name for name, (column, _, _) in _METHODS.items() if table[column].count()]


def _curve(table: pl.DataFrame, method: str, pick: int | None, recommended: int) -> alt.LayerChart:
    column, name, axis_title = _METHODS[method]
    scores = table.select("k", score=column, error="gap_se").filter(pl.col("score").is_finite())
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
    return alt.LayerChart(layer=layers, width=layout.PANEL_WIDTH, height=layout.PANEL_HEIGHT)


def _verdict(method: str, pick: int | None) -> str:
    name = _METHODS[method][1]
    return name if pick is None else f"{name} picks k = {pick}"


def _k_axis(ks: list[int]) -> alt.X:
    scale = alt.Scale(domain=[min(ks) - 0.5, max(ks) + 0.5], nice=False, zero=False)
    if max(ks) - min(ks) >= len(ks):  # k rises by ratios
        scale = alt.Scale(type="log", domain=[min(ks) / 1.2, max(ks) * 1.2], nice=False)
        ks = [k for k in ks if k in (1, 2, 4) or k >= 10][::-2]
    axis = alt.Axis(title="Number of clusters, k", values=ks, format="d", grid=False)
    return alt.X("k:Q", scale=scale, axis=axis)


def silhouette_chart(group: Group, budget: int = layout.MARKS) -> Chart:
    """The widths in the group's one column."""
    if len(group.labels.levels) < 2:
        raise ClusterError(
            f"Column {group.label!r} holds one cluster, and a silhouette compares two or more. "
            "Fit with a larger `k`."
        )
    bands, steps = _bands(group, budget // 3)
    palette = Palette.of(bands["cluster"], group.label)
    mean = bands.select(pl.col("mean").dot("size") / pl.col("size").sum()).item()
    height = round(bands["bottom"][-1] + _SPACING)
    down = alt.Scale(domain=[height, 0], nice=False)
    across = alt.Scale(domain=[min(0.0, *steps["width"]), 1], nice=False)
    axis = alt.Axis(title="Silhouette width", tickCount=6, gridOpacity=0.5)
    # One stepped area a cluster, since thin rectangles leave seams.
    areas = alt.Chart(named(steps)).mark_area(orient="horizontal", interpolate="step-before")
    overall = alt.Chart(pl.DataFrame({"width": [mean]})).mark_rule(color=INK, strokeDash=[4, 3])
    names = alt.Chart(plain_columns(bands.select("at", "name"), "name")).mark_text(
        align="right", dx=-6, fontSize=11, color=INK
    )
    layers = [
        areas.encode(
            alt.X("width:Q", scale=across, axis=axis, stack=None),
            alt.Y("at:Q", scale=down, axis=None),
            palette.color(legend=False),
            tooltip=[palette.tip(), number_tip("mean", "mean width", ".3f")],
        ),
        overall.encode(alt.X("width:Q", axis=axis)),
        names.encode(x=alt.value(0), y=alt.Y("at:Q", axis=None), text="name:N"),
    ]
    notes = [f"The dashed line is the mean, {mean:.2f}."]
    if (scored := bands["scored"].sum()) < (labelled := group.labels.counts[:-1].sum()):
        notes.append(f"From a sample: {scored:,} of {labelled:,} rows have a width.")
    chart = alt.LayerChart(layer=layers, width=layout.WIDTH - 40, height=height)
    return layout.rigid(chart, heading(f"Silhouette widths by {group.label}", *notes))


def _bands(group: Group, budget: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A band for each cluster, as thick as its share, and about `budget` falling widths in all."""
    labels = group.labels
    clusters = ranked_by_cluster(variables(group.columns)[0], labels)
    density = min(1, budget / sum(len(ranked.values) for ranked in clusters.values()))
    sizes = dict(zip(labels.levels, labels.sizes.tolist(), strict=True))
    bands, steps, bottom = [], [], 0.0
    for cluster, ranked in clusters.items():
        size, scored = sizes[cluster], len(ranked.values)
        mean = float(np.average(ranked.values, weights=ranked.weights))
        top = bottom + _SPACING
        bottom = top + max(layout.HEIGHT * size / labels.sizes.sum(), _THINNEST)
        name = f"{cluster}: {size:,.10g} {'row' if size == 1 else 'rows'}, mean {mean:.2f}"
        bands.append((cluster, size, scored, mean, bottom, (top + bottom) / 2, name))
        widths = ranked.quantiles(np.linspace(1, 0, max(2, int(density * scored)))).round(4)
        widths = np.append(widths, widths[-1])  # the last step needs an end
        places = np.linspace(top, bottom, len(widths)).round(2)
        steps += [(cluster, mean, *step) for step in zip(widths, places, strict=True)]
    key = ("cluster", labels.levels.dtype)
    return (
        pl.DataFrame(bands, [key, "size", "scored", "mean", "bottom", "at", "name"], orient="row"),
        pl.DataFrame(steps, [key, "mean", "width", "at"], orient="row"),
    )


def drift_chart(features: pl.DataFrame, clusters: pl.DataFrame, *, ok: bool, reason: str) -> Chart:
    """Shares of rows then and now. The tables have `line`, `then`, `now` and `drifted`."""
    panels = [_shifts(features, "Features"), _shifts(clusters, "Clusters")]
    title = heading("No drift" if ok else "The batch has drifted", reason)
    return alt.VConcatChart(vconcat=panels, title=title, spacing=28)


def _shifts(shares: pl.DataFrame, title: str) -> alt.LayerChart:
    change = [pl.col("drifted").fill_null(False), (pl.col("now") - pl.col("then")).abs()]
    shown = shares.with_row_index().top_k(_MOST_LINES, by=change).sort("index")
    table = plain_columns(shown, "line").with_columns(
        before=pl.lit(_THEN),
        after=pl.when("drifted").then(pl.lit("now, drifted")).otherwise(pl.lit("now")),
    )
    axis = alt.Axis(
        title=None, ticks=False, domain=False, labelLimit=layout.WIDTH, labelPadding=8, grid=True
    )
    tips = [tip("line", "rows"), number_tip("then", "then", ".1%"), number_tip("now", "now", ".1%")]
    base = alt.Chart(table).encode(alt.Y("line:N", sort=None, axis=axis), tooltip=tips)
    across = alt.Axis(title="Share of rows", format="%", tickCount=5, gridOpacity=0.5)
    scale = alt.Scale(domain=[*_DRIFT_COLORS], range=[*_DRIFT_COLORS.values()])
    then, now = (
        alt.X(f"{x}:Q", axis=across, scale=alt.Scale(domain=[0, 1])) for x in ("then", "now")
    )
    before, after = (alt.Color(f"{x}:N", scale=scale, title=None) for x in ("before", "after"))
    layers = [
        base.mark_rule(strokeWidth=2).encode(then, alt.X2("now:Q"), after),
        base.mark_circle(size=130, opacity=1).encode(then, before),
        base.mark_circle(size=70, opacity=1).encode(now, after),
    ]
    cut = None
    if len(shown) < len(shares):
        cut = f"The {len(shown)} of {len(shares):,} that changed most."
    height = _LINE_HEIGHT * len(shown)
    return alt.LayerChart(
        layer=layers, title=heading(title, cut), width=layout.WIDTH, height=height
    )
