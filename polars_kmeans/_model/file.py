"""The saved-model file. docs/saved-models.md describes its format."""

import json
import os
from base64 import b64decode, b64encode
from collections.abc import Callable
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.entries import Document, Entries, listed, packed, require
from polars_kmeans._features.encode import Encoding
from polars_kmeans._features.select import LeftOut
from polars_kmeans._model.fitted import EVIDENCE, Assigner, Fitted, Model, Statistics
from polars_kmeans._model.reference import (
    DECILES,
    FIRST_DECILE,
    PRESENT,
    Bins,
    Histogram,
    Reference,
    counted_columns,
)
from polars_kmeans._prepare.plan import DIRECTIONAL
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._prepare.steps import MissingCodes
from polars_kmeans._prepare.steps.rescale import NAMED_METHODS, Basis
from polars_kmeans.errors import ClusterError, check_count

MODEL, GROUPS, VERSION = "polars_kmeans.KMeansModel", "polars_kmeans.GroupedModel", 3

_ROUNDING = 1e-4  # by which Float32 may put `total_ss` below the WCSS
_COUNTS = "n_rows", "n_missing", "n_outliers", "n_iter", "sample_size"


def save(path: str | os.PathLike[str], model: Model) -> None:
    """Write a model as JSON, with a line for each entry, feature and centre."""
    document: Document = {"format": GROUPS if model.by else MODEL, "version": VERSION}
    document |= _document_of_groups(model) if model.by else _document_of_table(model)
    entries = [f"  {json.dumps(key)}: {_lines(value)}" for key, value in document.items()]
    write_whole(path, "{\n" + ",\n".join(entries) + "\n}\n")


def _lines(value: Any) -> str:
    if isinstance(value, list) and value and isinstance(value[0], list | dict):
        return "[\n" + ",\n".join(f"    {_lines(row)}" for row in value) + "\n  ]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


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


def load(path: str | os.PathLike[str], grouped: bool) -> Model:
    """Read and check a model with groups, or one without."""
    try:
        document = json.loads(Path(path).expanduser().read_bytes())
    except (ValueError, RecursionError) as error:
        raise ClusterError(
            f"{path} is not complete JSON ({error}). It is cut short, or is not a saved model."
        ) from error
    wanted = GROUPS if grouped else MODEL
    found = document.get("format") if isinstance(document, dict) else None
    if found not in (MODEL, GROUPS):
        raise ClusterError(f"{path} is not a saved model: its `format` is not {wanted!r}.")
    if found != wanted:
        raise ClusterError(f"{path} holds another kind of model. Use `{found}.load`.")
    try:
        check_count("version", document["version"])
        if document["version"] <= VERSION:
            document = _upgraded(document)
            return _groups_from(document) if grouped else _table_from(document)
    except (LookupError, TypeError, ValueError, AttributeError, pl.exceptions.PolarsError) as error:
        problem = f"{error} is absent." if isinstance(error, KeyError) else error
        raise ClusterError(f"{path} is damaged, so save the model again: {problem}") from error
    raise ClusterError(
        f"{path} has format version {document['version']}, but this release reads up to "
        f"{VERSION}. Upgrade polars_kmeans."
    )


def _document_of_table(model: Model) -> Document:
    reference = _document_of_reference(model.recorded) if model.recorded else None
    return _document_of_fit(model.runs[0], listed) | {"baseline": reference}


def _table_from(document: Document) -> Model:
    fitted = _fit_from(Entries(document))
    if document.get("baseline") is None:
        return Model((fitted,))
    encoding, codes = fitted.recipe.encoding, fitted.recipe.find(MissingCodes)
    return Model((fitted,), _reference_from(document["baseline"], encoding, codes))


def _document_of_groups(model: Model) -> Document:
    reference = model.reference
    return {
        "by": model.by,
        # Arrow keeps the keys' types exactly.
        "keys": b64encode(model.keys.write_ipc_stream(None).getvalue()).decode(),
        "runs": [{"n_groups": len(run), **_document_of_fit(run, packed)} for run in model.runs],
        "baseline": reference.bins.encoding.document() | _document_of_reference(reference),
    }


def _groups_from(document: Document) -> Model:
    try:
        keys = pl.read_ipc_stream(b64decode(document["keys"]))
    except (OSError, pl.exceptions.PanicException) as error:
        raise ValueError(f"`keys` is no Arrow stream: {error}") from error
    runs = tuple(_fit_from(Entries(run, int(run["n_groups"]))) for run in document["runs"])
    require(
        keys.columns == document["by"] and 0 < sum(map(len, runs)) == keys.height,
        "`keys` is at odds with the models.",
    )
    require(not keys.is_duplicated().any(), "A key is repeated.")
    encoding = Encoding.read(document["baseline"])
    names = [[f.name for f in each.features] for each in (encoding, runs[0].recipe.encoding)]
    require(names[0] == names[1], "`baseline` has other features than the models.")
    return Model(runs, _reference_from(document["baseline"], encoding, None), keys)


def _document_of_fit(fitted: Fitted, write: Callable[[Array], Any]) -> Document:
    assigner, statistics = fitted.assigner, fitted.statistics
    arrays = {key: getattr(assigner, key) for key in ("centers", "precedence", "prices")}
    arrays |= {"limit": np.nan_to_num(assigner.limit, posinf=0), **vars(statistics)}
    if np.array_equal(statistics.predicted_sizes, statistics.sizes):
        del arrays["predicted_sizes"]
    if not statistics.evidence.any():
        del arrays["evidence"]
    document = fitted.recipe.document(write) | {"names": fitted.names}
    if fitted.weights is not None:
        document["weights"] = fitted.weights
    return document | {key: write(array) for key, array in arrays.items()}


def _fit_from(entries: Entries) -> Fitted:
    document, recipe = entries.document, Recipe.read(entries)
    centers = entries.floats("centers", None, len(recipe.names))
    k, precision = centers.shape[1], recipe.encoding.precision
    require(np.abs(centers).max() < np.finfo(precision).max ** 0.5, "`centers` is too large.")
    recipe.restore(centers)  # raises if a time is out of range, or its zone is unknown
    precedence = entries.counts("precedence", k).astype(np.int32)
    require(
        (np.sort(precedence) == range(k)).all(), "`precedence` does not list each cluster once."
    )
    statistics, limit = _statistics_from(entries, k), entries.floats("limit", least=0)
    assigner = Assigner(
        centers.astype(precision),
        precedence,
        np.count_nonzero(statistics.sizes, axis=1),
        entries.floats("prices", k),
        np.where(limit > 0, limit, np.inf),
    )
    names, weights = tuple(document["names"]), document.get("weights")
    distinct = {name for name in names if isinstance(name, str)}
    require(not names or k <= len(names) == len(distinct), "`names` does not name each cluster.")
    require(isinstance(weights, str | None), "`weights` is not a column's name.")
    return Fitted(recipe, assigner, statistics, names, weights)


def _statistics_from(entries: Entries, k: int) -> Statistics:
    sizes = predicted_sizes = entries.array("sizes", k, least=0)
    if "predicted_sizes" in entries.document:
        predicted_sizes = entries.array("predicted_sizes", k, least=0)
    evidence = np.zeros(len(sizes), int)
    if "evidence" in entries.document:
        evidence = entries.counts("evidence")
        require((evidence < len(EVIDENCE)).all(), "`evidence` is not from 0 to 3.")
    found = Statistics(
        sizes,
        predicted_sizes,
        entries.floats("wcss", k, least=0),
        entries.floats("total_ss", least=0),
        **{key: entries.counts(key) for key in _COUNTS},
        converged=entries.array("converged", kinds="b"),
        evidence=evidence,
    )
    adds_up = sizes.dtype.kind == "f" or (sizes.sum(axis=1) == found.n_rows).all()
    # Only a group may have spare clusters.
    filled = sizes.all() if entries.n_tables is None else sizes.any(axis=1).all()
    require(adds_up and filled, "`sizes` is at odds with `n_rows`.")
    least_total = found.wcss.sum(axis=1) * (1 - _ROUNDING)
    require((found.total_ss >= least_total).all(), "`total_ss` is below the WCSS.")
    return found


def _document_of_reference(reference: Reference) -> Document:
    bins, histogram = reference
    arrays = {"low": bins.low, "high": bins.high, "marks": bins.edges}
    arrays |= {"up_to": histogram.up_to, "levels": histogram.levels}
    return {"n_rows": histogram.n_rows, **{key: array.tolist() for key, array in arrays.items()}}


def _reference_from(
    document: Document, encoding: Encoding, codes: MissingCodes | None
) -> Reference:
    entries, width = Entries(document), len(counted_columns(encoding))
    n_levels = sum(len(feature.levels) for feature in encoding.features)
    low, high = entries.floats("low", width)[0], entries.floats("high", width)[0]
    n_rows = int(entries.counts("n_rows")[0])
    up_to = entries.counts("up_to", width, FIRST_DECILE + len(DECILES))[0]
    levels = entries.counts("levels", n_levels)[0] if n_levels else np.zeros(0, int)
    histogram = Histogram(n_rows, up_to, levels)
    ordered = (up_to <= up_to[:, [PRESENT]]).all() and (histogram.zeros >= 0).all()
    require(
        ordered and (low <= high).all() and max(histogram.present.max(), 1) <= n_rows,
        "`baseline` is at odds with itself.",
    )
    edges = entries.floats("marks", width, len(DECILES))[0]
    return Reference(Bins(encoding, codes, low, high, edges), histogram)


# Earlier formats, each brought up to the next. Their labels stay as they were.


def _upgraded(document: Document) -> Document:
    """A document of any earlier version as this release would write it."""
    version = document["version"]
    if version < 2:
        document = _from_version_1(document)
    if version < 3 and "runs" in document:
        runs = [_from_version_2(Entries(run, int(run["n_groups"]))) for run in document["runs"]]
        document = document | {"runs": runs}
    elif version < 3:
        document = _from_version_2(Entries(document))
    return document


def _from_version_1(old: Document) -> Document:
    """Version 1 knew one scaling step, no outliers, and no label for a row with a missing cell."""
    steps = [{"step": "rescale", "shift": old["shift"], "spread": old["spread"]}]
    if old["metric"] != "euclidean":
        steps.append({"step": "normalize", "centered": old["metric"] == "correlation"})
    width = len(old["low"])
    return old | {
        "steps": steps,
        "empty": [False] * width,
        "fenced": [False] * width,
        "n_wild": [0] * width,
        "missing": "keep",
        "importance": {},
        "considered": {},
        "names": [],
        "n_outliers": 0,
        "limit": 0,
        "prices": [0] * len(old["centers"]),
        "sample_size": 0 if old["sample_size"] is None else old["sample_size"],
    }


def _from_version_2(old: Entries) -> Document:
    """Version 2 padded its codes with 0, kept outliers outside its steps, and stored no reasons."""
    write = listed if old.n_tables is None else packed
    width, cleaning, others = Encoding.read(old.document).width, [], []
    for step in old.document["steps"]:
        entries = old._replace(document=step)
        if step["step"] == "blank":
            counts = np.count_nonzero(entries.floats("values", width, None), axis=2)
            cleaning.append(step | {"step": "missing_codes", "counts": write(counts)})
        elif step["step"] == "rescale":
            others.append(step | {"basis": write(_basis(old, entries.floats("spread", width)))})
        else:
            others.append(step)
    if (watched := old.array("fenced", width, kinds="b")).any():
        ends = {end: write(old.floats(end, width) * watched) for end in ("low", "high")}
        n_far = old.document["n_wild"]
        cleaning.append({"step": "outliers", "counts": n_far, "clips": False, **ends})
    reasons = old.document["considered"].items()
    return old.document | {
        "steps": cleaning + others,
        "n_steps": len(cleaning + others),
        "considered": {name: LeftOut(words).name if words else None for name, words in reasons},
    }


def _basis(old: Entries, spread: Array) -> Array:
    """Why each column was scaled as it was, as far as the numbers tell."""
    document, encoding = old.document, Encoding.read(old.document)
    scale, several = document["scale"], len(encoding.features) > 1
    extent = old.floats("high", encoding.width) - old.floats("low", encoding.width)
    keys = "column", "latitude", "longitude"
    wrapped = {step[key] for step in document["steps"] for key in keys if key in step}
    basis = np.full(spread.shape, Basis.NONE.value)
    for j, feature in enumerate(encoding.owners):
        method = scale if isinstance(scale, str) else scale.get(feature.name, "auto")
        if feature.is_indicator or j in wrapped:
            basis[:, j] = Basis.ELSEWHERE
        elif method in NAMED_METHODS:
            basis[:, j] = NAMED_METHODS[method]
        elif document["metric"] not in DIRECTIONAL:
            if several:
                basis[extent[:, j] > 0, j] = Basis.SHARED
            basis[extent[:, j] == 1, j] = Basis.FLAG
            scaled = spread[:, j] != 1 / document["importance"].get(feature.name, 1)
            basis[scaled, j] = Basis.WHOLE if feature.size > 1 else Basis.STANDARDISED
    return basis
