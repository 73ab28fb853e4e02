"""The options of a fit, checked at the call."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from math import isfinite
from numbers import Real
from typing import Any, Literal, Self, get_args

import polars as pl

from polars_kmeans._data.columns import read
from polars_kmeans._data.memory import MemoryTable
from polars_kmeans._data.streaming import StreamingTable
from polars_kmeans._data.table import Table
from polars_kmeans._methods.settings import Init, Settings
from polars_kmeans._methods.solver import METHODS, Algorithm
from polars_kmeans._model.model import KMeansModel, check_model
from polars_kmeans._prepare.inputs import Inputs, Missing
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._prepare.scale import Method, Metric, Scale, check_metric
from polars_kmeans._prepare.select import Columns, check_row_by_row, select
from polars_kmeans.errors import ClusterError, check_choice, check_count

K = int | Literal["auto"] | None

Start = Init | pl.DataFrame | KMeansModel

MOST_STARTS = 10**6  # hours of work, even on a small table


@dataclass(frozen=True)
class Options:
    scale: Scale = None
    metric: Metric = "euclidean"
    weights: str | None = None
    missing: Missing = "keep"
    algorithm: Algorithm = "auto"
    init: Start = "k-means++"
    n_init: int | Literal["auto"] = "auto"
    max_iter: int = 300
    tol: float | None = None
    seed: int = 0
    progress: bool | None = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """The options among a verb's arguments. A model to refit brings its own preparation."""
        given = {each.name: arguments.get(each.name, each.default) for each in fields(cls)}
        if isinstance(model := given["init"], KMeansModel):
            for name, own in (("scale", model.scale), ("metric", model.metric)):
                if given[name] not in (getattr(cls, name), own):
                    raise ClusterError(
                        f"`{name}` is {given[name]!r}, but the model brings its own, {own!r}. "
                        f"Leave `{name}` out."
                    )
                given[name] = own
        return cls(**given)

    @classmethod
    def of_space(cls, scale: Scale, metric: Metric, model: KMeansModel | None) -> Self:
        """The options of a verb that measures distances as a fit would, or as a model did."""
        if model is not None:
            check_model(model)
        return cls.of({"scale": scale, "metric": metric, "init": model or cls.init})

    def __post_init__(self) -> None:
        check_choice("scale", self.scale, (*get_args(Method), "none", None))
        check_choice("metric", self.metric, get_args(Metric))
        check_choice("missing", self.missing, get_args(Missing))
        check_choice("algorithm", self.algorithm, get_args(Algorithm))
        if not isinstance(self.init, pl.DataFrame | KMeansModel):
            check_choice("init", self.init, get_args(Init), "a DataFrame of centres or a model")
        if self.n_init != "auto":
            check_count("n_init", self.n_init, most=MOST_STARTS)
        check_count("max_iter", self.max_iter)
        check_count("seed", self.seed, least=0)
        tol = 0 if self.tol is None else self.tol
        if isinstance(tol, bool) or not isinstance(tol, Real) or not isfinite(tol) or tol < 0:
            raise ClusterError(f"`tol` is {self.tol!r}. Use a number of at least 0.")

    @cached_property
    def settings(self) -> Settings:
        return Settings(
            METHODS[self.algorithm],
            self.init if isinstance(self.init, str) else "k-means++",
            None if self.n_init == "auto" else int(self.n_init),
            min(int(self.max_iter), 2**31),
            None if self.tol is None else float(self.tol),
            int(self.seed),
            spherical=self.metric != "euclidean",
            refit=self.earlier is not None and not METHODS[self.algorithm].textbook,
        )

    @property
    def earlier(self) -> Recipe | None:
        """The preparation to reuse."""
        return self.init._recipe if isinstance(self.init, KMeansModel) else None

    def checked_k(self, k: K) -> int | Literal["auto"]:
        """`k`, which given centres may supply."""
        if isinstance(self.init, str):
            if k != "auto":
                check_count("k", k, otherwise="'auto'")
            return "auto" if k == "auto" or k is None else int(k)
        given = self.init.k if isinstance(self.init, KMeansModel) else self.init.height
        check_count("k", given if k is None else k)
        if k not in (None, given):
            raise ClusterError(f"`k` is {k!r}, but `init` gives {given} centres. Leave `k` out.")
        return given

    def inputs(self, frame: pl.LazyFrame, columns: Columns, keys: tuple[str, ...] = ()) -> Inputs:
        """The columns to read. An earlier model names its own."""
        if self.earlier is None:
            inputs = Inputs.select(frame, columns, self.weights, self.missing, keys)
            if all(feature.kind != "category" for feature in inputs.features):
                check_metric(self.metric, sum(feature.width for feature in inputs.features))
            return inputs
        inputs = self.earlier.inputs(frame, self.weights, self.missing)
        named = select(frame, columns).schema.names() if columns else inputs.selection.schema
        if {*named} != {*inputs.selection.schema}:
            raise ClusterError(
                f"The columns {[*named]} are not those of the model, "
                f"{inputs.selection.schema.names()}. Name none, and the model's are used."
            )
        return inputs

    def table(
        self, frame: pl.DataFrame | pl.LazyFrame, columns: Columns, streaming: bool = False
    ) -> Table:
        """The columns for a model: in memory, or as a query to run on every pass."""
        inputs = self.inputs(frame.lazy(), columns)
        check_row_by_row(frame.lazy(), inputs.selection)
        if streaming:
            return StreamingTable(frame.lazy(), inputs)
        return MemoryTable(read(frame, inputs.columns), inputs)
