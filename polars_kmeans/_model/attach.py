"""The verb `predict`, for one model or for one in each group."""

from functools import partial
from threading import Lock
from typing import get_args

import polars as pl

from polars_kmeans._data.attach import Compute, Frame, attach, without_nulls
from polars_kmeans._data.columns import key_names
from polars_kmeans._features.select import Inputs, Missing
from polars_kmeans._model.grouped import GroupedModel
from polars_kmeans._model.labels import Distance, Outputs
from polars_kmeans._model.model import KMeansModel, check_model
from polars_kmeans._model.predict import predict
from polars_kmeans._model.watch import warn_once
from polars_kmeans.errors import check_choice, warn


def with_predictions(
    frame: Frame,
    model: KMeansModel | GroupedModel,
    name: str = "cluster",
    distance: Distance = False,
    flags: bool = False,
    missing: Missing | None = None,
) -> Frame:
    """The frame with its labels. A lazy one is labelled batch by batch."""
    if not isinstance(model, GroupedModel):
        check_model(model)
    check_choice("missing", missing, (None, *get_args(Missing)))
    runs = model._runs if isinstance(model, GroupedModel) else (model._fitted,)
    schema: pl.Schema = frame.collect_schema()
    inputs: Inputs = runs[0].recipe.inputs(frame.lazy())
    keys: list[str] = key_names(schema, getattr(model, "by", None))
    k = max(int(run.ks.max()) for run in runs)
    outputs: Outputs = Outputs(name, distance, flags, k, runs[0].names).beside(
        schema, [*inputs.selection.schema, *keys]
    )
    report = warn_once(in_stretches=isinstance(frame, pl.LazyFrame))
    compute: Compute = partial(predict, runs[0], outputs, missing=missing, report=report)
    if isinstance(model, GroupedModel):
        unknown = partial(_warn_of_unknown_group, Lock())
        compute = partial(
            model._predict, outputs=outputs, missing=missing, unknown=unknown, report=report
        )
    labelled = attach(frame, [*inputs.columns, *keys], compute, outputs.schema, row_by_row=True)
    return without_nulls(labelled, name) if missing == "drop" else labelled


def _warn_of_unknown_group(once: Lock, key: str) -> None:
    if once.acquire(blocking=False):
        warn(f"Some groups, such as {key}, have no model, so their rows get a null label.")
