"""The limits that the user asks for, and the arithmetic of whether they can be met."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans.errors import ClusterError, plural

MOST_CLUSTERS = 5000  # the graph of clusters takes 12 bytes for each pair: 300 MB at this k
ROUNDING = 1e-12  # sums of weights are trusted to this share


class OverfullError(ClusterError):
    """Whole weighted rows could not be packed within `max_size`."""

    n_lacking = 1  # the clusters that would hold the excess


class Bounds(NamedTuple):
    """The least and most mass of a cluster."""

    least: float
    most: float

    def overshoot(self, sizes: Array) -> Array:
        """How far each size is outside the bounds."""
        beyond = np.maximum(self.least - sizes, sizes - self.most)
        return np.where(beyond > ROUNDING * sizes, beyond, 0.0)


@dataclass(frozen=True)
class SizeLimits:
    min_size: float | None = None
    max_size: float | None = None
    balanced: bool = False
    weighted: bool = False

    def nearest_k(self, k: int, weights: Array) -> int:
        """The number of clusters closest to k that the limits allow."""
        masses, unit = _in_units(weights)
        most = math.floor(masses.sum() / self._least(masses, unit) * (1 + ROUNDING))
        return max(min(k, most), self._fewest_clusters(masses, unit))

    def _fewest_clusters(self, masses: Array, unit: float | None) -> int:
        """The least k for which `max_size` leaves room for all rows."""
        return max(math.ceil(masses.sum() / self._most(masses, unit) * (1 - ROUNDING)), 1)

    def measure(self, weights: Array, k: int) -> tuple[Array, Bounds]:
        """What each row counts for, and the bounds on a cluster's total. Weights are positive."""
        if k > (n_rows := len(weights)):
            raise ClusterError(
                f"`k` is {k}, but the data has only {plural(n_rows, 'usable row')}. "
                f"Use a k of at most {n_rows}."
            )
        check_cluster_count(k)
        masses, unit = _in_units(np.sort(weights))  # whose sums have the same bits in any row order
        least, most = self._least(masses, unit), self._most(masses, unit)
        if k < (fewest := self._fewest_clusters(masses, unit)):
            raise self._too_full(k, masses.sum(), unit, most, fewest)
        if least > (share := _fair_share(masses, k)) * (1 + ROUNDING):
            raise self._too_empty(k, weights, unit, least)
        # A giant row must not fill several clusters, but a maximum needs its true weight.
        cap = share if self.balanced or self.max_size is None else np.inf
        mean = np.minimum(masses, cap).sum() / k
        if self.balanced:
            least, most = (math.floor(mean), math.ceil(mean)) if unit else (mean, mean)
        bounds = Bounds(float(min(least, mean)), float(max(most, mean)))
        return np.minimum(_in_units(weights)[0], cap), bounds

    def check_met(self, sizes: Array) -> None:
        """Refuse clusters that miss a limit, as they may if rows are heavy and room is short."""
        k, smallest, largest = len(sizes), sizes.min(), sizes.max()
        if self.max_size and largest > self.max_size * (1 + ROUNDING):
            error = OverfullError(
                f"`max_size` is {_number(self.max_size)}, but a row cannot be divided, and the "
                f"largest of the {k} clusters that were found weighs {_number(largest)}. Leave `k` "
                "out or raise it, or raise `max_size`."
            )
            error.n_lacking = math.ceil(np.maximum(sizes / self.max_size - 1, 0).sum())
            raise error
        if self.min_size and smallest < self.min_size * (1 - ROUNDING):
            raise ClusterError(
                f"`min_size` is {_number(self.min_size)}, but a row cannot be divided, and the "
                f"smallest of the {k} clusters that were found weighs {_number(smallest)}. Lower "
                "`k` or `min_size`."
            )

    def _least(self, masses: Array, unit: float | None) -> float:
        """No cluster may be empty."""
        least = self.min_size or 0.0
        least = math.ceil(least / unit * (1 - ROUNDING)) if unit else least
        return max(least, float(masses.min()))

    def _most(self, masses: Array, unit: float | None) -> float:
        if self.max_size is None:
            return float(masses.sum())
        heaviest = unit or masses.max()
        if heaviest > self.max_size * (1 + ROUNDING):
            raise ClusterError(
                f"`max_size` is {_number(self.max_size)}, but one row alone weighs "
                f"{_number(heaviest)}. Raise `max_size` to that, or divide the row into several."
            )
        most = min(self.max_size / (unit or 1), float(masses.sum()))
        return math.floor(most * (1 + ROUNDING)) if unit else most

    def _amount(self, amount: float) -> str:
        return f"a weight of {_number(amount)}" if self.weighted else f"{_number(amount)} rows"

    def _too_full(
        self, k: int, total: float, unit: float | None, most: float, fewest: int
    ) -> ClusterError:
        scale, needed = unit or 1, math.ceil(total / k) if unit else total / k
        return ClusterError(
            f"`max_size` cannot be met: the clusters hold at most {k} × {_number(most * scale)} = "
            f"{_number(k * most * scale)}, and the data has {self._amount(total * scale)}. Use a k "
            f"of at least {fewest}, or a `max_size` of at least {_number(needed * scale)}."
        )

    def _too_empty(self, k: int, weights: Array, unit: float | None, least: float) -> ClusterError:
        least *= unit or 1
        total, share = weights.sum(), _fair_share(weights, k)
        aside = (
            f", of which only {_number(k * share)} can be shared out, as a row cannot be divided"
            if total >= k * least
            else ""
        )
        possible = len(weights) // k * unit if unit else share
        return ClusterError(
            f"`min_size` cannot be met: the clusters need at least {k} × {_number(least)} = "
            f"{_number(k * least)}, and the data has {self._amount(total)}{aside}. Use a smaller "
            f"k, or a `min_size` of at most {_number(possible)}."
        )


def check_cluster_count(k: int) -> None:
    """Refuse more clusters than the graph among them has room for."""
    if k > MOST_CLUSTERS:
        raise ClusterError(
            f"Size limits work with up to {MOST_CLUSTERS:,} clusters, and this fit has {k:,}. "
            "Divide the rows into regions first, and pass those as `by`."
        )


def _in_units(weights: Array) -> tuple[Array, float | None]:
    """Rows of one weight are counted, which is exact. That weight is then the unit."""
    if weights.min() == weights.max():
        return np.ones(len(weights)), float(weights[0])
    return weights, None


def _fair_share(masses: Array, k: int) -> float:
    """The mean size of a cluster, once each row that is heavier still has one to itself."""
    share = masses.sum() / k
    while (giants := masses > share * (1 + ROUNDING)).any():
        masses, k = masses[~giants], k - giants.sum()
        share = masses.sum() / k
    return float(share)


def _number(value: float) -> str:
    return f"{value:,.12g}"
