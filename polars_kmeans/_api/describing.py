"""The verbs that score and describe clusters."""

from __future__ import annotations

from collections.abc import Sequence
from inspect import unwrap
from typing import Literal

import polars as pl

from polars_kmeans._api.plot import Plot
from polars_kmeans._api.verbs import Verbs, verb
from polars_kmeans._capabilities import PLAIN_REFITS
from polars_kmeans._data.attach import Frame
from polars_kmeans._data.columns import By
from polars_kmeans._data.progress import shown
from polars_kmeans._evaluate.choose_k import MOST_DRAWS, Criterion, chooser
from polars_kmeans._evaluate.confusion import Confusion, confusion
from polars_kmeans._evaluate.distances import distances_of
from polars_kmeans._evaluate.examples import examples
from polars_kmeans._evaluate.gap import Rule
from polars_kmeans._evaluate.labelled import Labelled
from polars_kmeans._evaluate.profile import profile
from polars_kmeans._evaluate.references import Box
from polars_kmeans._evaluate.sensitivity import sensitivity_of, stability_of
from polars_kmeans._evaluate.silhouette import with_silhouette
from polars_kmeans._fit import fit
from polars_kmeans._methods.settings import Effort
from polars_kmeans._methods.solver import Algorithm
from polars_kmeans._model.grouped import GroupedModel
from polars_kmeans._model.model import KMeansModel
from polars_kmeans._options import AUTO, ByColumn, K, Options, Outliers, Start
from polars_kmeans._prepare.inputs import Missing
from polars_kmeans._prepare.metrics import Metric
from polars_kmeans._prepare.plan import Scale
from polars_kmeans._prepare.select import IntoColumns
from polars_kmeans._report.analysis import report
from polars_kmeans._report.report import Report
from polars_kmeans.errors import check_count


class DescribingVerbs(Verbs[Frame]):
    @verb
    def silhouette(
        self,
        *columns: IntoColumns,
        label: str = "cluster",
        scale: Scale = "auto",
        metric: Metric = "euclidean",
        outliers: Literal["auto", "keep"] = "auto",
        importance: ByColumn = None,
        cyclic: ByColumn = None,
        model: KMeansModel | None = None,
        sample: int | None = None,
        by: By = None,
        weights: str | None = None,
        name: str = "silhouette",
    ) -> Frame:
        """Add each row's `silhouette`: from -1 (nearer another cluster) to 1 (well inside its own).

        Parameters
        ----------
        label
            The column of labels, from any source and of any type.
        scale, metric, outliers, importance, cyclic, model
            The space to measure in: named columns with the options of the fit, or the fit's
            model. Wild rows get a null.
        sample
            Score about this many rows against each other, and leave the rest null. Without it
            the result is exact, up to 500,000 rows.
        by
            The groups, if the labels were fitted per group.
        weights
            A column. A weight of 3 counts as three copies of the row.
        name
            The new column's name.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [0, 2, 10], "group": ["a", "a", "b"]})
        >>> frame.cluster.silhouette("x", label="group")["silhouette"].to_list()
        [0.8, 0.75, 0.0]
        """
        options = Options.of_space(locals())
        return with_silhouette(self._frame, columns, options, label, by, weights, name, sample)

    @verb
    def distances(
        self,
        *columns: IntoColumns,
        scale: Scale = "auto",
        metric: Metric = "euclidean",
        importance: ByColumn = None,
        cyclic: ByColumn = None,
    ) -> pl.DataFrame:
        """The `distance` between rows `i` and `j`, for i < j, up to 20,000 rows.

        Rows with a missing value are left out, and the others keep their numbers.

        Examples
        --------
        >>> pl.DataFrame({"x": [7, 2], "y": [3, -9]}).cluster.distances(scale="none").rows()
        [(0, 1, 13.0)]
        """
        return distances_of(self._frame, columns, Options.of_space({**locals(), "missing": "keep"}))

    @verb
    def stability(
        self,
        *columns: IntoColumns,
        k: K = None,
        k_min: int = 1,
        k_max: int = 10,
        n_resamples: int = 100,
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
        options = Options.of(locals()).checked_for(PLAIN_REFITS)
        wanted = chooser(options.checked_k(k), k_min, k_max)
        check_count("n_resamples", n_resamples, most=MOST_DRAWS)
        with shown(progress):
            found = fit(options.table(self._frame, columns), options, wanted)
            return stability_of(found.data, found.model, int(n_resamples))

    @verb
    def sensitivity(
        self,
        *columns: IntoColumns,
        k: K = None,
        k_min: int = 1,
        k_max: int = 10,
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
        options = Options.of(locals())
        wanted = chooser(options.checked_k(k), k_min, k_max)
        with shown(progress):
            found = fit(options.table(self._frame, columns), options, wanted)
            return sensitivity_of(found.data, found.model)

    @verb
    def confusion(
        self, truth: str, label: str = "cluster", *, by: By = None, weights: str | None = None
    ) -> Confusion:
        """Compare the labels with known classes, under the best one-to-one matching.

        Examples
        --------
        >>> labelled = penguins.cluster.kmeans("^bill_.*$", k=3, scale="zscore")
        >>> labelled.cluster.confusion("species").recall["matched"].to_list()
        [147, 54, 116]
        """
        return confusion(Labelled(self._frame.lazy(), label, by, weights), truth)

    @verb
    def profile(
        self,
        *columns: IntoColumns,
        label: str = "cluster",
        by: By = None,
        weights: str | None = None,
    ) -> pl.DataFrame:
        """What sets each cluster apart, in any columns, whether clustered on or not.

        A row for each cluster and column, or level of a category, gives the cluster's typical
        value, its distance `z` from the overall one, and the share of variance explained.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [0, 2, 10, 12], "cluster": [0, 0, 1, 1]})
        >>> frame.cluster.profile()["mean"].to_list()
        [1.0, 11.0]
        """
        return profile(Labelled(self._frame.lazy(), label, by, weights).read(columns))

    @verb
    def examples(
        self, model: KMeansModel | GroupedModel, n: int = 3, *, name: str = "cluster"
    ) -> Frame:
        """The `n` whole rows nearest each centre, with `cluster` and `cluster_distance`.

        Rows that have every feature come before those with gaps.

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
        truth: str | None = None,
        k_min: int = 1,
        k_max: int = 10,
        methods: Criterion | Sequence[Criterion] | None = None,
        n_refs: int | None = None,
        gap_rule: Rule = "globalSEmax",
        gap_power: Literal[1, 2] = 2,
        gap_reference: Box = "pca",
        n_resamples: int | None = None,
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
    ) -> Report:
        """The whole analysis as one page, to show in a notebook or `.save(path)`.

        Parameters
        ----------
        model
            Report on this model's clusters of the rows, with no new fit.
        label
            Report on the clusters in this column, from any source. The columns and their
            preparation then only say where to measure them.
        truth
            A column of known classes to compare with.
        n_resamples
            For the stability of the clusters: by default 100, and as few as 20 for wide rows.
        k, k_max, ...
            As for `fit`, `choose_k` and `stability`.
        """
        arguments, defaults = dict(locals()), unwrap(DescribingVerbs.report).__kwdefaults__
        given = {
            n: arguments[n] for n, usual in defaults.items() if repr(arguments[n]) != repr(usual)
        }
        return report(self._frame.lazy(), columns, **given)

    @property
    def plot(self) -> Plot:
        """The charts: `scatter`, `scatter3d`, `box`, `bar`, `profile`, `silhouette` and `steps`."""
        return Plot(self._frame.lazy())
