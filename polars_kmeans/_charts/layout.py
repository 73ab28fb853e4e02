"""Sizes, and the arrangement of panels."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar
from zlib import crc32

import altair as alt
import polars as pl

from polars_kmeans._charts.text import SOFT, heading, plain
from polars_kmeans._view.labelled import Group
from polars_kmeans.errors import ClusterError

Chart: TypeAlias = alt.Chart | alt.LayerChart | alt.ConcatChart | alt.VConcatChart

WIDTH, HEIGHT = 400, 320
PANEL_WIDTH, PANEL_HEIGHT = 240, 200
PAGE_WIDTH = 780
MARKS = 3_000  # a chart's budget: under Altair's 5,000 rows, and well under a megabyte
MOST_PANELS = 24  # a few screens, beyond which nobody compares them
# In a grid, the title names the column, and each vertical axis takes the same room.
TILE_AXIS: dict[str, Any] = {
    "title": None,
    "minExtent": 60,
    "maxExtent": 60,
    "labelLimit": 60,
    "labelFlush": 6,
}

_T = TypeVar("_T")


def parameter_name(prefix: str, table: pl.DataFrame, *details: object) -> str:
    """A name that follows from a chart's content, since composed charts share their parameters."""
    return f"{prefix}_{crc32(repr((table.write_csv(), details)).encode()):08x}"


def tile(panel: alt.Chart | alt.LayerChart, name: str, *notes: str) -> Chart:
    """A panel for a page's grid. All have two lines of title, and so the same frame."""
    title = alt.TitleParams(
        plain(name),
        subtitle=" ".join(filter(None, notes)) or "\N{WORD JOINER}",
        subtitleColor=SOFT,
        anchor="start",
        frame="group",
        limit=panel.width,
    )
    return panel.properties(title=title)


def panel_width(clusters: int) -> int:
    """Room for that many clusters side by side."""
    return max(PANEL_WIDTH, 18 * clusters)


def first_panels(columns: Sequence[_T], most: int) -> tuple[Sequence[_T], str | None]:
    """The columns that get a panel, and a note if some do not."""
    note = f"The first {most} of {len(columns):,} columns."
    return columns[:most], note if len(columns) > most else None


def arrange(panels: Sequence[Chart], width: int, title: alt.TitleParams) -> alt.ConcatChart:
    """Panels of that width under one title, in as many rows as a page needs."""
    columns = max(1, PAGE_WIDTH // width)
    if len(panels) == 4:
        columns = min(columns, 2)
    return alt.ConcatChart(concat=list(panels), columns=columns, title=title, spacing=28)


def each(groups: Sequence[Group], chart: Callable[..., Chart], **options: object) -> Chart:
    """One kind of chart for every group. They share the budget of marks."""
    named = {group.name: group for group in groups}
    return by_group(named, lambda group: chart(group, MARKS // len(groups), **options))


def by_group(groups: Mapping[str, _T], draw: Callable[[_T], Chart]) -> Chart:
    """A chart for each group that was clustered separately. Ungrouped data has the name ""."""
    if "" in groups:
        return draw(groups[""])
    if len(groups) > MOST_PANELS:
        raise ClusterError(
            f"`by` gives {len(groups):,} groups, and a chart holds at most {MOST_PANELS}. "
            "Filter the frame to the groups of interest."
        )
    charts = {name: draw(group) for name, group in groups.items()}
    panels = [alt.ConcatChart(concat=[charts[name]], title=heading(name)) for name in charts]
    columns = 2 if all(isinstance(chart, alt.LayerChart) for chart in charts.values()) else 1
    joined = alt.ConcatChart(concat=panels, columns=columns, spacing=36)
    whole: Chart = joined.resolve_scale(color="independent", shape="independent")
    return whole
