"""What a fit learned as a document, and back."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._model.baseline_document import baseline_from, document_of_baseline
from polars_kmeans._model.entries import Document, Entries, listed, packed, require
from polars_kmeans._model.fitted import BY_CLUSTER, Fitted
from polars_kmeans._model.recipe_document import (
    document_of_encoding,
    document_of_recipe,
    encoding_from,
    recipe_from,
)
from polars_kmeans._prepare.baseline import Baseline
from polars_kmeans._prepare.steps import Blank

_ROUNDING = 1e-4  # by which Float32 may put `total_ss` below the WCSS
_COUNTS = "n_rows", "n_missing", "n_outliers", "n_iter", "sample_size"


def document_of(fitted: Fitted, write: Callable[[Array], Any] = listed) -> Document:
    """The entries of a model."""
    arrays = *BY_CLUSTER, "total_ss", *_COUNTS, "converged"
    return {
        **document_of_recipe(fitted.recipe, write),
        "names": fitted.names,
        **{key: write(getattr(fitted, key)) for key in arrays},
        "limit": write(np.nan_to_num(fitted.limit, posinf=0)),
        "baseline": fitted.baseline and document_of_baseline(fitted.baseline),
    }


def fitted_from(document: Document, n_tables: int | None = None) -> Fitted:
    """Read and check those entries."""
    entries = Entries(document, n_tables)
    recipe = recipe_from(entries)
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
        else baseline_from(baseline, recipe.encoding, recipe.find(Blank)),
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


def document_of_groups(keys: pl.DataFrame, runs: Sequence[Fitted], baseline: Baseline) -> Document:
    """The entries of a grouped model. Arrow keeps the keys' types exactly."""
    return {
        "by": keys.columns,
        "keys": b64encode(keys.write_ipc_stream(None).getvalue()).decode(),
        "runs": [{"n_groups": len(run.centers), **document_of(run, packed)} for run in runs],
        "baseline": document_of_encoding(baseline.census.encoding) | document_of_baseline(baseline),
    }


def groups_from(document: Document) -> tuple[pl.DataFrame, tuple[Fitted, ...], Baseline]:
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
