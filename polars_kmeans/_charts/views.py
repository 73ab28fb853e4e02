"""Each chart of a labelled group: summarise its rows in small tables, and draw those.

Importing this module loads Altair.
"""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_kmeans._charts import distributions
from polars_kmeans._charts.bar import bar_chart
from polars_kmeans._charts.box import box_chart
from polars_kmeans._charts.cloud import Cloud
from polars_kmeans._charts.heatmap import profile_chart
from polars_kmeans._charts.layout import Chart, Measure, by_group
from polars_kmeans._charts.scatter import scatter_chart
from polars_kmeans._charts.scatter3d import scatter3d_chart
from polars_kmeans._charts.silhouette import silhouette_chart
from polars_kmeans._charts.steps import steps_chart
from polars_kmeans._evaluate.labelled import Group
from polars_kmeans._evaluate.profile import group_profile
from polars_kmeans._evaluate.variables import Variable, variables
from polars_kmeans._model.model import KMeansModel
from polars_kmeans.errors import ClusterError

MARKS = 3_000  # a chart's budget: under Altair's 5,000 rows, and well under a megabyte

_MOST_PANELS = 24
_MOST_ELLIPSES = 40
_MOST_PROFILE_ROWS = 40

_T = TypeVar("_T")


class Run(Protocol):
    """The record of a run: entry t of `labels` assigns the points to entry t of `centers`."""

    @property
    def points(self) -> pl.DataFrame: ...
    @property
    def centers(self) -> Sequence[NDArray[np.floating]]: ...
    @property
    def labels(self) -> Sequence[NDArray[np.integer]]: ...
    @property
    def wcss_assigned(self) -> Sequence[float]: ...
    @property
    def wcss_updated(self) -> Sequence[float]: ...


def each(groups: Sequence[Group], view: Callable[..., Chart], **options: object) -> Chart:
    """One view of every group, which share the budget of marks."""
    named = {group.name: group for group in groups}
    return by_group(named, lambda group: view(group, MARKS // len(groups), **options))


def scatter(
    group: Group,
    budget: int = MARKS,
    *,
    label: str | None,
    model: KMeansModel | None,
    centers: bool = True,
    ellipses: bool = True,
) -> Chart:
    """The rows on a plane."""
    cloud = Cloud.of(group, 2, model)
    points, measures, notes = _points(group, cloud, budget)
    outlined = ellipses and label is not None and len(group.labels.levels) <= _MOST_ELLIPSES
    return scatter_chart(
        points,
        measures,
        label=label,
        centers=_centers(cloud, label) if centers else None,
        ellipses=cloud.ellipses() if outlined else None,
        notes=notes,
    )


def scatter3d(
    group: Group,
    budget: int = MARKS,
    *,
    label: str | None,
    model: KMeansModel | None,
    centers: bool = True,
) -> Chart:
    """The rows in a cube."""
    cloud = Cloud.of(group, 3, model)
    # Every point is redrawn on each move of a drag.
    points, measures, notes = _points(group, cloud, budget // 2)
    marked = _centers(cloud, label) if centers else None
    return scatter3d_chart(
        points, measures, label=label, centers=marked, notes=notes, group=group.name
    )


def box(group: Group, budget: int = MARKS, *, label: str) -> Chart:
    """The quartiles and outliers of numeric columns."""
    shown, cut = _first_panels(variables(group.columns), _MOST_PANELS)
    boxes = distributions.box_statistics(shown, group.labels, budget)
    thinned = any(table["thinned"].any() for table in boxes)
    note = "Boxes use all rows. Outliers are sampled, keeping the extremes." if thinned else None
    return box_chart(
        list(zip(map(measure, shown), boxes, strict=True)), label=label, notes=[cut, note]
    )


def bar(group: Group, budget: int = MARKS, *, label: str) -> Chart:
    """The level shares of categorical columns."""
    bars = distributions.MOST_LEVELS * len(group.labels.levels)
    shown, cut = _first_panels(group.columns, min(_MOST_PANELS, max(2, 2 * budget // bars)))
    shares = {values.name: distributions.level_shares(values, group.labels) for values in shown}
    return bar_chart(shares, label=label, note=cut)


def profile(group: Group, budget: int = MARKS, *, label: str) -> Chart:
    """The profile as a heat map."""
    return profile_map(group_profile(group), budget, label=label)


def profile_map(table: pl.DataFrame, budget: int = MARKS, *, label: str) -> Chart:
    """A profile table as a heat map, with the columns that explain most at the top."""
    ranked = table.sort(pl.col("explained").round(9), descending=True, maintain_order=True)
    cells = ranked.select(
        "cluster",
        pl.col("z", "explained").round(3).fill_null(0),
        pl.col("text").fill_null("–"),
        row=pl.concat_str("column", "level", separator=" = ", ignore_nulls=True),
    )
    rows = cells["row"].unique(maintain_order=True)
    most = min(_MOST_PROFILE_ROWS, max(1, budget // table["cluster"].n_unique()))
    note = f"The {most} rows that explain most, of {len(rows):,}." if len(rows) > most else None
    shown = cells.filter(pl.col("row").is_in(rows.head(most).to_list()))
    return profile_chart(shown, label=label, note=note)


def silhouette(group: Group, budget: int = MARKS, *, label: str) -> Chart:
    """The widths in the group's one column."""
    (widths,) = variables(group.columns)
    if len(group.labels.levels) < 2:
        raise ClusterError(
            f"Column {label!r} holds one cluster, and a silhouette compares two or more. "
            "Fit with a larger `k`."
        )
    bars = distributions.silhouette_bars(widths, group.labels, budget // 3)
    scored, labelled = int(bars["scored"].sum()), int(group.labels.counts[:-1].sum())
    note = (
        f"From a sample: {scored:,} of {labelled:,} rows have a width."
        if scored < labelled
        else None
    )
    return silhouette_chart(bars, label=label, note=note)


def steps(run: Run, note: str | None) -> Chart:
    """One run of Lloyd's algorithm."""
    x, y = variables(run.points)
    units = [1_000 if axis.is_time else 1 for axis in (x, y)]  # a fit counts time in seconds
    points = pl.DataFrame(
        {"x": x.values, "y": y.values, "labels": np.transpose(run.labels).tolist()}
    )
    centers = pl.concat(
        pl.DataFrame(positions * units, ["x", "y"], orient="row")
        .with_row_index("cluster")
        .with_columns(updates=updates)
        for updates, positions in enumerate(run.centers)
    )
    wcss = [
        value for pair in zip(run.wcss_assigned, run.wcss_updated, strict=False) for value in pair
    ]
    return steps_chart(points, centers, wcss, x=measure(x), y=measure(y), note=note)


def measure(variable: Variable) -> Measure:
    """How a chart should show the variable."""
    return Measure(variable.title, variable.is_time)


def _points(
    group: Group, cloud: Cloud, budget: int
) -> tuple[pl.DataFrame, dict[str, Measure], list[str | None]]:
    """The points to draw, their fields, and notes on what is not drawn."""
    points, fields = cloud.points(budget)
    placed = len(cloud.rows.labels.codes)
    notes = [cloud.note]
    if len(points) < placed:
        notes.append(
            f"A sample of {len(points):,} of {placed:,} rows that keeps small groups in view."
        )
    if missing := len(group.labels.codes) - placed:
        notes.append(f"Left out for missing values: {missing:,} of {placed + missing:,} rows.")
    return points, {field: measure(variable) for field, variable in fields.items()}, notes


def _centers(cloud: Cloud, label: str | None) -> pl.DataFrame | None:
    return None if label is None and cloud.fitted is None else cloud.centers()


def _first_panels(columns: Sequence[_T], most: int) -> tuple[Sequence[_T], str | None]:
    if len(columns) <= most:
        return columns, None
    return columns[:most], f"The first {most} of {len(columns):,} columns."
