"""What every chart shares: sizes, titles, tooltips, and the arrangement of panels.

Users' text must be shown, and never run or parsed. No cell of a chart's table may hold a list:
Streamlit sends tables as Arrow, whose lists Vega cannot read.
"""

import re
from collections.abc import Callable, Sequence
from textwrap import wrap
from typing import Any, TypeAlias, TypeVar
from zlib import crc32

import altair as alt
import polars as pl

from polars_kmeans._view.labelled import Group
from polars_kmeans.errors import ClusterError

SOFT = "#59636e"  # the colour of notes
LETTER = 6  # pixels, at the size of labels

# Prints as nothing, but an HTML parser no longer sees a tag. Altair writes specifications into
# <script> unescaped, and a guard in the text survives any composing that users do.
_JOINER = "\u2060"
_TAG_OPENING = re.compile(r"<(?=[A-Za-z/!])")
_CONTROL = re.compile(r"[\x00-\x1f\x7f\u2028\u2029]")

# Vega keeps its lookups in JavaScript objects, and its tooltips read "image" as an address.
# From 6.4 it also refuses the key "then", which would make an object pass for a promise.
_RESERVED = re.compile(
    r"image|title|then|constructor|toString|toLocaleString|valueOf|hasOwnProperty|isPrototypeOf"
    r"|propertyIsEnumerable|__\w+__"
)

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


def plain(value: object) -> str:
    """Any value as one line of text that is safe in a specification."""
    text = _TAG_OPENING.sub("<" + _JOINER, _CONTROL.sub(" ", str(value)))
    return text + _JOINER if _RESERVED.fullmatch(text) else text


def plain_columns(table: pl.DataFrame, *names: str) -> pl.DataFrame:
    """The table with `plain` applied to these columns."""
    return table.with_columns(pl.Series(name, map(plain, table[name]), pl.String) for name in names)


def heading(text: str, *notes: str | None, width: int = 80) -> alt.TitleParams:
    """A chart's title, with notes beneath it in lines of `width` characters."""
    lines = [line for note in notes if note for line in wrap(plain(note), width)]
    return alt.TitleParams(
        plain(text), subtitle=lines or alt.Undefined, anchor="start", subtitleColor=SOFT
    )


def level_axis(levels: Sequence[str], width: float, **style: Any) -> alt.Axis:
    """Names along a horizontal axis, slanted if they do not fit in that many pixels."""
    fits = LETTER * max(map(len, levels), default=0) * len(levels) <= width
    return alt.Axis(labelAngle=0 if fits else -35, ticks=False, labelPadding=6, **style)


def tip(field: str, title: str) -> alt.Tooltip:
    """A line of a tooltip that shows text."""
    return alt.Tooltip(field=field, type="nominal", title=_tip_title(title))


def number_tip(field: str, title: str, pattern: str = ",.6~r") -> alt.Tooltip:
    """A line of a tooltip that shows a number."""
    return alt.Tooltip(field=field, type="quantitative", title=_tip_title(title), format=pattern)


def time_tip(field: str, title: str) -> alt.Tooltip:
    """A line of a tooltip that shows a time, the same in every reader's time zone."""
    line = alt.Tooltip(field=field, type="temporal", title=_tip_title(title))
    return line.timeUnit("utcyearmonthdatehoursminutes").format("%Y-%m-%d %H:%M")


def _tip_title(title: str) -> str:
    # Vega-Lite pastes this into an expression, where a backslash would escape what follows.
    return plain(title).replace("\\", "\N{REVERSE SOLIDUS OPERATOR}")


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
    return rigid(alt.LayerChart(layer=[panel], width=panel.width, height=panel.height), title)


def rigid(chart: alt.LayerChart, title: alt.TitleParams) -> alt.VConcatChart:
    """A chart that is laid out in pixels, and so must keep its size.

    Streamlit squeezes a single view to fit its page, but leaves a stack of layers alone.
    """
    return alt.VConcatChart(vconcat=[chart], title=title)


def panel_width(clusters: int) -> int:
    """Room for that many clusters side by side."""
    return max(PANEL_WIDTH, 18 * clusters)


def first_panels(columns: Sequence[_T], most: int) -> tuple[Sequence[_T], str | None]:
    """The columns that get a panel, and a note if some do not."""
    note = f"The first {most} of {len(columns):,} columns."
    return columns[:most], note if len(columns) > most else None


def arrange(panels: Sequence[Chart], width: int, title: alt.TitleParams) -> alt.ConcatChart:
    """Panels of that width under one title, in pairs if those fit in Streamlit's 704 pixels."""
    columns = 2 if width <= PANEL_WIDTH else 1
    return alt.ConcatChart(concat=list(panels), columns=columns, title=title, spacing=28)


def each(groups: Sequence[Group], chart: Callable[..., Chart], **options: object) -> Chart:
    """One kind of chart for every group. They share the budget of marks."""
    named = [(group.name, group) for group in groups]
    return by_group(named, lambda group: chart(group, MARKS // len(groups), **options))


def by_group(groups: Sequence[tuple[str, _T]], draw: Callable[[_T], Chart]) -> Chart:
    """A chart under each group's name. Ungrouped data has the name ""."""
    if not groups[0][0]:
        return draw(groups[0][1])
    if len(groups) > MOST_PANELS:
        raise ClusterError(
            f"`by` gives {len(groups):,} groups, and a chart holds at most {MOST_PANELS}. "
            "Filter the frame to the groups of interest."
        )
    panels = [alt.ConcatChart(concat=[draw(own)], title=heading(name)) for name, own in groups]
    joined = alt.ConcatChart(concat=panels, columns=1, spacing=36)
    whole: Chart = joined.resolve_scale(color="independent", shape="independent")
    return whole
