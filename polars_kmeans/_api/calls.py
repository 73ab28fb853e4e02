"""Checking a call, and running a new fit: on a frame, in an expression or on a Dask cluster."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from difflib import get_close_matches
from functools import wraps
from importlib.util import find_spec
from inspect import Parameter, Signature, cleandoc, signature
from numbers import Integral
from typing import Any, ParamSpec, TypeVar, Unpack

import polars as pl

from polars_kmeans._capabilities import OUT_OF_MEMORY, check_capabilities
from polars_kmeans._choose_k.choice import chooser
from polars_kmeans._data import progress
from polars_kmeans._data.frames import (
    By,
    Frame,
    attach,
    key_names,
    literal,
    over_groups,
    read,
    without_nulls,
)
from polars_kmeans._data.groups import Groups
from polars_kmeans._features.select import Columns, Inputs, IntoColumns, check_row_by_row
from polars_kmeans._fit import Chooser, fit
from polars_kmeans._fit_groups import label_groups, model_groups
from polars_kmeans._model.model import GroupedModel, KMeansModel
from polars_kmeans._model.predict import Outputs
from polars_kmeans._options import FitOptions, K, Options, SpaceOptions
from polars_kmeans._tables.dask import DaskTable, Location, partitions_of
from polars_kmeans._tables.memory import MemoryTable
from polars_kmeans.errors import ClusterError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_ELSEWHERE = {
    "streaming": "Use `fit(streaming=True)` or `choose_k(streaming=True)`, and then `predict`.",
    "model": "Use `predict(model)` to label rows by a model, or `init=model` to refit it.",
    "by": "Filter the frame to one group, or use `kmeans(by=)` or `fit(by=)`.",
}
_OUR_WORDS = {"n_clusters": "k", "nstart": "n_init", "random_state": "seed"}
# By the annotation of `**options`: what a verb takes, in the order of the help.
_OPTION_SETS: dict[str, list[type]] = {
    "Unpack[SpaceOptions]": [SpaceOptions],
    "Unpack[FitOptions]": [SpaceOptions, FitOptions],
}


def verb(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Spell out a verb's `**options` for `help`, and answer an unknown one with the nearest."""
    shown, docstring = _spelt_out(function)
    parameters = shown.parameters.values()
    known = [p.name for p in parameters if p.kind != p.VAR_POSITIONAL and p.name != "self"]
    takes_columns = any(p.kind == p.VAR_POSITIONAL for p in parameters)

    @wraps(function)
    def checked(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        if unknown := options.keys() - known:
            name = min(unknown)
            raise ClusterError(
                f"`{function.__name__}` has no option `{name}`. {_hint(name, known)}"
            )
        if takes_columns:
            _check_positions(function.__name__, arguments, known)
        return function(*arguments, **options)

    checked.__signature__, checked.__doc__ = shown, docstring  # type: ignore[attr-defined]
    return checked


def _spelt_out(function: Callable[..., object]) -> tuple[Signature, str | None]:
    """The function's signature and docstring, with each option in the place of `**options`."""
    own = signature(function)
    *named, last = own.parameters.values()
    if last.kind != last.VAR_KEYWORD:
        return own, function.__doc__
    option_sets = _OPTION_SETS[last.annotation]
    options = [
        Parameter(each.name, Parameter.KEYWORD_ONLY, default=each.default, annotation=each.type)
        for each in fields(Options)
        if each.name in option_sets[-1].__annotations__
    ]
    heading = "\n\nOther Parameters\n----------------\n"
    entries = (cleandoc(each.__doc__ or "").partition(heading)[2] for each in option_sets)
    docstring = cleandoc(function.__doc__ or "") + heading + "\n".join(entries)
    return own.replace(parameters=[*named, *options]), docstring


def _hint(unknown: str, known: list[str]) -> str:
    if unknown in _ELSEWHERE:
        return _ELSEWHERE[unknown]
    near = get_close_matches(_OUR_WORDS.get(unknown, unknown), known, 1)
    return f"Did you mean `{near[0]}`?" if near else f"It takes: {', '.join(known)}."


def _check_positions(name: str, arguments: tuple[object, ...], known: list[str]) -> None:
    """Refuse a model or a k that stands where the columns go."""
    for option, kind in (("model", KMeansModel | GroupedModel), ("k", Integral)):
        if option in known and any(isinstance(each, kind) for each in arguments):
            raise ClusterError(f"`{name}` takes columns first. Pass `{option}=` by keyword.")


def changed_arguments(
    function: Callable[..., object], arguments: Mapping[str, Any]
) -> dict[str, Any]:
    """The keyword arguments of a call that differ from what it would have got without them."""
    parameters = signature(function).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.kind == p.KEYWORD_ONLY}
    defaults |= Options.defaults(arguments.get("algorithm"))
    # A frame of centres has no plain `!=`.
    return {
        name: arguments[name]
        for name, default in defaults.items()
        if name in arguments and repr(arguments[name]) != repr(default)
    }


def wanted_k(k: K, options: Options) -> int | Chooser:
    """The number of clusters that a call asks for, or the way to choose it."""
    return chooser(options.checked_k(k), options.k_min, options.k_max)


def with_clusters(
    frame: Frame, columns: Columns, k: int | Chooser, by: By, asked: Outputs, options: Options
) -> Frame:
    """The verb `kmeans`."""
    schema = frame.collect_schema()
    keys: list[str] = key_names(schema, by)
    # Text under the labels' name is an earlier result, but a number may be a feature.
    replaced: list[str] = [] if schema.get(asked.name, pl.Int32).is_numeric() else [asked.name]
    inputs: Inputs = options.inputs(frame.lazy(), columns, (*keys, *replaced))
    wanted = replace(asked, k=None if callable(k) else k, names=options.names)
    outputs: Outputs = wanted.beside(schema, protected=[*inputs.names, *keys])

    def compute(values: pl.DataFrame) -> list[pl.Series]:
        values, groups = Groups.split(values, len(keys)) if keys else (values, None)
        return _labels(MemoryTable(values, inputs), groups, options, k, outputs)

    labelled = attach(frame, [*inputs.columns, *keys], compute, outputs.schema)
    return without_nulls(labelled, outputs.name) if options.missing == "drop" else labelled


def model_of(
    frame: pl.DataFrame | pl.LazyFrame,
    columns: Columns,
    k: int | Chooser,
    by: By,
    streaming: bool,
    options: Options,
) -> KMeansModel | GroupedModel:
    """The verb `fit`."""
    if not (keys := key_names(frame.collect_schema(), by)):
        return fit(options.table(frame, columns, streaming), options, k).model
    if streaming:
        check_capabilities(["by", OUT_OF_MEMORY])
    if nested := [key for key in keys if frame.collect_schema()[key].is_nested()]:
        raise ClusterError(
            f"`by` names {nested[0]!r}, whose values cannot be a model's keys. Unnest it."
        )
    inputs = options.inputs(frame.lazy(), columns, tuple(keys))
    check_row_by_row(frame.lazy(), inputs.selection)
    values, groups = Groups.split(read(frame, [*inputs.columns, *keys]), len(keys))
    with progress.shown(options.progress):
        return model_groups(MemoryTable(values, inputs), keys, groups, options, k)


def clusters_of(columns: pl.Expr, k: int | Chooser, options: Options) -> pl.Expr:
    """The expression `kmeans`."""
    weights = [] if options.weights is None else [literal(options.weights).alias("weights")]

    def labels(rows: pl.Series, groups: Groups | None) -> pl.Series:
        features, *weight = rows.struct.unnest()
        frame = features.struct.unnest()
        names = [name for name in frame.columns if name != options.weights or frame.width == 1]
        frame = frame.with_columns(series.alias(options.weights or "") for series in weight)
        inputs = options.inputs(frame.lazy(), (names,))
        table = MemoryTable(read(frame, inputs.columns), inputs)
        return _labels(table, groups, options, k, Outputs())[0]

    rows = pl.struct(pl.struct(columns).alias("features"), *weights)
    numbers = over_groups(rows, labels, pl.List(pl.Int32)).alias("cluster")
    if names := options.names:
        return numbers.replace_strict(dict(enumerate(names)), return_dtype=pl.Enum(names))
    return numbers


def _labels(
    table: MemoryTable,
    groups: Groups | None,
    options: Options,
    k: int | Chooser,
    outputs: Outputs,
) -> list[pl.Series]:
    with progress.shown(options.progress):
        if groups is None:
            return fit(table, options, k, keep_labels=True).columns(outputs)
        return label_groups(table, groups, options, k, outputs)


@verb
def fit_distributed(
    source: Location,
    *columns: IntoColumns,
    k: K = None,
    client: Any,
    **options: Unpack[FitOptions],
) -> KMeansModel:
    """Fit on a Dask cluster. Workers keep their rows; only a sample, centres and totals travel.

    Parameters
    ----------
    source
        A Parquet file, folder or glob that every worker can read, or a list of LazyFrames.
    *columns, k, **options
        As for `Cluster.fit`.
    client
        A `distributed.Client` whose workers have this package.
    """
    if find_spec("distributed") is None:
        raise ClusterError(
            "`fit_distributed` needs Dask. Install this package's `distributed` extra."
        )
    if not hasattr(client, "nthreads"):
        raise ClusterError(f"`client` is {client!r}. Pass a `distributed.Client`.")
    checked = Options.of(options).checked_for(OUT_OF_MEMORY)
    wanted = wanted_k(k, checked)
    partitions = partitions_of(source, max(sum(client.nthreads().values()), 1))
    inputs = checked.inputs(partitions[0], columns)
    check_row_by_row(partitions[0], inputs.selection)
    return fit(DaskTable(partitions, inputs, client), checked, wanted).model
