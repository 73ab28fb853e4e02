"""The combinations of options that cannot work, each with its remedy."""

from collections.abc import Collection

from polars_kmeans.errors import ClusterError

OUT_OF_MEMORY, EXPRESSION, NO_FIT = "a streaming or Dask fit", "an expression", "this verb"
PLAIN_REFITS = "`choose_k` or `stability`"
SIZE_LIMITS = "min_size", "max_size", "balanced"

_NOT_WITH_LIMITS = {
    OUT_OF_MEMORY: "as limits need all rows in memory. Fit a sample, with limits in proportion.",
    "algorithm='hartigan'": "which moves one row at a time. Use 'auto' or 'lloyd'.",
    PLAIN_REFITS: "which look for natural groups, whatever their sizes. Leave it out.",
}
_ON_THE_GLOBE = "which measures kilometres as they are. Leave it out."
_CONFLICTS = {
    (
        "algorithm='hartigan'",
        OUT_OF_MEMORY,
    ): "as it needs all rows in memory. Use 'auto' or 'lloyd'.",
    ("by", OUT_OF_MEMORY): "as groups are fitted in memory. Fit some groups at a time.",
    ("missing='drop'", EXPRESSION): "which cannot drop rows. Filter on the null labels instead.",
    ("metric='mahalanobis'", NO_FIT): "as that metric is learned with the clusters. Fit a model, "
    "and pass it to `silhouette` or `predict`.",
    ("importance", "metric='haversine'"): _ON_THE_GLOBE,
    ("cyclic", "metric='haversine'"): _ON_THE_GLOBE,
    ("importance", "metric='mahalanobis'"): "which learns each column's importance. Leave it out.",
    **{(name, other): why for name in SIZE_LIMITS for other, why in _NOT_WITH_LIMITS.items()},
}


def check_capabilities(traits: Collection[str]) -> None:
    """Refuse a call that has both traits of a conflict."""
    for (option, other), remedy in _CONFLICTS.items():
        if option in traits and other in traits:
            raise ClusterError(f"`{option}` does not work with {other}, {remedy}")
