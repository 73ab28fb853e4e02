"""k-means as a native part of Polars.

Importing this package gives DataFrame, LazyFrame and Expr a `.cluster` namespace.
"""

import polars as pl

from polars_kmeans._api.calls import fit_distributed
from polars_kmeans._api.expr import ClusterExpr
from polars_kmeans._api.frame import Cluster
from polars_kmeans._choose_k.choice import KChoice
from polars_kmeans._compare.confusion import Confusion
from polars_kmeans._compare.transitions import Transitions
from polars_kmeans._drift import Drift
from polars_kmeans._model.model import GroupedModel, KMeansModel
from polars_kmeans._report import Report
from polars_kmeans._rules.rules import Rules
from polars_kmeans._scores.distances import distance
from polars_kmeans.errors import ClusterError, ClusterWarning

__version__ = "0.3.0"

__all__ = [
    "Cluster",
    "ClusterError",
    "ClusterExpr",
    "ClusterWarning",
    "Confusion",
    "Drift",
    "GroupedModel",
    "KChoice",
    "KMeansModel",
    "Report",
    "Rules",
    "Transitions",
    "distance",
    "fit_distributed",
]

# `pl.api` caches a namespace on its frame, a cycle that keeps a large frame alive after `del`.
for _owner, _verbs in ((pl.DataFrame, Cluster), (pl.LazyFrame, Cluster), (pl.Expr, ClusterExpr)):
    setattr(_owner, "cluster", property(_verbs))  # noqa: B010
