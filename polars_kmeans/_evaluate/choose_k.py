"""Fit every k in a range, score the fits, and recommend one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, cast, get_args

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._evaluate import indices
from polars_kmeans._evaluate.choice import KChoice
from polars_kmeans._evaluate.gap import Gap, GapStudy, Rule
from polars_kmeans._evaluate.recommendation import Evidence, Recommendation, recommend
from polars_kmeans._evaluate.references import Box
from polars_kmeans._evaluate.subset import Subset, subset
from polars_kmeans._fit import Chooser, allowed_k, fit_prepared
from polars_kmeans._methods.solution import Solution
from polars_kmeans._prepared import PreparedData
from polars_kmeans._scores.silhouette import silhouettes
from polars_kmeans.errors import ClusterError, check_choice, check_count

Criterion = Literal["elbow", "silhouette", "gap", "calinski_harabasz", "davies_bouldin"]

MOST_K, MOST_DRAWS = 1_000, 100_000  # either is hours of work
SAMPLE_SIZES = {"silhouette": 10_000, "gap": 2_000}
_COLUMNS = "wcss", "silhouette", "gap", "gap_se", "calinski_harabasz", "davies_bouldin"
_REASONS: dict[Evidence, str] = {
    "strong": "The rows fall into {} well separated clusters",
    "weak": "The rows split best into {} clusters, but these overlap, so the evidence is weak",
    "none": "The rows look like one lump; to segment them anyway, k={} is the most useful",
}


@dataclass(frozen=True)
class Criteria:
    """What to score, checked at the call."""

    k_max: int = 10
    methods: Criterion | Sequence[Criterion] | None = None
    n_refs: int | None = None
    gap_rule: Rule = "globalSEmax"
    gap_power: int = 2
    gap_reference: Box = "pca"
    k_min: int = 1

    def __post_init__(self) -> None:
        check_count("k_max", self.k_max, least=2, most=MOST_K)
        check_count("k_min", self.k_min, most=MOST_K)
        if self.k_min > self.k_max:
            raise ClusterError(f"`k_min` is {self.k_min}, above `k_max`. Raise `k_max` too.")
        if self.n_refs is not None:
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


def chooser(k: int | Literal["auto", "fewest"], k_min: int = 1, k_max: int = 10) -> int | Chooser:
    """k, or the way to find the recommended one."""
    criteria = Criteria(k_min=k_min, k_max=k_max)
    if k == "fewest":
        return partial(allowed_k, 1)
    return partial(_recommended, criteria) if k == "auto" else k


def _recommended(criteria: Criteria, data: PreparedData) -> int:
    if len(data.solver.sample()) == criteria.k_min == 1:
        return allowed_k(1, data)
    return allowed_k(recommend(data, int(criteria.k_min), _reachable_k_max(data, criteria)).k, data)


def choose(data: PreparedData, criteria: Criteria) -> KChoice:
    """The verb `choose_k`."""
    k_min, k_max = int(criteria.k_min), _reachable_k_max(data, criteria)
    solutions = data.solver.fit_range(k_max)
    subsets = {m: subset(data, size) for m, size in SAMPLE_SIZES.items() if m in criteria.wanted}
    scores = {n: s[k_min - 1 :] for n, s in _scores(data, solutions, subsets, criteria).items()}
    found = recommend(data, k_min, k_max)
    return KChoice(
        *found,
        _reason(found, k_max, capped=k_max < criteria.k_max),
        _table(scores, k_min, k_max),
        {method: SAMPLE_SIZES[method] for method, part in subsets.items() if part.sampled},
        criteria.gap_rule,
        criteria.gap_power,
        {m: k_min - 1 + _pick(m, scores, criteria.gap_rule) for m in criteria.wanted},
        tuple(fit_prepared(data, k).model for k in range(1, k_max + 1)),
    )


def _reason(found: Recommendation, k_max: int, capped: bool) -> str:
    reason = _REASONS[found.evidence].format(found.best_split)
    if capped:
        return f"{reason}; the range stops at {k_max}, as the data has only {k_max} distinct rows."
    if found.k == k_max and found.evidence != "none":
        return f"{reason}; the range may be too short, so try a k_max above {k_max}."
    return f"{reason}."


def _table(scores: dict[str, Array], k_min: int, k_max: int) -> pl.DataFrame:
    ks = pl.Series("k", range(k_min, k_max + 1), pl.Int32)
    columns = [pl.Series(name, scores.get(name, np.full(len(ks), np.nan))) for name in _COLUMNS]
    return pl.DataFrame([ks, *(column.replace(np.inf, None).fill_nan(None) for column in columns)])


def _reachable_k_max(data: PreparedData, criteria: Criteria) -> int:
    """`k_max`, or the number of distinct rows if that is less."""
    if not isinstance(data.options.init, str):
        raise ClusterError("`init` gives centres for one k. Leave it out, or name a method.")
    n_distinct = int(data.solver.sample().n_distinct)
    if n_distinct < (needed := max(criteria.k_min, 2)):
        remedy = "Lower `k_min`." if n_distinct > 1 else "Use more rows, or columns that vary."
        raise ClusterError(
            f"Choosing k needs at least {needed} distinct usable rows, but the data has "
            f"{n_distinct}. {remedy}"
        )
    return min(int(criteria.k_max), n_distinct)


def _scores(
    data: PreparedData, solutions: list[Solution], subsets: dict[str, Subset], criteria: Criteria
) -> dict[str, Array]:
    settings, centers = data.options.settings, [solution.centers for solution in solutions]
    scores = {"wcss": np.array([solution.wcss for solution in solutions])}
    if "silhouette" in subsets:
        scores["silhouette"] = _mean_silhouettes(subsets["silhouette"], centers, settings.cosine)
    if "gap" in subsets:
        encoding = data.recipe.encoding
        pairs = zip(encoding.features, encoding.slices, strict=True)
        categories = [columns for feature, columns in pairs if feature.kind == "category"]
        gap = GapStudy(subsets["gap"], len(centers), criteria.gap_power, settings)
        scores["gap"], scores["gap_se"] = gap.measure(
            centers, criteria.n_refs, criteria.gap_reference, categories
        )
    if "calinski_harabasz" in criteria.wanted:
        n_rows = _row_count(data, solutions[0])
        scores["calinski_harabasz"] = indices.calinski_harabasz(scores["wcss"], n_rows)
    if "davies_bouldin" in criteria.wanted:
        scores["davies_bouldin"] = indices.davies_bouldin(data.rows, solutions)
    return scores


def _row_count(data: PreparedData, one_cluster: Solution) -> float:
    """Whole weights count rows. Others only say how much each row matters."""
    total, lightest = float(one_cluster.sizes[0]), data.lightest
    return total / lightest if lightest.is_integer() else int(one_cluster.tally.n_rows)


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
