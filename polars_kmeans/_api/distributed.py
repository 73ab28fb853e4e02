"""A fit on a Dask cluster."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any, Unpack

from polars_kmeans._api.verbs import verb, wanted_k
from polars_kmeans._capabilities import OUT_OF_MEMORY
from polars_kmeans._features.select import IntoColumns, check_row_by_row
from polars_kmeans._fit import fit
from polars_kmeans._model.model import KMeansModel
from polars_kmeans._options import FitOptions, K, Options
from polars_kmeans._sources.dask import DaskTable, Location, partitions_of
from polars_kmeans.errors import ClusterError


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
