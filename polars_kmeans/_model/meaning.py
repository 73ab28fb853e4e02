"""Whether the clusters of a refit still mean what their numbers meant."""

import numpy as np

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._model.fitted import Fitted
from polars_kmeans.errors import warn

_NAMED = 5  # clusters in a warning
_CLEARLY = 0.8  # in squared distance. A centre midway between two old ones draws on both.


def warn_of_new_meanings(old: Fitted, new: Fitted) -> None:
    """Warn of centres that left their own territory, or further than their neighbour was."""
    if (k := old.centers.shape[1]) == 1 or new.centers.shape[1] != k:
        return
    before, after = old.centers[0], new.centers[0]
    moved = ((after - before).astype(float) ** 2).sum(axis=1)
    changed = np.flatnonzero(
        moved > np.minimum(_CLEARLY * _to_others(after, before), _to_others(before, before))
    )
    if len(changed):
        names = [repr(old.names[c]) if old.names else str(c) for c in changed[:_NAMED]]
        listed = ", ".join(names) + ", ..." * (len(changed) > _NAMED)
        subject = f"Clusters {listed} have" if len(changed) > 1 else f"Cluster {listed} has"
        warn(
            f"{subject} a new meaning after this refit. Compare the two models' `centers`, and "
            "review the names and whatever else depends on those clusters."
        )


def _to_others(points: Array, centers: Array) -> Array:
    """The squared distance from each point to the nearest centre but the one of its own number."""
    squared = Block.of(points, np.ones(len(points))).to_all(centers[None])
    np.fill_diagonal(squared, np.inf)
    return np.asarray(squared.min(axis=1))
