"""The charts of a report. Importing this module loads Altair."""

from contextlib import suppress
from dataclasses import replace
from typing import cast

import polars as pl

from polars_kmeans._charts.distributions import bar_tile, box_tile
from polars_kmeans._charts.heat_maps import profile_map
from polars_kmeans._charts.layout import MARKS, Chart
from polars_kmeans._charts.scatter import scatter_chart
from polars_kmeans._charts.scores import usual_methods
from polars_kmeans._compare.confusion import Confusion
from polars_kmeans._report.analysis import Analysis
from polars_kmeans._report.sentences import telling_columns
from polars_kmeans._view.labelled import Group
from polars_kmeans._view.variables import is_categorical
from polars_kmeans.errors import NoRowsError

_MOST_TILES = 9, 6  # for features and for other columns: whole rows of the grid
_MOST_CLUSTERS = 40  # side by side in a tile
_HALF_WIDTH = 370  # pixels, which leave room for an axis and a legend in half of the page
_FEW_VALUES = 6  # whole numbers that span fewer make bars, as their boxes would be flat


def report_charts(
    found: Analysis,
    fitted: Group,
    readable: Group,
    typical: pl.DataFrame | None,
    confusion: Confusion | None,
) -> dict[str, list[Chart]]:
    """The charts of each section of the page. `typical` is the robust profile of `readable`."""
    ranked, choice = [] if typical is None else _ranked(readable, typical), found.choice
    own = [values for values in ranked if values.name in found.features]
    others = [values for values in ranked if values.name not in found.features]
    return {
        "overview": _overview(found, fitted, _pair(readable, own, typical)),
        "profile": _profile(typical, own, readable.label),
        "distributions": _tiles(readable, own[: _MOST_TILES[0]]),
        "other_profile": _profile(typical, others, readable.label),
        "other_distributions": _tiles(readable, others[: _MOST_TILES[1]]),
        "choice": [choice.plot(method) for method in usual_methods(choice.table)] if choice else [],
        "confusion": [confusion.plot()] if confusion else [],
    }


def _ranked(group: Group, typical: pl.DataFrame) -> list[pl.Series]:
    """The columns that have values, from the one that the clusters explain best."""
    known = typical.drop_nulls("mean").select("column", pl.col("explained").round(9))
    explained = dict(known.iter_rows())
    filled = [values for values in group.columns if values.name in explained]
    return sorted(filled, key=lambda values: -explained[values.name])


def _pair(group: Group, features: list[pl.Series], typical: pl.DataFrame | None) -> Group | None:
    """A map, or else the two amounts that together part the clusters best."""
    amounts = {values.name: values for values in features if not _has_few_values(values)}
    for place in group.places:
        if {*place} <= amounts.keys():
            return replace(group, columns=[amounts[name] for name in place])
    if typical is None or len(amounts) < 2 or len(group.labels.levels) > _MOST_CLUSTERS:
        return None
    names = telling_columns(typical.filter(pl.col("column").is_in([*amounts])), 2)
    return replace(group, columns=[amounts[name] for name in names])


def _overview(found: Analysis, fitted: Group, pair: Group | None) -> list[Chart]:
    """All features at once, and then the pair in its own units."""
    amounts = [values for values in fitted.columns if not is_categorical(values.dtype)]
    whole = fitted if found.model else replace(fitted, columns=amounts)
    names = {values.name for values in whole.columns}
    width = sum(each.width for each in found.recipe.encoding.features if each.name in names)
    views = [(whole, found.model)] * (width > 1) + ([(pair, None)] if pair and width > 2 else [])
    charts = []
    for group, model in views:
        with suppress(NoRowsError):  # each row has a gap in some column
            chart = scatter_chart(group.labelled().as_map(), model=model, ellipses=group is whole)
            charts.append(chart.properties(width=_HALF_WIDTH))
    return charts


def _profile(typical: pl.DataFrame | None, columns: list[pl.Series], label: str) -> list[Chart]:
    if typical is None or not columns:
        return []
    names = [values.name for values in columns]
    return [profile_map(typical.filter(pl.col("column").is_in(names)), label)]


def _tiles(group: Group, columns: list[pl.Series]) -> list[Chart]:
    if len(group.labels.levels) > _MOST_CLUSTERS:
        return []
    each = [replace(group, columns=[values]) for values in columns]
    return [
        bar_tile(one) if _has_few_values(one.columns[0]) else box_tile(one, MARKS // 4)
        for one in each
    ]


def _has_few_values(values: pl.Series) -> bool:
    if not values.dtype.is_integer():
        return is_categorical(values.dtype)
    return cast(int, values.max()) - cast(int, values.min()) < _FEW_VALUES
