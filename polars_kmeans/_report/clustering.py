"""The clusters that a report tells of: found now, a model's, or a column's. With their checks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl
import polars.selectors as cs

from polars_kmeans._choose_k.choice import Criteria, KChoice, choose
from polars_kmeans._choose_k.recommendation import Evidence, recommend
from polars_kmeans._choose_k.stability import sensitivity_of, stability_of, untrimmed
from polars_kmeans._data.frames import Column, literal, unclaimed
from polars_kmeans._fit import allowed_k, fit
from polars_kmeans._model.model import KMeansModel, with_predictions
from polars_kmeans._options import Options
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._prepared import PreparedData, prepare
from polars_kmeans._report.request import LARGEST_COMPARED_K, Request
from polars_kmeans._scores.silhouette import with_silhouette
from polars_kmeans._view.labelled import Group, Labelled, as_modelled

_SCORED_ROWS = 2_000  # whose silhouettes give a mean to two digits
_MOST_RESAMPLED = 50  # clusters: more leave each too few rows of the sample, and take minutes
_WIDE = 100  # columns


@dataclass(frozen=True)
class Clustering:
    """`frame` is the table with its labels. The checks are None where they were not made."""

    request: Request
    frame: pl.DataFrame
    label: str
    recipe: Recipe  # the space in which the clusters are measured
    model: KMeansModel | None = None
    evidence: Evidence | None = None
    choice: KChoice | None = None
    stability: pl.DataFrame | None = None
    sensitivity: pl.DataFrame | None = None

    @property
    def labelled(self) -> Labelled:
        return Labelled(self.frame.lazy(), self.label, weights=self.request.options.weights)

    @cached_property
    def features(self) -> dict[str, Column]:
        return self.recipe.inputs(self.frame.lazy()).selection.columns

    @property
    def familiar_features(self) -> dict[str, Column]:
        """A logarithm that has its source's name would pass for it, so the source stands in."""
        numeric = {name for name, dtype in self.frame.schema.items() if dtype.is_numeric()}
        return {name: name if name in numeric else own for name, own in self.features.items()}

    @property
    def is_embedded(self) -> bool:
        """Whether some feature is a vector, which only examples can describe."""
        return any(feature.kind == "array" for feature in self.recipe.encoding.features)

    @property
    def is_limited(self) -> bool:
        """Whether size limits keep some rows from their nearest centre."""
        return self.model is not None and bool(self.model._fitted.prices.any())

    def group(self, columns: Mapping[str, Column]) -> Group:
        """These columns with their labels."""
        return as_modelled(self.labelled.collect(columns)[0], self.recipe)

    @cached_property
    def silhouettes(self) -> pl.Series:
        """Those of a sample of the rows, and null for the rest."""
        options = Options.of_space({"model": self.model}) if self.model else self.request.options
        name = unclaimed("silhouette", self.frame.columns)
        columns = () if self.model else (*self.features.values(),)
        weights = self.request.options.weights
        scored = with_silhouette(
            self.frame, columns, options, self.label, None, weights, name, _SCORED_ROWS
        )
        return scored[name]


def clustering(data: pl.DataFrame, request: Request) -> Clustering:
    """Fit the table, unless the request brings its clusters."""
    if request.label is not None:
        return Clustering(request, data, request.label, _prepared(data, request).recipe)
    if request.model is not None:
        return _checked(data, request, _prepared(data, request), request.model, None)
    prepared, choice, model = _fitted(data, request)
    found = _checked(data, request, prepared, model, choice)
    return replace(found, sensitivity=sensitivity_of(prepared, model))


def _candidates(data: pl.DataFrame, request: Request) -> pl.DataFrame:
    """Known classes and labels must not slip into the default selection."""
    if request.columns or request.model:
        return data
    taken = request.truth, request.label
    return data.drop(cs.by_index([i for i, name in enumerate(data.columns) if name in taken]))


def _prepared(data: pl.DataFrame, request: Request) -> PreparedData:
    if request.label is not None and data.get_column(request.label).count():
        data = data.filter(literal(request.label).is_not_null())
    table = request.options.table(_candidates(data, request), request.columns)
    return prepare(table, request.options)


def _fitted(
    data: pl.DataFrame, request: Request
) -> tuple[PreparedData, KChoice | None, KMeansModel]:
    """The model is the very fit that was scored, if there is one. Even a lump is divided."""
    k, criteria, choices = request.k, request.criteria, []

    def chosen(prepared: PreparedData) -> int:
        limited = prepared.options.limits  # the scores are those of natural groups
        free = replace(prepared, options=prepared.options.unlimited) if limited else prepared
        choices.append(choose(free, _suited(criteria, free)) if criteria else None)
        if isinstance(k, int):
            return k
        return allowed_k(choices[-1].best_split if choices[-1] and k == "auto" else 1, prepared)

    table = request.options.table(_candidates(data, request), request.columns)
    found = fit(table, request.options, chosen)
    return found.data, choices[-1], found.model


def _suited(criteria: Criteria, prepared: PreparedData) -> Criteria:
    """Among so many columns the gap rises with every k, and it takes longest."""
    if criteria.methods is None and len(prepared.recipe.names) > _WIDE:
        return replace(criteria, methods=[name for name in criteria.wanted if name != "gap"])
    return criteria


def _checked(
    data: pl.DataFrame,
    request: Request,
    prepared: PreparedData,
    model: KMeansModel,
    choice: KChoice | None,
) -> Clustering:
    """The checks cluster samples again, and leave the model as it is."""
    label = _free_label({*model.features, request.truth, request.options.weights})
    frame = with_predictions(data, model, label, False)
    found = Clustering(request, frame, label, model._recipe, model, choice=choice)
    if found.is_limited:  # samples would be fitted without the limits
        return found
    kept = untrimmed(prepared, model)
    evidence = _evidence(kept, model.k, choice if kept is prepared else None)
    resampled = model.k <= _MOST_RESAMPLED or request.n_resamples
    stability = stability_of(prepared, model, request.n_resamples) if resampled else None
    return replace(found, evidence=evidence, stability=stability)


def _free_label(taken: set[str | None]) -> str:
    """A name for the labels, and for the distances of the examples, that replaces no input."""
    return unclaimed("cluster", {name.removesuffix("_distance") for name in taken if name})


def _evidence(prepared: PreparedData, k: int, choice: KChoice | None) -> Evidence | None:
    """That for this very k, which need not be the recommended one."""
    if choice and (choice.best_split == k or choice.evidence == "none"):
        return choice.evidence
    judged = 2 <= k <= min(LARGEST_COMPARED_K, len(prepared.solver.sample()))
    return recommend(prepared, k, k).evidence if judged else None
