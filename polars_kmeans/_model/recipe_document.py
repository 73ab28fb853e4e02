"""A recipe as part of a document, and back."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any, get_args

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._features.encode import Encoding, Precision
from polars_kmeans._features.feature import Feature, Kind, TimeUnit
from polars_kmeans._model.entries import Document, Entries, require
from polars_kmeans._prepare.metrics import Metric, check_metric
from polars_kmeans._prepare.plan import Scaling
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._prepare.steps import Blank, Circle, Globe, Log, Normalize, Rescale, Step, Whiten
from polars_kmeans.errors import ClusterError, check_choice, check_count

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
            return Blank(floats("values", width, None))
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
