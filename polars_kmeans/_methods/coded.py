"""What `wide.py` searches on: a sample of rows as int8 codes, and a clustering of it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import Rows, concatenate
from polars_kmeans._data.sampling import equal_runs
from polars_kmeans._methods import assign
from polars_kmeans._methods.coreset import Chances, drawn_rows


class _Drawn(NamedTuple):
    digits: Array
    sizes: Array
    weights: Array
    keys: Array  # uniform, and equal for equal rows


@dataclass(frozen=True)
class CodedSample:
    """Its first rows, however many, are a sample too."""

    codes: "kernels.int8.Codes"
    weights: Array
    origin: Array  # padded, and taken off the rows before they were rounded
    complete: bool  # it holds every distinct row, with its true weight

    def __len__(self) -> int:
        return len(self.weights)

    def decode(self, rows: Array) -> Array:
        digits = self.codes.digits[rows].astype(np.float32) - kernels.int8.ZERO
        decoded: Array = digits * self.codes.sizes[rows, kernels.int8.SCALE, None]
        return decoded

    @property
    def extent(self) -> float:
        """How far the farthest row lies from the origin."""
        return float(self.codes.sizes[:, kernels.int8.LENGTH].max())

    @property
    def rounding_error(self) -> float:
        """What rounding adds to any WCSS."""
        errors = self.codes.sizes[: len(self), kernels.int8.ERROR].astype(float)
        return float((self.weights * errors**2).sum())


def draw_codes(rows: Rows, salt: np.uint64, chances: Chances, origin: Array) -> CodedSample:
    """Draw each distinct row with its chance."""
    origin = assign.padded_rows(origin[None])[0]
    parts = rows.fold(partial(_draw, salt, chances, origin), _merge)
    codes, weights, _ = _distinct(parts)
    return CodedSample(codes, weights, origin, chances.certain)


def _draw(salt: np.uint64, chances: Chances, origin: Array, block: Block) -> list[_Drawn]:
    rows, weights, keys = drawn_rows(salt, chances, block)
    codes = assign.empty_codes(len(rows), len(origin))
    room = assign.zero_rows(block.lanes, len(origin), origin.dtype)
    kernels.int8.encode_rows(block.tiles, rows, origin, room, codes)
    return [_Drawn(codes.digits[: len(rows)], codes.sizes[: len(rows)], weights, keys)]


def _merge(lists: list[list[_Drawn]]) -> list[_Drawn]:
    """Merge copies once they are half of what is held, as all of them might not fit in memory."""
    parts = concatenate(lists)
    keys = np.sort(np.concatenate([part.keys for part in parts]))
    if 2 * np.count_nonzero(np.diff(keys) == 0) <= len(keys):
        return parts
    codes, weights, keys = _distinct(parts)
    return [_Drawn(codes.digits[: len(keys)], codes.sizes[: len(keys)], weights, keys)]


def _distinct(parts: list[_Drawn]) -> tuple["kernels.int8.Codes", Array, Array]:
    """The distinct rows in order, with their weights and keys. The digits are copied only once."""
    sizes = np.concatenate([part.sizes for part in parts])
    weights = np.concatenate([part.weights for part in parts])
    keys = np.concatenate([part.keys for part in parts])
    # Rows that differ only in digits which the hash ignores share a key, but hardly a length.
    order, firsts = equal_runs(keys, sizes[:, [kernels.int8.LENGTH]])
    places = np.empty_like(order)
    places[order] = np.arange(len(firsts)).repeat(np.diff(firsts, append=len(order)))
    codes = assign.empty_codes(len(firsts), parts[0].digits.shape[1])
    codes.sizes[: len(firsts)] = sizes[order[firsts]]
    ends = np.cumsum([len(part.keys) for part in parts])
    for part, own in zip(parts, np.split(places, ends[:-1]), strict=True):
        codes.digits[own] = part.digits
    return codes, np.bincount(places, weights), keys[order[firsts]]


_TASK_WORK = 2**26  # multiply-adds of bytes, about a fifth of a millisecond


class WeightedCenters(NamedTuple):
    """Clusters as their centres in the codes' space, and the weight with which each stays put."""

    points: Array
    masses: Array
    spherical: bool

    def take(self, chosen: Array | slice) -> "WeightedCenters":
        return WeightedCenters(self.points[chosen], self.masses[chosen], self.spherical)

    def merging(self, others: "WeightedCenters") -> Array:
        """Ward's cost: what merging each with its counterpart adds to the WCSS."""
        offsets, both = self.points - others.points, self.masses + others.masses
        spread = self.masses * others.masses * np.einsum("cj,cj->c", offsets, offsets)
        if self.spherical:
            both = (both + np.sqrt(np.maximum(both**2 - spread, 0))) / 2
        costs: Array = spread / np.where(both > 0, both, 1)
        return costs


@dataclass(frozen=True)
class CodedClustering:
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
        labels = np.full(len(sample), kernels.lloyd_steps.UNASSIGNED, np.int32)
        means, distances = assign.padded_rows(centers.astype(np.float32)), np.zeros(len(sample))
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

    def weighted_centers(self) -> WeightedCenters:
        if not self.spherical:
            return WeightedCenters(self.means, self.masses, False)
        points = assign.padded_rows((self.centers() - self.sample.origin).astype(np.float32))
        return WeightedCenters(
            points, self.masses * _lengths(self.means + self.sample.origin), True
        )

    def candidates(self, n_rows: int, count: int) -> Array:
        """For each of the first rows, so many clusters that it could cheaply join."""
        points, masses, _ = self.weighted_centers()
        discounts = discounts_for(masses, float(self.sample.weights.mean()))
        return shortlist(self.sample.codes, n_rows, points, discounts, count)

    def sweep(self, candidates: Array, rows: Array | None = None) -> float:
        """Make Hartigan's moves for these rows, or for the first ones, and return their gain."""
        rows = np.arange(len(candidates)) if rows is None else rows
        room = assign.zero_rows(2, self.means.shape[1], np.float32)
        room[1] = -self.sample.origin
        radii = _lengths(self.means - room[1]).astype(float) if self.spherical else np.empty(0)
        state = kernels.int8.Partition(self.means, self.masses, radii, self.labels, self.distances)
        sample = self.sample
        return kernels.int8.sweep(sample.codes, sample.weights, rows, candidates, state, room)

    def doubled(self) -> Self:
        """A copy in which cluster `c + k` is an empty twin of cluster `c`."""
        return replace(
            self,
            means=assign.padded_rows(np.vstack([self.means, self.means])),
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
    codes: "kernels.int8.Codes", n_rows: int, points: Array, discounts: Array, count: int
) -> Array:
    """For each of the first rows, the points with the least discounted squared distances."""
    book = assign.codebook(points, np.zeros_like(points[0]))
    by_lane = np.ones_like(book.squares)
    by_lane.flat[: len(points)] = discounts
    numbers = np.arange(by_lane.size, dtype=np.int32).reshape(by_lane.shape)
    tag = np.int32(2 ** by_lane.size.bit_length() - 1)
    ranking = kernels.int8.Ranking(book, by_lane, numbers, tag)
    listed = np.empty((n_rows, min(count, len(points))), np.int32)
    size = max(_TASK_WORK // points.size, 256) & -kernels.vector.LANES

    def task(first: int) -> None:
        room = assign.room_for_products(len(points))
        kernels.int8.shortlist(codes, first, ranking, room, listed[first : first + size])

    pool.run(task, range(0, n_rows, size))
    return listed
