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
from polars_kmeans._evaluate.subset import Subset, subset
from polars_kmeans._evaluate.widths import silhouettes
from polars_kmeans._fit import Chooser, checked
from polars_kmeans._methods import numbering
from polars_kmeans._methods.solution import Solution
from polars_kmeans._model.fitted import Fitted
from polars_kmeans._model.model import KMeansModel
from polars_kmeans._prepare.prepare import PreparedData
from polars_kmeans.errors import ClusterError, check_choice, check_count

Criterion = Literal["elbow", "silhouette", "gap", "calinski_harabasz", "davies_bouldin"]

MOST_K, MOST_DRAWS = 1_000, 100_000  # either is hours of work
SAMPLE_SIZES = {"silhouette": 10_000, "gap": 2_000}
_COLUMNS = "wcss", "silhouette", "gap", "gap_se", "calinski_harabasz", "davies_bouldin"


@dataclass(frozen=True)
class Criteria:
    """What to score, checked at the call."""

    k_max: int = 10
    methods: Criterion | Sequence[Criterion] | None = None
    n_refs: int = 100
    gap_rule: Rule = "globalSEmax"
    gap_power: int = 2
    gap_reference: Box = "pca"

    def __post_init__(self) -> None:
        check_count("k_max", self.k_max, least=2, most=MOST_K)
        check_count("n_refs", self.n_refs, least=2, most=MOST_DRAWS)
        check_choice("gap_rule", self.gap_rule, get_args(Rule))
        check_choice("gap_reference", self.gap_reference, get_args(Box))
        if isinstance(self.gap_power, bool) or self.gap_power not in (1, 2):
            raise ClusterError(f"`gap_power` is {self.gap_power!r}. Use 1 or 2.")
        if not self.wanted:
            raise ClusterError("`methods` is empty. Name at least one, or leave it out.")
        for method in self.wanted:
            check_choice("methods", method, get_args(Criterion))

    @cached_property
    def wanted(self) -> Sequence[Criterion]:
        if self.methods is None:
            return get_args(Criterion)
        several = isinstance(self.methods, Iterable) and not isinstance(self.methods, str)
        return cast(list[Criterion], [*self.methods] if several else [self.methods])


def chooser(k: int | Literal["auto"]) -> int | Chooser:
    """k, or the way to find the recommended one."""
    return _recommended if k == "auto" else k


def _recommended(data: PreparedData) -> int:
    return choose(data, Criteria()).k if len(data.solver.sample()) > 1 else 1


def choose(data: PreparedData, criteria: Criteria) -> KChoice:
    """The verb `choose_k`."""
    k_max = _trimmed(data, int(criteria.k_max))
    solutions = data.solver.fit_range(k_max)
    subsets = {m: subset(data, size) for m, size in SAMPLE_SIZES.items() if m in criteria.wanted}
    scores = _scores(data, solutions, subsets, criteria)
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
    return KChoice(k, reason, table, sampled, picks, tuple(_model(data, s) for s in solutions))


def _model(data: PreparedData, solution: Solution) -> KMeansModel:
    numbers = numbering.by_size(solution.centers, solution.sizes)
    return KMeansModel(checked(Fitted.of(data, solution, numbers), data.options))


def _trimmed(data: PreparedData, k_max: int) -> int:
    if not isinstance(data.options.init, str):
        raise ClusterError("`init` gives centres for one k. Leave it out, or name a method.")
    n_distinct = int(data.solver.sample().n_distinct)
    if n_distinct < 2:
        raise ClusterError(
            f"Choosing k needs at least 2 distinct usable rows, but the data has {n_distinct}: "
            "it is one row, or constant. Use more rows, or columns that vary."
        )
    return min(k_max, n_distinct)


def _scores(
    data: PreparedData, solutions: list[Solution], subsets: dict[str, Subset], criteria: Criteria
) -> dict[str, Array]:
    settings, centers = data.options.settings, [solution.centers for solution in solutions]
    scores = {"wcss": np.array([solution.wcss for solution in solutions])}
    if "silhouette" in subsets:
        scores["silhouette"] = _mean_silhouettes(subsets["silhouette"], centers, settings.spherical)
    if "gap" in subsets:
        encoding = data.recipe.encoding
        pairs = zip(encoding.features, encoding.slices, strict=True)
        categories = [columns for feature, columns in pairs if feature.kind == "category"]
        gap = GapStudy(subsets["gap"], len(centers), criteria.gap_power, settings)
        scores["gap"], scores["gap_se"] = gap.measure(
            centers, int(criteria.n_refs), criteria.gap_reference, categories
        )
    if "calinski_harabasz" in criteria.wanted:
        n_rows = solutions[0].sizes[0] / data.lightest
        scores["calinski_harabasz"] = indices.calinski_harabasz(scores["wcss"], n_rows)
    if "davies_bouldin" in criteria.wanted:
        scores["davies_bouldin"] = indices.davies_bouldin(data.rows, solutions)
    return scores


def _mean_silhouettes(subset: Subset, each_centers: list[Array], spherical: bool) -> Array:
    block = Block.of(subset.values, subset.weights)
    labels = [block.label(centers)[0].ravel()[: block.n_rows] for centers in each_centers]
    widths = silhouettes(subset.values, subset.weights, np.array(labels), spherical)
    means: Array = np.average(widths, axis=1, weights=subset.weights)
    return means


def _pick(method: Criterion, scores: dict[str, Array], rule: Rule) -> int:
    if method == "elbow":
        return indices.elbow(scores["wcss"])
    if method == "gap":
        return Gap(scores["gap"], scores["gap_se"]).pick(rule)
    merits = -scores[method] if method == "davies_bouldin" else scores[method]
    return int(np.nanargmax(merits)) + 1 if not np.isnan(merits).all() else len(merits)
