"""A decision tree, from its root on the left to a line for each rule on the right."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import altair as alt
import polars as pl

from polars_kmeans._charts.channels import GREY, INK, Palette, named
from polars_kmeans._charts.layout import (
    LETTER,
    SOFT,
    Chart,
    heading,
    number_tip,
    plain,
    plain_column,
    rigid,
    tip,
)

_LINE = 30  # pixels for a leaf
_LONGEST = 44  # letters of a condition; the tooltip has the whole rule
_PADDING = 20


def tree_chart(
    paths: Sequence[Sequence[str]], leaves: pl.DataFrame, *, label: str, note: str
) -> Chart:
    """The conditions on the way to each leaf, and its `cluster`, `rule`, `purity` and `figures`."""
    branches = pl.DataFrame(_branches([path or ["always"] for path in paths]))
    width = max(branches["end"]) + _PADDING
    branches = branches.with_columns(end=pl.when("is_leaf").then(width).otherwise("end"))
    lines = alt.Chart(branches).encode(_at(alt.X, "start"), _at(alt.Y, "y"))
    layers = [
        lines.mark_rule(color=GREY).encode(x2="end:Q"),
        lines.mark_rule(color=GREY).encode(y2="parent:Q"),
        lines.mark_text(align="left", baseline="bottom", dx=6, dy=-3, color=INK).encode(
            text="text:N"
        ),
        *_leaves(leaves, Palette.of(leaves["cluster"], label), width),
    ]
    frameless = alt.ViewBackground(stroke=None)
    chart = alt.LayerChart(layer=layers, width=width, height=_LINE * len(paths), view=frameless)
    return rigid(chart, heading(f"Rules for {label}", note))


def _branches(paths: Sequence[Sequence[str]]) -> list[dict[str, Any]]:
    """A line for each condition, level with the middle of the leaves that it leads to."""
    branches, waiting = [], [([*range(len(paths))], 0, 0)]
    while waiting:
        leaves, depth, start = waiting.pop()
        texts = {leaf: paths[leaf][depth] for leaf in leaves}
        sides = [(text, [*side]) for text, side in groupby(leaves, texts.__getitem__)]
        end = start + _PADDING + LETTER * min(max(len(text) for text, _ in sides), _LONGEST)
        for text, side in sides:
            is_leaf = len(paths[side[0]]) == depth + 1
            shown = plain(text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…")
            place = {"start": start, "end": end, "y": _middle(side), "parent": _middle(leaves)}
            branches.append({**place, "text": shown, "is_leaf": is_leaf})
            if not is_leaf:
                waiting.append((side, depth + 1, end))
    return branches


def _middle(leaves: list[int]) -> float:
    return _LINE * ((leaves[0] + leaves[-1]) / 2 + 0.7)


def _leaves(leaves: pl.DataFrame, palette: Palette, x: int) -> list[alt.Chart]:
    table = plain_column(named(leaves), "rule").with_columns(
        y=pl.Series(_middle([leaf]) for leaf in range(len(leaves)))
    )
    tips = [palette.tip(), tip("rule", "rule"), number_tip("purity", "purity", ".1%")]
    base = alt.Chart(table).encode(_at(alt.Y, "y"), x=alt.value(x), tooltip=tips)
    name_width = (LETTER + 1) * max(map(len, palette.present))
    return [
        base.mark_point(filled=True, size=130, opacity=1).encode(
            palette.color(legend=False), palette.shape(legend=False)
        ),
        base.mark_text(align="left", dx=12, fontWeight="bold", color=INK).encode(text="cluster:N"),
        base.mark_text(align="left", dx=_PADDING + name_width, color=SOFT).encode(text="figures:N"),
    ]


def _at(channel: type[alt.X | alt.Y], field: str) -> alt.X | alt.Y:
    """A position in pixels."""
    return channel(field=field, type="quantitative", scale=None, axis=None)
