"""The saved-model file. docs/saved-models.md describes its format."""

import json
import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, get_args
from uuid import uuid4

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._model.fitted import Fitted
from polars_kmeans._prepare.encode import Encoding, Precision
from polars_kmeans._prepare.feature import Feature, Kind, TimeUnit
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._prepare.scale import Method, Metric, check_metric
from polars_kmeans._prepare.steps import Normalize, Rescale
from polars_kmeans.errors import ClusterError, check_choice, check_count

FORMAT, VERSION = "polars_kmeans.KMeansModel", 1
_ROUNDING = 1e-4  # by which Float32 may put `total_ss` below the WCSS
_BY_CLUSTER = "centers", "precedence", "sizes", "wcss"
_PLAIN = "total_ss", "n_rows", "n_missing", "n_iter", "converged", "sample_size"


def save(path: str | os.PathLike[str], model: Fitted) -> None:
    """Write a model's fields."""
    entries = [f"  {json.dumps(key)}: {_rows(value)}" for key, value in _document(model).items()]
    write_whole(path, "{\n" + ",\n".join(entries) + "\n}\n")


def write_whole(path: str | os.PathLike[str], text: str) -> None:
    """Replace a file in one step, once the new text is safely on disk."""
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename:
            error.filename = str(path)  # the draft's name would only puzzle
        raise
    finally:
        draft.unlink(missing_ok=True)


def _rows(value: Any) -> str:
    """JSON with a line for each feature or centre."""
    if isinstance(value, list) and isinstance(value[0], list | dict):
        return "[\n" + ",\n".join(f"    {_rows(row)}" for row in value) + "\n  ]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def _document(model: Fitted) -> dict[str, Any]:
    recipe = model.recipe
    for name in recipe.computed:
        raise ClusterError(
            f"Feature {name!r} is an expression, and a saved model holds no code. Make it a column "
            "with `with_columns`, both before `fit` and before `predict`."
        )
    defaults = asdict(Feature("", "number")) | {"name": None, "kind": None}
    return {
        "format": FORMAT,
        "version": VERSION,
        "features": [
            {key: value for key, value in asdict(feature).items() if value != defaults[key]}
            for feature in recipe.encoding.features
        ],
        "precision": recipe.encoding.precision,
        "scale": recipe.scale,
        "metric": recipe.metric,
        "shift": recipe.rescale.shift[0].tolist(),
        "spread": recipe.rescale.spread[0].tolist(),
        "low": recipe.extremes[0, 0].tolist(),
        "high": recipe.extremes[0, 1].tolist(),
        **{key: getattr(model, key)[0].tolist() for key in (*_BY_CLUSTER, *_PLAIN)},
        "sample_size": int(model.sample_size[0]) or None,
    }


def load(path: str | os.PathLike[str]) -> Fitted:
    """Read and check a model's fields."""
    try:
        document = json.loads(Path(path).expanduser().read_bytes())
    except (ValueError, RecursionError) as error:
        raise ClusterError(
            f"{path} is not complete JSON ({error}). It is cut short, or is not a saved model."
        ) from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ClusterError(f"{path} is not a saved model: its `format` is not {FORMAT!r}.")
    try:
        check_count("version", document["version"])
        if document["version"] <= VERSION:
            return _fields(document)
    except (KeyError, TypeError, ValueError, pl.exceptions.PolarsError) as error:
        problem = f"{error} is absent." if isinstance(error, KeyError) else error
        raise ClusterError(f"{path} is damaged, so save the model again: {problem}") from error
    raise ClusterError(
        f"{path} has format version {document['version']}, but this release reads up to "
        f"{VERSION}. Upgrade polars_kmeans."
    )


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def _numbers(document: dict[str, Any], key: str, *shape: int, least: float = -1e300) -> Array:
    array = np.array(document[key])
    _require(array.shape == shape, f"`{key}` has shape {array.shape}, and not {shape}.")
    in_range = array.dtype.kind in "if" and ((array >= least) & np.isfinite(array)).all()
    _require(in_range, f"`{key}` holds a value that is not a number in its range.")
    return array


def _feature(entry: dict[str, Any]) -> Feature:
    feature = Feature(**entry)
    feature = replace(feature, levels=tuple(feature.levels))
    check_choice("kind", feature.kind, get_args(Kind))
    check_choice("unit", feature.unit, (None, *get_args(TimeUnit)))
    check_count("size", feature.size)
    texts = feature.name, *feature.levels
    _require(all(isinstance(text, str) for text in texts), "A name or level is not text.")
    _require(isinstance(feature.zone, str | None), "A time zone is not text.")
    _require(len({*feature.levels}) == len(feature.levels), f"{feature.name!r} repeats a level.")
    consistent = bool(feature.levels) == (feature.kind == "category")
    _require(
        consistent and (feature.size == 1 or feature.kind == "array"),
        f"{entry} is at odds with its kind.",
    )
    return feature


def _recipe(document: dict[str, Any]) -> Recipe:
    check_choice("precision", document["precision"], get_args(Precision))
    check_choice("scale", document["scale"], ("none", *get_args(Method)))
    check_choice("metric", document["metric"], get_args(Metric))
    features = tuple(map(_feature, document["features"]))
    _require(len({feature.name for feature in features}) == len(features), "A feature is repeated.")
    width = sum(feature.width for feature in features)
    check_metric(document["metric"], width)
    shift, low, high = (
        _numbers(document, key, width).astype(float) for key in ("shift", "low", "high")
    )
    spread = _numbers(document, "spread", width, least=1e-300).astype(float)
    _require((low <= high).all(), "`low` is above `high`.")
    metric, encoding = document["metric"], Encoding(features, document["precision"])
    normalize = () if metric == "euclidean" else (Normalize(metric == "correlation"),)
    steps = Rescale(shift[None], spread[None]), *normalize
    return Recipe(encoding, steps, document["scale"], metric, np.array([[low, high]]))


def _fields(document: dict[str, Any]) -> Fitted:
    recipe, k = _recipe(document), len(document["centers"])
    centers = _numbers(document, "centers", k, recipe.encoding.width)
    _require(
        np.abs(centers).max() < np.finfo(recipe.encoding.precision).max ** 0.5,
        "`centers` is too large.",
    )
    precedence = _numbers(document, "precedence", k)
    _require(sorted(precedence) == [*range(k)], "`precedence` does not list each cluster once.")
    for key in ("n_rows", "n_missing", "n_iter"):
        check_count(key, document[key], least=0)
    if document["sample_size"] is not None:
        check_count("sample_size", document["sample_size"])
    _require(isinstance(document["converged"], bool), "`converged` is not true or false.")
    recipe.restore(centers)  # raises if a time is out of range, or its zone is unknown
    sizes, wcss = (_numbers(document, key, k, least=0) for key in ("sizes", "wcss"))
    counted = sizes.dtype.kind == "f" or sizes.sum() == document["n_rows"]
    _require(counted and sizes.all(), "`sizes` is at odds with `n_rows`.")
    total_ss = _numbers(document, "total_ss", least=wcss.sum() * (1 - _ROUNDING)).astype(float)
    centers, plain = centers.astype(recipe.encoding.precision), map(document.get, _PLAIN[1:])
    fields = centers, precedence.astype(np.int32), sizes, wcss.astype(float), total_ss
    return Fitted(recipe, *(np.array([each]) for each in (*fields, *(v or 0 for v in plain))))
