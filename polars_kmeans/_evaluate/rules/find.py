"""Rules for a labelled frame: read it, learn a tree, and count how the rules do on all rows."""

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._evaluate.rules.conditions import merged
from polars_kmeans._evaluate.rules.inputs import Rows, read_rows
from polars_kmeans._evaluate.rules.learn import Leaf, learn
from polars_kmeans._evaluate.rules.result import Rules, leaf_of
from polars_kmeans._features.select import Columns
from polars_kmeans._model.model import KMeansModel
from polars_kmeans.errors import ClusterError, check_count, warn

LEAVES_PER_CLUSTER = 2  # few enough to read, and most of what a larger tree would gain
MOST_LEAVES = 1_000


def find_rules(
    frame: pl.LazyFrame,
    columns: Columns = (),
    label: str = "cluster",
    model: KMeansModel | None = None,
    max_leaves: int | None = None,
    weights: str | None = None,
) -> Rules:
    """The verb `rules`."""
    if max_leaves is not None:
        check_count("max_leaves", max_leaves)
    rows = read_rows(frame, columns, label, model, weights)
    leaves = learn(rows, _n_leaves(max_leaves, len(rows.clusters.levels)))
    _warn_of_omissions(rows.clusters.levels, leaves)
    paths, labels = [leaf.path for leaf in leaves], np.array([leaf.label for leaf in leaves])
    reached, kept = _counted(rows, leaves)
    table = {
        "cluster": rows.clusters.decode(labels),
        "rule": [" and ".join(map(str, merged(path))) or "always" for path in paths],
        "rows": reached.astype(rows.weights.dtype),
        "purity": kept / reached,
    }
    return Rules(float(kept.sum() / reached.sum()), paths, pl.DataFrame(table), label)


def _n_leaves(max_leaves: int | None, k: int) -> int:
    if max_leaves is None:
        return min(LEAVES_PER_CLUSTER * k, MOST_LEAVES)
    if not k <= max_leaves <= MOST_LEAVES:
        raise ClusterError(
            f"`max_leaves` is {max_leaves:,}, and each of the {k:,} clusters needs a rule. "
            f"Use a number from {k:,} to {MOST_LEAVES:,}."
        )
    return int(max_leaves)


def _warn_of_omissions(clusters: pl.Series, leaves: list[Leaf]) -> None:
    if omitted := sorted({*range(len(clusters))} - {leaf.label for leaf in leaves}):
        warn(
            f"There is no rule for {clusters[omitted].to_list()}: in these columns, the rows of "
            "other clusters have the same values. Name the columns that were clustered on."
        )


def _counted(rows: Rows, leaves: list[Leaf]) -> tuple[Array, Array]:
    """The weight that reaches each leaf, and the part of it that has the leaf's label."""
    paths, labels = zip(*leaves, strict=True)
    leaf = leaf_of(paths, lambda subject: pl.nth(rows.subjects.index(subject)))
    at = rows.values.lazy().select(leaf).collect().to_series().to_numpy()
    agrees = np.array(labels)[at] == rows.clusters.codes
    # Fractions are added from the smallest, so that the order of the rows cannot show.
    order = rows.weights.argsort() if rows.weights.dtype == float else slice(None)
    at, weights = at[order], rows.weights[order]
    return np.bincount(at, weights), np.bincount(at, weights * agrees[order])
