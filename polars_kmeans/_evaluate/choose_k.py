"""Fit every k in a range, score the fits, and recommend one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, cast, get_args

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._evaluate import indices
from polars_kmeans._evaluate.choice import KChoice
from polars_kmeans._evaluate.gap import Gap, GapStudy, Rule
from polars_kmeans._evaluate.recommendation import recommend
from polars_kmeans._evaluate.references import Box
from polars_kmeans._evaluate.subset import Subset
from polars_kmeans._evaluate.widths import silhouettes
from polars_kmeans._fit import Study
from polars_kmeans._methods.lloyd import Solution
from polars_kmeans._model.model import KMeansModel
from polars_kmeans.errors import ClusterError, check_choice, check_count

Method = Literal["elbow", "silhouette", "gap", "calinski_harabasz", "davies_bouldin"]

SAMPLE_SIZES = {"silhouette": 10_000, "gap": 2_000}
_COLUMNS = "wcss", "silhouette", "gap", "gap_se", "calinski_harabasz", "davies_bouldin"


@dataclass(frozen=True)
class Criteria:
    """What to score, checked at the call."""

    k_max: int = 10
    methods: Method | Sequence[Method] | None = None
    n_refs: int = 100
    gap_rule: Rule = "globalSEmax"
    gap_power: int = 2
    gap_reference: Box = "pca"

    def __post_init__(self) -> None:
        check_count("k_max", self.k_max, least=2)
        check_count("n_refs", self.n_refs, least=2)
        check_choice("gap_rule", self.gap_rule, get_args(Rule))
        check_choice("gap_reference", self.gap_reference, get_args(Box))
        if isinstance(self.gap_power, bool) or self.gap_power not in (1, 2):
            raise ClusterError(f"`gap_power` is {self.gap_power!r}. Use 1 or 2.")
        if not self.wanted:
            raise ClusterError("`methods` is empty. Name at least one, or leave it out.")
        for method in self.wanted:
            check_choice("methods", method, get_args(Method))

    @cached_property
    def wanted(self) -> Sequence[Method]:
        if self.methods is None:
            return get_args(Method)
        several = isinstance(self.methods, Iterable) and not isinstance(self.methods, str)
        return cast(list[Method], [*self.methods] if several else [self.methods])


def fitted(study: Study, k: int | Literal["auto"]) -> KMeansModel:
    """The model with k clusters, or with the recommended number."""
    if k == "auto" and len(study.fitter.sample()) > 1:
        return choose(study, Criteria()).model()
    return study.fit(1 if k == "auto" else k)[0]


def choose(study: Study, criteria: Criteria) -> KChoice:
    """The verb `choose_k`."""
    k_max = _trimmed(study, int(criteria.k_max))
    solutions = study.fitter.fit_range(k_max)
    subsets = {m: study.subset(size) for m, size in SAMPLE_SIZES.items() if m in criteria.wanted}
    scores = _scores(study, solutions, subsets, criteria)
    picks: dict[str, int] = {
        method: _pick(method, scores, criteria.gap_rule) for method in criteria.wanted
    }
    k, reason = recommend(scores, picks, trimmed=k_max < criteria.k_max)
    empty = np.full(k_max, np.nan)
    columns = [
        pl.Series(name, scores.get(name, empty)).replace(np.inf, None).fill_nan(None)
        for name in _COLUMNS
    ]
    table = pl.DataFrame([pl.Series("k", range(1, k_max + 1), pl.Int32), *columns])
    sampled = {method: SAMPLE_SIZES[method] for method, part in subsets.items() if part.sampled}
    return KChoice(k, reason, table, sampled, picks, tuple(map(study.model, solutions)))


def _trimmed(study: Study, k_max: int) -> int:
    if not isinstance(study.options.init, str):
        raise ClusterError("`init` gives centres for one k. Leave it out, or name a method.")
    n_distinct = int(study.fitter.sample().n_distinct)
    if n_distinct < 2:
        raise ClusterError(
            f"Choosing k needs at least 2 distinct usable rows, but the data has {n_distinct}: "
            "it is one row, or constant. Use more rows, or columns that vary."
        )
    return min(k_max, n_distinct)


def _scores(
    study: Study, solutions: list[Solution], subsets: dict[str, Subset], criteria: Criteria
) -> dict[str, Array]:
    settings, centers = study.options.settings, [solution.centers for solution in solutions]
    scores = {"wcss": np.array([solution.wcss for solution in solutions])}
    if "silhouette" in subsets:
        scores["silhouette"] = _mean_silhouettes(subsets["silhouette"], centers, settings.spherical)
    if "gap" in subsets:
        encoding = study.prepared.recipe.encoding
        pairs = zip(encoding.features, encoding.slices, strict=True)
        categories = [columns for feature, columns in pairs if feature.kind == "category"]
        gap = GapStudy(subsets["gap"], len(centers), criteria.gap_power, settings)
        scores["gap"], scores["gap_se"] = gap.measure(
            centers, int(criteria.n_refs), criteria.gap_reference, categories
        )
    if "calinski_harabasz" in criteria.wanted:
        n_rows = solutions[0].sizes[0] / study.lightest
        scores["calinski_harabasz"] = indices.calinski_harabasz(scores["wcss"], n_rows)
    if "davies_bouldin" in criteria.wanted:
        scores["davies_bouldin"] = indices.davies_bouldin(study.prepared.rows, solutions)
    return scores


def _mean_silhouettes(subset: Subset, each_centers: list[Array], spherical: bool) -> Array:
    block = Block.of(subset.values, subset.weights)
    labels = [block.label(centers)[0].ravel()[: block.n_rows] for centers in each_centers]
    widths = silhouettes(subset.values, subset.weights, np.array(labels), spherical)
    means: Array = np.average(widths, axis=1, weights=subset.weights)
    return means


def _pick(method: Method, scores: dict[str, Array], rule: Rule) -> int:
    if method == "elbow":
        return indices.elbow(scores["wcss"])
    if method == "gap":
        return Gap(scores["gap"], scores["gap_se"]).pick(rule)
    merits = -scores[method] if method == "davies_bouldin" else scores[method]
    return int(np.nanargmax(merits)) + 1 if not np.isnan(merits).all() else len(merits)
