"""Dask clusters on this machine."""

from contextlib import contextmanager


@contextmanager
def connected(n_workers=2, threads_per_worker=1, memory=None):
    """A client of a new cluster. `memory` holds settings of the workers' memory manager."""
    import dask
    from distributed import Client, LocalCluster

    with (
        dask.config.set({f"distributed.worker.memory.{k}": v for k, v in (memory or {}).items()}),
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=threads_per_worker,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            env={"POLARS_MAX_THREADS": "1"},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
