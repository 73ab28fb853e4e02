"""Users' text on charts: it must be shown, and never run or parsed."""

import re
from collections.abc import Sequence
from textwrap import wrap
from typing import Any

import altair as alt
import polars as pl

SOFT = "#59636e"  # the colour of notes
LETTER = 6  # pixels, at the size of labels

# Prints as nothing, but an HTML parser no longer sees a tag. Altair writes specifications into
# <script> unescaped, and a guard in the text survives any composing that users do.
_JOINER = "\u2060"
_TAG_OPENING = re.compile(r"<(?=[A-Za-z/!])")
_CONTROL = re.compile(r"[\x00-\x1f\x7f\u2028\u2029]")

# Vega keeps its lookups in JavaScript objects, and its tooltips read "image" as an address.
_RESERVED = re.compile(
    r"image|title|constructor|toString|toLocaleString|valueOf|hasOwnProperty|isPrototypeOf"
    r"|propertyIsEnumerable|__\w+__"
)


def plain(value: object) -> str:
    """Any value as one line of text that is safe in a specification."""
    text = _TAG_OPENING.sub("<" + _JOINER, _CONTROL.sub(" ", str(value)))
    return text + _JOINER if _RESERVED.fullmatch(text) else text


def plain_column(table: pl.DataFrame, name: str) -> pl.DataFrame:
    """The table with `plain` applied to one column."""
    return table.with_columns(pl.Series(name, map(plain, table[name]), dtype=pl.String))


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
