"""A decision tree as an outline: a line for each condition, indented under the one before it."""

from collections.abc import Sequence
from itertools import pairwise

import altair as alt
import polars as pl

from polars_kmeans._charts import layout
from polars_kmeans._charts.channels import GREY, INK, Palette, named
from polars_kmeans._charts.layout import Chart, heading, number_tip, plain, plain_column, tip

_LINE, _INDENT, _PADDING = 22, 18, 8  # pixels
_LONGEST = 44  # letters of a condition; the tooltip has the whole rule


def tree_chart(
    paths: Sequence[Sequence[str]], leaves: pl.DataFrame, *, label: str, note: str
) -> Chart:
    """The conditions on the way to each leaf, and its `cluster`, `rule`, `purity` and `figures`."""
    outline = _outline([[*path] or ["always"] for path in paths])
    width = max(outline["end"]) + 2 * _PADDING
    lines = alt.Chart(outline).encode(_at(alt.X, "start"), _at(alt.Y, "y"))
    leaves = leaves.hstack(outline.filter("is_leaf").select("y", "end"))
    layers = [
        lines.mark_rule(color=GREY).encode(y2="top:Q"),
        lines.transform_calculate(stop=f"datum.start + {_PADDING}")
        .mark_rule(color=GREY)
        .encode(x2="stop:Q"),
        lines.mark_text(align="left", dx=_PADDING + 3, color=INK).encode(text="text:N"),
        *_leaf_marks(leaves, Palette.of(leaves["cluster"], label), width),
    ]
    frameless = alt.ViewBackground(stroke=None)
    chart = alt.LayerChart(layer=layers, width=width, height=_LINE * len(outline), view=frameless)
    return layout.rigid(chart, heading(f"Rules for {label}", note))


def _outline(paths: list[list[str]]) -> pl.DataFrame:
    """Each condition's `text` and place, with the `top` of the line that joins it to its parent."""
    rows: list[tuple[str, int, int, float, float, bool]] = []
    tops = {0: 0.0}  # by depth
    for previous, path in pairwise([[], *paths]):
        for depth, text in enumerate(path):
            if path[: depth + 1] == previous[: depth + 1]:
                continue
            if len(text) > _LONGEST:
                text = text[: _LONGEST - 1] + "…"
            start, y = _INDENT * depth, _LINE * (len(rows) + 0.5)
            end = start + 2 * _PADDING + layout.LETTER * len(text)
            rows.append((plain(text), start, end, y, tops[depth], depth == len(path) - 1))
            tops[depth + 1] = y + _PADDING
    return pl.DataFrame(rows, ["text", "start", "end", "y", "top", "is_leaf"], orient="row")


def _leaf_marks(leaves: pl.DataFrame, palette: Palette, x: int) -> list[alt.Chart]:
    tips = [palette.tip(), tip("rule", "rule"), number_tip("purity", "purity", ".1%")]
    table = plain_column(named(leaves), "rule")
    base = alt.Chart(table).encode(_at(alt.Y, "y"), x=alt.value(x), tooltip=tips)
    figures_at = 20 + (layout.LETTER + 1) * max(map(len, palette.present))
    return [
        base.mark_rule(color=GREY, strokeDash=[1, 3]).encode(x=_at(alt.X, "end"), x2=alt.value(x)),
        base.mark_point(filled=True, size=130, opacity=1).encode(
            palette.color(legend=False), palette.shape(legend=False)
        ),
        base.mark_text(align="left", dx=12, fontWeight="bold", color=INK).encode(text="cluster:N"),
        base.mark_text(align="left", dx=figures_at, color=layout.SOFT).encode(text="figures:N"),
    ]


def _at(channel: type[alt.X | alt.Y], field: str) -> alt.X | alt.Y:
    """A position in pixels."""
    return channel(field=field, type="quantitative", scale=None, axis=None)
