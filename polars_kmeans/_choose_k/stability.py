"""Whether the clusters survive other rows, and other choices."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np
import polars as pl

from polars_kmeans._choose_k.samples import Sample, in_batches, sample_of
from polars_kmeans._compare.confusion import adjusted_rand, contingency
from polars_kmeans._data import progress
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.sampling import by_label
from polars_kmeans._fit import fit
from polars_kmeans._methods import batch
from polars_kmeans._methods.assign import Centers, nearest
from polars_kmeans._methods.budget import light
from polars_kmeans._methods.solution import Settings
from polars_kmeans._model.model import KMeansModel
from polars_kmeans._model.predict import Outputs
from polars_kmeans._options import Options
from polars_kmeans._prepare.plan import Metric, Scale
from polars_kmeans._space import PreparedData, Space, prepare
from polars_kmeans._tables.memory import MemoryTable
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
    rows = sample_of(untrimmed(data, model), STABILITY_ROWS)
    affordable = _VALUES // (rows.values.size * model.k)
    n_resamples = n_resamples or min(max(affordable, _FEWEST_RESAMPLES), _RESAMPLES)
    found = jaccards(rows, model._centers.copy(), n_resamples, data.options.settings)
    table = model.clusters.select("cluster", jaccard=pl.Series(found, nan_to_null=True))
    return table.with_columns(sample_size=STABILITY_ROWS) if rows.sampled else table


def jaccards(sample: Sample, centers: Array, n_resamples: int, settings: Settings) -> Array:
    """Each cluster's mean Jaccard similarity to its best match. NaN if it was never drawn."""
    (labels,) = sample.labels([centers])
    rng = np.random.default_rng(settings.salt("resamples"))
    found = []
    for count in in_batches("Resamples", n_resamples, sample.values.size):
        weights = [_resample(sample, rng) for _ in range(count)]
        found += _compare(sample.values, np.array(weights), labels, len(centers), settings)
    drawn = np.sum(~np.isnan(found), axis=0)
    return np.where(drawn > 0, np.nansum(found, axis=0) / np.maximum(drawn, 1), np.nan)


def _resample(sample: Sample, rng: np.random.Generator) -> Array:
    """New weights. As in fpc's `clusterboot`, a row that is drawn twice counts once."""
    rows = np.arange(len(sample.weights))
    if not sample.weighted:
        rows = rows.repeat(sample.weights.astype(np.intp))  # each copy is drawn by itself
    drawn = np.zeros(len(rows))
    drawn[rng.integers(len(rows), size=len(rows))] = 1
    return drawn * sample.weights if sample.weighted else np.bincount(rows, drawn)


def _compare(
    values: Array, weights: Array, labels: Array, k: int, settings: Settings
) -> list[Array]:
    """Fit the resamples, a row of `weights` each, and match their clusters with the `labels`."""
    resample, rows = np.nonzero(weights)
    counts = np.bincount(resample)
    block = Block.of(values[rows], weights[resample, rows], counts)
    ks = np.minimum(counts, k)
    fits = batch.fit(block, ks, settings, budget=light(ks, settings))
    relabelled = nearest(block, Centers(fits.centers, ks))[block.weights > 0]
    cells = (resample * k + labels[rows]) * k + relabelled
    shared = np.bincount(cells, weights[resample, rows], len(counts) * k * k).reshape(-1, k, k)
    sizes = shared.sum(axis=2, keepdims=True)
    either = np.where(sizes > 0, sizes + shared.sum(axis=1, keepdims=True) - shared, np.nan)
    return [*(shared / either).max(axis=2)]


def untrimmed(data: PreparedData, model: KMeansModel) -> PreparedData:
    """Without the rows that a trimmed model leaves out, as a plain fit would chase them."""
    if not np.isfinite(model._fitted.assigner.limit[0]):
        return data
    table = cast(MemoryTable, data.table)
    _, flags = model._predict(table.inputs.features_of(table.frame), Outputs(flags=True))
    if flags.all():
        return data
    options = Options.of_space(
        {"model": model, "weights": data.options.weights, "seed": data.options.seed}
    )
    return prepare(MemoryTable(table.frame.filter(~flags), table.inputs), options)


def sensitivity_of(data: PreparedData, model: KMeansModel) -> pl.DataFrame:
    """The verb `sensitivity`."""
    table, options = cast(MemoryTable, data.table), data.options
    frame, inputs = table.frame, table.inputs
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
            both = pl.DataFrame({"base": base, "variant": labels}).drop_nulls().to_numpy().T
            rows.append((change, setting, k, adjusted_rand(contingency(*both))))
    schema = {"change": pl.String, "setting": pl.String, "k": pl.Int32, "adjusted_rand": pl.Float64}
    found = pl.DataFrame(rows, schema=schema, orient="row")
    return found.with_columns(sample_size=frame.height) if sampled else found


def _limits_for(share: float, options: Options) -> Options:
    """Size limits in proportion to a sample."""
    slack = 1 + _LIMIT_SLACK
    least = options.min_size * share / slack if options.min_size else None
    most = options.max_size * share * slack if options.max_size else None
    return replace(options, min_size=least, max_size=most)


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
