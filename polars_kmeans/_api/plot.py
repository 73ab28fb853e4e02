"""The charts of `df.cluster.plot`."""

from __future__ import annotations

from dataclasses import replace
from typing import Unpack

import polars as pl

from polars_kmeans._api.calls import verb
from polars_kmeans._charts.distributions import bar_chart, box_chart, curves_chart
from polars_kmeans._charts.heat_maps import profile_chart
from polars_kmeans._charts.layout import Chart, each
from polars_kmeans._charts.scatter import scatter3d_chart, scatter_chart
from polars_kmeans._charts.scores import silhouette_chart
from polars_kmeans._charts.slider import steps_chart
from polars_kmeans._data.frames import By, describe
from polars_kmeans._describe.profile import described
from polars_kmeans._features.select import Columns, Hint, IntoColumns, hint_in
from polars_kmeans._methods.solution import Init
from polars_kmeans._options import SpaceOptions
from polars_kmeans._prepare.plan import Scale
from polars_kmeans._scores.silhouette import with_silhouette
from polars_kmeans._view.labelled import AnyModel, Group, Labelled, is_categorical
from polars_kmeans.errors import ClusterError


class Plot:
    """Charts of a clustered frame, as Altair objects to compose, theme and save.

    Large tables are summarised first, and a chart that shows a sample says so.
    """

    def __init__(self, frame: pl.LazyFrame) -> None:
        self._frame = frame

    @verb
    def scatter(
        self,
        *columns: IntoColumns,
        label: str | None = "cluster",
        by: By = None,
        weights: str | None = None,
        model: AnyModel | None = None,
        centers: bool = True,
        ellipses: bool = True,
    ) -> Chart:
        """Draw the rows as points, in a colour and shape for each cluster.

        Parameters
        ----------
        *columns
            Two columns are the axes. More are z-scored and shown by their first two principal
            components. By default the model's features, or else every numeric column.
        label
            The column to colour by: clusters, or any other categories. `None` for no colours.
        by, weights
            As for `box`.
        model
            Mark this model's centres, and take principal components in its fitted space.
            A frame that has no `cluster` column is labelled with it.
        centers
            Mark each cluster's centre.
        ellipses
            Shade the ellipse that would hold 95% of each cluster, were it normal.

        Examples
        --------
        >>> df = pl.DataFrame({"a": [0, 1, 8, 9], "b": [1, 0, 9, 8], "cluster": [0, 0, 1, 1]})
        >>> df.cluster.plot.scatter("a", "b").properties(title="Two pairs")
        alt.LayerChart(...)
        """
        groups = _placed(Labelled(self._frame, label, by, weights, model), columns)
        groups = groups if columns else [group.as_map() for group in groups]
        return each(groups, scatter_chart, centers=centers, ellipses=ellipses)

    @verb
    def scatter3d(
        self,
        *columns: IntoColumns,
        label: str | None = "cluster",
        by: By = None,
        weights: str | None = None,
        model: AnyModel | None = None,
        centers: bool = True,
    ) -> Chart:
        """Draw the rows as points in a cube that turns when dragged.

        Parameters
        ----------
        *columns
            Three columns are the axes, the last one upright. More are shown by their first
            three principal components.
        label, by, weights, model, centers
            As for `scatter`.

        Examples
        --------
        >>> df = pl.DataFrame({"a": [0, 1, 9], "b": [1, 0, 9], "c": [2, 3, 7]})
        >>> df.cluster.plot.scatter3d("a", "b", "c", label=None)
        alt.VConcatChart(...)
        """
        groups = _placed(Labelled(self._frame, label, by, weights, model), columns)
        return each(groups, scatter3d_chart, centers=centers)

    @verb
    def box(
        self,
        *columns: IntoColumns,
        label: str = "cluster",
        by: By = None,
        weights: str | None = None,
        model: AnyModel | None = None,
    ) -> Chart:
        """Draw the clusters' box plots side by side, in a panel for each column.

        Whiskers reach the last value within 1.5 interquartile ranges of the box. Values beyond
        them are drawn as points. A column with a long tail gets a logarithmic axis.

        Parameters
        ----------
        *columns
            Numeric or temporal columns, clustered on or not. By default every numeric column.
        label, by, weights, model
            As for `df.cluster.profile`. Each group gets its own chart.

        Examples
        --------
        >>> df = pl.DataFrame({"a": [0, 1, 8, 9], "cluster": [0, 0, 1, 1]})
        >>> df.cluster.plot.box("a")
        alt.ConcatChart(...)
        """
        groups = Labelled(self._frame, label, by, weights, model).read(columns)
        return each(groups if columns else [*map(_without_categories, groups)], box_chart)

    @verb
    def curves(
        self,
        *columns: IntoColumns,
        label: str = "cluster",
        by: By = None,
        weights: str | None = None,
        model: AnyModel | None = None,
    ) -> Chart:
        """Draw each cluster's median curve, in a band that holds the middle half of its rows.

        Parameters
        ----------
        *columns
            One Array or List of measurements, or numeric columns in the order to draw them. By
            default every numeric column.
        label, by, weights, model
            As for `box`.

        Examples
        --------
        >>> df = pl.DataFrame({"load": [[1, 5, 2], [4, 1, 4]], "cluster": [0, 1]})
        >>> df.cluster.plot.curves("load")
        alt.LayerChart(...)
        """
        return each(Labelled(self._frame, label, by, weights, model).read(columns), curves_chart)

    @verb
    def bar(
        self,
        *columns: IntoColumns,
        label: str = "cluster",
        by: By = None,
        weights: str | None = None,
        model: AnyModel | None = None,
    ) -> Chart:
        """Draw the share of each cluster's rows at each level, in a panel for each column.

        Parameters
        ----------
        *columns
            Categorical or whole-number columns; beyond twelve levels, the rarest are merged.
            By default every Boolean, String, Categorical and Enum column but for identifiers.
        label, by, weights, model
            As for `box`.

        Examples
        --------
        >>> df = pl.DataFrame({"plan": ["free", "free", "paid"], "cluster": [0, 1, 1]})
        >>> df.cluster.plot.bar("plan")
        alt.ConcatChart(...)
        """
        labelled = Labelled(self._frame, label, by, weights, model)
        return each(labelled.read(columns) if columns else _categorical(labelled), bar_chart)

    @verb
    def profile(
        self,
        *columns: IntoColumns,
        label: str = "cluster",
        by: By = None,
        weights: str | None = None,
        model: AnyModel | None = None,
    ) -> Chart:
        """Draw the clusters' means as a heat map, shaded by their distance from the overall mean.

        A column with a long tail has medians instead.

        Parameters
        ----------
        *columns
            Any columns; a categorical one gets a row for each level. Those that differ most
            between the clusters come first. By default as for `df.cluster.profile`.
        label, by, weights, model
            As for `box`.

        Examples
        --------
        >>> df = pl.DataFrame({"a": [0, 1, 9], "paid": [False, False, True], "cluster": [0, 0, 1]})
        >>> df.cluster.plot.profile("a", "paid")
        alt.VConcatChart(...)
        """
        labelled = Labelled(self._frame, label, by, weights, model)
        return each(described(labelled, columns), profile_chart)

    @verb
    def silhouette(
        self,
        *columns: IntoColumns,
        label: str = "cluster",
        by: By = None,
        weights: str | None = None,
        model: AnyModel | None = None,
        sample: int | None = 10_000,
        **options: Unpack[SpaceOptions],
    ) -> Chart:
        """Draw each row's silhouette width, from the widest down within each cluster.

        Parameters
        ----------
        *columns
            The columns that were clustered on. With neither these nor a model, the frame's
            `silhouette` column is drawn.
        label, by, weights
            As for `box`.
        model, **options
            The space to measure in, as for `df.cluster.silhouette`.
        sample
            About how many rows to score, or `None` for all.

        Examples
        --------
        >>> df = pl.DataFrame({"a": [0, 2, 10, 12], "cluster": [0, 0, 1, 1]})
        >>> df.cluster.plot.silhouette("a").title.subtitle
        ['The dashed line is the mean, 0.80.']
        """
        labelled, name = Labelled(self._frame, label, by, weights, model), "silhouette"
        if columns or model is not None:
            labelled.frame = with_silhouette(labelled, columns, options, name, sample)
        elif name not in self._frame.collect_schema():
            raise ClusterError(
                "The frame has no 'silhouette' column to draw. Name the columns that were "
                "clustered on, or pass the `model`."
            )
        return each(labelled.collect({name: name}), silhouette_chart)

    @verb
    def steps(
        self,
        *columns: IntoColumns,
        k: int,
        scale: Scale = "auto",
        init: Init = "random",
        seed: int = 0,
    ) -> Chart:
        """Draw Lloyd's algorithm with a slider through its assign and update steps.

        This is one run from one start, so it may end above the WCSS that `kmeans` finds.

        Parameters
        ----------
        *columns
            The two numeric columns to cluster and draw.
        k
            The number of clusters.
        scale, init, seed
            As for `df.cluster.fit`. The axes stay in the data's units.

        Examples
        --------
        >>> df = pl.DataFrame({"a": [0, 1, 8, 9], "b": [1, 0, 9, 8]})
        >>> df.cluster.plot.steps("a", "b", k=2)
        alt.VConcatChart(...)
        """
        (group,) = Labelled(self._frame, None).read(columns)
        return steps_chart(group, k=k, scale=scale, init=init, seed=seed)


def _placed(labelled: Labelled, named: Columns) -> list[Group]:
    """The rows of a scatter plot, whose axes must suit the model's centres.

    A computed feature may have the name of its source, and the centres are those of the result.
    """
    computed = {} if labelled.model is None else labelled.model._recipe.computed
    columns = labelled.columns(named)
    return labelled.collect({name: computed.get(name, own) for name, own in columns.items()})


def _without_categories(group: Group) -> Group:
    """A model's features may include categories, which have no box."""
    amounts = [values for values in group.columns if group.has_amounts(values)]
    return replace(group, columns=amounts or group.columns)


def _categorical(labelled: Labelled) -> list[Group]:
    schema, taken = labelled.frame.collect_schema(), labelled.taken
    categories = (name for name in schema if is_categorical(schema[name]))
    names = [name for name in categories if name not in taken and hint_in(name) is not Hint.KEY]
    if not names:
        raise ClusterError(
            "There is no categorical column to draw. Name a column of whole numbers, or show "
            f"numeric columns with `plot.box`. {describe(schema)}"
        )
    return labelled.collect({name: name for name in names})
