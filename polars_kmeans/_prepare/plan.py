"""The metrics, and what the options ask for each encoded column before any row is read.

Each metric is Euclidean distance in a space that the recipe leads to.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._features.encode import Encoding
from polars_kmeans._features.feature import Feature
from polars_kmeans._features.select import places
from polars_kmeans.errors import ClusterError

Metric = Literal["euclidean", "cosine", "correlation", "haversine", "mahalanobis"]
Scaling = Literal["zscore", "minmax", "robust", "log", "auto"]
Scale = Scaling | Literal["none"] | Mapping[str, Scaling | Literal["none"]] | None
MissingValues = Sequence[Any] | Mapping[str, Sequence[Any]] | None

DIRECTIONAL = "cosine", "correlation"  # only a row's direction counts
SPHERICAL = *DIRECTIONAL, "haversine"  # rows have length 1 in the fitted space
EARTH_RADIUS = 6371.0088  # kilometres, the mean

_FEWEST_FEATURES = {"cosine": 2, "correlation": 3}
_MOST_CORRELATED = 2000  # columns under mahalanobis, whose work grows with their cube
_DAY = 86_400.0  # seconds


@dataclass(frozen=True)
class Plan:
    encoding: Encoding
    scale: str | Mapping[str, str]
    metric: Metric = "euclidean"
    finds_outliers: bool = False
    importance: Mapping[str, float] = field(default_factory=dict)
    cyclic: Mapping[str, float] = field(default_factory=dict)
    missing_values: MissingValues = None
    wraps: bool = True  # whether a column may become several

    def asked_for(self, feature: Feature) -> str:
        """The scaling that the option names for a feature."""
        return self.scale if isinstance(self.scale, str) else self.scale.get(feature.name, "auto")

    @cached_property
    def methods(self) -> Array:
        """How each column is scaled. Scaling would change the directions that a metric compares."""
        methods = self.by_column([*map(self.asked_for, self.encoding.features)]).astype(object)
        methods[self.indicators] = "none"
        if self.metric in DIRECTIONAL:
            methods[methods == "auto"] = "none"
        return methods

    @cached_property
    def periods(self) -> dict[int, float]:
        """The columns that wrap."""
        found = {}
        for feature, own in zip(self.encoding.features, self.encoding.slices, strict=True):
            if feature.name in self.cyclic:
                found[own.start] = self.cyclic[feature.name]
            elif feature.kind == "time" and self.methods[own.start] == "auto" and self.wraps:
                found[own.start] = _DAY
        return found

    @cached_property
    def indicators(self) -> Array:
        """The columns of Booleans and categories."""
        return self.by_column([feature.is_indicator for feature in self.encoding.features])

    @cached_property
    def scalars(self) -> Array:
        """The numbers of the columns that are one number or time by themselves."""
        single = self.by_column([feature.size == 1 for feature in self.encoding.features])
        return np.flatnonzero(single & ~self.indicators)

    @cached_property
    def amounts(self) -> Array:
        """The scalars that do not wrap, in which a value can be far from the others."""
        amounts = np.zeros(self.encoding.width, bool)
        amounts[self.scalars] = True
        amounts[[*self.periods]] = False
        return amounts

    def codes_for(self, name: str) -> Sequence[Any] | None:
        """The codes for a missing value that the user listed for a column, or None to guess."""
        listed = self.missing_values
        return listed.get(name) if isinstance(listed, Mapping) else listed

    @cached_property
    def may_have_codes(self) -> Array:
        """The columns in which to look for numbers that stand for a missing value."""
        unlisted = [
            feature.size == 1 and self.codes_for(feature.name) is None
            for feature in self.encoding.features
        ]
        return np.asarray(self.by_column(unlisted) & (self.methods == "auto"))

    @property
    def has_own_methods(self) -> bool:
        """Whether a mapping names the method of some columns."""
        return isinstance(self.scale, Mapping) and any(m != "auto" for m in self.scale.values())

    @cached_property
    def factors(self) -> Array:
        """Each column's importance."""
        return self.by_column([self.importance.get(f.name, 1.0) for f in self.encoding.features])

    def by_column(self, by_feature: list[str] | list[bool] | list[float]) -> Array:
        """A value for each feature, repeated for each of its columns."""
        return np.repeat(by_feature, self.encoding.widths)

    @cached_property
    def named_places(self) -> list[tuple[int, int]]:
        """The pairs of columns that are named as a latitude and a longitude."""
        wanted = (self.methods == "auto") | (self.metric == "haversine")
        candidates = np.flatnonzero(self.amounts & wanted & self.wraps).tolist()
        column = {self.encoding.owners[j].name: j for j in candidates}
        named = [(column[north], column[east]) for north, east in places(column)]
        return [(0, 1)] if self.metric == "haversine" and not named else named

    def places(self, extremes: Array) -> list[tuple[int, int]]:
        """The pairs of columns that are a latitude and a longitude."""
        found = [pair for pair in self.named_places if on_globe(extremes, *pair)]
        if self.metric == "haversine" and not found:
            raise off_globe(self.encoding, extremes, *self.named_places[0])
        return found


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


def on_globe(extremes: Array, latitude: int, longitude: int) -> bool:
    """Whether columns with these least and greatest values can be degrees."""
    (south, west), (north, east) = extremes[:, [latitude, longitude]]
    return bool(south >= -90 and north <= 90 and west >= -180 and east <= 360)


def off_globe(encoding: Encoding, extremes: Array, *pair: int) -> ClusterError:
    """The error for a latitude or a longitude that is none."""
    ranges = [
        f"{encoding.owners[j].name!r} from {extremes[0, j]:g} to {extremes[1, j]:g}" for j in pair
    ]
    return ClusterError(
        f"The haversine metric needs a latitude within ±90 degrees and then a longitude, but got "
        f"{' and '.join(ranges)}. Swap the columns, or mend those values."
    )
