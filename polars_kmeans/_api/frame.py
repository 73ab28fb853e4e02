"""The `.cluster` namespace of frames: every verb, with the docstring that users read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, Unpack, cast, overload

import polars as pl

from polars_kmeans._api.foreign import as_polars
from polars_kmeans._api.kmeans import with_clusters, with_predictions
from polars_kmeans._api.plot import Plot
from polars_kmeans._api.scale import with_scaled
from polars_kmeans._data import progress
from polars_kmeans._data.attach import Frame
from polars_kmeans._data.memory import MemoryTable
from polars_kmeans._evaluate import choose_k as choose
from polars_kmeans._evaluate.confusion import Confusion, confusion
from polars_kmeans._evaluate.distances import distances_of
from polars_kmeans._evaluate.labelled import By
from polars_kmeans._evaluate.profile import profile
from polars_kmeans._evaluate.sensitivity import RESAMPLES, sensitivity_of, stability_of
from polars_kmeans._evaluate.silhouette import with_silhouette
from polars_kmeans._fit import Study, table_of
from polars_kmeans._options import FitOptions, K, Options
from polars_kmeans._prepare.inputs import Missing
from polars_kmeans._prepare.scale import Method, Metric, Scale
from polars_kmeans._prepare.select import IntoColumns
from polars_kmeans._report.analysis import report
from polars_kmeans.errors import check_count

if TYPE_CHECKING:
    from polars_kmeans._evaluate.choice import KChoice
    from polars_kmeans._evaluate.gap import Rule
    from polars_kmeans._evaluate.references import Box
    from polars_kmeans._model.model import KMeansModel
    from polars_kmeans._report.report import Report


class _ArrowDataset(Protocol):
    def scanner(self) -> Any: ...


class _ForeignTable(Protocol):
    def __arrow_c_stream__(self) -> Any: ...


class Cluster(Generic[Frame]):
    """What `df.cluster` gives, and its typed spelling.

    It also takes a pandas frame, or a PyArrow table or dataset, and answers in Polars.
    In every verb, `*columns` takes names, lists, selectors and expressions, as `select` does.
    With none, a verb takes the numeric columns, except weights, keys and our own outputs.
    """

    @overload
    def __init__(self: Cluster[pl.LazyFrame], frame: pl.LazyFrame | _ArrowDataset) -> None: ...
    @overload
    def __init__(self: Cluster[pl.DataFrame], frame: pl.DataFrame | _ForeignTable) -> None: ...
    def __init__(self, frame: Any) -> None:
        self._frame: Frame = cast(Any, as_polars(frame))

    def scale(
        self,
        *columns: IntoColumns,
        method: Method = "zscore",
        by: By = None,
        missing: Missing = "keep",
    ) -> Frame:
        """Put columns on one scale. Booleans and categories stay as they are.

        A model that is meant for new data should be fitted with `scale=` instead.

        Parameters
        ----------
        method
            "zscore" (mean and sample standard deviation), "minmax" (0 to 1) or "robust" (median
            and interquartile range). A constant column becomes 0.
        by
            Scale within each group of these columns.
        missing
            "keep" leaves nulls and NaN in place, "drop" first removes their rows, and "raise"
            refuses them.

        Examples
        --------
        >>> pl.DataFrame({"x": [2, 4, None, 6]}).cluster.scale()["x"].to_list()
        [-1.0, 0.0, None, 1.0]
        """
        return with_scaled(self._frame, columns, method, by, missing)

    def kmeans(
        self,
        *columns: IntoColumns,
        k: K = None,
        by: By = None,
        name: str = "cluster",
        distance: bool = False,
        **options: Unpack[FitOptions],
    ) -> Frame:
        """Add each row's cluster, numbered from 0 by falling size.

        Parameters
        ----------
        k, **options
            As for `fit`.
        by
            Cluster each group of these columns as if it were alone.
        name
            The new column's name.
        distance
            Also add `<name>_distance`: how far the row is from its centre, in the fitted space.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [10, 0, 1, None, 2, 11]})
        >>> frame.cluster.kmeans(k=2)["cluster"].to_list()
        [1, 0, 0, None, 0, 1]
        """
        return with_clusters(self._frame, columns, k, by, name, distance, Options.of(options))

    def fit(
        self,
        *columns: IntoColumns,
        k: K = None,
        streaming: bool = False,
        **options: Unpack[FitOptions],
    ) -> KMeansModel:
        """Fit a model, to inspect, save, or use on new data.

        Parameters
        ----------
        k
            The number of clusters, or "auto" for what `choose_k` recommends. It may be left out
            when `init` gives centres.
        streaming
            Read the query a few times, in batches, instead of holding it in memory.
        scale
            "zscore", "minmax" or "robust" scales inside the fit. Unset or "none", values are
            taken as they are, and "none" silences the warning about unequal spreads.
        metric
            "euclidean", "cosine" or "correlation".
        weights
            A column. A weight of 3 counts as three copies of the row.
        missing
            "keep" leaves rows with a null or NaN out of the fit, and `kmeans` gives them a null
            label; with "drop" it removes them; "raise" refuses them.
        algorithm
            "auto" is the best search we have. "lloyd" and "hartigan" are the textbook methods.
        init
            "k-means++", "random", "random-partition", a frame of centres in the data's units, or
            an earlier model, whose preparation is reused. Given centres keep their numbers.
        n_init
            The number of starts.
        max_iter, tol
            Stop after so many iterations, or once one lowers the WCSS by no more than this share.
        seed
            The same data and seed give the same clusters, in any row order.
        progress
            Whether to show a bar. Unset, it appears for long work in terminals and notebooks.

        Examples
        --------
        >>> model = pl.DataFrame({"x": [0, 1, 2, 10, 11]}).cluster.fit(k=2)
        >>> model.centers.rows(), model.wcss
        ([(0, 1.0), (1, 10.5)], 2.5)
        """
        checked = Options.of(options)
        checked_k = checked.checked_k(k)
        with progress.shown(checked.progress):
            study = Study.of(table_of(self._frame, columns, checked, streaming), checked)
            return choose.fitted(study, checked_k)

    def predict(self, model: KMeansModel, name: str = "cluster", distance: bool = False) -> Frame:
        """Add each row's nearest cluster in a fitted model. A lazy query streams.

        Features are found by name, and prepared as they were for the fit.

        Examples
        --------
        >>> model = pl.DataFrame({"x": [0, 1, 2, 10, 11]}).cluster.fit(k=2)
        >>> pl.DataFrame({"x": [9]}).cluster.predict(model, distance=True).row(0)
        (9, 1, 1.5)
        """
        return with_predictions(self._frame, model, name, distance)

    def choose_k(
        self,
        *columns: IntoColumns,
        k_max: int = 10,
        methods: choose.Method | Sequence[choose.Method] | None = None,
        n_refs: int = 100,
        gap_rule: Rule = "globalSEmax",
        gap_power: Literal[1, 2] = 2,
        gap_reference: Box = "pca",
        streaming: bool = False,
        **options: Unpack[FitOptions],
    ) -> KChoice:
        """Score k from 1 to `k_max`, and recommend one.

        Parameters
        ----------
        methods
            Any of "elbow", "silhouette", "gap", "calinski_harabasz" and "davies_bouldin"; by
            default all. Only the gap can answer 1.
        n_refs
            The number of reference sets for the gap.
        gap_rule
            As R's `maxSE`: "globalSEmax", "globalmax", "firstSEmax", "firstmax", "Tibs2001SEmax".
        gap_power
            2 as Tibshirani defines the gap, or 1 as R's `clusGap` defaults.
        gap_reference
            References fill a box along the principal components ("pca") or the columns ("box").
        streaming, **options
            As for `fit`.

        Examples
        --------
        >>> penguins.cluster.choose_k("bill_length_mm", "bill_depth_mm", scale="zscore").k
        3
        """
        checked = Options.of(options)
        criteria = choose.Criteria(k_max, methods, n_refs, gap_rule, gap_power, gap_reference)
        with progress.shown(checked.progress):
            study = Study.of(table_of(self._frame, columns, checked, streaming), checked)
            return choose.choose(study, criteria)

    def silhouette(
        self,
        *columns: IntoColumns,
        label: str = "cluster",
        scale: Scale = None,
        metric: Metric = "euclidean",
        model: KMeansModel | None = None,
        sample: int | None = None,
        by: By = None,
    ) -> Frame:
        """Add each row's `silhouette`: from -1 (nearer another cluster) to 1 (well inside its own).

        Parameters
        ----------
        label
            The column of labels, from any source and of any type.
        scale, metric, model
            The space to measure in: named columns with those of the fit, or the fit's model.
        sample
            Score about this many rows against each other, and leave the rest null. Without it
            the result is exact, up to 500,000 rows.
        by
            The groups, if the labels were fitted per group.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [0, 2, 10], "group": ["a", "a", "b"]})
        >>> frame.cluster.silhouette("x", label="group")["silhouette"].to_list()
        [0.8, 0.75, 0.0]
        """
        return with_silhouette(
            self._frame,
            columns,
            label=label,
            scale=scale,
            metric=metric,
            model=model,
            sample=sample,
            by=by,
        )

    def distances(
        self, *columns: IntoColumns, scale: Scale = None, metric: Metric = "euclidean"
    ) -> pl.DataFrame:
        """The `distance` between rows `i` and `j`, for i < j, up to 20,000 rows.

        Rows with a missing value are left out, and the others keep their numbers.

        Examples
        --------
        >>> pl.DataFrame({"x": [7, 2], "y": [3, -9]}).cluster.distances(scale="none").rows()
        [(0, 1, 13.0)]
        """
        return distances_of(self._frame, columns, scale, metric)

    def stability(
        self,
        *columns: IntoColumns,
        k: K = None,
        n_resamples: int = RESAMPLES,
        **options: Unpack[FitOptions],
    ) -> pl.DataFrame:
        """How well each `cluster` comes back in bootstrap resamples, as a mean `jaccard` index.

        Above 0.85 a cluster is very stable, and below 0.6 doubtful. A table of over 5,000 rows is
        sampled first, and the result then has a `sample_size` column.

        Examples
        --------
        >>> table = penguins.cluster.stability("^bill_.*$", k=3, scale="zscore")
        >>> table["jaccard"].min() > 0.9
        True
        """
        checked = Options.of(options)
        checked_k = checked.checked_k(k)
        check_count("n_resamples", n_resamples)
        with progress.shown(checked.progress):
            study = Study.of(table_of(self._frame, columns, checked), checked)
            return stability_of(study, choose.fitted(study, checked_k), int(n_resamples))

    def sensitivity(
        self, *columns: IntoColumns, k: K = None, **options: Unpack[FitOptions]
    ) -> pl.DataFrame:
        """How far the clusters agree with those under another scaling, metric or neighbouring k.

        Each row makes one `change` to a `setting`, and gives the `adjusted_rand` index: 1 for the
        same clusters, about 0 for unrelated ones. A variant that cannot be fitted is left out.
        A table of over 30,000 rows is sampled, and the result then has a `sample_size` column.

        Examples
        --------
        >>> table = penguins.cluster.sensitivity("^bill_.*$", k=3, scale="zscore")
        >>> table["setting"].to_list()
        ['none', 'minmax', 'robust', 'cosine', '2', '4']
        """
        checked = Options.of(options)
        checked_k = checked.checked_k(k)
        with progress.shown(checked.progress):
            table = cast(MemoryTable, table_of(self._frame, columns, checked))
            study = Study.of(table, checked)
            return sensitivity_of(table, study, choose.fitted(study, checked_k))

    def confusion(self, truth: str, label: str = "cluster", *, by: By = None) -> Confusion:
        """Compare the labels with known classes, under the best one-to-one matching.

        Examples
        --------
        >>> labelled = penguins.cluster.kmeans("^bill_.*$", k=3, scale="zscore")
        >>> labelled.cluster.confusion("species").recall["matched"].to_list()
        [147, 54, 116]
        """
        return confusion(self._frame.lazy(), truth, label=label, by=by)

    def profile(self, *columns: IntoColumns, label: str = "cluster", by: By = None) -> pl.DataFrame:
        """What sets each cluster apart, in any columns, whether clustered on or not.

        A row for each cluster and column, or level of a category, gives the cluster's typical
        value, its distance `z` from the overall one, and the share of variance explained.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [0, 2, 10, 12], "cluster": [0, 0, 1, 1]})
        >>> frame.cluster.profile()["mean"].to_list()
        [1.0, 11.0]
        """
        return profile(self._frame.lazy(), columns, label=label, by=by)

    def report(
        self,
        *columns: IntoColumns,
        k: int | Literal["auto"] = "auto",
        truth: str | None = None,
        **options: Any,
    ) -> Report:
        """The whole analysis as one page, to show in a notebook or `.save(path)`.

        Parameters
        ----------
        truth
            A column of known classes to compare with.
        **options
            Those of `fit`, `choose_k` and `stability`.
        """
        return report(self._frame.lazy(), columns, k=k, truth=truth, **options)

    @property
    def plot(self) -> Plot:
        """The charts: `scatter`, `scatter3d`, `box`, `bar`, `profile`, `silhouette` and `steps`."""
        return Plot(self._frame.lazy())
