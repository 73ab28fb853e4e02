"""The `.cluster` namespace of frames."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, Unpack, cast, overload

import polars as pl

from polars_kmeans._api.calls import changed_arguments, model_of, verb, wanted_k, with_clusters
from polars_kmeans._capabilities import PLAIN_REFITS
from polars_kmeans._choose_k.choice import MOST_DRAWS, Criteria, Criterion, KChoice, choose
from polars_kmeans._choose_k.gap import Box, Rule
from polars_kmeans._choose_k.stability import sensitivity_of, stability_of
from polars_kmeans._compare.confusion import Confusion, confusion
from polars_kmeans._compare.transitions import Transitions, transitions
from polars_kmeans._data.frames import By, Frame
from polars_kmeans._data.progress import shown
from polars_kmeans._describe.keywords import keywords
from polars_kmeans._describe.outcomes import outcomes
from polars_kmeans._describe.profile import described, examples, profile
from polars_kmeans._drift import Drift, find_drift
from polars_kmeans._features.select import IntoColumns, Missing
from polars_kmeans._fit import fit
from polars_kmeans._model.model import GroupedModel, KMeansModel, with_predictions
from polars_kmeans._model.predict import Distance, Outputs
from polars_kmeans._options import FitOptions, K, Options, SpaceOptions
from polars_kmeans._prepare.plan import Scaling
from polars_kmeans._prepare.scaled import with_scaled
from polars_kmeans._report import Report
from polars_kmeans._rules.find import find_rules
from polars_kmeans._rules.rules import Rules
from polars_kmeans._scores.distances import distances_of
from polars_kmeans._scores.silhouette import with_silhouette
from polars_kmeans._space import prepare
from polars_kmeans._view.labelled import AnyModel, Labelled
from polars_kmeans.errors import ClusterError, check_count

if TYPE_CHECKING:
    from polars_kmeans._api.plot import Plot


class _ArrowDataset(Protocol):
    def scanner(self) -> Any: ...


class _ForeignTable(Protocol):
    def __arrow_c_stream__(self) -> Any: ...


class Cluster(Generic[Frame]):
    """What `df.cluster` gives, and its typed spelling.

    It also takes a pandas frame, or a PyArrow table or dataset, and answers in Polars.
    In every verb, `*columns` takes names, lists, selectors and expressions, as `select` does.
    With none, a verb takes the numeric columns, except identifiers, calendar columns and our
    own outputs. A fit or a profile also takes Booleans, and text if categories are most of the
    table. `model.preparation` says what a fit used.
    """

    @overload
    def __init__(self: Cluster[pl.LazyFrame], frame: pl.LazyFrame | _ArrowDataset) -> None: ...
    @overload
    def __init__(self: Cluster[pl.DataFrame], frame: pl.DataFrame | _ForeignTable) -> None: ...
    def __init__(self, frame: Any) -> None:
        self._frame: Frame = cast(Any, _as_polars(frame))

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
        by: By = None,
        name: str = "cluster",
        distance: Distance = False,
        flag_outliers: bool = False,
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
        checked, outputs = Options.of(options), Outputs(name, distance, flag_outliers)
        return with_clusters(self._frame, columns, wanted_k(k, checked), by, outputs, checked)

    @overload
    def fit(
        self,
        *columns: IntoColumns,
        k: K = None,
        by: str | Sequence[str],
        streaming: bool = False,
        **options: Unpack[FitOptions],
    ) -> GroupedModel: ...
    @overload
    def fit(
        self,
        *columns: IntoColumns,
        k: K = None,
        by: None = None,
        streaming: bool = False,
        **options: Unpack[FitOptions],
    ) -> KMeansModel: ...
    @verb
    def fit(
        self,
        *columns: IntoColumns,
        k: K = None,
        by: By = None,
        streaming: bool = False,
        **options: Unpack[FitOptions],
    ) -> KMeansModel | GroupedModel:
        """Fit a model, to inspect, save, or use on new data.

        Parameters
        ----------
        k
            The number of clusters, or "auto" for what `choose_k` recommends. It may be left out
            when `init` gives centres, or for the fewest clusters that `max_size` allows.
        by
            Fit each group of these columns as if it were alone, and give a `GroupedModel`.
        streaming
            Read the query a few times, in batches, instead of holding it in memory.
        **options
            `scale`, `metric`, `weights`, `seed` and the others that `help` lists.

        Examples
        --------
        >>> model = pl.DataFrame({"x": [0, 1, 2, 10, 11]}).cluster.fit(k=2)
        >>> model.centers.rows(), model.wcss
        ([(0, 1.0), (1, 10.5)], 2.5)
        """
        checked = Options.of(options)
        return model_of(self._frame, columns, wanted_k(k, checked), by, streaming, checked)

    @verb
    def predict(
        self,
        model: AnyModel,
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
        methods: Criterion | Sequence[Criterion] | None = None,
        n_refs: int | None = None,
        gap_rule: Rule = "globalSEmax",
        gap_power: Literal[1, 2] = 2,
        gap_reference: Box = "pca",
        streaming: bool = False,
        **options: Unpack[FitOptions],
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
        streaming, **options
            As for `fit`.

        Examples
        --------
        >>> penguins.cluster.choose_k("bill_length_mm", "bill_depth_mm", scale="zscore").k
        3
        """
        checked = Options.of(options).checked_for(PLAIN_REFITS)
        criteria = Criteria(
            checked.k_max, methods, n_refs, gap_rule, gap_power, gap_reference, checked.k_min
        )
        with shown(checked.progress):
            table = checked.table(self._frame, columns, streaming)
            return choose(prepare(table, checked, with_reference=True), criteria)

    @verb
    def silhouette(
        self,
        *columns: IntoColumns,
        label: str = "cluster",
        model: AnyModel | None = None,
        sample: int | None = None,
        by: By = None,
        weights: str | None = None,
        name: str = "silhouette",
        **options: Unpack[SpaceOptions],
    ) -> Frame:
        """Add each row's `silhouette`: from -1 (nearer another cluster) to 1 (well inside its own).

        Parameters
        ----------
        label, by, weights
            As for `profile`.
        model, **options
            The space to measure in: named columns with the options of the fit, or the fit's
            model, which also labels a frame that has no `cluster`. Outliers get a null.
        sample
            Score about this many rows against each other, and leave the rest null. Without it
            the result is exact, up to 500,000 rows.
        name
            The new column's name.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [0, 2, 10], "group": ["a", "a", "b"]})
        >>> frame.cluster.silhouette("x", label="group")["silhouette"].to_list()
        [0.8, 0.75, 0.0]
        """
        labelled = Labelled(self._frame, label, by, weights, model)
        return cast(Frame, with_silhouette(labelled, columns, options, name, sample))

    @verb
    def distances(self, *columns: IntoColumns, **options: Unpack[SpaceOptions]) -> pl.DataFrame:
        """The `distance` between rows `i` and `j`, for i < j, up to 20,000 rows.

        Rows with a missing value are left out, and the others keep their numbers.

        Examples
        --------
        >>> pl.DataFrame({"x": [7, 2], "y": [3, -9]}).cluster.distances(scale="none").rows()
        [(0, 1, 13.0)]
        """
        return distances_of(self._frame, columns, Options.of_space({**options, "missing": "keep"}))

    @verb
    def stability(
        self,
        *columns: IntoColumns,
        k: K = None,
        n_resamples: int = 100,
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
        checked = Options.of(options).checked_for(PLAIN_REFITS)
        wanted = wanted_k(k, checked)
        check_count("n_resamples", n_resamples, most=MOST_DRAWS)
        with shown(checked.progress):
            found = fit(checked.table(self._frame, columns), checked, wanted)
            return stability_of(found.data, found.model, int(n_resamples))

    @verb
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
        ['auto', 'none', 'minmax', 'robust', 'cosine', '2', '4']
        """
        checked = Options.of(options)
        wanted = wanted_k(k, checked)
        with shown(checked.progress):
            found = fit(checked.table(self._frame, columns), checked, wanted)
            return sensitivity_of(found.data, found.model)

    @verb
    def confusion(
        self,
        truth: str,
        label: str = "cluster",
        *,
        by: By = None,
        weights: str | None = None,
        model: AnyModel | None = None,
    ) -> Confusion:
        """Compare the labels with known classes, under the best one-to-one matching.

        `label`, `by`, `weights` and `model` are as for `profile`.

        Examples
        --------
        >>> labelled = penguins.cluster.kmeans("^bill_.*$", k=3, scale="zscore")
        >>> labelled.cluster.confusion("species").recall["matched"].to_list()
        [147, 54, 116]
        """
        return confusion(Labelled(self._frame, label, by, weights, model), truth)

    @verb
    def profile(
        self,
        *columns: IntoColumns,
        label: str = "cluster",
        by: By = None,
        weights: str | None = None,
        model: AnyModel | None = None,
    ) -> pl.DataFrame:
        """What sets each cluster apart, in any columns, whether clustered on or not.

        A row for each cluster and column, or level of a category, gives the cluster's typical
        value, its distance `z` from the overall one, and the share of variance explained.
        A rating in words has one row, whose `text` gives the answer nearest its mean.

        Parameters
        ----------
        label
            The column of labels, from any source and of any type.
        by
            The groups, if the labels were fitted per group.
        weights
            A column. A weight of 3 counts as three copies of the row.
        model
            The fit's model, which knows the missing codes and the columns that wrap. It supplies
            the columns, groups and weights that are not named, and labels a frame that has no
            `cluster`.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [0, 2, 10, 12], "cluster": [0, 0, 1, 1]})
        >>> frame.cluster.profile()["mean"].to_list()
        [1.0, 11.0]
        """
        return profile(described(Labelled(self._frame, label, by, weights, model), columns))

    @verb
    def outcomes(
        self,
        *columns: IntoColumns,
        label: str = "cluster",
        by: By = None,
        weights: str | None = None,
        model: AnyModel | None = None,
    ) -> pl.DataFrame:
        """Each cluster's rate or mean of the columns that matter, such as churn or revenue.

        A row for each `outcome` and `cluster` gives the `rows` that have a value, their `mean`
        with its 95% interval from `low` to `high`, the `lift` over the mean of all labelled rows,
        and the cluster's `share` of their total.

        For a column of two values, `mean` is the rate of true, 1 or yes. If it has none of those,
        the rate is that of the rarer value, and a last column, `level`, names it.

        `label`, `by`, `weights` and `model` are as for `profile`.

        Examples
        --------
        >>> frame = pl.DataFrame({"left": ["Yes", "No", "No", "No"], "cluster": [0, 0, 1, 1]})
        >>> frame.cluster.outcomes("left").select("mean", "lift", "share").rows()
        [(0.5, 2.0, 1.0), (0.0, 0.0, 0.0)]
        """
        return outcomes(Labelled(self._frame, label, by, weights, model), columns)

    @verb
    def keywords(
        self,
        text: str | pl.Expr,
        n: int = 8,
        *,
        label: str = "cluster",
        by: By = None,
        weights: str | None = None,
        model: AnyModel | None = None,
    ) -> pl.DataFrame:
        """Each `cluster` and its `keywords`: up to `n` words and phrases that set its texts apart.

        They are in lower case, and the most telling comes first. Any language that has spaces
        will do. `label`, `by`, `weights` and `model` are as for `profile`.

        Examples
        --------
        >>> texts = ["My card is lost", "Lost my wallet", "My refund is late", "Refund, please"]
        >>> frame = pl.DataFrame({"text": texts, "cluster": [0, 0, 1, 1]})
        >>> frame.cluster.keywords("text", n=1).rows()
        [(0, ['lost']), (1, ['refund'])]
        """
        return keywords(Labelled(self._frame, label, by, weights, model), text, n)

    @verb
    def transitions(
        self,
        later: pl.DataFrame | pl.LazyFrame | _ArrowDataset | _ForeignTable,
        on: str | Sequence[str],
        *,
        label: str = "cluster",
        by: By = None,
        weights: str | None = None,
        model: AnyModel | None = None,
    ) -> Transitions:
        """Who moved from which cluster to which between this frame and a later one.

        Label both with one model, or refit with `init=model`, so that a label keeps its meaning.

        Parameters
        ----------
        on
            The columns that identify a row, once in each frame.
        label, by, weights
            As for `profile`, in both frames. A key weighs what it did in the first that has it.
        model
            A model, which labels both frames unless both have a `cluster` column.

        Examples
        --------
        >>> january = pl.DataFrame({"id": [1, 2, 3], "cluster": [0, 0, 1]})
        >>> february = pl.DataFrame({"id": [1, 2, 4], "cluster": [0, 1, 1]})
        >>> january.cluster.transitions(february, on="id").table.rows()
        [(0, 0, 1, 0.5), (0, 1, 1, 0.5), (1, None, 1, 1.0), (None, 1, 1, 1.0)]
        """
        frames = self._frame, _as_polars(later)
        relabel = any("cluster" not in frame.collect_schema() for frame in frames)
        before, after = (Labelled(frame, label, by, weights, model, relabel) for frame in frames)
        return transitions(before, after, on)

    @verb
    def examples(self, model: AnyModel, n: int = 3, *, name: str = "cluster") -> Frame:
        """The `n` whole rows nearest each centre, with `cluster` and `cluster_distance`.

        Rows that have every feature come before those with missing values.

        Examples
        --------
        >>> frame = pl.DataFrame({"name": [*"abcde"], "x": [0, 1, 3, 10, 11]})
        >>> frame.cluster.examples(frame.head(4).cluster.fit(k=2), n=1)["name"].to_list()
        ['b', 'd']
        """
        return examples(self._frame, model, n, name)

    @verb
    def report(
        self,
        *columns: IntoColumns,
        k: int | Literal["auto"] = "auto",
        model: KMeansModel | None = None,
        label: str | None = None,
        outcome: IntoColumns | None = None,
        title: str | None = None,
        truth: str | None = None,
        methods: Criterion | Sequence[Criterion] | None = None,
        n_refs: int | None = None,
        gap_rule: Rule = "globalSEmax",
        gap_power: Literal[1, 2] = 2,
        gap_reference: Box = "pca",
        n_resamples: int | None = None,
        **options: Unpack[FitOptions],
    ) -> Report:
        """The whole analysis as one page, to show in a notebook or `.save(path)`.

        Parameters
        ----------
        model
            Report on this model's clusters of the rows, with no new fit.
        label
            Report on the clusters in this column, from any source. The columns and their
            preparation then only say where to measure them.
        outcome
            What the clusters are to be compared on, such as churn: see `outcomes`. It leads the
            page, and is never made a feature.
        title
            The heading of the page.
        truth
            A column of known classes to compare with.
        n_resamples
            For the stability of the clusters: by default 100, and as few as 20 for wide rows.
        k, methods, n_refs, gap_rule, gap_power, gap_reference, **options
            As for `fit` and `choose_k`.
        """
        given = changed_arguments(Cluster.report, {**locals(), **options})
        from polars_kmeans._report.page import report  # which loads Altair

        return report(self._frame.lazy(), columns, **given)

    @verb
    def rules(
        self,
        *columns: IntoColumns,
        label: str | None = None,
        model: KMeansModel | None = None,
        max_leaves: int | None = None,
        weights: str | None = None,
    ) -> Rules:
        """Short conditions, in the data's own units, that give most rows their cluster.

        The columns may be numbers, times, Booleans or categories, whether clustered on or not.

        Parameters
        ----------
        label
            The column of labels, from any source and of any type. By default `cluster`.
        model
            A model, which labels the rows unless `label` is given. By default the rules use the
            columns that it reads.
        max_leaves
            The most rules there may be, by default twice the clusters. Each cluster gets one.
        weights
            A column. A weight of 3 counts as three copies of the row.

        Examples
        --------
        >>> pl.DataFrame({"x": [0, 2, 9, 11], "cluster": [0, 0, 1, 1]}).cluster.rules()
        2 rules give 100% of the rows their label.
        0: x <= 5  (2 rows, 100% pure)
        1: x > 5  (2 rows, 100% pure)
        """
        return find_rules(self._frame.lazy(), columns, label, model, max_leaves, weights)

    @verb
    def drift(self, model: AnyModel) -> Drift:
        """Whether these rows are still like those that a model was fitted on.

        A lazy query is read once, in batches.

        Examples
        --------
        >>> model = penguins.cluster.fit("^bill.*$", k=3)
        >>> penguins.sample(100, seed=0).cluster.drift(model).ok
        True
        >>> penguins.filter(species="Gentoo").cluster.drift(model).ok
        False
        """
        return find_drift(self._frame, model)

    @property
    def plot(self) -> Plot:
        """The charts, such as `scatter`, `box`, `curves`, `profile` and `silhouette`."""
        from polars_kmeans._api.plot import Plot  # which loads Altair

        return Plot(self._frame.lazy())


def _as_polars(data: Any) -> pl.DataFrame | pl.LazyFrame:
    """A Polars frame: lazy for a PyArrow dataset, and eager for a table or a pandas frame."""
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data
    library = type(data).__module__.partition(".")[0]
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        try:
            return pl.from_pandas(data, include_index=any(data.index.names))
        except (TypeError, ValueError) as error:
            raise ClusterError(
                f"Polars cannot take this pandas frame: {error}. "
                "Pass only the columns you need, under distinct names."
            ) from error
    if library == "pyarrow" and hasattr(data, "scanner"):
        return pl.scan_pyarrow_dataset(data)
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        return pl.DataFrame(data)
    raise ClusterError(
        f"Cannot cluster a {type(data).__name__}. Pass a Polars or pandas frame, or a PyArrow "
        "table or dataset; `pl.DataFrame(data)` converts most other things."
    )
