"""The saved-model file. docs/saved-models.md describes its format."""

import json
import os
from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.entries import Document, Entries, listed, packed, require
from polars_kmeans._data.files import write_whole
from polars_kmeans._features.encode import Encoding
from polars_kmeans._model.fitted import BY_CLUSTER, Fitted
from polars_kmeans._model.old_formats import upgraded
from polars_kmeans._model.reference import (
    DECILES,
    FIRST_MARK,
    PRESENT,
    Bins,
    Histogram,
    Reference,
    watched,
)
from polars_kmeans._prepare.recipe import (
    Recipe,
    document_of_encoding,
    encoding_from,
)
from polars_kmeans._prepare.steps import MissingCodes
from polars_kmeans.errors import ClusterError, check_count

MODEL, GROUPS, VERSION = "polars_kmeans.KMeansModel", "polars_kmeans.GroupedModel", 3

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
            return read(upgraded(document))
    except (LookupError, TypeError, ValueError, AttributeError, pl.exceptions.PolarsError) as error:
        problem = f"{error} is absent." if isinstance(error, KeyError) else error
        raise ClusterError(f"{path} is damaged, so save the model again: {problem}") from error
    raise ClusterError(
        f"{path} has format version {document['version']}, but this release reads up to "
        f"{VERSION}. Upgrade polars_kmeans."
    )


_ROUNDING = 1e-4  # by which Float32 may put `total_ss` below the WCSS
_COUNTS = "n_rows", "n_missing", "n_outliers", "n_iter", "sample_size"


def document_of(fitted: Fitted, write: Callable[[Array], Any] = listed) -> Document:
    """The entries of a model."""
    arrays = *BY_CLUSTER, "total_ss", *_COUNTS, "converged"
    return {
        **fitted.recipe.document(write),
        "names": fitted.names,
        **{key: write(getattr(fitted, key)) for key in arrays},
        "limit": write(np.nan_to_num(fitted.limit, posinf=0)),
        "baseline": fitted.baseline and document_of_baseline(fitted.baseline),
    }


def fitted_from(document: Document, n_tables: int | None = None) -> Fitted:
    """Read and check those entries."""
    entries = Entries(document, n_tables)
    recipe = Recipe.read(entries)
    centers = entries.floats("centers", None, len(recipe.names))
    k, precision = centers.shape[1], recipe.encoding.precision
    require(np.abs(centers).max() < np.finfo(precision).max ** 0.5, "`centers` is too large.")
    recipe.restore(centers)  # raises if a time is out of range, or its zone is unknown
    baseline = document.get("baseline")
    limit = entries.floats("limit", least=0)
    fitted = Fitted(
        recipe,
        centers.astype(precision),
        entries.counts("precedence", k).astype(np.int32),
        entries.array("sizes", k, least=0),
        entries.floats("wcss", k, least=0),
        entries.floats("total_ss", least=0),
        **{key: entries.counts(key) for key in _COUNTS},
        converged=entries.array("converged", kinds="b"),
        limit=np.where(limit > 0, limit, np.inf),
        prices=entries.floats("prices", k),
        names=tuple(document["names"]),
        baseline=None
        if baseline is None
        else baseline_from(baseline, recipe.encoding, recipe.find(MissingCodes)),
    )
    _check_agreement(fitted, spares=n_tables is not None)
    return fitted


def _check_agreement(fitted: Fitted, spares: bool) -> None:
    sizes, k = fitted.sizes, fitted.sizes.shape[1]
    require(
        (np.sort(fitted.precedence) == range(k)).all(),
        "`precedence` does not list each cluster once.",
    )
    counted = sizes.dtype.kind == "f" or (sizes.sum(axis=1) == fitted.n_rows).all()
    require(counted and (fitted.ks if spares else sizes).all(), "`sizes` is at odds with `n_rows`.")
    require(
        (fitted.total_ss >= fitted.wcss.sum(axis=1) * (1 - _ROUNDING)).all(),
        "`total_ss` is below the WCSS.",
    )
    names = {name for name in fitted.names if isinstance(name, str)}
    require(
        len(names) == len(fitted.names) and (not names or len(names) >= k),
        "`names` does not name each cluster.",
    )


def document_of_groups(keys: pl.DataFrame, runs: Sequence[Fitted], baseline: Reference) -> Document:
    """The entries of a grouped model. Arrow keeps the keys' types exactly."""
    return {
        "by": keys.columns,
        "keys": b64encode(keys.write_ipc_stream(None).getvalue()).decode(),
        "runs": [{"n_groups": len(run.centers), **document_of(run, packed)} for run in runs],
        "baseline": document_of_encoding(baseline.census.encoding) | document_of_baseline(baseline),
    }


def groups_from(document: Document) -> tuple[pl.DataFrame, tuple[Fitted, ...], Reference]:
    """Read and check those entries."""
    try:
        keys = pl.read_ipc_stream(b64decode(document["keys"]))
    except (OSError, pl.exceptions.PanicException) as error:
        raise ValueError(f"`keys` is no Arrow stream: {error}") from error
    runs = tuple(fitted_from(run, int(run["n_groups"])) for run in document["runs"])
    n_groups = sum(len(run.centers) for run in runs)
    require(
        keys.columns == document["by"] and 0 < n_groups == keys.height,
        "`keys` is at odds with the models.",
    )
    require(not keys.is_duplicated().any(), "A key is repeated.")
    encoding = encoding_from(document["baseline"])
    names = [[f.name for f in each.features] for each in (encoding, runs[0].recipe.encoding)]
    require(names[0] == names[1], "`baseline` has other features than the models.")
    return keys, runs, baseline_from(document["baseline"], encoding)


def document_of_baseline(baseline: Reference) -> Document:
    """The entry `baseline`."""
    census, counts = baseline.census, baseline.counts
    arrays = {"low": census.low, "high": census.high, "marks": census.marks}
    arrays |= {"up_to": counts.up_to, "levels": counts.levels}
    return {"n_rows": counts.n_rows, **{key: array.tolist() for key, array in arrays.items()}}


def baseline_from(
    document: Document, encoding: Encoding, blank: MissingCodes | None = None
) -> Reference:
    """Read and check that entry."""
    entries, width = Entries(document), len(watched(encoding))
    n_levels = sum(len(feature.levels) for feature in encoding.features)
    low, high = entries.floats("low", width)[0], entries.floats("high", width)[0]
    counts = Histogram(
        int(entries.counts("n_rows")[0]),
        entries.counts("up_to", width, FIRST_MARK + len(DECILES))[0],
        entries.counts("levels", n_levels)[0] if n_levels else np.zeros(0, int),
    )
    counted = (counts.up_to <= counts.up_to[:, [PRESENT]]).all() and (counts.zeros >= 0).all()
    require(
        counted and (low <= high).all() and max(counts.present.max(), 1) <= counts.n_rows,
        "`baseline` is at odds with itself.",
    )
    marks = entries.floats("marks", width, len(DECILES))[0]
    return Reference(Bins(encoding, blank, low, high, marks), counts)
