"""Writing SQL. These modules need sqlglot, so they are imported only when SQL is asked for."""

from importlib.util import find_spec

from polars_kmeans.errors import ClusterError

if find_spec("sqlglot") is None:
    raise ClusterError(
        "Writing SQL needs the package sqlglot, which is not installed. "
        "Install it with `pip install 'polars-kmeans[sql]'`."
    )
