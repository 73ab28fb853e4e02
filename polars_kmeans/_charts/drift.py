"""Shares of rows then and now, for features and for clusters."""

import altair as alt
import polars as pl

from polars_kmeans._charts.channels import COLORS, GREY, INK
from polars_kmeans._charts.layout import WIDTH, Chart, heading, number_tip, plain, plain_column, tip

_MOST_LINES = 20
_LINE_HEIGHT = 22
_THEN = plain("then")
_COLORS = {_THEN: GREY, "now": INK, "now, drifted": COLORS[5]}


def drift_chart(features: pl.DataFrame, clusters: pl.DataFrame, *, ok: bool, reason: str) -> Chart:
    """The tables have `line`, `then`, `now` and `drifted`."""
    panels = [_panel(features, "Features"), _panel(clusters, "Clusters")]
    title = heading("No drift" if ok else "The batch has drifted", reason)
    return alt.VConcatChart(vconcat=panels, title=title, spacing=28)


def _panel(shares: pl.DataFrame, title: str) -> alt.LayerChart:
    change = [pl.col("drifted").fill_null(False), (pl.col("now") - pl.col("then")).abs()]
    shown = shares.with_row_index().top_k(_MOST_LINES, by=change).sort("index")
    table = plain_column(shown, "line").with_columns(
        before=pl.lit(_THEN),
        after=pl.when("drifted").then(pl.lit("now, drifted")).otherwise(pl.lit("now")),
    )
    axis = alt.Axis(
        title=None, ticks=False, domain=False, labelLimit=WIDTH, labelPadding=8, grid=True
    )
    tips = [tip("line", "rows"), number_tip("then", "then", ".1%"), number_tip("now", "now", ".1%")]
    base = alt.Chart(table).encode(alt.Y("line:N", sort=None, axis=axis), tooltip=tips)
    across = alt.Axis(title="Share of rows", format="%", tickCount=5, gridOpacity=0.5)
    scale = alt.Scale(domain=[*_COLORS], range=[*_COLORS.values()])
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
    return alt.LayerChart(
        layer=layers, title=heading(title, cut), width=WIDTH, height=_LINE_HEIGHT * len(shown)
    )
