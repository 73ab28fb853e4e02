"""What the options ask for each encoded column, before any row is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._features.encode import Encoding
from polars_kmeans._features.feature import Feature
from polars_kmeans._features.select import places
from polars_kmeans._prepare.metrics import DIRECTIONAL, Metric
from polars_kmeans.errors import ClusterError

Scaling = Literal["zscore", "minmax", "robust", "log", "auto"]
Scale = Scaling | Literal["none"] | Mapping[str, Scaling | Literal["none"]] | None
MissingValues = Sequence[Any] | Mapping[str, Sequence[Any]] | None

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
        asked = ["none" if f.is_indicator else self.asked_for(f) for f in self.encoding.features]
        kept = [m if m != "auto" or self.metric not in DIRECTIONAL else "none" for m in asked]
        return self.by_column(kept).astype("U7")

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

    @cached_property
    def may_have_outliers(self) -> Array:
        """The columns in which to look for far values."""
        return np.asarray(self.amounts & (self.finds_outliers and self.metric not in DIRECTIONAL))

    @property
    def has_own_methods(self) -> bool:
        """Whether a mapping names the method of some columns."""
        return not isinstance(self.scale, str) and {*self.scale.values()} - {"auto"} != set()

    @property
    def exact(self) -> bool:
        """Whether some column needs its mean."""
        return not {"zscore", "log"}.isdisjoint(self.methods.tolist())

    @cached_property
    def factors(self) -> Array:
        """Each column's importance."""
        return self.by_column(
            [float(self.importance.get(f.name, 1)) for f in self.encoding.features]
        )

    def by_column(self, by_feature: list[str] | list[bool] | list[float]) -> Array:
        """A value for each feature, repeated for each of its columns."""
        return np.repeat(by_feature, [feature.width for feature in self.encoding.features])

    @cached_property
    def named_places(self) -> list[tuple[int, int]]:
        """The pairs of columns that are named as a latitude and a longitude."""
        wanted = (self.methods == "auto") | (self.metric == "haversine")
        candidates = np.flatnonzero(self.amounts & wanted & self.wraps).tolist()
        column = {self.encoding.owners[j].name: j for j in candidates}
        named = [(column[north], column[east]) for north, east in places(column)]
        return [(0, 1)] if self.metric == "haversine" and not named else named

    def across_date_line(self, low: Array, high: Array) -> Array:
        """By table and column: longitudes in which the two ends may be neighbours."""
        found = np.zeros(low.shape, bool)
        for _, j in self.named_places:
            found[:, j] = (high[:, j] > low[:, j] + 180) & (low[:, j] >= -180) & (high[:, j] <= 360)
        return found

    def places(self, extremes: Array) -> list[tuple[int, int]]:
        """The pairs of columns that are a latitude and a longitude."""
        found = [pair for pair in self.named_places if on_globe(extremes, *pair)]
        if self.metric == "haversine" and not found:
            raise off_globe(self.encoding, extremes, *self.named_places[0])
        return found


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
