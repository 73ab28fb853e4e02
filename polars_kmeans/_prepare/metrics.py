"""The metrics. Each is Euclidean distance in a space that the recipe leads to."""

from typing import Literal

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans.errors import ClusterError

Metric = Literal["euclidean", "cosine", "correlation", "haversine", "mahalanobis"]

DIRECTIONAL = "cosine", "correlation"  # only a row's direction counts
SPHERICAL = *DIRECTIONAL, "haversine"  # rows have length 1 in the fitted space
EARTH_RADIUS = 6371.0088  # kilometres, the mean

_FEWEST_FEATURES = {"cosine": 2, "correlation": 3}
_MOST_CORRELATED = 2000  # columns under mahalanobis, whose work grows with their cube


def distance_under(metric: Metric, squared: Array) -> Array:
    """From squared distances in that space: one minus the similarity, kilometres, or their root."""
    if metric in DIRECTIONAL:
        return squared / 2
    if metric == "haversine":
        return np.asarray(2 * EARTH_RADIUS * np.arcsin(np.minimum(np.sqrt(squared) / 2, 1)))
    return np.sqrt(squared)


def check_metric(metric: Metric, width: int) -> None:
    """Refuse a metric that means nothing in so many columns."""
    if width < (fewest := _FEWEST_FEATURES.get(metric, 1)):
        raise ClusterError(
            f"`metric` is {metric!r}, which needs at least {fewest} features: with {width}, only "
            "two directions exist. Add columns, or use 'euclidean'."
        )
    if metric == "haversine" and width != 2:
        raise ClusterError(
            f"`metric` is 'haversine', which takes two features, but there are {width}. "
            "Name the latitude, and then the longitude."
        )
    if metric == "mahalanobis" and width > _MOST_CORRELATED:
        raise ClusterError(
            f"`metric` is 'mahalanobis', which is limited to {_MOST_CORRELATED:,} features, but "
            f"there are {width:,}. Use 'euclidean' or 'cosine'."
        )
