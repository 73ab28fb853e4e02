"""Each way of choosing k as a curve, with its pick marked."""

from collections.abc import Mapping

import altair as alt
import polars as pl

from polars_kmeans._charts.layout import PANEL_HEIGHT, PANEL_WIDTH, Chart, arrange
from polars_kmeans._charts.measure import Measure
from polars_kmeans._charts.palette import COLORS, GREY, INK
from polars_kmeans._charts.text import heading, number_tip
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
    shown = [method] if method else usual_methods(table)
    panels = [_panel(table, name, picks.get(name), recommended) for name in shown]
    notes = f"Dashed line: the recommended k = {recommended}.", note
    if method:
        return panels[0].properties(
            title=heading(_verdict(method, picks.get(method)), *notes, width=48)
        )
    return arrange(panels, PANEL_WIDTH, heading("The number of clusters", *notes))


def usual_methods(table: pl.DataFrame) -> list[str]:
    """Those of the elbow, silhouette and gap that have scores."""
    return [name for name in _scored(table) if name in _USUAL]


def _scored(table: pl.DataFrame) -> list[str]:
    return [name for name, (column, _, _) in METHODS.items() if table[column].count()]


def _panel(table: pl.DataFrame, method: str, pick: int | None, recommended: int) -> alt.LayerChart:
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
    title = alt.TitleParams(_verdict(method, pick), fontSize=12, fontWeight="normal")
    return alt.LayerChart(layer=layers, width=PANEL_WIDTH, height=PANEL_HEIGHT, title=title)


def _verdict(method: str, pick: int | None) -> str:
    name = METHODS[method][1]
    return name if pick is None else f"{name} picks k = {pick}"


def _k_axis(ks: list[int]) -> alt.X:
    scale = alt.Scale(domain=[min(ks) - 0.5, max(ks) + 0.5], nice=False, zero=False)
    axis = alt.Axis(title="Number of clusters, k", values=ks, format="d", grid=False)
    return alt.X("k:Q", scale=scale, axis=axis)
