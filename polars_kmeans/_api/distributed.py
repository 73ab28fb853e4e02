"""A fit on a Dask cluster."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any, Literal

from polars_kmeans._api.verbs import verb
from polars_kmeans._capabilities import OUT_OF_MEMORY
from polars_kmeans._choose_k.choice import chooser
from polars_kmeans._features.select import IntoColumns, Missing, check_row_by_row
from polars_kmeans._fit import fit
from polars_kmeans._methods.solution import Effort
from polars_kmeans._methods.solver import Algorithm
from polars_kmeans._model.model import KMeansModel
from polars_kmeans._options import AUTO, ByColumn, K, Options, Outliers, Start
from polars_kmeans._prepare.metrics import Metric
from polars_kmeans._prepare.plan import Scale
from polars_kmeans._sources.dask import DaskTable, Location, partitions_of
from polars_kmeans.errors import ClusterError


@verb
def fit_distributed(
    source: Location,
    *columns: IntoColumns,
    k: K = None,
    k_min: int = 1,
    k_max: int = 10,
    client: Any,
    scale: Scale = "auto",
    metric: Metric = "euclidean",
    weights: str | None = None,
    missing: Missing = "partial",
    outliers: Outliers = AUTO,
    importance: ByColumn = None,
    cyclic: ByColumn = None,
    min_size: float | None = None,
    max_size: float | None = None,
    balanced: bool = False,
    algorithm: Algorithm = "auto",
    effort: Effort = "normal",
    init: Start = "k-means++",
    n_init: int | Literal["auto"] = "auto",
    max_iter: int = 300,
    tol: float | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> KMeansModel:
    """Fit on a Dask cluster. Workers keep their rows; only a sample, centres and totals travel.

    Parameters
    ----------
    source
        A Parquet file, folder or glob that every worker can read, or a list of LazyFrames.
    *columns, k, scale, ...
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
    options = Options.of(locals()).checked_for(OUT_OF_MEMORY)
    wanted = chooser(options.checked_k(k), k_min, k_max)
    partitions = partitions_of(source, max(sum(client.nthreads().values()), 1))
    inputs = options.inputs(partitions[0], columns)
    check_row_by_row(partitions[0], inputs.selection)
    return fit(DaskTable(partitions, inputs, client), options, wanted).model
