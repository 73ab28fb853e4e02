"""The charts of a report. Panels are separate charts, so that a narrow page can stack them.

Importing this module loads Altair.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from polars_kmeans._charts.bar import bar_chart
from polars_kmeans._charts.box import box_chart
from polars_kmeans._charts.choice import usual_methods
from polars_kmeans._charts.layout import MARKS, Chart
from polars_kmeans._charts.profile import profile_map
from polars_kmeans._charts.scatter import scatter_chart
from polars_kmeans._charts.scatter3d import scatter3d_chart
from polars_kmeans._evaluate.variables import is_categorical

if TYPE_CHECKING:
    from polars_kmeans._evaluate.choice import KChoice
    from polars_kmeans._evaluate.confusion import Confusion
    from polars_kmeans._evaluate.labelled import Group
    from polars_kmeans._model.model import KMeansModel

_MOST_DISTRIBUTIONS = 12


def report_charts(
    fitted: Group,
    described: Group,
    model: KMeansModel,
    profile: pl.DataFrame,
    choice: KChoice | None,
    confusion: Confusion | None,
) -> dict[str, list[Chart]]:
    """The charts of each section of the page."""
    scatters = [scatter_chart, scatter3d_chart][: len(model._recipe.names) - 1]
    return {
        "overview": [view(fitted, model=model) for view in scatters],
        "profile": [profile_map(profile, described.label)],
        "distributions": [
            _distribution(described, values) for values in _most_telling(described, profile)
        ],
        "choice": [choice.plot(method) for method in usual_methods(choice.table)] if choice else [],
        "confusion": [confusion.plot()] if confusion else [],
    }


def _most_telling(group: Group, profile: pl.DataFrame) -> list[pl.Series]:
    """The columns that the clusters explain best. An embedding's positions mean little alone."""
    explained = dict(profile.select("column", pl.col("explained").round(9)).iter_rows())
    single = [values for values in group.columns if not values.dtype.is_nested()]
    return sorted(single, key=lambda values: -explained[values.name])[:_MOST_DISTRIBUTIONS]


def _distribution(group: Group, values: pl.Series) -> Chart:
    view = bar_chart if is_categorical(values.dtype) else box_chart
    return view(replace(group, columns=[values]), MARKS // 4)
