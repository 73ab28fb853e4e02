"""Charts laid out in pixels: rows that flow between clusters, and a decision tree's outline."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import altair as alt
import polars as pl

from polars_kmeans._charts import layout
from polars_kmeans._charts.channels import GREY, INK, Palette, named
from polars_kmeans._charts.layout import (
    HEIGHT,
    MARKS,
    WIDTH,
    Chart,
    heading,
    number_tip,
    plain,
    tip,
)
from polars_kmeans.errors import ClusterError

_MOST_BARS = 1_000
_SPACING, _BAR, _STAGE = 14, 10, 90  # pixels: a line of text, a bar's width, and between stages
_POINTS = 12  # along a ribbon
_LINE, _INDENT, _PADDING = 22, 18, 8  # pixels
_LONGEST = 44  # letters of a condition; the tooltip has the whole rule


def flow_chart(
    flows: pl.DataFrame, stages: Sequence[str], title: str, *notes: str | None
) -> alt.LayerChart:
    """A column of bars for each of the `stages`, joined by ribbons as thick as their rows.

    `flows` has the `rows` that go from cluster `before` in stage number `step` to cluster `after`
    in the next. A null `before` stands for new rows, and a null `after` for lost ones. Every
    step must cover the same rows.
    """
    flows = flows.filter(pl.col("rows") > 0).with_columns(pl.col("step").cast(pl.Int64))
    if flows.schema["before"] != flows.schema["after"]:
        flows = flows.with_columns(pl.col("before", "after").cast(pl.String))
    bars = _bars(flows, len(stages))
    ribbons = _ribbons(flows, bars)
    if len(ribbons) > MARKS:
        notes = *notes, f"Only the {MARKS:,} largest of {len(ribbons):,} flows are drawn."
    palette = Palette.of(bars["cluster"], "cluster")
    height = round(bars.select(pl.max("bottom")).item())
    across = alt.X("x:Q", axis=None, scale=alt.Scale(domain=[0, len(stages) - 1], nice=False))
    down = alt.Y("top:Q", axis=None, scale=alt.Scale(domain=[height, 0], nice=False))
    names = pl.DataFrame({"x": range(len(stages)), "name": [*map(plain, stages)]})
    header = alt.Chart(names).mark_text(y=-12, fontWeight="bold", color=INK, limit=2 * _STAGE)
    layers = [
        _ribbon_marks(ribbons.head(MARKS), palette).encode(across, down),
        *(marks.encode(across, down) for marks in _bar_marks(bars, palette, len(stages))),
        header.encode(across, text="name:N"),
    ]
    width = max(WIDTH, _STAGE * (len(stages) - 1))
    chart = alt.LayerChart(layer=layers, width=width, height=height, view={"stroke": None})
    return chart.properties(title=heading(title, *notes))


def _bars(flows: pl.DataFrame, n_stages: int) -> pl.DataFrame:
    """Each cluster of each stage `x`, with its `rows`, and its `top` and `bottom` in pixels."""
    first = flows.filter(step=0).group_by(cluster="before").agg(pl.sum("rows"))
    stages = [first.sort("cluster", nulls_last=True)]
    for step in range(n_stages - 1):
        stages.append(_next_stage(stages[-1], flows.filter(step=step)))
    bars = pl.concat(stage.with_columns(x=pl.lit(x, pl.Int64)) for x, stage in enumerate(stages))
    if len(bars) > _MOST_BARS:
        raise ClusterError(
            f"The stages have {len(bars):,} clusters in all, and a flow chart holds at most "
            f"{_MOST_BARS:,}. Compare fewer clusters."
        )
    thickness = pl.col("rows") * HEIGHT / first["rows"].sum()
    spare = _SPACING * (max(map(len, stages)) - pl.len()) / 2
    bottom = (thickness.cum_sum() + _SPACING * pl.int_range(pl.len()) + spare).over("x")
    absent = pl.when(x=0).then(pl.lit("new")).otherwise(pl.lit("lost"))
    return bars.with_columns(
        top=bottom - thickness, bottom=bottom, name=pl.coalesce(pl.col("cluster").cast(str), absent)
    )


def _next_stage(stage: pl.DataFrame, flows: pl.DataFrame) -> pl.DataFrame:
    """The same clusters keep their order. Other ones lie near their sources, to cross least."""
    sources = stage.select(before="cluster", place=pl.int_range(pl.len()))
    clusters = (
        flows.join(sources, on="before", nulls_equal=True)
        .group_by(cluster="after")
        .agg(pl.sum("rows"), place=(pl.col("place").dot("rows") / pl.sum("rows")).round(9))
    )
    same = {*clusters["cluster"].drop_nulls()} == {*stage["cluster"].drop_nulls()}
    order = ["cluster"] if same else ["place", "cluster"]
    return clusters.sort(pl.col("cluster").is_null(), *order).drop("place")


def _ribbons(flows: pl.DataFrame, bars: pl.DataFrame) -> pl.DataFrame:
    """The flows from the largest, with the pixels at which each `start`s and `end`s."""
    sources = bars.select(step="x", before="cluster", source="name", start="top", of="rows")
    targets = bars.select(step=pl.col("x") - 1, after="cluster", target="name", end="top")
    thickness = pl.col("thickness")
    above = thickness.cum_sum() - thickness
    return (
        flows.select("step", "before", "after", "rows")
        .join(sources, on=["step", "before"], nulls_equal=True)
        .join(targets, on=["step", "after"], nulls_equal=True)
        .with_columns(thickness=pl.col("rows") * HEIGHT / pl.sum("rows").over("step"))
        .sort("step", "start", "end")
        .with_columns(
            start=pl.col("start") + above.over("step", "before"),
            end=pl.col("end") + above.over("step", "after"),
            share=pl.col("rows") / pl.col("of"),
        )
        .sort("rows", descending=True, maintain_order=True)
        .rename({"before": "cluster"})
        .drop("after", "of")
    )


def _ribbon_marks(ribbons: pl.DataFrame, palette: Palette) -> alt.Chart:
    """Vega works out the points of each ribbon's curve, so that the data stay small."""
    tips = [
        tip("source", "from"),
        tip("target", "to"),
        number_tip("rows", "rows", ","),
        number_tip("share", "share of the source", ".1%"),
    ]
    eased = "datum.t * datum.t * (3 - 2 * datum.t)"
    marks: alt.Chart = (
        alt.Chart(_drawable(ribbons, "source", "target").with_row_index("ribbon"))
        .transform_calculate(point=f"sequence({_POINTS + 1})")
        .transform_flatten(["point"])
        .transform_calculate(t=f"datum.point / {_POINTS}")
        .transform_calculate(
            x="datum.step + datum.t", top=f"datum.start + (datum.end - datum.start) * {eased}"
        )
        .transform_calculate(bottom="datum.top + datum.thickness")
        .mark_area(opacity=0.4, interpolate="monotone", orient="vertical")
        .encode(palette.color(legend=False), y2="bottom:Q", detail="ribbon:N", tooltip=tips)
    )
    return marks


def _bar_marks(bars: pl.DataFrame, palette: Palette, n_stages: int) -> list[alt.Chart]:
    """The bars, and their names. Those of the outer stages have room for their rows too."""
    is_outer = pl.col("x").is_in([0, n_stages - 1])
    counts = pl.Series([f" ({rows:,.0f})" for rows in bars["rows"]])
    table = bars.with_columns(
        text=pl.col("name") + pl.when(is_outer).then(counts).otherwise(pl.lit(""))
    )
    base = alt.Chart(_drawable(table, "name", "text"))
    style: dict[str, Any] = {
        "align": alt.ExprRef("datum.x ? 'left' : 'right'"),
        "dx": alt.ExprRef(f"datum.x ? {_BAR} : -{_BAR}"),
    }
    tips = [tip("name", "cluster"), number_tip("rows", "rows", ",")]
    return [
        base.mark_rule(strokeWidth=_BAR).encode(
            palette.color(legend=False), y2="bottom:Q", tooltip=tips
        ),
        base.transform_calculate(top="(datum.top + datum.bottom) / 2")
        .mark_text(color=INK, limit=2 * _STAGE, **style)
        .encode(text="text:N"),
    ]


def _drawable(table: pl.DataFrame, *texts: str) -> pl.DataFrame:
    return named(table, *texts).with_columns(pl.col(pl.Float64).round(3))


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
    table = named(leaves, "rule")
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
