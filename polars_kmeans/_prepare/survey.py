"""The first pass over a table, which also settles what the default selection leaves out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polars_kmeans._data.passes import Rows
from polars_kmeans._features.encode import Encoding
from polars_kmeans._features.feature import all_missing
from polars_kmeans._features.settle import may_be_left_out, needs_settling, settle
from polars_kmeans._prepare.metrics import check_metric
from polars_kmeans._prepare.plan import Plan
from polars_kmeans._prepare.summary import Summary, summarized
from polars_kmeans._sources.memory import Table
from polars_kmeans.errors import NoRowsError


class Survey(NamedTuple):
    table: Table  # without the columns that turned out to be no features
    plan: Plan
    raw: Rows
    summary: Summary


def survey(table: Table, plan_for: Callable[[Encoding], Plan], earlier: Encoding | None) -> Survey:
    """Settle the features, unless an `earlier` model has, then encode and summarise them."""
    if needs_settling(table.inputs):
        table = _settled(table)
    found = _summarised(table, plan_for(earlier or Encoding.of(table.inputs)))
    if table.layout:  # what follows has been settled for all groups at once
        return found
    # Most tables of numbers show here that they need no pass to settle them.
    if may_be_left_out(table.inputs, found.summary.extremes, found.summary.n_rows):
        return survey(_settled(table), plan_for, earlier)
    encoding = found.plan.encoding
    check_usable(found.summary, encoding, table.is_group)
    check_metric(found.plan.metric, encoding.width)
    rebased = encoding.rebased(table.inputs.selection.schema.dtypes(), found.summary.extremes)
    return found if earlier or rebased == encoding else survey(table, plan_for, rebased)


def _settled(table: Table) -> Table:
    return table.with_inputs(settle(table.inputs, table.frames()))


def _summarised(table: Table, plan: Plan) -> Survey:
    raw = table.blocks(plan.encoding)
    return Survey(table, plan, raw, summarized(raw, plan))


def check_usable(summary: Summary, encoding: Encoding, is_group: bool) -> None:
    """Refuse a table that has no row to fit, and say why. A group may lack a whole column."""
    if summary.n_rows == 0:
        raise NoRowsError("The frame has no rows. Check the filters and joins that made it.")
    if not (summary.seen.all() or is_group):
        raise all_missing(encoding.owners[summary.seen.argmin()].name)
    if not np.isfinite(summary.moments.low).any():
        raise NoRowsError(
            "Every weight is 0. Give some rows a positive weight."
            if summary.n_usable.any()
            else "No row is complete enough: each has nulls or NaN in its features or in its "
            "weight. Fill the gaps, or leave out the columns that have most of them."
        )
