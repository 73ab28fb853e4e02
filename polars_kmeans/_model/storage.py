"""The saved-model file. docs/saved-models.md describes its format."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from polars_kmeans._data.files import write_whole
from polars_kmeans._model.entries import Document
from polars_kmeans.errors import ClusterError, check_count

MODEL, GROUPS, VERSION = "polars_kmeans.KMeansModel", "polars_kmeans.GroupedModel", 2

Loaded = TypeVar("Loaded")


def save(path: str | os.PathLike[str], kind: str, document: Document) -> None:
    """Write a model's document."""
    document = {"format": kind, "version": VERSION, **document}
    entries = [f"  {json.dumps(key)}: {_rows(value)}" for key, value in document.items()]
    write_whole(path, "{\n" + ",\n".join(entries) + "\n}\n")


def _rows(value: Any) -> str:
    """JSON with a line for each feature or centre."""
    if isinstance(value, list) and value and isinstance(value[0], list | dict):
        return "[\n" + ",\n".join(f"    {_rows(row)}" for row in value) + "\n  ]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def load(path: str | os.PathLike[str], kind: str, read: Callable[[Document], Loaded]) -> Loaded:
    """Read a document of this kind, and build its model."""
    try:
        document = json.loads(Path(path).expanduser().read_bytes())
    except (ValueError, RecursionError) as error:
        raise ClusterError(
            f"{path} is not complete JSON ({error}). It is cut short, or is not a saved model."
        ) from error
    if (found := isinstance(document, dict) and document.get("format")) not in (MODEL, GROUPS):
        raise ClusterError(f"{path} is not a saved model: its `format` is not {kind!r}.")
    if found != kind:
        raise ClusterError(f"{path} holds another kind of model. Use `{found}.load`.")
    try:
        check_count("version", document["version"])
        if document["version"] <= VERSION:
            return read(_from_version_1(document) if document["version"] == 1 else document)
    except (LookupError, TypeError, ValueError, AttributeError, pl.exceptions.PolarsError) as error:
        problem = f"{error} is absent." if isinstance(error, KeyError) else error
        raise ClusterError(f"{path} is damaged, so save the model again: {problem}") from error
    raise ClusterError(
        f"{path} has format version {document['version']}, but this release reads up to "
        f"{VERSION}. Upgrade polars_kmeans."
    )


def _from_version_1(old: Document) -> Document:
    """Version 1 knew one scaling step, no outliers, and no label for a row with a missing cell."""
    steps = [{"step": "rescale", "shift": old["shift"], "spread": old["spread"]}]
    if old["metric"] != "euclidean":
        steps.append({"step": "normalize", "centered": old["metric"] == "correlation"})
    never = [False] * len(old["low"])
    by_column = {"empty": never, "fenced": never, "n_wild": [0] * len(never)}
    return (
        old
        | by_column
        | {
            "steps": steps,
            "missing": "keep",
            "importance": {},
            "considered": {},
            "names": [],
            "n_outliers": 0,
            "limit": 0,
            "prices": [0] * len(old["centers"]),
            "sample_size": 0 if old["sample_size"] is None else old["sample_size"],
        }
    )
