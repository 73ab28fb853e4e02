"""The clusters' profile as a heat map."""

from typing import Any

import altair as alt
import polars as pl

from polars_kmeans._charts.grid import grid
from polars_kmeans._charts.layout import MARKS, Chart
from polars_kmeans._charts.palette import Palette
from polars_kmeans._charts.text import SOFT, heading, number_tip, plain_column, tip
from polars_kmeans._describe.profile import group_profile
from polars_kmeans._view.labelled import Group

_MOST_ROWS = 40  # about a screen
_STRONG = 2  # standard deviations, where the colours are at their deepest
_DARK = 1.4  # standard deviations, from which white text is the easier to read


def profile_chart(group: Group, budget: int = MARKS) -> Chart:
    """The group's means, or its medians where a column has a long tail."""
    return profile_map(group_profile(group, robust=True), group.label, budget)


def profile_map(table: pl.DataFrame, label: str, budget: int = MARKS) -> Chart:
    """A robust profile, with the columns that explain most at the top."""
    cells, note = _cells(table, min(_MOST_ROWS, max(1, budget // table["cluster"].n_unique())))
    scale = alt.Scale(scheme="blueorange", domain=[-_STRONG, _STRONG], clamp=True)
    legend = alt.Legend(title=["SDs from", "overall"], gradientLength=90, tickCount=5, offset=72)
    tips = [
        tip("row", "column"),
        tip("text", "here"),
        tip("overall_text", "in all rows"),
        number_tip("z", "SDs from overall", "+.2f"),
        number_tip("explained", "variance explained", ".0%"),
    ]
    fill = alt.Fill("z:Q", scale=scale, legend=legend)
    means = grid(cells, Palette.of(cells["cluster"], label), fill, f"abs(datum.z) > {_DARK}", tips)
    chart = means + _explained(cells, means.width)
    subject = "Typical values" if "median" in table["statistic"] else "Means"
    return chart.properties(title=heading(f"{subject} by {label}", note))


def _cells(table: pl.DataFrame, most: int) -> tuple[pl.DataFrame, str | None]:
    # Of two levels, the second tells all.
    levels = pl.col("level")
    needed = (levels.n_unique() != 2) | (levels == levels.last())
    name = pl.concat_str("column", "level", separator=" = ", ignore_nulls=True)
    ranked = table.filter(needed.over("column")).sort(
        pl.col("explained").round(9), descending=True, maintain_order=True
    )
    cells = ranked.select(
        "cluster",
        pl.col("z", "explained").round(3).fill_null(0),
        pl.col("text", "overall_text").fill_null("–"),
        row=pl.when(statistic="median").then(name + " (median)").otherwise(name),
    )
    rows = cells["row"].unique(maintain_order=True)
    note = (
        f"The {most} columns and levels that explain most, of {len(rows):,}."
        if len(rows) > most
        else None
    )
    return cells.filter(pl.col("row").is_in(rows.head(most).to_list())), note


def _explained(cells: pl.DataFrame, width: int) -> alt.LayerChart:
    """A margin that gives each row's share of variance explained."""
    shares = plain_column(cells.select("row", "explained").unique(maintain_order=True), "row")
    style: dict[str, Any] = {"x": width + 56, "align": "right", "color": SOFT, "fontSize": 10}
    values = (
        alt.Chart(shares)
        .mark_text(**style)
        .encode(y="row:N", text=alt.Text("explained:Q", format=".0%"))
    )
    header = alt.Chart(shares.head(1)).mark_text(text=["variance", "explained"], y=-18, **style)
    return alt.LayerChart(layer=[values, header])
