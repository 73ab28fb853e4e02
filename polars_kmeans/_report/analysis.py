"""The clusters that a report tells of: found now, a model's, or a column's. With their checks."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, cast

import numpy as np
import polars as pl

from polars_kmeans._choose_k.choice import MOST_DRAWS, Criteria, KChoice, choose
from polars_kmeans._choose_k.recommendation import recommend
from polars_kmeans._choose_k.stability import sensitivity_of, stability_of, untrimmed
from polars_kmeans._data.frames import Column, existing, literal, unclaimed
from polars_kmeans._describe.keywords import group_keywords
from polars_kmeans._describe.outcomes import outcome_table
from polars_kmeans._describe.profile import examples, group_profile, least_of_each, without_repeats
from polars_kmeans._features.select import (
    Columns,
    LeftOut,
    is_identifier,
    is_our_output,
    names_in,
    select,
)
from polars_kmeans._fit import Chosen, allowed_k, fit
from polars_kmeans._model.fitted import Evidence
from polars_kmeans._model.model import KMeansModel, check_model, with_predictions
from polars_kmeans._options import Options
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._scores.silhouette import with_silhouette
from polars_kmeans._space import PreparedData, prepare
from polars_kmeans._view.labelled import MAX_LEVELS, Coded, Group, Labelled, as_modelled
from polars_kmeans._view.variables import can_describe, variables
from polars_kmeans.errors import ClusterError, ClusterWarning, check_count, warn

LARGEST_COMPARED_K = 20  # a larger k is an index or a codebook, and not a finding
_SCORED_ROWS = 2_000  # which give a mean silhouette to two digits
_MOST_RESAMPLED = 50  # clusters: more leave each too few rows of the sample, and take minutes
_WIDE = 100  # columns
_EXAMPLES, _KEYWORDS = 3, 6
_SHORTEST_CURVE, _RATING_SPAN = 6, 10
_SMOOTH = 0.5  # values in no order have a ratio of 1
# What changes along a sequence of names: the last number, time or date, a month, or a weekday.
_STEP_NAME = re.compile(
    r"\d+([:./-]\d+)*(?=\D*$)|(?<![a-z])"
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)[a-z]*",
    re.IGNORECASE,
)

_CHOICE = [option.name for option in fields(Criteria)]
_OF_THE_PAGE = "outcome", "title", "truth"
NOT_FOR_FIT = *_OF_THE_PAGE, *_CHOICE, "k", "model", "label", "n_resamples", "exclude"
_SEARCH = "algorithm", "init", "n_init", "max_iter", "tol", "effort", "min_size", "max_size"
_WITH_MODEL = *_OF_THE_PAGE, "model", "weights", "n_resamples", "seed", "progress"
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
    outcomes: dict[str, Column]

    @classmethod
    def of(cls, frame: pl.LazyFrame, columns: Columns, given: Mapping[str, Any]) -> Self:
        _check_no_fit_is_asked(given)
        truth, label, model = map(given.get, ("truth", "label", "model"))
        for name in given.keys() & {"truth", "label"}:
            existing(frame.collect_schema(), given[name], name)
        if (count := given.get("n_resamples")) is not None:
            check_count("n_resamples", count, most=MOST_DRAWS)
        if not isinstance(title := given.get("title", ""), str):
            raise ClusterError(f"`title` is {title!r}. Use text.")
        outcomes = select(frame, (given["outcome"],)).columns if "outcome" in given else {}
        if model is not None:
            options = Options.of_space({"weights": _weights_of(frame, model, given), **given})
        else:
            # Known classes may be named as features, but must not slip in by default.
            barred = _sources(outcomes) | ({truth, label} if not columns else set())
            barred |= names_in(frame, given.get("exclude"), "exclude")
            wanted = {**given, "exclude": [name for name in barred if name is not None]}
            options = Options.of(wanted) if label is None else Options.of_space(wanted)
        request = cls(columns, given, options, truth, label, model, count and int(count), outcomes)
        if isinstance(k := request.k, int) and k > MAX_LEVELS:
            raise ClusterError(
                f"A report describes at most {MAX_LEVELS:,} clusters, and `k` is {k:,}. "
                "Use `examples` to see what each holds."
            )
        return request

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


def _sources(columns: Mapping[str, Column]) -> set[str | None]:
    """The frame's columns that these are, or are computed from."""
    roots = ([own] if isinstance(own, str) else own.meta.root_names() for own in columns.values())
    return {name for names in roots for name in names}


def _weights_of(frame: pl.LazyFrame, model: KMeansModel, given: Mapping[str, Any]) -> str | None:
    """The column that weighed the model's rows, if the frame has it."""
    check_model(model)
    if model.weights in frame.collect_schema():
        return model.weights
    if "weights" not in given and model.clusters["size"].dtype.is_float():
        warn(
            "The model was fitted with weights, which were not found here, so each row counts "
            "once. Name their column with `weights`."
        )
    return None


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


class Curve(NamedTuple):
    """Features that are measurements along a sequence: an Array, or several columns."""

    group: Group
    average: pl.Series  # of each row, which stands for the curve among other columns


@dataclass(frozen=True)
class Analysis:
    """A table with its labels, and the checks of them, which are None where they were not made."""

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
    def weights(self) -> str | None:
        return self.request.options.weights

    @property
    def labelled(self) -> Labelled:
        return Labelled(self.frame, self.label, weights=self.weights, model=self.model)

    @property
    def labels(self) -> Coded:
        return self.fitted.labels

    @property
    def is_limited(self) -> bool:
        """Whether size limits keep some rows from their nearest centre."""
        return self.model is not None and bool(self.model._fitted.assigner.prices.any())

    def group(self, columns: Mapping[str, Column]) -> Group:
        """The labels, with these columns."""
        (group,) = self.labelled.collect(columns)
        return group if self.model else as_modelled(group, self.recipe)

    @cached_property
    def features(self) -> dict[str, Column]:
        return self.recipe.inputs(self.frame.lazy()).selection.columns

    @property
    def familiar_features(self) -> dict[str, Column]:
        """A logarithm that has its source's name would pass for it, so the source stands in."""
        numeric = {name for name, dtype in self.frame.schema.items() if dtype.is_numeric()}
        return {name: name if name in numeric else own for name, own in self.features.items()}

    @cached_property
    def fitted(self) -> Group:
        """The features as they were clustered."""
        return self.group(self.features)

    @cached_property
    def described(self) -> Group:
        """The features as a reader knows them, and then the other columns that can be profiled."""
        request, schema = self.request, self.frame.schema
        taken = {*self.features, *self.labelled.taken, request.truth, *_sources(request.outcomes)}
        identifying = LeftOut.ROW_NUMBER, LeftOut.IDENTIFIER
        taken |= {name for name, why in self.recipe.considered.items() if why in identifying}
        others = [
            values.name
            for values in self.frame
            if values.name not in taken
            and not is_identifier(values.name, values.dtype)
            and not is_our_output(values.name, schema)
            and can_describe(values)
        ]
        return self.group(self.familiar_features | {name: name for name in others})

    @cached_property
    def curves(self) -> list[Curve]:
        features = self.described.columns[: len(self.features)]
        return _curves(replace(self.described, columns=features))

    @cached_property
    def embedding(self) -> pl.Series | None:
        """The first feature that is a vector but no curve. Only text can describe it."""
        curves = {curve.group.columns[0].name for curve in self.curves}
        vectors = (values for values in self.fitted.columns if values.dtype.is_nested())
        return next((values for values in vectors if values.name not in curves), None)

    @cached_property
    def readable(self) -> tuple[Group, Group]:
        """The features and the other columns that mean something alone. A curve is its average."""
        in_curves = {values.name for curve in self.curves for values in curve.group.columns}
        single = [
            _as_levels(values)
            for values in self.described.columns
            if not values.dtype.is_nested() and values.name not in in_curves
        ]
        own = [values for values in single if values.name in self.features]
        others = [values for values in single if values.name not in self.features]
        own += [curve.average for curve in self.curves]
        return replace(self.described, columns=own), replace(self.described, columns=others)

    @cached_property
    def profiles(self) -> list[pl.DataFrame | None]:
        """Of the `readable` features, and of the other columns, with medians for long tails."""
        return [
            without_repeats(group_profile(group, robust=True)) if group.columns else None
            for group in self.readable
        ]

    @property
    def size_share(self) -> float:
        """How much of the clusters' differences is that of being high or low in all features."""
        amounts = self.curves[0].group if self.curves else self.readable[0]
        is_numeric = all(values.dtype.is_numeric() for values in amounts.columns)
        is_wide = bool(self.curves) or (is_numeric and len(amounts.columns) >= _SHORTEST_CURVE)
        if not (self.model and self.recipe.metric == "euclidean" and is_wide):
            return 0
        z = group_profile(amounts, robust=True)["z"].fill_null(0).to_numpy()
        z, sizes = z.reshape(len(self.labels.levels), -1), self.labels.sizes
        return float(sizes @ z.mean(axis=1) ** 2 / (sizes @ (z**2).mean(axis=1) or 1))

    @cached_property
    def examples(self) -> pl.DataFrame:
        """The rows nearest each centre. Without centres, those best inside their cluster."""
        if self.model:
            return examples(self.frame, self.model, _EXAMPLES, self.label)
        scored = self.frame.with_columns(self.silhouettes)
        return least_of_each(scored, [self.label], -literal(self.silhouettes.name), _EXAMPLES)

    @cached_property
    def text(self) -> Group | None:
        """Beside an embedding, the column with the most text, or else one that may name rows."""
        if self.embedding is None:
            return None
        letters = {
            values.name: sum(len(each) for each in values if isinstance(each, str))
            for values in self.examples
            if values.name in self.frame.columns
            and values.name not in (*self.features, *self.labelled.taken)
            and not values.dtype.is_nested()
        }
        name = max(letters, key=letters.__getitem__, default=None)
        return None if name is None else self.group({name: name})

    @cached_property
    def keywords(self) -> pl.DataFrame | None:
        is_text = self.text and self.text.columns[0].dtype in (pl.String, pl.Categorical, pl.Enum)
        return group_keywords(self.text, _KEYWORDS) if self.text and is_text else None

    @cached_property
    def silhouettes(self) -> pl.Series:
        """The widths of a sample of the rows, and null for the rest."""
        space = {} if self.model else self.request.given
        name = unclaimed("silhouette", self.frame.columns)
        columns = () if self.model else (*self.features.values(),)
        scored = with_silhouette(self.labelled, columns, space, name, _SCORED_ROWS)
        return cast(pl.DataFrame, scored)[name]

    @cached_property
    def n_outliers(self) -> int:
        if (model := self.request.model) is None:
            return self.model.n_outliers if self.model else 0
        name = unclaimed("label", self.frame.columns)
        return int(with_predictions(self.frame, model, name, flags=True)[f"{name}_outlier"].sum())

    @cached_property
    def columns(self) -> pl.DataFrame:
        """`Report.columns`: what became of each column, the features first."""
        done = dict(self.recipe.preparation()["column", "treatment"].rows())
        rows: dict[str, tuple[pl.DataType, str, int | None, str]] = {}
        for values in self.fitted.columns:
            role, treatment = "clustered on" if self.model else "compared on", done[values.name]
            if values.name in self.recipe.computed:
                role, treatment = f"{role}, through an expression", f"computed, {treatment}"
            known = values.alias("").fill_nan(None) if values.dtype.is_float() else values
            rows[values.name] = values.dtype, role, known.null_count(), treatment
        described = {values.name for values in self.described.columns}
        special = {self.request.truth: "known classes", self.weights: "weights"}
        special |= dict.fromkeys(_sources(self.request.outcomes), "outcome")
        if self.text:
            special.setdefault(self.text.columns[0].name, "quoted")
        for name, dtype in self.frame.schema.items():
            if name in special:
                rows.setdefault(name, (dtype, special[name], None, special[name]))
            elif name != self.label:
                role = "described only" if name in described else "not used"
                rows.setdefault(name, (dtype, role, None, done.get(name, "left out")))
        table = [(name, str(dtype.base_type()), *rest) for name, (dtype, *rest) in rows.items()]
        return pl.DataFrame(table, ["column", "type", "role", "missing", "treatment"], orient="row")


def analyse(data: pl.DataFrame, request: Request) -> Analysis:
    """Fit the table, unless the request brings its clusters."""
    if request.outcomes:  # one that has no rate or mean is refused before the long part
        outcome_table(Labelled(data, None).collect(request.outcomes))
    if request.label is not None:
        return Analysis(request, data, request.label, _prepared(data, request).recipe)
    if request.model is not None:
        return _checked(data, request, _prepared(data, request), request.model, None)
    prepared, choice, model = _fitted(data, request)
    found = _checked(data, request, prepared, model, choice)
    with warnings.catch_warnings(action="ignore", category=ClusterWarning):  # of other fits
        return replace(found, sensitivity=sensitivity_of(prepared, model))


def _prepared(data: pl.DataFrame, request: Request) -> PreparedData:
    if request.label is not None and data.get_column(request.label).count():
        data = data.filter(literal(request.label).is_not_null())
    table = request.options.table(data, request.columns)
    return prepare(table, request.options)


def _fitted(
    data: pl.DataFrame, request: Request
) -> tuple[PreparedData, KChoice | None, KMeansModel]:
    """The model is the very fit that was scored, if there is one. It has at least 2 clusters."""
    k, criteria, choices = request.k, request.criteria, []

    def chosen(prepared: PreparedData) -> Chosen:
        limited = prepared.options.limits  # the scores are those of natural groups
        free = replace(prepared, options=prepared.options.unlimited) if limited else prepared
        wide = len(free.recipe.names) > _WIDE
        suited = criteria.without_default_gap() if criteria and wide else criteria
        choices.append(choose(free, suited) if suited else None)
        if isinstance(k, int):
            return Chosen(k)
        if k == "auto" and (choice := choices[-1]):
            return allowed_k(choice.best_split, prepared, choice.evidence)
        return allowed_k(1, prepared)

    table = request.options.table(data, request.columns)
    found = fit(table, request.options, chosen)
    return found.data, choices[-1], found.model


def _checked(
    data: pl.DataFrame,
    request: Request,
    prepared: PreparedData,
    model: KMeansModel,
    choice: KChoice | None,
) -> Analysis:
    """The checks cluster samples again, and leave the model as it is."""
    inputs = {*model.features, request.truth, request.options.weights, *_sources(request.outcomes)}
    # Neither the labels nor the distances of the examples may replace an input.
    label = unclaimed("cluster", {name.removesuffix("_distance") for name in inputs if name})
    frame = with_predictions(data, model, label, False)
    found = Analysis(request, frame, label, model._recipe, model, choice=choice)
    if found.is_limited:  # samples would be fitted without the limits
        return found
    kept = untrimmed(prepared, model)
    evidence = _evidence(kept, model.k, choice if kept is prepared else None)
    resampled = model.k <= _MOST_RESAMPLED or request.n_resamples
    stability = stability_of(prepared, model, request.n_resamples) if resampled else None
    return replace(found, evidence=evidence, stability=stability)


def _evidence(prepared: PreparedData, k: int, choice: KChoice | None) -> Evidence | None:
    """The evidence for this very k, which need not be the recommended one."""
    if choice and (choice.best_split == k or choice.evidence == "none"):
        return choice.evidence
    judged = 2 <= k <= min(LARGEST_COMPARED_K, len(prepared.solver.sample()))
    return recommend(prepared, k, k).evidence if judged else None


def _as_levels(values: pl.Series) -> pl.Series:
    """Two whole numbers are a flag, whose mean would puzzle. 1 and 0 are yes/no."""
    own = values.alias("")
    is_flag = own.dtype.is_integer() and ((own == own.min()) != (own == own.max())).all()
    flag = pl.Boolean if is_flag and (own.min(), own.max()) == (0, 1) else pl.String
    return own.cast(flag).alias(values.name) if is_flag else values


def _curves(features: Group) -> list[Curve]:
    """Each Array, and each run of columns that are named alike, if its values move smoothly."""
    runs: dict[str, list[pl.Series]] = {}
    for values in features.columns:
        if values.dtype.is_nested():
            runs[values.name] = [values]
        elif values.dtype.is_numeric():
            runs.setdefault(_STEP_NAME.sub("#", values.name), []).append(values)
    return [_curve(replace(features, columns=run)) for run in runs.values() if _is_smooth(run)]


def _curve(group: Group) -> Curve:
    first, last = group.columns[0].name, group.columns[-1].name
    name = first if first == last else f"of all {len(group.columns)} columns, {first} to {last}"
    points = pl.DataFrame([each.values for each in variables(group.columns)], nan_to_null=True)
    return Curve(group, points.mean_horizontal().alias(f"average {name}"))


def _is_smooth(run: list[pl.Series]) -> bool:
    """Whether neighbours in a row are much more alike than any two values: von Neumann's ratio.

    Ratings do not count, as a survey puts like questions side by side.
    """
    table = pl.DataFrame({str(i): values for i, values in enumerate(run)})
    sample = table[table.hash_rows().arg_sort().head(_SCORED_ROWS)]
    rows = np.ma.masked_invalid([point.values for point in variables(sample)]).T
    if rows.shape[1] < _SHORTEST_CURVE or not rows.count():
        return False
    if (rows == rows.round()).all() and rows.max() - rows.min() <= _RATING_SPAN:
        return False
    ratios = (np.diff(rows) ** 2).mean(axis=1) / (2 * rows.var(axis=1, ddof=1))
    return bool((ratios.compressed() < _SMOOTH).sum() > ratios.count() / 2)
