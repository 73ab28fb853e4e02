"""The charts of a report. Importing this module loads Altair."""

from contextlib import suppress
from dataclasses import replace
from typing import cast

import altair as alt
import polars as pl

from polars_kmeans._charts.channels import INK, Palette, named
from polars_kmeans._charts.curves import curves_chart
from polars_kmeans._charts.distributions import bar_tile, box_tile
from polars_kmeans._charts.heat_maps import profile_map
from polars_kmeans._charts.layout import MARKS, WIDTH, Chart, heading, plain, rigid, tip
from polars_kmeans._charts.scatter import scatter_chart
from polars_kmeans._charts.scores import usual_methods
from polars_kmeans._report.analysis import Analysis
from polars_kmeans._report.sentences import Outcome, telling_columns
from polars_kmeans._view.labelled import Group
from polars_kmeans._view.variables import is_categorical
from polars_kmeans.errors import NoRowsError

_OWN_TILES, _OTHER_TILES = 9, 6  # whole rows of the page's grid
_MOST_CLUSTERS = 40  # that a chart can tell apart
_MOST_BARS = 20
_HALF_WIDTH = 370  # pixels, which leave room for an axis and a legend in half of the page
_FEW_VALUES = 6  # whole numbers that span fewer make bars, as their boxes would be flat


def report_charts(found: Analysis) -> dict[str, list[Chart]]:
    """The charts of each section. Panels are separate, so that the page can lay them in a grid."""
    (own, others), choice = found.readable, found.choice
    own, others = _ranked(own, found.own_profile), _ranked(others, found.other_profile)
    return {
        "curves": [curves_chart(curve.group) for curve in found.curves],
        "overview": _overview(found, own),
        "profile": _heat_map(own, found.own_profile),
        "distributions": _tiles(own, found.own_profile, _OWN_TILES),
        "other_profile": _heat_map(others, found.other_profile),
        "other_distributions": _tiles(others, found.other_profile, _OTHER_TILES),
        "choice": [choice.plot(method) for method in usual_methods(choice.table)] if choice else [],
    }


def outcome_chart(outcome: Outcome, captions: list[str], label: str) -> Chart:
    """A bar for each cluster from the highest, with its interval, against the whole table."""
    table = outcome.table.with_columns(caption=pl.Series(captions)).drop_nulls("mean")
    table = table.sort("mean", descending=True, maintain_order=True)
    notes = [
        f"The dashed line is the whole table's {outcome.text(outcome.overall)}. "
        "A black line shows how far chance could move a bar (the 95% interval)."
    ]
    if len(table) > _MOST_BARS:
        notes.append(f"The highest and the lowest {_MOST_BARS // 2} of {len(table):,} clusters.")
        table = pl.concat([table.head(_MOST_BARS // 2), table.tail(_MOST_BARS // 2)])
    bars = named(table.select("cluster", "mean", "low", "high")).with_columns(
        row=pl.Series(plain(f"{c}: {words}") for c, words in table["cluster", "caption"].rows()),
        text=pl.Series(map(outcome.text, table["mean"])),
        end=pl.max_horizontal("mean", "high", 0),
    )
    names = alt.Axis(title=None, ticks=False, labelLimit=WIDTH, labelPadding=8, labelFontSize=11)
    values = alt.Axis(
        title=None, format="~%" if outcome.is_rate else ",~r", tickCount=5, grid=False
    )
    palette = Palette.of(outcome.table["cluster"], label)
    base = alt.Chart(bars).encode(
        alt.Y("row:N", scale=alt.Scale(domain=bars["row"].to_list()), axis=names),
        tooltip=[palette.tip(), tip("text", outcome.name)],
    )
    layers = [
        base.mark_bar(size=18).encode(alt.X("mean:Q", axis=values), palette.color(legend=False)),
        base.mark_rule(color=INK, strokeWidth=1.5).encode(x="low:Q", x2="high:Q"),
        alt.Chart(bars.head(1))
        .mark_rule(color=INK, strokeDash=[4, 3])
        .encode(x=alt.datum(outcome.overall)),
        base.mark_text(align="left", dx=6, fontWeight="bold").encode(x="end:Q", text="text:N"),
    ]
    title = heading(outcome.name, *notes, width=120)
    return rigid(alt.LayerChart(layer=layers, width=_HALF_WIDTH, height=28 * len(bars)), title)


def _ranked(group: Group, profile: pl.DataFrame | None) -> Group:
    """With the columns that have values, from the one that the clusters explain best."""
    if profile is None:
        return group
    known = profile.drop_nulls("mean").select("column", pl.col("explained").round(9))
    explained = dict(known.iter_rows())
    filled = [values for values in group.columns if values.name in explained]
    return replace(group, columns=sorted(filled, key=lambda values: -explained[values.name]))


def _overview(found: Analysis, own: Group) -> list[Chart]:
    """All features at once, and then the most telling pair in its own units."""
    whole = found.fitted
    if found.embedding is not None and len(whole.labels.levels) > _MOST_CLUSTERS:
        return []
    if found.model is None:
        whole = replace(whole, columns=[v for v in whole.columns if not is_categorical(v.dtype)])
    names = {values.name for values in whole.columns}
    width = sum(each.width for each in found.recipe.encoding.features if each.name in names)
    views = [(whole, found.model)] if width > 1 else []
    if width > 2 and (pair := _pair(own, found.own_profile)):
        views.append((pair, None))
    charts = []
    for group, model in views:
        with suppress(NoRowsError):  # each row lacks a value in some column
            rows = replace(group, model=model).labelled().as_map()
            chart = scatter_chart(rows, ellipses=group is whole)
            charts.append(chart.properties(width=_HALF_WIDTH))
    return charts


def _pair(own: Group, profile: pl.DataFrame | None) -> Group | None:
    """A map, or else the two amounts that together part the clusters best."""
    amounts = {values.name: values for values in own.columns if not _has_few_values(values)}
    for place in own.places:
        if {*place} <= amounts.keys():
            return replace(own, columns=[amounts[name] for name in place])
    if profile is None or len(amounts) < 2 or len(own.labels.levels) > _MOST_CLUSTERS:
        return None
    names = telling_columns(profile.filter(pl.col("column").is_in([*amounts])), 2)
    return replace(own, columns=[amounts[name] for name in names])


def _heat_map(group: Group, profile: pl.DataFrame | None) -> list[Chart]:
    if profile is None or not group.columns:
        return []
    names = [values.name for values in group.columns]
    return [profile_map(profile.filter(pl.col("column").is_in(names)), group.label)]


def _tiles(group: Group, profile: pl.DataFrame | None, most: int) -> list[Chart]:
    """The distributions. Of a category that has one row there, the heat map says all."""
    if profile is None or len(group.labels.levels) > _MOST_CLUSTERS:
        return []
    told = {
        *profile.filter(pl.col("level").n_unique().over("column") == 1).drop_nulls("level")[
            "column"
        ]
    }
    shown = [values for values in group.columns if values.name not in told]
    each = [replace(group, columns=[values]) for values in shown[:most]]
    return [
        bar_tile(one) if _has_few_values(one.columns[0]) else box_tile(one, MARKS // 4)
        for one in each
    ]


def _has_few_values(values: pl.Series) -> bool:
    if not values.dtype.is_integer():
        return is_categorical(values.dtype)
    return cast(int, values.max()) - cast(int, values.min()) < _FEW_VALUES
