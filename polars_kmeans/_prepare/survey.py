"""The first pass over a table, which also settles what the default selection leaves out."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from polars_kmeans._features.encode import Encoding, all_missing
from polars_kmeans._features.select import ROW_NUMBER
from polars_kmeans._prepare.metrics import DIRECTIONAL, check_metric
from polars_kmeans._prepare.plan import Plan
from polars_kmeans._prepare.summary import Summary, summarized
from polars_kmeans.errors import NoRowsError, warn

if TYPE_CHECKING:
    from polars_kmeans._data.blocks import Array
    from polars_kmeans._data.passes import Rows
    from polars_kmeans._features.select import Inputs
    from polars_kmeans._options import Options
    from polars_kmeans._sources.memory import Table

_FEWEST_COUNTED = 20  # rows; fewer whole numbers may all differ by chance
_SKIPPED = 0.2  # of the row numbers, by a filter


class Survey(NamedTuple):
    table: Table  # without the columns that turned out to be no features
    plan: Plan
    raw: Rows
    summary: Summary


def survey(table: Table, options: Options) -> Survey:
    """Encode the columns and summarise them."""
    earlier, summary = options.earlier, None
    encoding = earlier.encoding if earlier else Encoding.learn(table.inputs, table.frames)
    while True:
        plan, raw = options.plan(encoding), table.blocks(encoding)
        summary = summary or summarized(raw, plan)
        if table.layout:  # what follows has been settled for all groups at once
            return Survey(table, plan, raw, summary)
        inputs = _narrowed(table.inputs, encoding, summary, options.metric in DIRECTIONAL)
        if inputs is not table.inputs:
            table = table.with_inputs(inputs)
            before, encoding = encoding, Encoding.learn(inputs, table.frames)
            kept = np.flatnonzero([f.name in inputs.selection.schema for f in before.owners])
            same = not summary.n_holes and len(kept) and before.precision == encoding.precision
            summary = summary.of_columns(kept) if same else None
            continue
        check_usable(summary, encoding)
        rebased = encoding.rebased(inputs.selection.schema.dtypes(), summary.extremes)
        if earlier or rebased == encoding:
            check_metric(options.metric, encoding.width)
            _warn_of_embeddings(inputs)
            return Survey(table, plan, raw, summary)
        encoding, summary = rebased, None


def _narrowed(inputs: Inputs, encoding: Encoding, summary: Summary, keep_constants: bool) -> Inputs:
    """A default selection without its empty, constant and counting columns, if others remain."""
    if not (optional := inputs.selection.optional) or not summary.n_rows:
        return inputs
    reasons = {"empty": ~summary.seen, ROW_NUMBER: counts_rows(summary)}
    reasons["constant"] = np.equal(*summary.extremes) & (not keep_constants)
    left_out = {
        name: reason
        for reason, found in reasons.items()
        for j in np.flatnonzero(found)
        if (name := encoding.owners[j].name) in optional
    }
    return inputs.without(left_out, encoding.features) if left_out else inputs


def counts_rows(summary: Summary) -> Array:
    """Which columns give each row a whole number of its own, with few left out."""
    (low, high), n = summary.extremes, int(summary.n_usable.sum())
    found: Array = (high - low + 1 >= n) & ((high - low + 1) * (1 - _SKIPPED) <= summary.n_rows)
    for j in np.flatnonzero(found):
        values = summary.glimpse[:, j]
        distinct = len(np.unique(values)) == len(values) >= _FEWEST_COUNTED
        found[j] = distinct and (values % 1 == 0).all()
    return found


def _warn_of_embeddings(inputs: Inputs) -> None:
    for name in [*inputs.selection.embeddings][:1]:
        warn(
            f"The frame has both numbers and the embedding {name!r}, and only the numbers are "
            f"used: {inputs.selection.schema.names()[:9]}. Name the columns that you mean."
        )


def check_usable(summary: Summary, encoding: Encoding) -> None:
    """Refuse a table that has no row to fit, and say why."""
    if summary.n_rows == 0:
        raise NoRowsError("The frame has no rows. Check the filters and joins that made it.")
    for j in np.flatnonzero(~summary.seen):
        raise all_missing(encoding.owners[j].name)
    if not np.isfinite(summary.moments.low).any():
        raise NoRowsError(
            "Every weight is 0. Give some rows a positive weight."
            if summary.n_usable.any()
            else "No row is complete enough: each has nulls or NaN in its features or in its "
            "weight. Fill the gaps, or leave out the columns that have most of them."
        )
