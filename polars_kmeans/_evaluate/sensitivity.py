"""Whether the clusters survive other rows, and other choices."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np
import polars as pl

from polars_kmeans._data import progress
from polars_kmeans._data.sampling import by_label
from polars_kmeans._evaluate.stability import jaccards
from polars_kmeans._evaluate.subset import subset
from polars_kmeans._fit import fit
from polars_kmeans._model.model import KMeansModel
from polars_kmeans._model.predict import Outputs
from polars_kmeans._options import Options
from polars_kmeans._prepare.metrics import Metric
from polars_kmeans._prepare.plan import Scale
from polars_kmeans._prepared import PreparedData, Space, prepare
from polars_kmeans._scores import agreement
from polars_kmeans._sources.memory import MemoryTable
from polars_kmeans.errors import ClusterError

_RESAMPLES = 100  # as in fpc's `clusterboot`
_FEWEST_RESAMPLES = 20  # which give a mean overlap to within about 0.05
_VALUES = 2**26  # times k, in all resamples: about a second
STABILITY_ROWS = 5_000  # refitted for every resample, in about a second in all
SENSITIVITY_ROWS = 30_000  # refitted only a few times
_LIMIT_SLACK = 0.02  # a sample has only about its share of the weight
_SCALES = "auto", "none", "zscore", "minmax", "robust"
_METRICS: list[Metric] = ["euclidean", "cosine", "correlation"]


def stability_of(data: PreparedData, model: KMeansModel, n_resamples: int | None) -> pl.DataFrame:
    """The verb `stability`. Without a number of resamples, it takes as many as are quick."""
    rows = subset(untrimmed(data, model), STABILITY_ROWS)
    affordable = _VALUES // (rows.values.size * model.k)
    n_resamples = n_resamples or min(max(affordable, _FEWEST_RESAMPLES), _RESAMPLES)
    found = jaccards(rows, model._centers.copy(), n_resamples, data.options.settings)
    table = model.clusters.select("cluster", jaccard=pl.Series(found, nan_to_null=True))
    return table.with_columns(sample_size=STABILITY_ROWS) if rows.sampled else table


def untrimmed(data: PreparedData, model: KMeansModel) -> PreparedData:
    """Without the rows that a trimmed model leaves out, as a plain fit would chase them."""
    if not np.isfinite(model._fitted.limit[0]):
        return data
    table = cast(MemoryTable, data.table)
    _, flags = model._predict(table.inputs.features_of(table.frame), Outputs(flags=True))
    if flags.all():
        return data
    options = Options.of_space(
        {"model": model, "weights": data.options.weights, "seed": data.options.seed}
    )
    inputs = table.inputs.settled(table.inputs.features)
    return prepare(MemoryTable(table.inputs.checked(table.frame).filter(~flags), inputs), options)


def sensitivity_of(data: PreparedData, model: KMeansModel) -> pl.DataFrame:
    """The verb `sensitivity`."""
    table, options = cast(MemoryTable, data.table), data.options
    frame, inputs = table.inputs.checked(table.frame), table.inputs.settled(table.inputs.features)
    base = model._predict(inputs.features_of(frame))[0]
    if sampled := base.count() > SENSITIVITY_ROWS:
        space = Space(data.blocks())
        chosen, _ = by_label(
            space.positions(), base.gather(space.rows).to_numpy(), SENSITIVITY_ROWS
        )
        options = _limits_for(len(chosen) / base.count(), options)
        frame, base = frame[space.rows[chosen]], base[space.rows[chosen]]
    variants, rows = _variants(model, options), []
    for done, (change, setting, k, changed) in enumerate(variants):
        progress.advance("Variants", done, len(variants))
        with suppress(ClusterError):  # too few features or distinct rows for this variant
            (labels,) = fit(MemoryTable(frame, inputs), changed, k, True).columns(Outputs())
            rows.append((change, setting, k, _adjusted_rand(base, labels)))
    schema = {"change": pl.String, "setting": pl.String, "k": pl.Int32, "adjusted_rand": pl.Float64}
    found = pl.DataFrame(rows, schema=schema, orient="row")
    return found.with_columns(sample_size=frame.height) if sampled else found


def _limits_for(share: float, options: Options) -> Options:
    """Size limits in proportion to a sample."""
    least, most, slack = options.min_size, options.max_size, 1 + _LIMIT_SLACK
    return replace(
        options, min_size=least and least * share / slack, max_size=most and most * share * slack
    )


def _variants(model: KMeansModel, options: Options) -> list[tuple[str, str, int, Options]]:
    scale = cast(Scale, model.scale)
    base = replace(options, scale=scale, init=options.settings.init, missing=model._recipe.missing)
    scales: list[Any] = [other for other in _SCALES if other != scale]
    metrics = [other for other in _METRICS if other != model.metric]
    return [
        *(("scale", other, model.k, replace(base, scale=other)) for other in scales),
        *(("metric", other, model.k, replace(base, metric=other)) for other in metrics),
        *(("k", str(k), k, base) for k in (model.k - 1, model.k + 1) if k > 1),
    ]


def _adjusted_rand(a: pl.Series, b: pl.Series) -> float:
    both = a.is_not_null() & b.is_not_null()
    return agreement.adjusted_rand(
        agreement.contingency(a.filter(both).to_numpy(), b.filter(both).to_numpy())
    )
