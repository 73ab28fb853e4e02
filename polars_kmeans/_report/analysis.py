"""The clusters that a report tells of: found now, a model's, or a column's. With their checks."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, Self

import polars as pl
import polars.selectors as cs

from polars_kmeans._choose_k.choice import MOST_DRAWS, Criteria, KChoice, choose
from polars_kmeans._choose_k.recommendation import Evidence, recommend
from polars_kmeans._choose_k.stability import sensitivity_of, stability_of, untrimmed
from polars_kmeans._data.frames import Column, existing, literal, unclaimed
from polars_kmeans._features.select import CALENDAR, ROW_NUMBER, Columns, why_no_feature
from polars_kmeans._fit import allowed_k, fit
from polars_kmeans._model.model import KMeansModel, with_predictions
from polars_kmeans._options import Options
from polars_kmeans._prepare.recipe import Recipe, treatments
from polars_kmeans._prepared import PreparedData, prepare
from polars_kmeans._scores.silhouette import with_silhouette
from polars_kmeans._view.labelled import MAX_LEVELS, Group, Labelled, as_modelled
from polars_kmeans._view.variables import is_categorical
from polars_kmeans.errors import ClusterError, check_count

LARGEST_COMPARED_K = 20  # a larger k is an index or a codebook, and not a finding

_CHOICE = [option.name for option in fields(Criteria)]
_OURS = "k", "model", "label", "truth", "n_resamples"
_SEARCH = "algorithm", "init", "n_init", "max_iter", "tol", "effort", "min_size", "max_size"
_WITH_MODEL = "model", "truth", "weights", "n_resamples", "seed", "progress"
_NOT_WITH_LABEL = *_CHOICE, *_SEARCH, "balanced", "k", "n_resamples"


@dataclass(frozen=True)
class Request:
    """The columns, and the arguments that differ from their defaults."""

    columns: Columns
    given: Mapping[str, Any]
    options: Options
    truth: str | None
    label: str | None
    model: KMeansModel | None
    n_resamples: int | None

    @classmethod
    def of(cls, schema: pl.Schema, columns: Columns, given: Mapping[str, Any]) -> Self:
        _check_no_fit_is_asked(given)
        truth, label, model = map(given.get, ("truth", "label", "model"))
        for name in given.keys() & {"truth", "label"}:
            existing(schema, given[name], name)
        if (count := given.get("n_resamples")) is not None:
            check_count("n_resamples", count, most=MOST_DRAWS)
        options = Options.of(given) if model is label is None else Options.of_space(given)
        request = cls(columns, given, options, truth, label, model, count and int(count))
        if isinstance(k := request.k, int) and k > MAX_LEVELS:
            raise ClusterError(
                f"A report describes at most {MAX_LEVELS:,} clusters, and `k` is {k:,}. "
                "Use `examples` to see what each holds."
            )
        return request

    @property
    def fitting(self) -> dict[str, Any]:
        """The arguments that `fit` needs to find the same clusters."""
        return {name: value for name, value in self.given.items() if name not in (*_OURS, *_CHOICE)}

    @property
    def k(self) -> int | Literal["auto", "fewest"]:
        open_ = isinstance(self.options.init, str) and not self.options.max_size
        k = self.given.get("k", "auto" if open_ else None)
        return self.options.checked_k(k)

    @property
    def criteria(self) -> Criteria | None:
        """The scores to gather. A given k is compared with its neighbours, unless it is large."""
        given = {name: self.given[name] for name in _CHOICE if name in self.given}
        if isinstance(k := self.k, str):
            return Criteria(**given)
        compared = k <= LARGEST_COMPARED_K and isinstance(self.options.init, str)
        return Criteria(**{"k_max": max(10, k + 2), **given}) if compared else None


def _check_no_fit_is_asked(given: Mapping[str, Any]) -> None:
    """An option that would change nothing must not seem to."""
    if "model" in given:
        source, idle = "model", [name for name in given if name not in _WITH_MODEL]
    else:
        source, idle = "label", [name for name in given if name in _NOT_WITH_LABEL]
    if source in given and idle:
        raise ClusterError(
            f"`{source}` gives clusters that already exist, so `{idle[0]}` would have no effect. "
            f"Leave one of the two out."
        )


_SCORED_ROWS = 2_000  # whose silhouettes give a mean to two digits
_MOST_RESAMPLED = 50  # clusters: more leave each too few rows of the sample, and take minutes
_WIDE = 100  # columns


@dataclass(frozen=True)
class Analysis:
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


def analyse(data: pl.DataFrame, request: Request) -> Analysis:
    """Fit the table, unless the request brings its clusters."""
    if request.label is not None:
        return Analysis(request, data, request.label, _prepared(data, request).recipe)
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
) -> Analysis:
    """The checks cluster samples again, and leave the model as it is."""
    label = _free_label({*model.features, request.truth, request.options.weights})
    frame = with_predictions(data, model, label, False)
    found = Analysis(request, frame, label, model._recipe, model, choice=choice)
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


_MOST_LEVELS = 60  # as many as a country has regions; more are names or free text
_ROWS_PER_LEVEL = 3  # with fewer, the levels name rows


def described_columns(found: Analysis) -> Group:
    """The features as a reader knows them, and then the other columns that can be profiled."""
    columns, schema = found.familiar_features, found.frame.schema
    taken = {*columns, *found.labelled.taken, found.request.truth}
    # Of the reasons for which a column is no feature, only these leave it worth describing.
    named = {name for name in schema if why_no_feature(name, schema) in (None, CALENDAR)}
    named -= taken | {name for name, why in found.recipe.considered.items() if why == ROW_NUMBER}
    others = (v.name for v in found.frame if v.name in named and _can_describe(v))
    return found.group(columns | {name: name for name in others})


def _can_describe(values: pl.Series) -> bool:
    values, dtype = values.alias("").drop_nulls(), values.dtype
    if is_categorical(dtype):
        return 1 < values.n_unique() <= min(_MOST_LEVELS, max(len(values) / _ROWS_PER_LEVEL, 2))
    return (dtype.is_numeric() or dtype.is_temporal()) and bool(values.min() != values.max())


def readable_columns(group: Group) -> Group:
    """Without embeddings, whose positions mean nothing alone. Two-valued codes become levels."""
    single = [values for values in group.columns if not values.dtype.is_nested()]
    return replace(group, columns=[*map(_as_levels, single)])


def _as_levels(values: pl.Series) -> pl.Series:
    own = values.alias("")
    is_flag = own.dtype.is_integer() and ((own == own.min()) != (own == own.max())).all()
    return own.cast(pl.String).alias(values.name) if is_flag else values


def column_roles(found: Analysis, fitted: Group, described: Group) -> pl.DataFrame:
    """What became of each column, the features first."""
    request, done = found.request, dict(treatments(found.recipe)["column", "treatment"].rows())
    rows: dict[str, tuple[pl.DataType, str, int | None, str]] = {}
    for values in fitted.columns:
        computed = values.name in found.recipe.computed
        role = "clustered on" if found.model else "compared on"
        role += ", through an expression" * computed
        treatment = "computed, " * computed + done[values.name]
        rows[values.name] = values.dtype, role, _missing(values), treatment
    others = {values.name: "described only" for values in described.columns}
    special = {request.truth: "known classes", request.options.weights: "weights"}
    for name, dtype in found.frame.schema.items():
        role = special.get(name) or others.get(name, "not used")
        rows.setdefault(name, (dtype, role, None, special.get(name) or done.get(name, "left out")))
    del rows[found.label]
    table = [(name, str(dtype.base_type()), *rest) for name, (dtype, *rest) in rows.items()]
    return pl.DataFrame(table, ["column", "type", "role", "missing", "treatment"], orient="row")


def _missing(values: pl.Series) -> int:
    return (values.alias("").fill_nan(None) if values.dtype.is_float() else values).null_count()
