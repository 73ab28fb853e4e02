"""A baseline as part of a document, and back."""

import numpy as np

from polars_kmeans._features.encode import Encoding
from polars_kmeans._model.entries import Document, Entries, require
from polars_kmeans._prepare.baseline import DECILES, Baseline
from polars_kmeans._prepare.census import FIRST_MARK, PRESENT, Census, Counts, watched
from polars_kmeans._prepare.steps import Blank


def document_of_baseline(baseline: Baseline) -> Document:
    """The entry `baseline`."""
    census, counts = baseline.census, baseline.counts
    arrays = {"low": census.low, "high": census.high, "marks": census.marks}
    arrays |= {"up_to": counts.up_to, "levels": counts.levels}
    return {"n_rows": counts.n_rows, **{key: array.tolist() for key, array in arrays.items()}}


def baseline_from(document: Document, encoding: Encoding, blank: Blank | None = None) -> Baseline:
    """Read and check that entry."""
    entries, width = Entries(document), len(watched(encoding))
    n_levels = sum(len(feature.levels) for feature in encoding.features)
    low, high = entries.floats("low", width)[0], entries.floats("high", width)[0]
    counts = Counts(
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
    return Baseline(Census(encoding, blank, low, high, marks), counts)
