"""The two verbs that add labels to a frame."""

from functools import partial

import polars as pl

from polars_kmeans._api.labelling import Labelling
from polars_kmeans._data import progress
from polars_kmeans._data.attach import Frame, attach, check_outputs, without_nulls
from polars_kmeans._data.groups import Groups
from polars_kmeans._evaluate.labelled import By, key_names
from polars_kmeans._model.labels import label_schema
from polars_kmeans._model.model import KMeansModel
from polars_kmeans._options import K, Options, check_model
from polars_kmeans._prepare.inputs import Inputs
from polars_kmeans._prepare.select import Columns


def with_clusters(
    frame: Frame, columns: Columns, k: K, by: By, name: str, distance: bool, options: Options
) -> Frame:
    """The verb `kmeans`."""
    checked_k = options.checked_k(k)
    keys: list[str] = key_names(frame.collect_schema(), by)
    inputs: Inputs = options.inputs(frame.lazy(), columns, tuple(keys))
    outputs = label_schema(name, distance)
    check_outputs(name, outputs, [*inputs.selection.schema, *keys, inputs.weights or "\0"])

    labelling = Labelling(inputs, checked_k, options, distance)

    def compute(values: pl.DataFrame) -> list[pl.Series]:
        with progress.shown(options.progress):
            if keys:
                return labelling.by_group(*Groups.split(values, len(keys)))
            return labelling.whole(values)

    labelled = attach(frame, [*inputs.columns, *keys], compute, outputs)
    return without_nulls(labelled, name) if options.missing == "drop" else labelled


def with_predictions(frame: Frame, model: KMeansModel, name: str, distance: bool) -> Frame:
    """The verb `predict`."""
    check_model(model)
    inputs, outputs = model.recipe.inputs(frame.lazy()), label_schema(name, distance)
    check_outputs(name, outputs, inputs.selection.schema)
    compute = partial(model._predict, distance=distance)
    return attach(frame, inputs.columns, compute, outputs, row_by_row=True)
