"""The verbs that fit clusters and label rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, overload

from polars_kmeans._api.kmeans import model_of, with_clusters
from polars_kmeans._api.verbs import Verbs, verb
from polars_kmeans._capabilities import PLAIN_REFITS
from polars_kmeans._data.attach import Frame
from polars_kmeans._data.columns import By
from polars_kmeans._data.progress import shown
from polars_kmeans._evaluate.choice import KChoice
from polars_kmeans._evaluate.choose_k import Criteria, Criterion, choose, chooser
from polars_kmeans._evaluate.gap import Rule
from polars_kmeans._evaluate.references import Box
from polars_kmeans._methods.settings import Effort
from polars_kmeans._methods.solver import Algorithm
from polars_kmeans._model.attach import with_predictions
from polars_kmeans._model.grouped import GroupedModel
from polars_kmeans._model.labels import Distance, Outputs
from polars_kmeans._model.model import KMeansModel
from polars_kmeans._options import AUTO, ByColumn, K, Options, Outliers, Start
from polars_kmeans._prepare.inputs import Missing
from polars_kmeans._prepare.metrics import Metric
from polars_kmeans._prepare.plan import Scale, Scaling
from polars_kmeans._prepare.prepare import prepare
from polars_kmeans._prepare.scaled import with_scaled
from polars_kmeans._prepare.select import IntoColumns


class FittingVerbs(Verbs[Frame]):
    @verb
    def scale(
        self,
        *columns: IntoColumns,
        method: Scaling = "zscore",
        by: By = None,
        missing: Missing = "keep",
    ) -> Frame:
        """Put columns on one scale. Booleans and categories stay as they are.

        A model that is meant for new data should be fitted with `scale=` instead.

        Parameters
        ----------
        method
            "zscore" (mean and sample standard deviation), "minmax" (0 to 1), "robust" (median
            and interquartile range), "log" (z-scores of a logarithm) or "auto" (as a fit would).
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

    @verb
    def kmeans(
        self,
        *columns: IntoColumns,
        k: K = None,
        k_min: int = 1,
        k_max: int = 10,
        by: By = None,
        name: str = "cluster",
        distance: Distance = False,
        flag_outliers: bool = False,
        scale: Scale = "auto",
        metric: Metric = "euclidean",
        weights: str | None = None,
        missing: Missing = "partial",
        outliers: Outliers = AUTO,
        importance: ByColumn = None,
        cyclic: ByColumn = None,
        min_size: float | None = None,
        max_size: float | None = None,
        balanced: bool = False,
        algorithm: Algorithm = "auto",
        effort: Effort = "normal",
        init: Start = "k-means++",
        n_init: int | Literal["auto"] = "auto",
        max_iter: int = 300,
        tol: float | None = None,
        seed: int = 0,
        progress: bool | None = None,
    ) -> Frame:
        """Add each row's cluster, numbered from 0 by falling size.

        Parameters
        ----------
        k, scale, ...
            As for `fit`.
        by
            Cluster each group of these columns as if it were alone.
        name
            The new column's name.
        distance
            Also add `<name>_distance`: how far the row is from its centre, by the metric. "all"
            adds `<name>_distances` too, an Array with the distance from each centre.
        flag_outliers
            Also add `<name>_outlier`, which is true for the rows that were set aside.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [10, 0, 1, None, 2, 11]})
        >>> frame.cluster.kmeans(k=2)["cluster"].to_list()
        [1, 0, 0, None, 0, 1]
        """
        options, outputs = Options.of(locals()), Outputs(name, distance, flag_outliers)
        wanted = chooser(options.checked_k(k), k_min, k_max)
        return with_clusters(self._frame, columns, wanted, by, outputs, options)

    @overload
    def fit(
        self, *columns: IntoColumns, by: str | Sequence[str], **options: Any
    ) -> GroupedModel: ...
    @overload
    def fit(
        self,
        *columns: IntoColumns,
        k: K = None,
        k_min: int = 1,
        k_max: int = 10,
        by: None = None,
        streaming: bool = False,
        scale: Scale = "auto",
        metric: Metric = "euclidean",
        weights: str | None = None,
        missing: Missing = "partial",
        outliers: Outliers = AUTO,
        importance: ByColumn = None,
        cyclic: ByColumn = None,
        min_size: float | None = None,
        max_size: float | None = None,
        balanced: bool = False,
        algorithm: Algorithm = "auto",
        effort: Effort = "normal",
        init: Start = "k-means++",
        n_init: int | Literal["auto"] = "auto",
        max_iter: int = 300,
        tol: float | None = None,
        seed: int = 0,
        progress: bool | None = None,
    ) -> KMeansModel: ...
    @verb  # type: ignore[misc]
    def fit(
        self,
        *columns: IntoColumns,
        k: K = None,
        k_min: int = 1,
        k_max: int = 10,
        by: By = None,
        streaming: bool = False,
        scale: Scale = "auto",
        metric: Metric = "euclidean",
        weights: str | None = None,
        missing: Missing = "partial",
        outliers: Outliers = AUTO,
        importance: ByColumn = None,
        cyclic: ByColumn = None,
        min_size: float | None = None,
        max_size: float | None = None,
        balanced: bool = False,
        algorithm: Algorithm = "auto",
        effort: Effort = "normal",
        init: Start = "k-means++",
        n_init: int | Literal["auto"] = "auto",
        max_iter: int = 300,
        tol: float | None = None,
        seed: int = 0,
        progress: bool | None = None,
    ) -> KMeansModel | GroupedModel:
        """Fit a model, to inspect, save, or use on new data.

        Parameters
        ----------
        k
            The number of clusters, or "auto" for what `choose_k` recommends. It may be left out
            when `init` gives centres, or for the fewest clusters that `max_size` allows.
        k_min, k_max
            The range for `k="auto"`.
        by
            Fit each group of these columns as if it were alone, and give a `GroupedModel`.
        streaming
            Read the query a few times, in batches, instead of holding it in memory.
        scale
            "auto" leaves columns that share a scale, and otherwise tames long tails and evens out
            the spreads. Or "none", "zscore", "minmax", "robust", "log", or a mapping by column.
        metric
            "euclidean", "cosine", "correlation", "haversine" (latitude, then longitude) or
            "mahalanobis" (correlated columns do not count twice).
        weights
            A column. A weight of 3 counts as three copies of the row.
        missing
            "partial" clusters a row on the features it has, if that is at least half of them.
            "keep" gives a row with any null or NaN a null label, with "drop" `kmeans` removes it,
            and "raise" refuses it.
        outliers
            "auto" keeps a handful of wild rows from shaping the scaling and the centres. "keep",
            the default of the textbook methods, uses all rows. A share is trimmed k-means.
        importance
            A factor for some columns, applied after scaling.
        cyclic
            The period of each column that wraps, such as `{"hour": 24}`.
        min_size, max_size, balanced
            Limits on each cluster's rows or, with `weights`, on its total weight. `balanced` makes
            them equal. `predict` then gives new rows about those shares.
        algorithm
            "auto" is the best search we have. "lloyd" and "hartigan" are the textbook methods.
        effort
            How hard "auto" searches: "quick", "normal" or "thorough".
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
        options = Options.of(locals())
        wanted = chooser(options.checked_k(k), k_min, k_max)
        return model_of(self._frame, columns, wanted, by, streaming, options)

    @verb
    def predict(
        self,
        model: KMeansModel | GroupedModel,
        name: str = "cluster",
        distance: Distance = False,
        *,
        flag_outliers: bool = False,
        missing: Missing | None = None,
    ) -> Frame:
        """Add each row's nearest cluster in a fitted model. A lazy query streams.

        Features are found by name, and prepared as they were for the fit.

        Parameters
        ----------
        name, distance, flag_outliers
            As for `kmeans`.
        missing
            As for `fit`. By default "partial" if the model was fitted so, and otherwise "keep".

        Examples
        --------
        >>> model = pl.DataFrame({"x": [0, 1, 2, 10, 11]}).cluster.fit(k=2)
        >>> pl.DataFrame({"x": [9]}).cluster.predict(model, distance=True).row(0)
        (9, 1, 1.5)
        """
        return with_predictions(self._frame, model, name, distance, flag_outliers, missing)

    @verb
    def choose_k(
        self,
        *columns: IntoColumns,
        k_min: int = 1,
        k_max: int = 10,
        methods: Criterion | Sequence[Criterion] | None = None,
        n_refs: int | None = None,
        gap_rule: Rule = "globalSEmax",
        gap_power: Literal[1, 2] = 2,
        gap_reference: Box = "pca",
        streaming: bool = False,
        scale: Scale = "auto",
        metric: Metric = "euclidean",
        weights: str | None = None,
        missing: Missing = "partial",
        outliers: Outliers = AUTO,
        importance: ByColumn = None,
        cyclic: ByColumn = None,
        min_size: float | None = None,
        max_size: float | None = None,
        balanced: bool = False,
        algorithm: Algorithm = "auto",
        effort: Effort = "normal",
        init: Start = "k-means++",
        n_init: int | Literal["auto"] = "auto",
        max_iter: int = 300,
        tol: float | None = None,
        seed: int = 0,
        progress: bool | None = None,
    ) -> KChoice:
        """Score k from `k_min` to `k_max`, and recommend one.

        Parameters
        ----------
        methods
            Any of "elbow", "silhouette", "gap", "calinski_harabasz" and "davies_bouldin"; by
            default all. The recommendation does not depend on them.
        n_refs
            The number of reference sets for the gap: by default 50, or fewer for a wide table.
        gap_rule
            As R's `maxSE`: "globalSEmax", "globalmax", "firstSEmax", "firstmax", "Tibs2001SEmax".
        gap_power
            2 as Tibshirani defines the gap, or 1 as R's `clusGap` defaults.
        gap_reference
            References fill a box along the principal components ("pca") or the columns ("box").
        streaming, scale, ...
            As for `fit`.

        Examples
        --------
        >>> penguins.cluster.choose_k("bill_length_mm", "bill_depth_mm", scale="zscore").k
        3
        """
        options = Options.of(locals()).checked_for(PLAIN_REFITS)
        criteria = Criteria(k_max, methods, n_refs, gap_rule, gap_power, gap_reference, k_min)
        with shown(progress):
            table = options.table(self._frame, columns, streaming)
            return choose(prepare(table, options, remember=True), criteria)
