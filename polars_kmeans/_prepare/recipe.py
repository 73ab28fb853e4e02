"""Preparation as data: learned once, then applied row by row."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, Self, TypeVar, get_args

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.entries import Document, Entries, require
from polars_kmeans._data.frames import Column, describe
from polars_kmeans._data.groups import Layout
from polars_kmeans._features.encode import Encoding, Numbers, Precision
from polars_kmeans._features.feature import Feature, Kind, TimeUnit
from polars_kmeans._features.select import Inputs, Missing, Selection, check_weights
from polars_kmeans._prepare.cleaning import beyond_fences
from polars_kmeans._prepare.metrics import SPHERICAL, Metric, check_metric, distance_under
from polars_kmeans._prepare.plan import Scaling
from polars_kmeans._prepare.scale import SAFE
from polars_kmeans._prepare.steps import (
    Circle,
    Globe,
    Log,
    MissingCodes,
    Normalize,
    Rescale,
    Step,
    Whiten,
    logged,
)
from polars_kmeans.errors import ClusterError, check_choice, check_count

Record = TypeVar("Record", bound=Any)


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
    fenced: Array  # by table: the columns in which a value far from those is wild
    n_wild: Array  # by table: how many distinct values of each column were
    missing: Missing  # what `predict` does by default
    computed: dict[str, pl.Expr] = field(default_factory=dict)  # features that were expressions
    considered: dict[str, str] = field(default_factory=dict)  # as in `Selection`

    @cached_property
    def names(self) -> list[str]:
        """A name for each dimension of the fitted space."""
        names = [name for feature in self.encoding.features for name in feature.names]
        wrapped = (step for step in self.steps if isinstance(step, Circle | Globe))
        sines = (s.column if isinstance(s, Circle) else s.latitude for s in wrapped)
        return [*names, *(f"sin({names[j]})" for j in sines)]

    @property
    def cyclic(self) -> dict[str, float]:
        """The period of each feature that wraps."""
        circles = (step for step in self.steps if isinstance(step, Circle))
        return {self.encoding.owners[step.column].name: step.period for step in circles}

    def find(self, kind: type[Record]) -> Record | None:
        """The first step of a kind."""
        return next((step for step in self.steps if isinstance(step, kind)), None)

    @property
    def columns(self) -> list[Column]:
        """The features of any frame."""
        return [self.computed.get(feature.name, feature.name) for feature in self.encoding.features]

    def inputs(
        self, frame: pl.LazyFrame, weights: str | None = None, missing: Missing = "keep"
    ) -> Inputs:
        """Find the features in new data, by name, and check their types."""
        check_weights(frame, weights)
        try:
            computed = (
                frame.select(*self.computed.values()).collect_schema() if self.computed else {}
            )
            schema = {**frame.collect_schema(), **computed}
            found = pl.Schema(
                {feature.name: schema[feature.name] for feature in self.encoding.features}
            )
        except (KeyError, pl.exceptions.ColumnNotFoundError) as absent:
            raise ClusterError(
                f"The model needs a column that is absent: {str(absent).splitlines()[0]}. "
                f"{describe(frame.collect_schema())}"
            ) from absent
        for feature in self.encoding.features:
            feature.check(found[feature.name])
        return Inputs(Selection(found, self.computed), self.encoding.features, weights, missing)

    def block(
        self,
        numbers: Numbers,
        missing: Missing | None = None,
        layout: Layout | None = None,
        fence: bool = False,
    ) -> Block:
        """New rows in the fitted space. To `fence` is to set the wild ones aside."""
        encode = partial(self.encoding.block, missing=(missing := missing or self.missing))
        block = layout.block(numbers, encode) if layout else encode(numbers)
        if blank := self.find(MissingCodes):
            blank.apply(block)
            self.encoding.screen(block, missing)
        if fence:
            low, high = self.extremes.swapaxes(0, 1)
            block.set_aside(beyond_fences(block, low, high, self.fenced))
        return self.apply(block)

    def apply(self, block: Block) -> Block:
        """Take a cleaned block through the other steps, in place."""
        self.check_range(block.extremes)
        for step in self.steps:
            if not isinstance(step, MissingCodes):
                step.apply(block)
        block.close_holes()
        return block

    @property
    def rescale(self) -> Rescale:
        """The one step that every recipe has."""
        return next(step for step in self.steps if isinstance(step, Rescale))

    def check_range(self, extremes: Array) -> None:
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


def taken(record: Record, tables: Array) -> Record:
    """A record whose arrays are indexed by table, for some of its tables."""
    values = ((each.name, getattr(record, each.name)) for each in fields(record))
    return replace(record, **{name: v[tables] for name, v in values if isinstance(v, np.ndarray)})


_SCALED = {
    "zscore": "z-scored",
    "minmax": "scaled from 0 to 1",
    "robust": "scaled by its median and quartiles",
    "log": "z-scored",
    "auto": "standardised",
}
_SCHEMA = {"column": pl.String, "used": pl.Boolean, "treatment": pl.String}


def treatments(recipe: Recipe) -> pl.DataFrame:
    """A row for each column that was considered, in the recipe's first table."""
    pairs = zip(recipe.encoding.features, recipe.encoding.slices, strict=True)
    used = {f.name: ", ".join(_words(recipe, f, own.start)) for f, own in pairs}
    left_out = {name: f"left out: {reason}" for name, reason in recipe.considered.items()}
    rows = [(name, name in used, words) for name, words in (left_out | used).items()]
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def _words(recipe: Recipe, feature: Feature, j: int) -> list[str]:
    if recipe.empty[0, j]:
        return ["has no value here"]
    words = []
    if (blank := recipe.find(MissingCodes)) and (values := blank.values[0, j]).any():
        shown = feature.decode(values[values != 0, None])[0].to_list()
        listed = " and ".join(f"{v:.10g}" if isinstance(v, float) else str(v) for v in shown)
        words.append(f"{listed} taken as missing")
    if n_wild := int(recipe.n_wild[0, j]):
        words.append(f"{n_wild:,} wild value{'s' * (n_wild > 1)} set aside")
    if (log := recipe.find(Log)) and log.knee[0, j]:
        words.append("logarithm")
    words.append(_wrapped(recipe, feature, j) or _scaled(recipe, feature, j))
    if (factor := recipe.importance.get(feature.name, 1)) != 1:
        words.append(f"importance {factor:g}")
    if (whiten := recipe.find(Whiten)) and np.count_nonzero(whiten.matrix[0, j]) > 1:
        words.append("decorrelated")
    return words


def _wrapped(recipe: Recipe, feature: Feature, j: int) -> str | None:
    for step in recipe.steps:
        if isinstance(step, Circle) and step.column == j:
            return "wraps at midnight" if feature.kind == "time" else f"wraps every {step.period:g}"
        if isinstance(step, Globe) and j in (step.latitude, step.longitude):
            return f"{'latitude' if j == step.latitude else 'longitude'} on the globe"
    return None


def _scaled(recipe: Recipe, feature: Feature, j: int) -> str:
    scale, (low, high) = recipe.scale, recipe.extremes[0, :, j]
    method = scale if isinstance(scale, str) else scale.get(feature.name, "auto")
    as_it_is = recipe.rescale.spread[0, j] == 1 / recipe.importance.get(feature.name, 1)
    if feature.kind == "category":
        return f"an indicator for each of {feature.width:,} levels"
    if feature.kind == "boolean" or (method == "auto" and as_it_is and (low, high) == (0, 1)):
        return "an indicator" if feature.kind == "boolean" else "as it is, from 0 to 1"
    if method == "none" or (method == "auto" and as_it_is):
        several = method == "auto" and len(recipe.encoding.features) > 1 and high - low != 1
        return "as it is" + ": the columns share a scale" * bool(several and high > low)
    return "scaled as a whole" if feature.size > 1 and method == "auto" else _SCALED[method]


_POSITIVE = 1e-300


def document_of_recipe(recipe: Recipe, write: Callable[[Array], Any]) -> Document:
    """The entries for a recipe, whose arrays go through `write`."""
    for name in recipe.computed:
        raise ClusterError(
            f"Feature {name!r} is an expression, and a saved model holds no code. Make it a column "
            "with `with_columns`, both before `fit` and before `predict`."
        )
    return {
        **document_of_encoding(recipe.encoding),
        **{
            key: getattr(recipe, key)
            for key in ("considered", "scale", "importance", "metric", "missing")
        },
        "steps": [
            {"step": type(step).__name__.lower()}
            | {key: write(v) if isinstance(v, np.ndarray) else v for key, v in vars(step).items()}
            for step in recipe.steps
        ],
        "low": write(recipe.extremes[:, 0]),
        "high": write(recipe.extremes[:, 1]),
        "empty": write(recipe.empty),
        "fenced": write(recipe.fenced),
        "n_wild": write(recipe.n_wild),
    }


def recipe_from(entries: Entries) -> Recipe:
    """Read and check those entries."""
    document, encoding = entries.document, encoding_from(entries.document)
    scale, width = document["scale"], encoding.width
    for method in scale.values() if isinstance(scale, dict) else [scale]:
        check_choice("scale", method, ("none", *get_args(Scaling)))
    check_choice("missing", document["missing"], ("partial", "keep"))
    check_choice("metric", document["metric"], get_args(Metric))
    check_metric(document["metric"], width)
    low, high = entries.floats("low", width), entries.floats("high", width)
    require((low <= high).all(), "`low` is above `high`.")
    steps: list[Step] = []
    for entry in document["steps"]:
        n_appended = sum(isinstance(step, Circle | Globe) for step in steps)
        steps.append(_step(entries._replace(document=entry), width, width + n_appended))
    require(sum(isinstance(step, Rescale) for step in steps) == 1, "It must rescale once.")
    return Recipe(
        encoding,
        tuple(steps),
        scale,
        document["metric"],
        {name: float(factor) for name, factor in document["importance"].items()},
        np.stack([low, high], axis=1),
        entries.array("empty", width, kinds="b"),
        entries.array("fenced", width, kinds="b"),
        entries.counts("n_wild", width),
        document["missing"],
        considered={name: str(reason) for name, reason in document["considered"].items()},
    )


def document_of_encoding(encoding: Encoding) -> Document:
    """The entries `features` and `precision`."""
    defaults = asdict(Feature("", "number")) | {"name": None, "kind": None}
    features = [
        {key: value for key, value in vars(feature).items() if value != defaults[key]}
        for feature in encoding.features
    ]
    return {"features": features, "precision": encoding.precision}


def encoding_from(document: Document) -> Encoding:
    """Read and check those entries."""
    check_choice("precision", document["precision"], get_args(Precision))
    features = tuple(map(_feature, document["features"]))
    require(len({feature.name for feature in features}) == len(features), "A feature is repeated.")
    return Encoding(features, document["precision"])


def _feature(entry: Document) -> Feature:
    feature = Feature(**entry)
    feature = replace(feature, levels=tuple(feature.levels))
    check_choice("kind", feature.kind, get_args(Kind))
    check_choice("unit", feature.unit, (None, *get_args(TimeUnit)))
    check_count("size", feature.size)
    require(isinstance(feature.origin, int), "An origin is not a whole number.")
    texts = feature.name, *feature.levels
    require(all(isinstance(text, str) for text in texts), "A name or level is not text.")
    require(isinstance(feature.zone, str | None), "A time zone is not text.")
    require(len({*feature.levels}) == len(feature.levels), f"{feature.name!r} repeats a level.")
    consistent = bool(feature.levels) == (feature.kind == "category")
    require(
        consistent and (feature.size == 1 or feature.kind == "array"),
        f"{entry} is at odds with its kind.",
    )
    return feature


def _step(entries: Entries, width: int, width_now: int) -> Step:
    entry, floats = entries.document, entries.floats
    require(
        width_now == width or entry["step"] not in ("blank", "log", "rescale"),
        "The steps are out of order.",
    )
    for key in entry.keys() & {"column", "latitude", "longitude"}:
        check_count(key, entry[key], least=0, most=width - 1)
    match entry["step"]:
        case "blank":
            return MissingCodes(floats("values", width, None))
        case "log":
            return Log(floats("origin", width), floats("knee", width, least=0))
        case "rescale":
            return Rescale(floats("shift", width), floats("spread", width, least=_POSITIVE))
        case "circle":
            period = Entries(entry).floats("period", least=_POSITIVE).item()
            return Circle(
                entry["column"], period, floats("start"), floats("radius", least=_POSITIVE)
            )
        case "globe":
            return Globe(
                entry["latitude"],
                entry["longitude"],
                floats("start"),
                floats("radius", least=_POSITIVE),
            )
        case "normalize":
            return Normalize(bool(entry["centered"]))
        case "whiten":
            square = width_now, width_now
            return Whiten(
                floats("matrix", *square), floats("mean", width_now), floats("slopes", *square)
            )
    raise ValueError(f"The step {entry['step']!r} is unknown.")
