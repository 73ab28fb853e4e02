"""Grids of coloured cells with their values written in."""

import altair as alt
import polars as pl

from polars_kmeans._charts.palette import INK, Palette, named
from polars_kmeans._charts.text import LETTER, plain_column

_LONGEST_ROW, _WIDEST_CELL = 280, 120  # pixels for names


def grid(
    cells: pl.DataFrame, palette: Palette, fill: alt.Fill, is_dark: str, tips: list[alt.Tooltip]
) -> alt.LayerChart:
    """`cells` has `cluster`, `row` and `text`, in the order to draw."""
    table = plain_column(named(cells), "row")
    rows = table["row"].unique(maintain_order=True).to_list()
    axis = alt.Axis(title=None, ticks=False, domain=False, labelPadding=6, labelLimit=_LONGEST_ROW)
    columns = len(palette.present)
    name = min(LETTER * max(map(len, palette.present)), _WIDEST_CELL)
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
