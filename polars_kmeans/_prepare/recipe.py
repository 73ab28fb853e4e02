"""Preparation as data: learned once, then applied row by row, put into words and saved."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, Self, TypeVar, get_args

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.entries import Document, Entries, require
from polars_kmeans._data.frames import Column, describe
from polars_kmeans._data.groups import Layout
from polars_kmeans._features.encode import Encoding, Numbers
from polars_kmeans._features.feature import Feature
from polars_kmeans._features.select import (
    Considered,
    Inputs,
    LeftOut,
    Missing,
    Selection,
    check_weights,
)
from polars_kmeans._prepare.plan import (
    DIRECTIONAL,
    SPHERICAL,
    Metric,
    Scaling,
    check_metric,
    distance_under,
    off_globe,
    on_globe,
)
from polars_kmeans._prepare.steps import (
    STEPS,
    TRANSFORMS,
    Circle,
    Fences,
    Globe,
    Log,
    MissingCodes,
    Normalize,
    Rescale,
    Step,
    Whiten,
)
from polars_kmeans._prepare.steps.log import logged
from polars_kmeans._prepare.steps.rescale import SAFE
from polars_kmeans._prepare.steps.step import Treatment
from polars_kmeans._prepare.training import TrainingData
from polars_kmeans.errors import ClusterError, check_choice

Record = TypeVar("Record", bound=Any)

_PREPARATION = {"column": pl.String, "used": pl.Boolean, "treatment": pl.String}


@dataclass(frozen=True, eq=False)
class Recipe:
    """How the columns of a frame become points in the fitted space, for one table or for each."""

    encoding: Encoding
    steps: tuple[Step, ...]
    scale: str | Mapping[str, str]  # as it was asked for
    metric: Metric
    importance: Mapping[str, float]
    extremes: Array  # by table: each encoded column's least and greatest fitted value
    empty: Array  # by table: the columns without any value, as a group may have
    missing: Missing  # what `predict` does by default
    computed: dict[str, pl.Expr] = field(default_factory=dict)  # features that were expressions
    considered: Considered = field(default_factory=dict)

    @cached_property
    def names(self) -> list[str]:
        """A name for each dimension of the fitted space."""
        names = [name for feature in self.encoding.features for name in feature.names]
        wrapped = [next(iter(step.positions.values())) for step in self.steps if step.positions]
        return [*names, *(f"sin({names[j]})" for j in wrapped)]

    @property
    def cyclic(self) -> dict[str, float]:
        """The period of each feature that wraps."""
        circles = (step for step in self.steps if isinstance(step, Circle))
        return {self.encoding.owners[step.column].name: step.period for step in circles}

    @property
    def has_outliers(self) -> Array:
        """For each table, whether a far value set some of its training rows aside."""
        outliers = self.find(Fences)
        if outliers is None:
            return np.zeros(len(self.extremes), bool)
        return np.asarray(outliers.counts.any(axis=1))

    def find(self, kind: type[Record]) -> Record | None:
        """The first step of a kind."""
        return next((step for step in self.steps if isinstance(step, kind)), None)

    def with_step(self, kind: type[Step], step: Step | None) -> Self:
        """The recipe with this step, or with none, in place of any that it has of that kind."""
        steps = [each for each in self.steps if not isinstance(each, kind)]
        if step:
            steps.append(step)
        return replace(self, steps=tuple(sorted(steps, key=lambda each: STEPS.index(type(each)))))

    @property
    def columns(self) -> list[Column]:
        """The features of any frame."""
        return [self.computed.get(feature.name, feature.name) for feature in self.encoding.features]

    def inputs(
        self, frame: pl.LazyFrame, weights: str | None = None, missing: Missing = "keep"
    ) -> Inputs:
        """Find the features in new data, by name, and check their types."""
        check_weights(frame, weights)
        found = pl.Schema(self.checked_types(frame, frame.collect_schema()))
        return Inputs(Selection(found, self.computed), self.encoding.features, weights, missing)

    def checked_types(
        self, frame: pl.DataFrame | pl.LazyFrame, schema: pl.Schema
    ) -> dict[str, pl.DataType]:
        """Each feature's type in a frame with this schema, if it suits the fitted one."""
        exprs = self.computed.values()
        try:
            computed = frame.lazy().select(*exprs).collect_schema() if exprs else {}
            dtypes = {**schema, **computed}
            found = {each.name: dtypes[each.name] for each in self.encoding.features}
        except (KeyError, pl.exceptions.ColumnNotFoundError) as absent:
            raise ClusterError(
                f"The model needs a column that is absent: {str(absent).splitlines()[0]}. "
                f"{describe(schema)}"
            ) from absent
        for feature in self.encoding.features:
            feature.check(found[feature.name])
        return found

    def block(
        self, numbers: Numbers, missing: Missing | None = None, layout: Layout | None = None
    ) -> Block:
        """New rows in the fitted space."""
        missing = missing or self.missing
        encode = partial(self.encoding.block, missing=missing)
        block = layout.block(numbers, encode) if layout else encode(numbers)
        if codes := self.find(MissingCodes):
            codes.apply(block)
            self.encoding.screen(block, missing)
        return self.apply(block)

    def apply(self, block: Block) -> Block:
        """Take a block whose missing codes are gone through the other steps, in place."""
        self._check_range(block.extremes)
        if self.metric == "haversine":
            self._check_degrees(block)
        for step in self.steps:
            if not isinstance(step, MissingCodes):
                step.apply(block)
        block.mask_missing()
        return block

    @cached_property
    def rescale(self) -> Rescale:
        """The one step that every recipe has."""
        return next(step for step in self.steps if isinstance(step, Rescale))

    def _check_range(self, extremes: Array) -> None:
        """Refuse values whose squared distances would overflow."""
        shift, spread, precision = self.rescale.shift, self.rescale.spread, self.encoding.precision
        if not extremes.size or self.metric in SPHERICAL:
            return
        if log := self.find(Log):
            extremes = logged(extremes[:, None], log.origin, log.knee)
        peak = (np.maximum(extremes[1] - shift, shift - extremes[0]) / spread).min(axis=0)
        if peak.max() > SAFE[precision]:
            raise ClusterError(
                f"Column {self.encoding.owners[peak.argmax()].name!r} reaches {peak.max():g} "
                f"in the fitted space, too large to square in {precision}. Mend that value, "
                "scale the column, or cast it to Float64."
            )

    def _check_degrees(self, block: Block) -> None:
        """Refuse a place that is off the globe, which would wrap to some other place."""
        globe = self.find(Globe)
        if globe is None or not block.extremes.size:
            return
        pair = globe.latitude, globe.longitude
        if on_globe(block.extremes, *pair):
            return
        rows = block.values()  # those extremes may be codes, which are gone by now
        low, high = np.fmin.reduce(rows, initial=np.inf), np.fmax.reduce(rows, initial=-np.inf)
        if not on_globe(np.array([low, high]), *pair):
            raise off_globe(self.encoding, np.array([low, high]), *pair)

    def take(self, tables: Array) -> Self:
        """The recipe for some of its tables."""
        steps = tuple(taken(step, tables) for step in self.steps)
        return replace(taken(self, tables), steps=steps)

    def distance(self, squared: Array) -> Array:
        """Squared distances in the fitted space as the metric gives them."""
        return distance_under(self.metric, squared)

    def undo(self, points: Array) -> Array:
        """Points, for each table or for the only one, as rows in the data's units."""
        points = points.reshape(len(self.extremes), -1, points.shape[-1])
        for step in reversed(self.steps):
            points = step.undo(points)
        return points.reshape(-1, points.shape[-1])

    def restore(self, points: Array) -> list[pl.Series]:
        """Those rows as columns in the data's types, and null where a table had no value."""
        rows = self.undo(points)
        return self.encoding.decode(rows, self.empty.repeat(len(rows) // len(self.empty), axis=0))

    def treatments(self) -> dict[str, list[Treatment]]:
        """What is done to each feature in the first table, step by step."""
        pairs = zip(self.encoding.features, self.encoding.slices, strict=True)
        return {feature.name: self._treatments_of(feature, own.start) for feature, own in pairs}

    def _treatments_of(self, feature: Feature, column: int) -> list[Treatment]:
        if self.empty[0, column]:
            return [Treatment("has no value here")]
        found = [*map(Treatment, feature.describe())]
        found += filter(None, (step.describe(feature, column) for step in self.steps))
        if (factor := self.importance.get(feature.name, 1)) != 1:
            found.append(Treatment(f"importance {factor:g}"))
        return found

    def preparation(self) -> pl.DataFrame:
        """A row for each column that was considered: whether it is used, and its treatment."""
        words = {name: f"left out: {reason}" for name, reason in self.considered.items()}
        used = self.treatments()
        words |= {name: ", ".join(each.words for each in own) for name, own in used.items()}
        rows = [(name, name in used, treatment) for name, treatment in words.items()]
        return pl.DataFrame(rows, _PREPARATION, orient="row")

    def document(self, write: Callable[[Array], Any]) -> Document:
        """The recipe's entries in a saved file. Its arrays go through `write`."""
        if self.computed:
            raise ClusterError(
                f"Feature {next(iter(self.computed))!r} is an expression, and a saved model holds "
                "no code. Make it a column with `with_columns`, both before `fit` and before "
                "`predict`."
            )
        reasons = {name: why and why.name.lower() for name, why in self.considered.items()}
        options = "scale", "importance", "metric", "missing"
        return {
            **self.encoding.document(),
            "considered": reasons,
            **{key: getattr(self, key) for key in options},
            "steps": [step.document(write) for step in self.steps],
            "n_steps": len(self.steps),
            "low": write(self.extremes[:, 0]),
            "high": write(self.extremes[:, 1]),
            "empty": write(self.empty),
        }

    @classmethod
    def read(cls, entries: Entries) -> Self:
        """Read and check the entries that `document` wrote."""
        document, encoding = entries.document, Encoding.read(entries.document)
        scale, metric, width = document["scale"], document["metric"], encoding.width
        for method in scale.values() if isinstance(scale, dict) else [scale]:
            check_choice("scale", method, ("none", *get_args(Scaling)))
        check_choice("missing", document["missing"], ("partial", "keep"))
        check_choice("metric", metric, get_args(Metric))
        check_metric(metric, width)
        low, high = entries.floats("low", width), entries.floats("high", width)
        require((low <= high).all(), "`low` is above `high`.")
        reasons = document["considered"].items()
        considered = {n: None if why is None else LeftOut[str(why).upper()] for n, why in reasons}
        return cls(
            encoding,
            _read_steps(entries, width, metric),
            scale,
            metric,
            {name: float(factor) for name, factor in document["importance"].items()},
            np.stack([low, high], axis=1),
            entries.array("empty", width, kinds="b"),
            document["missing"],
            considered=considered,
        )


def _read_steps(entries: Entries, width: int, metric: Metric) -> tuple[Step, ...]:
    kinds = {kind.key: kind for kind in STEPS}
    steps: list[Step] = []
    for entry in entries.document["steps"]:
        require(entry["step"] in kinds, f"The step {entry['step']!r} is unknown.")
        n_dimensions = width + sum(1 for step in steps if step.positions)
        own = entries._replace(document=entry)
        steps.append(kinds[entry["step"]].read(own, width, n_dimensions))
    found = [type(step) for step in steps]
    require(found == sorted(found, key=STEPS.index), "The steps are out of order.")
    require(found.count(Rescale) == 1, "It must rescale once.")
    needed = {"haversine": Globe, "mahalanobis": Whiten, **dict.fromkeys(DIRECTIONAL, Normalize)}
    complete = len(steps) == entries.document["n_steps"] and needed.get(metric, Rescale) in found
    require(complete, "A step is absent.")
    return tuple(steps)


def taken(record: Record, tables: Array) -> Record:
    """A record whose arrays are indexed by table, for some of its tables."""
    values = ((each.name, getattr(record, each.name)) for each in fields(record))
    return replace(record, **{name: v[tables] for name, v in values if isinstance(v, np.ndarray)})


# Learning a recipe: clean the rows, and then let each step learn in turn


@dataclass(frozen=True)
class Cleaned:
    """Rows whose missing codes are gone and whose outliers are set aside, and the steps for it."""

    data: TrainingData
    codes: MissingCodes | None
    outliers: Fences | None


def clean(data: TrainingData, missing: Missing | None, earlier: Recipe | None = None) -> Cleaned:
    """Clean surveyed rows in place. An earlier recipe brings its own missing codes."""
    if earlier:
        codes = next(iter(MissingCodes.for_refit(data, earlier.find(MissingCodes))), None)
    else:
        codes = next(iter(MissingCodes.learn(data)), None)
    cleaned = data
    if codes:
        cleaned = cleaned.changed(partial(_erase, codes, data.plan.encoding, missing))
    outliers = next(iter(Fences.learn(cleaned)), None)
    if outliers and outliers.counts.any():
        cleaned = cleaned.changed(outliers.apply)
    if cleaned is not data:
        # A new sample too, so that the scaling is the very one that a clean table would get.
        cleaned = TrainingData.of(data.plan, cleaned.rows)
    return Cleaned(cleaned, codes, outliers)


def _erase(codes: MissingCodes, encoding: Encoding, missing: Missing | None, block: Block) -> None:
    codes.apply(block)
    encoding.screen(block, missing)
    block.even = False  # its extremes must be found again


def learn_transforms(data: TrainingData) -> list[Step]:
    """The steps from cleaned columns to the fitted space."""
    steps: list[Step] = []
    for kind in TRANSFORMS:
        for step in kind.learn(data):
            steps.append(step)
            data = data.after(step.apply)
    return steps


def learn_recipe(cleaned: Cleaned, missing: Missing, earlier: Recipe | None) -> Recipe:
    """A new recipe, or an earlier one with the ranges and outliers of these rows."""
    plan, summary = cleaned.data.plan, cleaned.data.summary
    extremes, empty = np.stack(summary.ranges, axis=1), np.isinf(summary.moments.low)
    missing = "partial" if missing == "partial" else "keep"
    if earlier:
        recipe = replace(earlier, extremes=extremes, empty=empty, missing=missing)
    else:
        steps = tuple(learn_transforms(cleaned.data))
        options = plan.scale, plan.metric, plan.importance
        recipe = Recipe(plan.encoding, steps, *options, extremes, empty, missing)
    outliers = cleaned.outliers.within(*summary.ranges) if cleaned.outliers else None
    return recipe.with_step(MissingCodes, cleaned.codes).with_step(Fences, outliers)
