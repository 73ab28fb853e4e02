"""Classes against clusters as a heat map."""

from collections.abc import Sequence

import altair as alt
import polars as pl

from polars_kmeans._charts.grid import grid
from polars_kmeans._charts.palette import Palette, named
from polars_kmeans._charts.text import heading, number_tip, tip

_MOST_CELLS = 4_000  # under Altair's limit of 5,000 rows


def confusion_chart(
    cells: pl.DataFrame, *, truth: str, label: str, notes: Sequence[str | None] = ()
) -> alt.LayerChart:
    """`cells` has `cluster`, `row`, `rows` and their `share` of the class, in the order to draw."""
    if len(cells) > _MOST_CELLS:
        cells = cells.filter(pl.col("rows").rank("ordinal", descending=True) <= _MOST_CELLS)
        notes = [*notes, f"Only the {_MOST_CELLS:,} fullest cells are drawn."]
    cells = cells.with_columns(
        text=pl.Series(f"{rows:,.0f}" if rows >= 100 else f"{rows:.3g}" for rows in cells["rows"])
    )
    palette = Palette.of(cells["cluster"], label)
    matched = named(cells)["cluster"].unique(maintain_order=True).to_list()
    legend = alt.Legend(title=["Share of", "the class"], format="%", gradientLength=90, tickCount=2)
    fill = alt.Fill(
        "share:Q",
        scale=alt.Scale(range=["#f3f6f9", "#08457e"], domain=[0, 1], interpolate="rgb"),
        legend=legend,
    )
    tips = [tip("row", truth), tip("text", "rows"), number_tip("share", "share", ".1%")]
    counts = grid(cells, Palette(label, matched, palette.domain), fill, "datum.share > 0.55", tips)
    return counts.properties(title=heading(f"{truth} against {label}", *notes))
