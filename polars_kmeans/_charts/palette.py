"""One colour and one shape for each cluster, the same on every chart."""

from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any, Self

import altair as alt
import polars as pl

from polars_kmeans._charts.text import level_axis, plain, tip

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
_LEGEND_ROWS = 16  # as tall as a chart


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

    def color(self, *, legend: bool = True) -> alt.Color:
        """The colour channel."""
        scale = alt.Scale(domain=self.domain, range=self._range(COLORS, GREY))
        return alt.Color("cluster:N", scale=scale, legend=self._legend() if legend else None)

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

    def _legend(self) -> alt.Legend:
        absent: dict[str, Any] = {} if self.present == self.domain else {"values": self.present}
        columns = 1 if len(self.present) <= _LEGEND_ROWS else 2
        return alt.Legend(
            title=plain(self.title), columns=columns, symbolLimit=40, symbolOpacity=1, **absent
        )


def named(table: pl.DataFrame) -> pl.DataFrame:
    """The table with its `cluster` column as the text that a `Palette` expects."""
    return table.with_columns(pl.Series("cluster", map(_name, table["cluster"]), dtype=pl.String))


def _name(label: object) -> str:
    return UNLABELLED if label is None else plain(label)
