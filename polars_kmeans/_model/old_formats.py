"""Saved models of earlier formats, each brought up to the next. Their labels stay as they were."""

from typing import Any

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.entries import Document, Entries, listed, packed
from polars_kmeans._features.encode import Encoding
from polars_kmeans._features.select import LeftOut
from polars_kmeans._prepare.plan import DIRECTIONAL
from polars_kmeans._prepare.steps.rescale import NAMED_METHODS, Basis


def upgraded(document: Document) -> Document:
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
        outliers: dict[str, Any] = {
            "step": "outliers",
            "counts": old.document["n_wild"],
            "clips": False,
        }
        outliers |= {end: write(old.floats(end, width) * watched) for end in ("low", "high")}
        cleaning.append(outliers)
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
