"""The share of each cluster's rows at each level, a panel for each categorical column."""

import altair as alt
import numpy as np
import polars as pl

from polars_kmeans._charts.layout import (
    MARKS,
    MOST_PANELS,
    PAGE_WIDTH,
    PANEL_HEIGHT,
    TILE_AXIS,
    Chart,
    arrange,
    first_panels,
    panel_width,
    tile,
)
from polars_kmeans._charts.palette import Palette, named
from polars_kmeans._charts.text import heading, level_axis, number_tip, plain, plain_column, tip
from polars_kmeans._view.labelled import Coded, Group, as_categories

_MOST_LEVELS = 12  # more do not fit along a panel's axis
_MOST_BARS = PAGE_WIDTH // 2  # in a panel: a bar under two pixels wide has no colour


def bar_chart(group: Group, budget: int = MARKS) -> Chart:
    """The level shares of categorical columns, in as many of the largest clusters as fit."""
    labels = group.labels
    room = max(2, 2 * budget // (_MOST_LEVELS * len(labels.levels)))
    shown, cut = first_panels(group.columns, min(MOST_PANELS, room))
    tables = {values.name: _shares(values, labels) for values in shown}
    n_levels = max(table["level"].n_unique() for table in tables.values())
    largest = labels.decode(np.argsort(-labels.sizes, kind="stable")[: _MOST_BARS // n_levels])
    note = f"The {len(largest)} largest of {len(labels.levels):,} clusters."
    palette = Palette.of(largest, group.label)
    width = min(panel_width(len(largest) * n_levels), PAGE_WIDTH)
    panels = [
        _panel(table.filter(pl.col("cluster").is_in(largest.implode())), name, palette, width)
        for name, table in tables.items()
    ]
    subject = shown[0].name if len(shown) == 1 else "Levels"
    notes = cut, note if len(largest) < len(labels.levels) else None
    return arrange(panels, width, heading(f"{subject} by {group.label}", *notes))


def bar_tile(group: Group) -> Chart:
    """The shares in the group's one column, for a page's grid, which has the legend."""
    (values,), palette = group.columns, Palette.of(group.labels.levels, group.label)
    width = panel_width(len(palette.present))
    panel = _panel(_shares(values, group.labels), values.name, palette, width, in_grid=True)
    return tile(panel, values.name, "Share of the cluster's rows.")


def _shares(values: pl.Series, labels: Coded) -> pl.DataFrame:
    """The `rows` of each `cluster` at each `level`, and their `share` of the cluster."""
    coded = Coded.of(as_categories(values, "columns"))
    counts = coded.against(labels)[:, :-1]
    names = [*coded.levels.cast(pl.String), "(missing)"]
    ranked = np.argsort(-counts.sum(axis=1), kind="stable")[: np.count_nonzero(counts.any(axis=1))]
    common = ranked if len(ranked) <= _MOST_LEVELS else ranked[: _MOST_LEVELS - 1]
    levels = [(names[i], counts[i]) for i in sorted(common)]
    if len(rare := ranked[len(common) :]):
        levels.append((f"({len(rare)} others)", counts[rare].sum(axis=0)))
    return pl.concat(
        pl.DataFrame(
            {"cluster": labels.levels, "level": name, "rows": n, "share": n / labels.sizes}
        )
        for name, n in levels
    )


def _panel(
    shares: pl.DataFrame, name: str, palette: Palette, width: int, in_grid: bool = False
) -> alt.Chart:
    table = plain_column(named(shares), "level")
    levels = table["level"].unique(maintain_order=True).to_list()
    across = level_axis(levels, width, title=None if in_grid else plain(name), labelLimit=110)
    style = TILE_AXIS if in_grid else {"title": "Share of the cluster's rows"}
    up = alt.Axis(format="%", tickCount=5, gridOpacity=0.5, **style)
    tips = [
        tip("level", name),
        number_tip("rows", "rows", ","),
        number_tip("share", "share", ".1%"),
    ]
    marks: alt.Chart = (
        alt.Chart(table, width=width, height=PANEL_HEIGHT)
        .mark_bar()
        .encode(
            alt.X("level:N", scale=alt.Scale(domain=levels), axis=across),
            alt.XOffset("cluster:N", scale=alt.Scale(domain=palette.present)),
            alt.Y("share:Q", axis=up),
            palette.color(legend=not in_grid),
            tooltip=[palette.tip(), *tips],
        )
    )
    return marks
