"""The options of a fit, checked at the call.

An option is a key of `FitOptions` or `SpaceOptions`, which editors and type checkers read, and a
field of `Options`, which has its default. Every verb that fits then takes it, and `help` shows it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from datetime import date, time, timedelta
from functools import cached_property
from math import isfinite
from numbers import Real
from typing import Any, Literal, Self, TypedDict, cast, get_args

import polars as pl

from polars_kmeans._capabilities import NO_FIT, OUT_OF_MEMORY, SIZE_LIMITS, check_capabilities
from polars_kmeans._data.frames import existing, read
from polars_kmeans._features.encode import Encoding
from polars_kmeans._features.select import (
    Columns,
    FeatureOptions,
    Inputs,
    IntoColumns,
    Missing,
    check_row_by_row,
    names_in,
    select,
)
from polars_kmeans._methods.size_limits.limits import SizeLimits, check_cluster_count
from polars_kmeans._methods.solution import Effort, Init, Settings
from polars_kmeans._methods.solver import METHODS, Algorithm
from polars_kmeans._model.model import KMeansModel, check_model
from polars_kmeans._prepare.plan import (
    DIRECTIONAL,
    SPHERICAL,
    Metric,
    MissingValues,
    Plan,
    Scale,
    Scaling,
    check_metric,
)
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._prepare.steps import Fences
from polars_kmeans._tables.memory import MemoryTable, Table
from polars_kmeans._tables.streaming import StreamingTable
from polars_kmeans.errors import ClusterError, check_choice, check_count

K = int | Literal["auto"] | None

InitOption = Init | pl.DataFrame | KMeansModel
Outliers = Literal["auto", "keep"] | float
ByColumn = Mapping[str, float] | None

_MOST_STARTS = 10**6  # hours of work, even on a small table
_MOST_TRIMMED = 0.5  # with more, the outliers would be the data


class SpaceOptions(TypedDict, total=False):
    """The options that turn rows into points.

    Other Parameters
    ----------------
    exclude
        Names or selectors of columns that are not to be features.
    scale
        "auto" leaves columns that share a scale, and otherwise tames long tails and evens out
        the spreads. Or "none", "zscore", "minmax", "robust", "log", or a mapping by column.
    metric
        "euclidean", "cosine", "correlation", "haversine" (latitude, then longitude) or
        "mahalanobis" (correlated columns do not count twice).
    outliers
        "auto" keeps a handful of far rows from shaping the scaling and the centres. "keep",
        the default of the textbook methods, uses all rows. A share is trimmed k-means.
    importance
        A factor for some columns, applied after scaling.
    cyclic
        The period of each column that wraps, such as `{"hour": 24}`.
    missing_values
        The codes that mean "missing": a list for all features, or a mapping from column to list.
        It replaces guessing for those columns, so `[]` turns guessing off.
    """

    exclude: IntoColumns | None
    scale: Scale
    metric: Metric
    outliers: Outliers
    importance: ByColumn
    cyclic: ByColumn
    missing_values: MissingValues


class FitOptions(SpaceOptions, total=False):
    """The options of every verb that fits.

    Other Parameters
    ----------------
    k_min, k_max
        The range of ks to choose from. By default it starts at 2, or at 1 in `choose_k`. It ends
        at 10 for a table, and for an embedding at a twelfth of the rows, up to 500.
    weights
        A column. A weight of 3 counts as three copies of the row.
    missing
        "partial" clusters a row on the features it has, if that is at least half of them.
        "keep" gives a row with any null or NaN a null label, with "drop" `kmeans` removes it,
        and "raise" refuses it.
    min_size, max_size, balanced
        Limits on each cluster's rows or, with `weights`, on its total weight. `balanced` makes
        them equal. `predict` then gives new rows about those shares.
    algorithm
        "auto" is the best search we have. "lloyd" and "hartigan" are the textbook methods.
    effort
        How hard "auto" searches: "quick", "normal" or "thorough".
    init
        "k-means++", "random", "random-partition", a frame of centres in the data's units, or
        an earlier model, whose preparation is reused. Given centres keep their numbers.
    n_init
        The number of starts.
    max_iter, tol
        Stop after so many iterations, or once one lowers the WCSS by no more than this share.
    seed
        The same data and seed give the same clusters, in any row order.
    progress
        Whether to show a bar. Unset, it appears for long work in terminals and notebooks.
    """

    k_min: int | None
    k_max: int | None
    weights: str | None
    missing: Missing
    min_size: float | None
    max_size: float | None
    balanced: bool
    algorithm: Algorithm
    effort: Effort
    init: InitOption
    n_init: int | Literal["auto"]
    max_iter: int
    tol: float | None
    seed: int
    progress: bool | None


@dataclass(frozen=True)
class Options:
    """The options of one call, with defaults for those that it left out."""

    k_min: int | None = None
    k_max: int | None = None
    exclude: IntoColumns | None = None
    scale: Scale = "auto"
    metric: Metric = "euclidean"
    weights: str | None = None
    missing: Missing = "partial"
    outliers: Outliers = "auto"
    importance: ByColumn = None
    cyclic: ByColumn = None
    missing_values: MissingValues = None
    min_size: float | None = None
    max_size: float | None = None
    balanced: bool = False
    algorithm: Algorithm = "auto"
    effort: Effort = "normal"
    init: InitOption = "k-means++"
    n_init: int | Literal["auto"] = "auto"
    max_iter: int = 300
    tol: float | None = None
    seed: int = 0
    progress: bool | None = None

    @classmethod
    def defaults(cls, algorithm: object = "auto") -> dict[str, Any]:
        """Each option's value if it is left out. The textbook methods use every row."""
        usual = {each.name: each.default for each in fields(cls)}
        return usual | {"outliers": "keep"} if algorithm in ("lloyd", "hartigan") else usual

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """The options among a verb's arguments. A model to refit brings its own preparation."""
        defaults = cls.defaults(arguments.get("algorithm"))
        given = {name: arguments.get(name, default) for name, default in defaults.items()}
        if isinstance(model := given["init"], KMeansModel):
            for name in ("scale", "metric", "importance", "cyclic"):
                own = getattr(model._recipe, name) or None
                if given[name] not in (defaults[name], None, {}, own):
                    raise ClusterError(
                        f"`{name}` is {given[name]!r}, but the model brings its own, {own!r}. "
                        f"Leave `{name}` out."
                    )
                given[name] = own
        return cls(**given)

    @classmethod
    def of_space(cls, arguments: Mapping[str, Any]) -> Self:
        """The options of a verb that measures distances as a fit would, or as its `model` did."""
        if (model := arguments.get("model")) is None:
            return cls.of(arguments).checked_for(NO_FIT)
        check_model(model)
        outliers = arguments.get("outliers", "auto") if model._recipe.find(Fences) else "keep"
        return cls.of(
            {**arguments, "init": model, "outliers": outliers, "missing": model._recipe.missing}
        )

    def __post_init__(self) -> None:
        scales = self.scale.values() if isinstance(self.scale, Mapping) else [self.scale or "none"]
        methods = *get_args(Scaling), "none"
        for scale in scales:
            check_choice("scale", scale, methods, "a mapping from column to those")
        check_choice("metric", self.metric, get_args(Metric))
        check_choice("missing", self.missing, get_args(Missing))
        if not (_is_number(self.outliers) and 0 <= float(self.outliers) <= _MOST_TRIMMED):
            check_choice("outliers", self.outliers, ("auto", "keep"), "a share from 0 to 0.5")
        _check_by_column("importance", self.importance, "factor")
        _check_by_column("cyclic", self.cyclic, "period")
        _check_codes(self.missing_values)
        _check_limits(self.min_size, self.max_size, self.balanced)
        check_choice("algorithm", self.algorithm, get_args(Algorithm))
        check_choice("effort", self.effort, get_args(Effort))
        if not isinstance(self.init, pl.DataFrame | KMeansModel):
            check_choice("init", self.init, get_args(Init), "a DataFrame of centres or a model")
        if self.n_init != "auto":
            check_count("n_init", self.n_init, most=_MOST_STARTS)
        check_count("max_iter", self.max_iter)
        check_count("seed", self.seed, least=0)
        if self.tol is not None and not (_is_number(self.tol) and self.tol >= 0):
            raise ClusterError(f"`tol` is {self.tol!r}. Use a number of at least 0.")
        self.checked_for()

    def checked_for(self, *places: str) -> Self:
        """Refuse options that do not work together, or in these places. Otherwise return them."""
        chosen = (f"{name}={getattr(self, name)!r}" for name in ("algorithm", "metric", "missing"))
        given = (name for name in ("importance", "cyclic", *SIZE_LIMITS) if getattr(self, name))
        check_capabilities({*chosen, *given, *places})
        return self

    @cached_property
    def settings(self) -> Settings:
        return Settings(
            METHODS[self.algorithm],
            self.init if isinstance(self.init, str) else "k-means++",
            None if self.n_init == "auto" else int(self.n_init),
            min(int(self.max_iter), 2**31),
            None if self.tol is None else float(self.tol),
            int(self.seed),
            spherical=self.metric in SPHERICAL,
            refit=self.earlier is not None and not METHODS[self.algorithm].textbook,
            effort=self.effort,
            trim=0.0 if isinstance(self.outliers, str) else float(self.outliers),
            cosine=self.metric in DIRECTIONAL,
        )

    @property
    def limits(self) -> SizeLimits | None:
        """The limits on the clusters' sizes, if there are any."""
        if not (self.min_size or self.max_size or self.balanced):
            return None
        return SizeLimits(
            self.min_size, self.max_size, bool(self.balanced), self.weights is not None
        )

    @property
    def unlimited(self) -> Self:
        """These options without limits on the clusters' sizes."""
        return replace(self, min_size=None, max_size=None, balanced=False)

    def plan(self, encoding: Encoding) -> Plan:
        """What these options ask for each column."""
        finds_outliers = self.outliers not in ("keep", 0)
        scale = dict(self.scale) if isinstance(self.scale, Mapping) else self.scale or "none"
        importance = {name: float(factor) for name, factor in (self.importance or {}).items()}
        cyclic = {name: float(period) for name, period in (self.cyclic or {}).items()}
        codes = self.missing_values
        return Plan(encoding, scale, self.metric, finds_outliers, importance, cyclic, codes)

    @property
    def earlier(self) -> Recipe | None:
        """The preparation to reuse."""
        return self.init._recipe if isinstance(self.init, KMeansModel) else None

    @property
    def names(self) -> tuple[str, ...]:
        """The clusters' names, which a refit keeps."""
        return self.init._fitted.names if isinstance(self.init, KMeansModel) else ()

    def checked_k(self, k: K) -> int | Literal["auto", "fewest"]:
        """`k`, which given centres or a `max_size` may supply."""
        if isinstance(self.init, str):
            if k is None and self.max_size:
                return "fewest"
            if k != "auto":
                check_count("k", k, otherwise="'auto'")
                if self.limits:
                    check_cluster_count(cast(int, k))
            return "auto" if k == "auto" or k is None else int(k)
        given = self.init.k if isinstance(self.init, KMeansModel) else self.init.height
        check_count("k", given if k is None else k)
        if k not in (None, given):
            raise ClusterError(f"`k` is {k!r}, but `init` gives {given} centres. Leave `k` out.")
        return given

    def inputs(self, frame: pl.LazyFrame, columns: Columns, keys: tuple[str, ...] = ()) -> Inputs:
        """The columns to read. An earlier model names its own."""
        for name in self.missing_values if isinstance(self.missing_values, Mapping) else ():
            existing(frame.collect_schema(), name, "missing_values")
        if self.earlier is None:
            return self._own_inputs(frame, columns, keys)
        inputs = self.earlier.inputs(frame, self.weights, self.missing)
        named = select(frame, columns).schema.names() if columns else inputs.selection.schema
        if {*named} != {*inputs.selection.schema}:
            raise ClusterError(
                f"The columns {[*named]} are not those of the model, "
                f"{inputs.selection.schema.names()}. Name none, and the model's are used."
            )
        return inputs

    def _own_inputs(self, frame: pl.LazyFrame, columns: Columns, keys: tuple[str, ...]) -> Inputs:
        naming: dict[str, str] = {}  # for each column that an option names: that option
        for option in ("scale", "importance", "cyclic"):
            if isinstance(by_column := getattr(self, option), Mapping):
                naming |= dict.fromkeys(by_column, option)
        rules = FeatureOptions(
            excluded=names_in(frame, self.exclude, "exclude"),
            named=naming,
            cyclic=self.cyclic or (),
            directional=self.metric in DIRECTIONAL,
            numbers_only=self.metric == "haversine",
            scale=self.scale,
            missing_values=self.missing_values,
        )
        inputs = Inputs.select(frame, columns, self.weights, self.missing, keys, rules)
        features = {feature.name: feature for feature in inputs.features}
        for name, option in naming.items():
            if name not in features:
                raise ClusterError(
                    f"`{option}` names {name!r}, but the features are {[*features][:30]}."
                )
            if option == "cyclic" and features[name].kind in ("boolean", "category", "array"):
                raise ClusterError(
                    f"`cyclic` names {name!r}, which is no number or time, and cannot wrap."
                )
        may_narrow = inputs.selection.optional and self.metric not in DIRECTIONAL
        if inputs.is_settled and not may_narrow:
            check_metric(self.metric, sum(feature.width for feature in inputs.features))
        return inputs

    def table(
        self, frame: pl.DataFrame | pl.LazyFrame, columns: Columns, streaming: bool = False
    ) -> Table:
        """The columns for a model: in memory, or as a query to run on every pass."""
        inputs = self.inputs(frame.lazy(), columns)
        check_row_by_row(frame.lazy(), inputs.selection)
        if streaming:
            self.checked_for(OUT_OF_MEMORY)
            return StreamingTable(frame.lazy(), inputs)
        return MemoryTable(read(frame, inputs.columns), inputs)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and isfinite(value)


def _check_by_column(option: str, mapping: ByColumn, noun: str) -> None:
    if mapping is None:
        return
    if isinstance(mapping, Mapping) and all(_is_number(v) and v > 0 for v in mapping.values()):
        return
    raise ClusterError(f"`{option}` is {mapping!r}. Map each column's name to a {noun} above 0.")


def _check_codes(listed: MissingValues) -> None:
    lists = listed.values() if isinstance(listed, Mapping) else [[] if listed is None else listed]
    for codes in lists:
        if not isinstance(codes, list | tuple | set | range) or not all(
            _is_number(code) or isinstance(code, str | date | time | timedelta) for code in codes
        ):
            raise ClusterError(
                f"`missing_values` is {listed!r}. Use a list of numbers, texts or dates, such as "
                "`[-1, 99]`, or a mapping from column to such a list."
            )


def _check_limits(min_size: float | None, max_size: float | None, balanced: bool) -> None:
    if min_size is not None and not (_is_number(min_size) and min_size >= 0):
        raise ClusterError(f"`min_size` is {min_size!r}. Use a number of at least 0.")
    if max_size is not None and not (_is_number(max_size) and max_size > 0):
        raise ClusterError(f"`max_size` is {max_size!r}. Use a number above 0.")
    if min_size and max_size and min_size > max_size:
        raise ClusterError(f"`min_size` is {min_size}, above `max_size`, {max_size}. Lower it.")
    if balanced not in (True, False):
        raise ClusterError(f"`balanced` is {balanced!r}. Use True or False.")
