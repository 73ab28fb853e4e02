"""Fit the ks of a range, score the fits by the textbook criteria, and recommend one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from html import escape
from itertools import pairwise
from typing import TYPE_CHECKING, Literal, NamedTuple, cast, get_args

import numpy as np
import polars as pl

from polars_kmeans._choose_k.gap import Box, Gap, References, Rule, measure_gap
from polars_kmeans._choose_k.recommendation import (
    Recommendation,
    default_k_max,
    is_embedding,
    recommend,
)
from polars_kmeans._choose_k.samples import Sample, distances_between, sample_of
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._fit import Chooser, Chosen, allowed_k, fit_prepared
from polars_kmeans._methods.assign import Centers, nearest
from polars_kmeans._methods.numbering import by_size
from polars_kmeans._methods.solution import Solution
from polars_kmeans._model.fitted import EVIDENCE, Evidence
from polars_kmeans._model.model import KMeansModel
from polars_kmeans._scores.silhouette import silhouettes
from polars_kmeans._space import PreparedData
from polars_kmeans.errors import ClusterError, check_choice, check_count, listed, result

if TYPE_CHECKING:
    from polars_kmeans._charts.layout import Chart


Criterion = Literal["elbow", "silhouette", "gap", "calinski_harabasz", "davies_bouldin"]

MOST_K, MOST_DRAWS = 1_000, 100_000  # either is hours of work
_SAMPLE_SIZES = {"silhouette": 10_000, "gap": 2_000}
_COLUMNS = "wcss", "silhouette", "gap", "gap_se", "calinski_harabasz", "davies_bouldin"
_MOST_STAGES, _MOST_BARS = 10, 200  # that a flow chart can show legibly
_REASONS: dict[Evidence, str] = {
    "strong": "The rows fall into {} well separated clusters",
    "weak": "The rows split best into {} clusters, but these overlap, so the evidence is weak",
    "none": "The rows form no natural groups; to segment them anyway, k={} is the most useful",
}


@result
class KChoice:
    """A recommended number of clusters, and the scores behind it.

    Attributes
    ----------
    k
        The recommendation. 1 means that no clusters were found.
    evidence
        "strong" if a valley lies between every two clusters, "weak" if some overlap, and "none"
        if the rows show no groups at all.
    best_split
        The most useful k of at least 2. It is `k`, unless that is 1.
    runner_up
        The next most useful k, or None if the range has no other.
    reason
        Why, in one sentence, and whether the range may be too short.
    table
        A row for each k that was tried. A score is null if it is undefined or was not asked for.
    sample_sizes
        For each method that used a sample, its number of rows.
    gap_rule, gap_power
        How the gap was read and computed.
    """

    k: int
    best_split: int
    runner_up: int | None
    evidence: Evidence
    reason: str
    table: pl.DataFrame
    sample_sizes: Mapping[str, int]
    gap_rule: Rule
    gap_power: int
    _picks: Mapping[str, int]
    _models: Mapping[int, KMeansModel]
    _stages: Stages

    @property
    def picks(self) -> dict[str, int]:
        """The k that each method chooses by itself."""
        return dict(self._picks)

    def model(self, k: int | None = None) -> KMeansModel:
        """The very fit that was scored, for the recommended k or another in the table."""
        check_count("k", k := self.k if k is None else k)
        if k in self._models:
            return self._models[k]
        if max(self._models) == len(self._models):
            raise ClusterError(f"`k` is {k}, but only 1 to {len(self._models)} were fitted.")
        fitted = listed([*map(str, self._models)], len(self._models))
        raise ClusterError(f"`k` is {k}, but only {fitted} were fitted. Give a `k_max` for all.")

    def plot(self, method: str | None = None) -> Chart:
        """The elbow, silhouette and gap curves with their picks, or one method's curve.

        "flows" shows instead how the clusters split from each k to the next.
        """
        from polars_kmeans._charts.diagrams import flow_chart
        from polars_kmeans._charts.scores import choice_chart

        check_choice("method", method, [None, *get_args(Criterion), "flows"])
        if method != "flows":
            return choice_chart(self.table, self.picks, self.k, method, self._sampling() or None)
        stages, title = self._stages, "How the clusters split as k grows"
        notes = f"The recommended k is {self.k}.", stages.note
        return flow_chart(stages.flows(), [*stages.labels], title, *notes)

    def _sampling(self) -> str:
        sampled = [f"{method} on {size:,}" for method, size in self.sample_sizes.items()]
        return f"Scored on samples: {' and '.join(sampled)} rows." if sampled else ""

    def _summary(self) -> str:
        picks = ", ".join(f"{method} {k}" for method, k in self._picks.items())
        return f"KChoice: k={self.k}. {self.reason}\nPicks: {picks}. {self._sampling()}".rstrip()

    def __repr__(self) -> str:
        return f"{self._summary()}\n{self.table}"

    def _repr_html_(self) -> str:
        lines = "".join(f"<p>{escape(line)}</p>" for line in self._summary().splitlines())
        return lines + self.table._repr_html_()


@dataclass(frozen=True)
class Criteria:
    """What to score, checked at the call. What is None is settled by the verb and the data."""

    k_max: int | None = None
    methods: Criterion | Sequence[Criterion] | None = None
    n_refs: int | None = None
    gap_rule: Rule = "globalSEmax"
    gap_power: int = 2
    gap_reference: Box = "pca"
    k_min: int | None = None

    def __post_init__(self) -> None:
        if self.k_min is not None:
            check_count("k_min", self.k_min, most=MOST_K)
        if self.k_max is not None:
            check_count("k_max", self.k_max, least=2, most=MOST_K)
            self._check_k_min_within(self.k_max)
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

    def without_default_gap(self) -> Criteria:
        """For many columns, among which the gap rises with every k, and takes longest."""
        if self.methods is not None:
            return self
        return replace(self, methods=[method for method in self.wanted if method != "gap"])

    def range_for(self, data: PreparedData, usual_k_min: int) -> tuple[int, int]:
        """`k_min`, and `k_max` or the number of distinct rows if that is less."""
        if not isinstance(data.options.init, str):
            raise ClusterError("`init` gives centres for one k. Leave it out, or name a method.")
        k_min, k_max = int(self.k_min or usual_k_min), int(self.k_max or default_k_max(data))
        self._check_k_min_within(k_max)
        n_distinct = int(data.solver.sample().n_distinct)
        if n_distinct < (needed := max(k_min, 2)):
            remedy = "Lower `k_min`." if n_distinct > 1 else "Use more rows, or columns that vary."
            raise ClusterError(
                f"Choosing k needs at least {needed} distinct usable rows, but the data has "
                f"{n_distinct}. {remedy}"
            )
        return k_min, min(k_max, n_distinct)

    def _check_k_min_within(self, k_max: int) -> None:
        if self.k_min and self.k_min > k_max:
            raise ClusterError(f"`k_min` is {self.k_min}, above `k_max`. Raise `k_max` too.")


def chooser(
    k: int | Literal["auto", "fewest"], k_min: int | None, k_max: int | None
) -> int | Chooser:
    """k, or the way to find the recommended one."""
    criteria = Criteria(k_min=k_min, k_max=k_max)
    if k == "fewest":
        return partial(allowed_k, 1)
    return partial(_recommended, criteria) if k == "auto" else k


def _recommended(criteria: Criteria, data: PreparedData) -> Chosen:
    if len(data.solver.sample()) == 1 and criteria.k_min in (None, 1):
        return allowed_k(1, data)
    found = recommend(data, *criteria.range_for(data, usual_k_min=2))
    return allowed_k(found.k, data, found.evidence)


def choose(data: PreparedData, criteria: Criteria) -> KChoice:
    """The verb `choose_k`."""
    k_min, k_max = criteria.range_for(data, usual_k_min=1)
    found, ks = recommend(data, k_min, k_max), [*range(1, k_max + 1)]
    if is_embedding(data):
        criteria = criteria.without_default_gap()
        if criteria.k_max is None:
            ks = sorted({1, found.best_split, *found.ks})
    solutions = data.solver.fit_each(ks)
    samples = {method: sample_of(data, size) for method, size in _SAMPLE_SIZES.items()}
    labels = samples["silhouette"].labels([solution.centers for solution in solutions])
    scores = _scores(data, solutions, samples, labels, criteria)
    scores = {name: curve[ks.index(k_min) :] for name, curve in scores.items()}
    shown = ks[ks.index(k_min) :]
    evidence = dict.fromkeys((found.k, found.best_split), EVIDENCE.index(found.evidence))
    return KChoice(
        k=found.k,
        best_split=found.best_split,
        runner_up=found.runner_up,
        evidence=found.evidence,
        reason=_reason(found, k_max, capped=k_max < (criteria.k_max or default_k_max(data))),
        table=_table(shown, scores),
        sample_sizes={m: n for m, n in _SAMPLE_SIZES.items() if m in scores and samples[m].sampled},
        gap_rule=criteria.gap_rule,
        gap_power=criteria.gap_power,
        _picks={m: shown[_pick(m, shown, scores, criteria.gap_rule)] for m in criteria.wanted},
        _models={k: fit_prepared(data, k, evidence=evidence.get(k, 0)).model for k in ks},
        _stages=Stages.of(samples["silhouette"], labels, solutions, found.best_split),
    )


def _reason(found: Recommendation, k_max: int, capped: bool) -> str:
    clauses = [_REASONS[found.evidence].format(found.best_split)]
    if found.evidence != "strong" and found.runner_up:
        clauses.append(f"the runner-up is k={found.runner_up}")
    if capped:
        clauses.append(f"the range stops at {k_max}, as the data has only {k_max} distinct rows")
    elif found.k == k_max and found.evidence != "none":
        clauses.append(f"the range may be too short, so try a k_max above {k_max}")
    return "; ".join(clauses) + "."


class Stages(NamedTuple):
    """The rows' clusters under neighbouring ks, for the flow chart."""

    labels: dict[str, Array]  # by the name of the stage
    rows: Array  # that each stands for
    note: str | None

    @classmethod
    def of(cls, sample: Sample, labels: Array, solutions: list[Solution], best: int) -> Stages:
        """For the fits nearest to the `best` k, as many as one chart can show."""
        ks = np.array([len(solution.centers) for solution in solutions])
        order = np.abs(np.arange(len(ks)) - ks.searchsorted(best)).argsort(kind="stable")
        count = np.clip(ks[order].cumsum().searchsorted(_MOST_BARS, "right"), 2, _MOST_STAGES)
        numbered = {
            f"k = {ks[i]}": by_size(solutions[i].centers, solutions[i].sizes)[labels[i]]
            for i in np.sort(order[:count])
        }
        rows = sample.weights * (solutions[0].sizes[0] / sample.weights.sum())
        return cls(numbered, rows, "Sizes are estimated from a sample." if sample.sampled else None)

    def flows(self) -> pl.DataFrame:
        steps = pl.concat(
            pl.DataFrame({"step": step, "before": before, "after": after, "rows": self.rows})
            for step, (before, after) in enumerate(pairwise(self.labels.values()))
        )
        return steps.group_by("step", "before", "after", maintain_order=True).sum()


def _table(ks: list[int], scores: dict[str, Array]) -> pl.DataFrame:
    curves = {name: scores.get(name, np.full(len(ks), np.nan)) for name in _COLUMNS}
    finite = {name: np.where(np.isfinite(curve), curve, np.nan) for name, curve in curves.items()}
    return pl.DataFrame({"k": np.array(ks, np.int32), **finite}, nan_to_null=True)


def _scores(
    data: PreparedData,
    solutions: list[Solution],
    samples: dict[str, Sample],
    labels: Array,
    criteria: Criteria,
) -> dict[str, Array]:
    """A curve for each score that is wanted. The `labels` are those of the silhouette's sample."""
    settings, centers = data.options.settings, [solution.centers for solution in solutions]
    ks = np.array([*map(len, centers)])
    scores = {"wcss": np.array([solution.wcss for solution in solutions])}
    if "silhouette" in criteria.wanted:
        scores["silhouette"] = _mean_silhouettes(samples["silhouette"], labels, settings.cosine)
    if "gap" in criteria.wanted:
        encoding = data.recipe.encoding
        pairs = zip(encoding.features, encoding.slices, strict=True)
        categories = [columns for feature, columns in pairs if feature.kind == "category"]
        references = References(samples["gap"], categories, criteria.gap_reference)
        gap = measure_gap(references, centers, criteria.n_refs, criteria.gap_power, settings)
        scores["gap"], scores["gap_se"] = gap
    if "calinski_harabasz" in criteria.wanted:
        # A weight counts as copies, and a light row is still a whole row.
        n_rows = max(float(solutions[0].sizes[0]), int(solutions[0].tally.n_rows))
        scores["calinski_harabasz"] = _calinski_harabasz(ks, scores["wcss"], n_rows)
    if "davies_bouldin" in criteria.wanted:
        in_block = partial(_sum_distances, [*map(Centers, centers)])
        sums = np.split(data.rows.fold(in_block, partial(np.sum, axis=0)), ks.cumsum()[:-1])
        scores["davies_bouldin"] = np.array([*map(_davies_bouldin, solutions, sums)])
    return scores


def _pick(method: Criterion, ks: list[int], scores: dict[str, Array], rule: Rule) -> int:
    """The place among `ks` of the one that a method chooses."""
    if method == "elbow":  # where the WCSS lies farthest below the line between its ends
        wcss = scores["wcss"]
        return int((np.interp(ks, [ks[0], ks[-1]], wcss[[0, -1]]) - wcss).argmax())
    if method == "gap":
        return Gap(scores["gap"], scores["gap_se"]).pick(rule) - 1
    merits = -scores[method] if method == "davies_bouldin" else scores[method]
    return -1 if np.isnan(merits).all() else int(np.nanargmax(merits))


def _mean_silhouettes(sample: Sample, labels: Array, cosine: bool) -> Array:
    # Under cosine one labelling costs rows times k. Otherwise they share the pairs' distances.
    batches = labels[:, None] if cosine else [labels]
    widths = [silhouettes(sample.values, sample.weights, batch, cosine) for batch in batches]
    return np.asarray(np.average(np.concatenate(widths), axis=1, weights=sample.weights))


def _calinski_harabasz(ks: Array, wcss: Array, n_rows: float) -> Array:
    """Between over within variance. The first k is 1, where it is NaN, as where the WCSS is 0."""
    top, bottom = (wcss[0] - wcss) * (n_rows - ks), wcss * (ks - 1)
    return np.asarray(top / np.where(bottom > 0, bottom, np.nan))


def _sum_distances(each_centers: list[Centers], block: Block) -> Array:
    """The summed distances of each centre's rows, one set of centres after another."""
    sums = []
    for centers in each_centers:
        labels = nearest(block, centers)
        weighted = block.weights * np.sqrt(block.measure(centers.values, labels)[0])
        sums.append(np.bincount(labels.ravel(), weighted.ravel(), len(centers.values)))
    return np.concatenate(sums)


def _davies_bouldin(solution: Solution, summed: Array) -> float:
    """The mean likeness of each cluster to its most alike."""
    if len(summed) == 1:
        return np.nan
    scatter, centers = summed / solution.sizes, solution.centers.astype(float)
    apart = np.sqrt(distances_between(centers, centers))
    np.fill_diagonal(apart, np.inf)
    return float(((scatter[:, None] + scatter) / apart).max(axis=1).mean())
