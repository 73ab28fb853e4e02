"""Writing SQL. These modules need sqlglot, so they are imported only when SQL is asked for."""

from polars_kmeans.errors import ClusterError

try:
    from sqlglot import exp
except ImportError as error:
    raise ClusterError(
        "Writing SQL needs the package sqlglot, which is not installed. "
        "Install it with `pip install 'polars-kmeans[sql]'`."
    ) from error

__all__ = ["exp"]
