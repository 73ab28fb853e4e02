"""How values are shown: clusters as colours and shapes, and numbers on axes in their own units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from math import ceil, floor, inf, log10
from typing import Any, NamedTuple, Self

import altair as alt
import numpy as np
import polars as pl

from polars_kmeans._charts.layout import level_axis, number_tip, plain, plain_columns, time_tip, tip
from polars_kmeans._view.variables import Tails, Variable
from polars_kmeans.errors import plural

# Okabe and Ito's colours come first, then Paul Tol's. No thirty colours stay apart for every
# reader, so shapes, axis labels and numbered centres carry the cluster as well.
COLORS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#999933"),
    *("#882255", "#44aa99", "#ddcc77", "#117733", "#aa4499", "#cc6677", "#222255", "#ee8866"),
    *("#77aadd", "#663333", "#bbcc33", "#ee3377", "#225555", "#ffaabb", "#997700", "#33bbee"),
    *("#cc3311", "#666633", "#99ddff", "#004488", "#44bb99", "#994455"),
)
# Seven shapes against thirty colours: a pair repeats only after 210 clusters.
SHAPES = (
    *("circle", "triangle-up", "square", "diamond"),
    *("triangle-down", "triangle-right", "triangle-left"),
)
INK = "#24292f"
GREY = "#a8adb3"
UNLABELLED = "(no label)"

_LARGEST_NUMBER = 1_000  # larger labels are codes of the user's, and not cluster numbers
_LEGEND_ROWS, _LEGEND_COLUMNS = 16, 6  # as tall as a chart, or as wide
_LONGEST_TITLE = 400  # pixels
_TICKS = 6
# Vega's own labels for days and hours name no year, or no month.
_TIME_LABEL = "utcFormat(datum.value, datum.value % 864e5 ? '%H:%M:%S' : '%Y-%m-%d')"
# Ticks that divide a period come at the same values on every turn.
_STEPS = 1, 2, 3, 4, 5, 6, 10, 15, 30, 60, 300, 900, 3_600, 7_200, 14_400, 21_600
_LOG_STEPS = {2: [1, 2, 5], 3.5: [1, 3], inf: [1]}  # within a decade, for axes of fewer decades


@dataclass(frozen=True)
class Palette:
    """The encodings of a table's `cluster` column."""

    title: str
    present: list[str]
    domain: list[str]

    @classmethod
    def of(cls, labels: pl.Series, title: str) -> Self:
        """Cluster numbers take the colour of that number; other labels take colours in order."""
        values = labels.unique().sort(nulls_last=True).to_list()
        known = [value for value in values if value is not None]
        if labels.dtype.is_integer() and known and 0 <= known[0] <= known[-1] < _LARGEST_NUMBER:
            known = list(range(known[-1] + 1))
        if isinstance(labels.dtype, pl.Enum) and len(labels.dtype.categories) < _LARGEST_NUMBER:
            known = labels.dtype.categories.to_list()  # a name has the colour of its number
        domain = [*known, None] if None in values else known
        return cls(title, list(map(_name, values)), list(map(_name, domain)))

    def showing(self, labels: pl.Series) -> Self:
        """Only these clusters, in this order and in the colours that they have among all."""
        return replace(self, present=[*map(_name, labels)])

    def color(self, *, legend: bool = True, beneath: bool = False) -> alt.Color:
        """The colour channel. A legend `beneath` the chart leaves the page's width to panels."""
        scale = alt.Scale(domain=self.domain, range=self._range(COLORS, GREY))
        return alt.Color("cluster:N", scale=scale, legend=self._legend(beneath) if legend else None)

    def shape(self, *, legend: bool = True) -> alt.Shape:
        """The shape channel, which shares the legend of the colours."""
        scale = alt.Scale(domain=self.domain, range=self._range(SHAPES, "circle"))
        return alt.Shape("cluster:N", scale=scale, legend=self._legend() if legend else None)

    def across(self, width: float, **style: Any) -> alt.X:
        """The clusters side by side, in that many pixels."""
        axis = level_axis(self.present, width, **{"title": plain(self.title), **style})
        return alt.X("cluster:N", scale=alt.Scale(domain=self.present), axis=axis)

    def tip(self) -> alt.Tooltip:
        """The line of a tooltip that names the cluster."""
        return tip("cluster", self.title)

    def color_of(self, label: object) -> str:
        """One cluster's colour, for use outside a chart."""
        return self._range(COLORS, GREY)[self.domain.index(_name(label))]

    def _range(self, choices: tuple[str, ...], unlabelled: str) -> list[str]:
        # Never shorter than `choices`, so that composed charts agree on a shared scale.
        styles = list(islice(cycle(choices), max(len(choices), len(self.domain))))
        if UNLABELLED in self.domain:
            styles[self.domain.index(UNLABELLED)] = unlabelled
        return styles

    def _legend(self, beneath: bool = False) -> alt.Legend:
        style: dict[str, Any] = {"columns": 1 if len(self.present) <= _LEGEND_ROWS else 2}
        if beneath:
            style = {"orient": "bottom", "columns": _LEGEND_COLUMNS}
        if self.present != self.domain:
            style["values"] = self.present
        return alt.Legend(title=plain(self.title), symbolLimit=40, symbolOpacity=1, **style)


def named(table: pl.DataFrame, *texts: str) -> pl.DataFrame:
    """The table with its `cluster` column as a `Palette` expects it, and its `texts` plain."""
    clusters = pl.Series("cluster", map(_name, table["cluster"]), dtype=pl.String)
    return plain_columns(table.with_columns(clusters), *texts)


def _name(label: object) -> str:
    return UNLABELLED if label is None else plain(label)


class Measure(NamedTuple):
    """What a field is called, the variable that it holds, if any, and the scale that suits it."""

    title: str
    variable: Variable | None = None
    tails: Tails = Tails()

    @classmethod
    def of(cls, variable: Variable, tails: Tails | None = None) -> Self:
        return cls(variable.title, variable, tails or Tails())

    @property
    def is_time(self) -> bool:
        """Whether the field holds milliseconds since 1970."""
        return self.variable is not None and self.variable.is_time

    @property
    def axis_title(self) -> str:
        title = plain(self.title)
        return f"{title} (log scale)" if self.tails.knee else title

    def x(self, field: str) -> alt.X:
        """The field on the horizontal axis."""
        return alt.X(field=field, **self._position())

    def y(self, field: str, style: Mapping[str, Any] | None = None) -> alt.Y:
        """The field on the vertical axis."""
        return alt.Y(field=field, **self._position(**style or {}))

    def tip(self, field: str) -> alt.Tooltip:
        """The field in a tooltip."""
        if self._on_its_turn(field):
            return tip(f"{field}_text", self.title)
        if self.is_time:
            return time_tip(field, self.title)
        return number_tip(field, self.title, f"{self._separator}.6~r")

    @property
    def _separator(self) -> str:
        """Thousands are set apart only where there are five digits, so that years read as years."""
        if self.variable is None:
            return ","
        return "" if np.fmax.reduce(abs(self.variable.values), initial=0) < 10_000 else ","

    def for_tips(self, chart: alt.Chart, *fields: str) -> alt.Chart:
        """The chart with what `tip` needs for these fields."""
        texts = {f"{field}_text": text for field in fields if (text := self._on_its_turn(field))}
        return chart.transform_calculate(**texts) if texts else chart

    def _on_its_turn(self, field: str) -> str | None:
        """For a field that wraps, an expression that writes it as the data does."""
        if self.variable is None or not (period := self.variable.period):
            return None
        value, start = f"datum.{field}", self.variable.start
        if self.variable.kind == "time":
            return f"utcFormat(1e3 * {value}, {value} % 60 ? '%H:%M:%S' : '%H:%M')"
        return f"format({value} - {period} * floor(({value} - {start}) / {period}), ',.7~g')"

    def positions(self, field: str) -> str:
        """`Tails.positions` as an expression of Vega's."""
        knee, low, high, n_far = self.tails
        near = f"clamp(datum.{field}, {low}, {high})" if n_far else f"datum.{field}"
        return f"({near} < 0 ? -1 : 1) * log(1 + abs({near}) / {knee})" if knee else near

    def _position(self, **style: Any) -> dict[str, Any]:
        # The title goes on the axis: on the channel it would be pasted into an expression.
        usual = {"tickCount": _TICKS, "gridOpacity": 0.5, "titleLimit": _LONGEST_TITLE}
        axis = alt.Axis(**{"title": self.axis_title, **usual, **self._labels(), **style})
        scale: dict[str, Any] = {"type": "utc"} if self.is_time else {"zero": False, "nice": False}
        if self.tails.is_long:
            scale |= {"domain": [self.tails.low, self.tails.high], "clamp": True}
        if self.tails.knee:
            scale |= {"type": "symlog", "constant": self.tails.knee}
        kind = "temporal" if self.is_time else "quantitative"
        return {"type": kind, "axis": axis, "scale": alt.Scale(padding=10, **scale)}

    def _labels(self) -> dict[str, Any]:
        variable = self.variable
        digits = f"{self._separator}.14~g"  # Vega would round a constant column's one tick
        if self.is_time:
            return {"labelExpr": _TIME_LABEL}
        if variable is not None and variable.period:
            return {"labelExpr": self._on_its_turn("value"), **_ticks_of_a_turn(variable)}
        if self.tails.knee:
            return {"format": digits, **_ticks(_log_ticks(self.tails))}
        return {"format": digits}


def far_note(*tails: Tails) -> str:
    """What a chart says of the values that its axes do not reach."""
    count = sum(each.n_far for each in tails)
    if not count:
        return ""
    return f"{plural(count, 'far value')} {'is' if count == 1 else 'are'} drawn at the edge."


def _ticks(values: Sequence[float]) -> dict[str, Any]:
    return {"values": values, "tickCount": len(values) + 1}  # or Vega drops every other one


def _log_ticks(tails: Tails) -> list[float]:
    """0 and powers of ten, with round numbers between them where they are few."""
    first = max(tails.low, tails.knee)
    decades = log10(max(tails.high / first, 1))
    steps = next(steps for most, steps in _LOG_STEPS.items() if decades < most)
    powers = range(floor(log10(first)), ceil(log10(tails.high)) + 1, ceil(decades / _TICKS) or 1)
    above = [float(f"{step}e{power}") for power in powers for step in steps]
    ticks = [*(-tick for tick in reversed(above)), 0, *above]
    return [tick for tick in ticks if tails.low <= tick <= tails.high]  # or they sit at the edge


def _ticks_of_a_turn(variable: Variable) -> dict[str, Any]:
    low, high = np.nanmin(variable.values), np.nanmax(variable.values)
    for step in _STEPS:
        if variable.period % step == 0 and 2 <= (high - low) / step <= _TICKS + 2:
            return _ticks([step * tick for tick in range(ceil(low / step), floor(high / step) + 1)])
    return {}
