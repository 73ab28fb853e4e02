"""Fit the ks of a range, score the fits by the textbook criteria, and recommend one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from html import escape
from typing import TYPE_CHECKING, Literal, cast, get_args

import numpy as np
import polars as pl

from polars_kmeans._choose_k.gap import Box, Gap, GapStudy, Rule
from polars_kmeans._choose_k.recommendation import Evidence, Recommendation, recommend
from polars_kmeans._choose_k.samples import Sample, sample_of
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import Rows
from polars_kmeans._fit import Chooser, allowed_k, fit_prepared
from polars_kmeans._methods.solution import Solution
from polars_kmeans._model.model import KMeansModel
from polars_kmeans._prepared import PreparedData
from polars_kmeans._scores.silhouette import silhouettes
from polars_kmeans.errors import ClusterError, check_choice, check_count

if TYPE_CHECKING:
    from polars_kmeans._charts.layout import Chart


@dataclass(frozen=True, eq=False, repr=False)
class KChoice:
    """A recommended number of clusters, and the scores behind it.

    Attributes
    ----------
    k
        The recommendation. 1 means that no clusters were found.
    evidence
        "strong" for well separated clusters, "weak" for overlapping ones, and "none" for rows that
        look like one lump.
    best_split
        The most useful k of at least 2. It is `k`, unless that is 1.
    reason
        Why, in one sentence, and whether the range may be too short.
    table
        A row for each k in the range. A score is null if it is undefined or was not asked for.
    sample_sizes
        For each method that used a sample, its number of rows.
    gap_rule, gap_power
        How the gap was read and computed.
    """

    k: int
    best_split: int
    evidence: Evidence
    reason: str
    table: pl.DataFrame
    sample_sizes: Mapping[str, int]
    gap_rule: Rule
    gap_power: int
    _picks: Mapping[str, int]
    _models: tuple[KMeansModel, ...]

    @property
    def picks(self) -> dict[str, int]:
        """The k that each method chooses by itself."""
        return dict(self._picks)

    def model(self, k: int | None = None) -> KMeansModel:
        """The very fit that was scored, for the recommended k or another in the table."""
        check_count("k", k := self.k if k is None else k)
        if k > len(self._models):
            raise ClusterError(f"`k` is {k}, but only 1 to {len(self._models)} were fitted.")
        return self._models[k - 1]

    def plot(self, method: str | None = None) -> Chart:
        """The elbow, silhouette and gap curves with their picks, or one method's curve."""
        from polars_kmeans._charts.scores import choice_chart

        return choice_chart(self.table, self.picks, self.k, method, self._sampling() or None)

    def _sampling(self) -> str:
        sampled = [f"{method} on {size:,}" for method, size in self.sample_sizes.items()]
        return f"Scored on samples: {' and '.join(sampled)} rows." if sampled else ""

    def _summary(self) -> str:
        picks = ", ".join(f"{method} {k}" for method, k in self._picks.items())
        gap = f"The gap has power {self.gap_power} and the rule {self.gap_rule}."
        notes = filter(None, [f"Picks: {picks}.", gap * ("gap" in self._picks), self._sampling()])
        return f"KChoice: k={self.k}. {self.reason}\n{' '.join(notes)}"

    def __repr__(self) -> str:
        return f"{self._summary()}\n{self.table}"

    def _repr_html_(self) -> str:
        lines = "".join(f"<p>{escape(line)}</p>" for line in self._summary().splitlines())
        return lines + self.table._repr_html_()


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
    samples = {m: sample_of(data, size) for m, size in SAMPLE_SIZES.items() if m in criteria.wanted}
    scores = {n: s[k_min - 1 :] for n, s in _scores(data, solutions, samples, criteria).items()}
    found = recommend(data, k_min, k_max)
    return KChoice(
        *found,
        _reason(found, k_max, capped=k_max < criteria.k_max),
        _table(scores, k_min, k_max),
        {method: SAMPLE_SIZES[method] for method, part in samples.items() if part.sampled},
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
    data: PreparedData, solutions: list[Solution], samples: dict[str, Sample], criteria: Criteria
) -> dict[str, Array]:
    settings, centers = data.options.settings, [solution.centers for solution in solutions]
    scores = {"wcss": np.array([solution.wcss for solution in solutions])}
    if "silhouette" in samples:
        scores["silhouette"] = _mean_silhouettes(samples["silhouette"], centers, settings.cosine)
    if "gap" in samples:
        encoding = data.recipe.encoding
        pairs = zip(encoding.features, encoding.slices, strict=True)
        categories = [columns for feature, columns in pairs if feature.kind == "category"]
        gap = GapStudy(samples["gap"], len(centers), criteria.gap_power, settings)
        scores["gap"], scores["gap_se"] = gap.measure(
            centers, criteria.n_refs, criteria.gap_reference, categories
        )
    if "calinski_harabasz" in criteria.wanted:
        n_rows = _row_count(solutions[0])
        scores["calinski_harabasz"] = calinski_harabasz(scores["wcss"], n_rows)
    if "davies_bouldin" in criteria.wanted:
        scores["davies_bouldin"] = davies_bouldin(data.rows, solutions)
    return scores


def _row_count(one_cluster: Solution) -> float:
    """A weight counts as copies, and light rows are still whole rows."""
    return max(float(one_cluster.sizes[0]), int(one_cluster.tally.n_rows))


def _mean_silhouettes(sample: Sample, each_centers: list[Array], spherical: bool) -> Array:
    widths = silhouettes(sample.values, sample.weights, sample.labels(each_centers), spherical)
    means: Array = np.average(widths, axis=1, weights=sample.weights)
    return means


def _pick(method: Criterion, scores: dict[str, Array], rule: Rule) -> int:
    if method == "elbow":
        return elbow(scores["wcss"])
    if method == "gap":
        return Gap(scores["gap"], scores["gap_se"]).pick(rule)
    merits = -scores[method] if method == "davies_bouldin" else scores[method]
    return int(np.nanargmax(merits)) + 1 if not np.isnan(merits).all() else len(merits)


def calinski_harabasz(wcss: Array, n_rows: float) -> Array:
    """Between over within variance, for k = 1, 2, ... It is NaN at k=1 and where WCSS is 0."""
    ks = np.arange(1, len(wcss) + 1)
    top, bottom = (wcss[0] - wcss) * (n_rows - ks), wcss * (ks - 1)
    return np.divide(top, bottom, out=np.full(len(wcss), np.nan), where=bottom > 0)  # type: ignore[no-any-return]


def davies_bouldin(rows: Rows, solutions: list[Solution]) -> Array:
    """The mean likeness of each cluster to its most alike, for each solution, in one pass."""
    step = partial(_sum_distances, [solution.centers for solution in solutions])
    sums = rows.fold(
        step, lambda parts: [np.sum(same, axis=0) for same in zip(*parts, strict=True)]
    )
    return np.array([*map(_davies_bouldin, solutions, sums)])


def _sum_distances(each_centers: list[Array], block: Block) -> list[Array]:
    sums = []
    for centers in each_centers:
        labels, squared = block.label(centers)
        weighted = block.weights * np.sqrt(squared)
        sums.append(np.bincount(labels.ravel(), weighted.ravel(), len(centers)))
    return sums


def _davies_bouldin(solution: Solution, summed: Array) -> float:
    if len(summed) == 1:
        return np.nan
    scatter, centers = summed / solution.sizes, solution.centers.astype(float)
    apart = np.array([np.linalg.norm(centers - center, axis=1) for center in centers])
    np.fill_diagonal(apart, np.inf)
    return float(((scatter[:, None] + scatter) / apart).max(axis=1).mean())


def elbow(wcss: Array) -> int:
    """The k at which the WCSS lies farthest below the line between the curve's ends."""
    return int((np.linspace(wcss[0], wcss[-1], len(wcss)) - wcss).argmax()) + 1
