"""Adding a new fit's labels to a frame, or computing them as an expression."""

import polars as pl

from polars_kmeans._data import progress
from polars_kmeans._data.attach import Frame, attach, over_groups, without_nulls
from polars_kmeans._data.columns import By, key_names, literal, read
from polars_kmeans._data.groups import Groups
from polars_kmeans._data.memory import MemoryTable
from polars_kmeans._evaluate.choose_k import chooser
from polars_kmeans._fit import Chooser, fit
from polars_kmeans._fit_by import labels_by
from polars_kmeans._model.labels import Outputs
from polars_kmeans._options import K, Options
from polars_kmeans._prepare.inputs import Inputs
from polars_kmeans._prepare.select import Columns
from polars_kmeans.errors import ClusterError


def with_clusters(
    frame: Frame, columns: Columns, k: K, by: By, name: str, distance: bool, options: Options
) -> Frame:
    """The verb `kmeans`."""
    wanted, schema = chooser(options.checked_k(k)), frame.collect_schema()
    keys: list[str] = key_names(schema, by)
    inputs: Inputs = options.inputs(frame.lazy(), columns, tuple(keys))
    protected = [*inputs.selection.schema, *keys, inputs.weights or "\0"]
    outputs: Outputs = Outputs.of(schema, protected, name, distance)

    def compute(values: pl.DataFrame) -> list[pl.Series]:
        values, groups = Groups.split(values, len(keys)) if keys else (values, None)
        return _labels(MemoryTable(values, inputs), groups, options, wanted, outputs)

    labelled = attach(frame, [*inputs.columns, *keys], compute, outputs.schema)
    return without_nulls(labelled, name) if options.missing == "drop" else labelled


def clusters_of(columns: pl.Expr, k: K, options: Options) -> pl.Expr:
    """The expression `kmeans`."""
    wanted = chooser(options.checked_k(k))
    if options.missing == "drop":
        raise ClusterError("An expression cannot drop rows. Filter on the null labels instead.")
    weights = [] if options.weights is None else [literal(options.weights).alias("weights")]

    def labels(rows: pl.Series, groups: Groups | None) -> pl.Series:
        features, *weight = rows.struct.unnest()
        frame = features.struct.unnest()
        names = [name for name in frame.columns if name != options.weights or frame.width == 1]
        frame = frame.with_columns(series.alias(options.weights or "") for series in weight)
        inputs = options.inputs(frame.lazy(), (names,))
        table = MemoryTable(read(frame, inputs.columns), inputs)
        return _labels(table, groups, options, wanted, Outputs(), strict=True)[0]

    rows = pl.struct(pl.struct(columns).alias("features"), *weights)
    return over_groups(rows, labels, pl.List(pl.Int32)).alias("cluster")


def _labels(
    table: MemoryTable,
    groups: Groups | None,
    options: Options,
    k: int | Chooser,
    outputs: Outputs,
    strict: bool = False,
) -> list[pl.Series]:
    with progress.shown(options.progress):
        if groups is None:
            return fit(table, options, k, keep_labels=True).columns(outputs)
        return labels_by(table, groups, options, k, outputs, strict)
