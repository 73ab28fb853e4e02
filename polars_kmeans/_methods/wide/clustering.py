"""A clustering of a coded sample, and the moves of single rows that improve it."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array
from polars_kmeans._methods import coding
from polars_kmeans._methods.wide.coded_sample import CodedSample

_TASK_WORK = 2**26  # multiply-adds of bytes, about a fifth of a millisecond


class Lumps(NamedTuple):
    """Clusters as their centres in the codes' space, and the weight with which each stays put."""

    points: Array
    masses: Array
    spherical: bool

    def take(self, chosen: Array | slice) -> "Lumps":
        return Lumps(self.points[chosen], self.masses[chosen], self.spherical)

    def merging(self, others: "Lumps") -> Array:
        """Ward's cost: what merging each with its counterpart adds to the WCSS."""
        gaps, both = self.points - others.points, self.masses + others.masses
        spread = self.masses * others.masses * np.einsum("cj,cj->c", gaps, gaps)
        if self.spherical:
            both = (both + np.sqrt(np.maximum(both**2 - spread, 0))) / 2
        costs: Array = spread / np.where(both > 0, both, 1)
        return costs


@dataclass(frozen=True)
class Clustering:
    """Rows that no sweep has reached are unassigned. Sweeps change the arrays in place."""

    sample: CodedSample
    spherical: bool
    means: Array  # padded, and less the sample's origin
    masses: Array
    labels: Array
    distances: Array  # squared, from each row to its mean when a sweep last met it

    @classmethod
    def around(cls, centers: Array, sample: CodedSample, spherical: bool, n_rows: int) -> Self:
        """The first rows, each with the nearest of some centres in the codes' space."""
        labels = np.full(len(sample), kernels.lloyd.UNASSIGNED, np.int32)
        means, distances = coding.padded(centers.astype(np.float32)), np.zeros(len(sample))
        clustering = cls(sample, spherical, means, np.zeros(len(centers)), labels, distances)
        clustering.sweep(clustering.candidates(n_rows, 1))
        return clustering

    @property
    def wcss(self) -> float:
        """A little above the sum of squares around the means."""
        return float((self.sample.weights * self.distances).sum())

    def centers(self) -> Array:
        """In the rows' own space, padded."""
        centers: Array = self.means + self.sample.origin
        return centers / _lengths(centers)[:, None] if self.spherical else centers

    def lumps(self) -> Lumps:
        if not self.spherical:
            return Lumps(self.means, self.masses, False)
        points = coding.padded((self.centers() - self.sample.origin).astype(np.float32))
        return Lumps(points, self.masses * _lengths(self.means + self.sample.origin), True)

    def candidates(self, n_rows: int, count: int) -> Array:
        """For each of the first rows, so many clusters that it could cheaply join."""
        points, masses, _ = self.lumps()
        discounts = discounts_for(masses, float(self.sample.weights.mean()))
        return shortlist(self.sample.codes, n_rows, points, discounts, count)

    def sweep(self, candidates: Array) -> float:
        """Make Hartigan's moves, and return their gain."""
        room = coding.blank_rows(2, self.means.shape[1], np.float32)
        room[1] = -self.sample.origin
        radii = _lengths(self.means - room[1]).astype(float) if self.spherical else np.empty(0)
        state = kernels.moves.Partition(self.means, self.masses, radii, self.labels, self.distances)
        return kernels.moves.sweep(self.sample.codes, self.sample.weights, candidates, state, room)

    def doubled(self) -> Self:
        """A copy in which cluster `c + k` is an empty twin of cluster `c`."""
        return replace(
            self,
            means=coding.padded(np.vstack([self.means, self.means])),
            masses=np.concatenate([self.masses, np.zeros_like(self.masses)]),
            labels=self.labels.copy(),
            distances=self.distances.copy(),
        )


def _lengths(points: Array) -> Array:
    lengths: Array = np.sqrt(np.einsum("cj,cj->c", points, points))
    return np.where(lengths > 0, lengths, 1)


def discounts_for(masses: Array, weight: float) -> Array:
    """A light cluster moves to meet a newcomer, and so is cheaper to join than it is near."""
    return np.where(masses > 0, masses / (masses + weight), 1.0)


def shortlist(
    codes: "kernels.codes.Codes", n_rows: int, points: Array, discounts: Array, count: int
) -> Array:
    """For each of the first rows, the points with the least discounted squared distances."""
    book = coding.codebook(points, np.zeros_like(points[0]))
    by_lane = np.ones_like(book.squares)
    by_lane.flat[: len(points)] = discounts
    numbers = np.arange(by_lane.size, dtype=np.int32).reshape(by_lane.shape)
    tag = np.int32(2 ** by_lane.size.bit_length() - 1)
    ranking = kernels.candidates.Ranking(book, by_lane, numbers, tag)
    listed = np.empty((n_rows, min(count, len(points))), np.int32)
    size = max(_TASK_WORK // points.size, 256) & -kernels.vector.LANES

    def task(first: int) -> None:
        room = coding.room_for_products(len(points))
        kernels.candidates.shortlist(codes, first, ranking, room, listed[first : first + size])

    pool.run(task, range(0, n_rows, size))
    return listed
