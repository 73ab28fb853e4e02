"""A fit on a Dask cluster."""

from importlib.util import find_spec
from typing import Any, Unpack

from polars_kmeans._data import progress
from polars_kmeans._data.dask import DaskTable
from polars_kmeans._data.partitions import Location, partitions_of
from polars_kmeans._evaluate.choose_k import fitted
from polars_kmeans._fit import Study
from polars_kmeans._model.model import KMeansModel
from polars_kmeans._options import FitOptions, K, Options
from polars_kmeans._prepare.select import IntoColumns, check_row_by_row
from polars_kmeans.errors import ClusterError


def fit_distributed(
    source: Location, *columns: IntoColumns, k: K = None, client: Any, **options: Unpack[FitOptions]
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
    checked = Options.of(options)
    checked_k = checked.checked_k(k)
    head, partitions = partitions_of(source, max(sum(client.nthreads().values()), 1))
    inputs = checked.inputs(head, columns)
    check_row_by_row(head, inputs.selection)
    with progress.shown(checked.progress):
        return fitted(Study.of(DaskTable(partitions, inputs, client), checked), checked_k)
