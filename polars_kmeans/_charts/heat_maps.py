"""Grids of coloured cells with their values written in: the profile and the confusion matrix."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import polars as pl

from polars_kmeans._charts import layout
from polars_kmeans._charts.channels import INK, Palette, named
from polars_kmeans._charts.layout import MARKS, Chart, heading, number_tip, plain_columns, tip
from polars_kmeans._describe.profile import group_profile, without_repeats
from polars_kmeans._view.labelled import Group
from polars_kmeans._view.variables import NEAREST_ANSWER, count_text

_LONGEST_ROW, _WIDEST_CELL = 280, 120  # pixels for names
_MOST_ROWS = 40  # about a screen
_STRONG = 2  # standard deviations, where the colours are at their deepest
_DARK = 1.4  # standard deviations, from which white text is the easier to read
_MOST_CELLS = 4_000  # under Altair's limit of 5,000 rows


def _grid(
    cells: pl.DataFrame, palette: Palette, fill: alt.Fill, is_dark: str, tips: list[alt.Tooltip]
) -> alt.LayerChart:
    """`cells` has `cluster`, `row` and `text`, in the order to draw."""
    table = named(cells, "row")
    rows = table["row"].unique(maintain_order=True).to_list()
    axis = alt.Axis(title=None, ticks=False, domain=False, labelPadding=6, labelLimit=_LONGEST_ROW)
    columns = len(palette.present)
    name = min(layout.LETTER * max(map(len, palette.present)), _WIDEST_CELL)
    cell = max(6.5 * max(map(len, table["text"])) + 10, min(max(64, name), 400 / columns))
    width = round(cell * columns)
    base = alt.Chart(table).encode(
        palette.across(width, orient="top", domain=False),
        alt.Y("row:N", scale=alt.Scale(domain=rows), axis=axis),
        tooltip=[palette.tip(), *tips],
    )
    ink = alt.ExprRef(f"{is_dark} ? 'white' : '{INK}'")
    layers = [
        base.mark_rect(stroke="white", strokeWidth=2).encode(fill),
        base.mark_text(fontSize=11, color=ink).encode(text="text:N"),
    ]
    height = (32 if len(rows) <= 12 else 20) * len(rows)
    return alt.LayerChart(layer=layers, width=width, height=height)


def profile_chart(group: Group, budget: int = MARKS) -> Chart:
    """The group's means, or its medians where a column has a long tail."""
    return profile_map(without_repeats(group_profile(group, robust=True)), group.label, budget)


def profile_map(table: pl.DataFrame, label: str, budget: int = MARKS) -> Chart:
    """A robust profile without repeats, with the columns that explain most at the top."""
    most = min(_MOST_ROWS, max(1, budget // table["cluster"].n_unique()))
    cells, note = _profile_cells(table, most)
    scale = alt.Scale(scheme="blueorange", domain=[-_STRONG, _STRONG], clamp=True)
    words = "datum.value > 0 ? 'far above' : datum.value < 0 ? 'far below' : 'the same'"
    legend = alt.Legend(
        title=["Against", "all rows"],
        values=[-_STRONG, 0, _STRONG],
        labelExpr=words,
        gradientLength=90,
        offset=72,
    )
    tips = [
        tip("row", "column"),
        tip("in_full", "here"),
        tip("overall_text", "in all rows"),
        number_tip("z", "SDs from overall", "+.2f"),
        number_tip("explained", "variance explained", ".0%"),
    ]
    fill = alt.Fill("z:Q", scale=scale, legend=legend)
    means = _grid(cells, Palette.of(cells["cluster"], label), fill, f"abs(datum.z) > {_DARK}", tips)
    chart = means + _explained(cells, means.width)
    subject = "Typical values" if "median" in table["statistic"] else "Means"
    return layout.rigid(chart, heading(f"{subject} by {label}", note, _rating_note(table)))


def _rating_note(table: pl.DataFrame) -> str | None:
    """A cell has no room for a rating's words, so say what the lowest and the highest stand for."""
    ratings = table.filter(pl.col("text").str.contains(NEAREST_ANSWER)).sort("mean")["text"]
    return f"Lowest average: {ratings[0]}. Highest: {ratings[-1]}." if len(ratings) else None


def _profile_cells(table: pl.DataFrame, most: int) -> tuple[pl.DataFrame, str | None]:
    name = pl.concat_str("column", "level", separator=" = ", ignore_nulls=True)
    copies = pl.when(pl.col("copies") > 0).then(pl.format(" (same in {} more)", "copies"))
    name = pl.concat_str(name, copies, ignore_nulls=True)
    ranked = table.sort(pl.col("explained").round(9), descending=True, maintain_order=True)
    cells = ranked.select(
        "cluster",
        pl.col("z", "explained").round(3).fill_null(0),
        pl.col("overall_text").fill_null("–"),
        text=pl.col("text").str.split(NEAREST_ANSWER).list.first().fill_null("–"),
        in_full=pl.col("text").fill_null("–"),
        row=pl.when(statistic="median").then(name + " (median)").otherwise(name),
    )
    rows = cells["row"].unique(maintain_order=True)
    if len(rows) <= most:
        return cells, None
    note = f"The {most} columns and levels that explain most, of {len(rows):,}."
    return cells.filter(pl.col("row").is_in(rows.head(most).to_list())), note


def _explained(cells: pl.DataFrame, width: int) -> alt.LayerChart:
    """A margin that gives each row's share of variance explained."""
    shares = plain_columns(cells.select("row", "explained").unique(maintain_order=True), "row")
    style: dict[str, Any] = {
        "x": width + 56,
        "align": "right",
        "color": layout.SOFT,
        "fontSize": 10,
    }
    text = alt.Text("explained:Q", format=".0%")
    values = alt.Chart(shares).mark_text(**style).encode(y="row:N", text=text)
    header = alt.Chart(shares.head(1)).mark_text(text=["tells them", "apart"], y=-18, **style)
    return alt.LayerChart(layer=[values, header])


def confusion_chart(cells: pl.DataFrame, *, truth: str, label: str, notes: Sequence[str]) -> Chart:
    """`cells` has `cluster`, `row`, `rows` and their `share` of the class, in the order to draw."""
    if len(cells) > _MOST_CELLS:
        cells = cells.filter(pl.col("rows").rank("ordinal", descending=True) <= _MOST_CELLS)
        notes = [*notes, f"Only the {_MOST_CELLS:,} fullest cells are drawn."]
    cells = cells.with_columns(text=pl.Series(map(count_text, cells["rows"])))
    palette = Palette.of(cells["cluster"], label).showing(
        cells["cluster"].unique(maintain_order=True)
    )
    legend = alt.Legend(title=["Share of", "the class"], format="%", gradientLength=90, tickCount=2)
    fill = alt.Fill(
        "share:Q",
        scale=alt.Scale(range=["#f3f6f9", "#08457e"], domain=[0, 1], interpolate="rgb"),
        legend=legend,
    )
    tips = [tip("row", truth), tip("text", "rows"), number_tip("share", "share", ".1%")]
    counts = _grid(cells, palette, fill, "datum.share > 0.55", tips)
    return layout.rigid(counts, heading(f"{truth} against {label}", *notes))
