"""Weighted samples that stand for the table in a search, and depend on the rows' values alone.

The coreset is drawn by hash: a row is in it when the hash of its values falls below its chance, so
all its copies are drawn together. A first pass makes a sketch, which gives two things that raise
the chance: roughly how much weight each row has with its copies, and a rough clustering, from
which small far groups stand out. Smaller samples of the coreset are systematic.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import MOST_VALUES, Array, Block
from polars_kmeans._data.passes import Rows, concatenate, in_blocks
from polars_kmeans._data.sampling import (
    ROUNDING,
    Points,
    directions,
    distinct,
    joined,
    points_of,
    systematic,
)
from polars_kmeans._methods import batch
from polars_kmeans._methods.assign import NOTHING, Centers, int8_pays, nearest, nearest_distances
from polars_kmeans._methods.solution import Settings

_SKETCH_SIZE = 2**15
_SKETCH_STRIDE = 8  # so few of its places give its medians well enough
_ROUGH_ROWS = 1024  # from which a rough clustering is made
_STRATA = 32  # rough clusters at least, through which a systematic sample steps
_NO_KEY = np.iinfo(np.uint64).max


@dataclass(frozen=True)
class Coreset:
    """Distinct weighted rows, in an order that their values fix."""

    points: Points
    complete: bool  # it holds every distinct row, with its true weight
    n_distinct: float  # in the table, within a few percent

    def __len__(self) -> int:
        return len(self.points.weights)

    @property
    def width(self) -> int:
        return int(self.points.values.shape[1])

    def block(self) -> Block:
        return Block.of(self.points.values, self.points.weights)

    @cached_property
    def rows(self) -> Rows:
        return in_blocks(self.points.values, self.points.weights)


def draw(rows: Rows, n_rows: int, size: int, k: int, settings: Settings) -> Coreset:
    """About `size` distinct rows, or all if there are not many more, fit to find k clusters."""
    repetitive = False
    if n_rows > size:
        salt = settings.salt(f"sample {size}")
        sketch = sketch_of(rows, salt, max(_ROUGH_ROWS, 4 * k))
        if sketch.n_distinct > 1.25 * size + 64:
            chances = sketch.chances(size, rough_centers(sketch.uniform, k, settings))
            drawn = joined(rows.fold(partial(_draw, salt, chances), _merge_points))
            return Coreset(distinct(drawn, ROUNDING), False, sketch.n_distinct)
        repetitive = n_rows > 1.5 * sketch.n_distinct
    if repetitive:  # all rows at once might not fit in memory
        every = joined(rows.fold(lambda block: [distinct(points_of(block))], _merge_points))
    else:
        every = rows.fold(points_of, joined)
    points = distinct(every, ROUNDING)
    return Coreset(points, True, len(points.weights))


def _merge_points(lists: list[list[Points]]) -> list[Points]:
    """Merge copies only once the points have doubled, as it takes a sort."""
    parts = concatenate(lists)
    sizes = [part.values.size for part in parts]
    return [distinct(joined(parts))] if sum(sizes) > 2 * sizes[0] + MOST_VALUES else parts


@dataclass(frozen=True)
class Sketch:
    """What a first pass learns."""

    by_hash: Array  # the rows' weight, summed by their hashes
    keys: Array  # the least key in each slot
    rows: Array  # and its row: together a uniform sample of the distinct rows

    @property
    def n_distinct(self) -> float:
        """The least of m uniform keys is about 1 / m."""
        return float(len(self.keys) * (self.keys != _NO_KEY).sum() / (self.keys / _NO_KEY).sum())

    @cached_property
    def copies(self) -> Array:
        """By hash, a row's weight with its copies. Only what stands out from the noise counts."""
        some = self.by_hash[::_SKETCH_STRIDE]
        usual = np.median(some)
        noise = 4 * np.median(np.abs(some - usual)) or usual
        return np.maximum(self.by_hash - usual, noise) if usual else self.by_hash

    @cached_property
    def uniform(self) -> Block:
        """The uniform sample, with its weights."""
        found = self.keys != _NO_KEY
        return Block.of(self.rows[found], self.copies[self.keys[found] % _SKETCH_SIZE])

    def chances(self, size: int, centers: Array) -> "Chances":
        """For a sample of about `size` rows, which favours those far from all these centres."""
        if size >= self.n_distinct:
            return Chances(np.ones(1), 1.0, Centers(centers[:0]))
        weights = self.uniform.weights.ravel()[: self.uniform.n_rows]
        distances = nearest_distances(self.uniform, centers).ravel()[: len(weights)]
        typical = _typical_distance(distances, weights)
        rate = _rate_for(weights * (typical + distances), size / self.n_distinct)
        return Chances(self.copies * rate, typical, Centers(centers))


def sketch_of(rows: Rows, salt: np.uint64, n_slots: int) -> Sketch:
    """Make the first pass."""
    return rows.fold(partial(_sketch, salt, n_slots), _merge_sketches)


def _hashed(block: Block, salt: np.uint64) -> tuple[Array, Array, "kernels.hashes.Hashing"]:
    room, along = np.empty((2, block.lanes)), directions(block.tiles.shape[1])
    return (
        block.tiles,
        block.weights,
        kernels.hashes.Hashing(along, salt, room, room.view(np.uint64)),
    )


def _sketch(salt: np.uint64, n_slots: int, block: Block) -> Sketch:
    keys = np.full(1 << (n_slots - 1).bit_length(), _NO_KEY, np.uint64)
    sketch, rows = np.zeros(_SKETCH_SIZE), np.zeros(len(keys), np.intp)
    kernels.hashes.sketch_rows(*_hashed(block, salt), sketch, keys, rows)
    uniform = np.zeros((len(keys), block.tiles.shape[1]), block.tiles.dtype)
    uniform[keys != _NO_KEY] = block.take(rows[keys != _NO_KEY])
    return Sketch(sketch, keys, uniform)


def _merge_sketches(sketches: list[Sketch]) -> Sketch:
    first = sketches[0]
    sketch, keys, uniform = first.by_hash.copy(), first.keys.copy(), first.rows.copy()
    for other in sketches[1:]:
        sketch += other.by_hash
        lower = other.keys < keys
        keys[lower], uniform[lower] = other.keys[lower], other.rows[lower]
    return Sketch(sketch, keys, uniform)


class Chances(NamedTuple):
    """A row's chance is `copies[its hash] * (typical + its squared distance to the centres)`."""

    copies: Array
    typical: float
    centers: Centers

    @property
    def certain(self) -> bool:
        """Whether every row is drawn."""
        return not len(self.centers.values)


def rough_centers(uniform: Block, k: int, settings: Settings) -> Array:
    """A quick clustering of a few distinct rows, from which outlying groups will be far."""
    k, settings = min(k, uniform.n_rows // 2 + 1), replace(settings, init="k-means++")
    centers: Array = batch.seeds(uniform, k, settings, n_iter=1)[0]
    # An outlier that is its own centre would pass for an ordinary row.
    labels = nearest(uniform, centers).ravel()[: uniform.n_rows]
    members = np.bincount(labels, minlength=len(centers))
    return centers[members >= min(3, members.max())]


def _typical_distance(distances: Array, weights: Array) -> float:
    """The mean, with far rows capped: they would swamp it, and are sure of their place anyway."""
    some = np.sort(distances[:: len(distances) // 2048 + 1])
    capped = np.minimum(distances, some[int(0.99 * len(some))])
    return float(np.average(capped, weights=weights)) or float(distances.mean()) or 1.0


def _rate_for(masses: Array, share: float) -> float:
    """The factor that turns masses into chances with this mean, though none can exceed 1."""
    rate = share / masses.mean()
    while (reached := np.minimum(rate * masses, 1).mean()) < 0.98 * min(share, (masses > 0).mean()):
        rate *= share / reached
    return float(rate)


def drawn_rows(salt: np.uint64, chances: Chances, block: Block) -> tuple[Array, Array, Array]:
    """The rows drawn, their new weights, and for each a uniform number that follows its values."""
    rows, found = np.empty(block.weights.size, np.intp), np.empty((2, block.weights.size))
    centers, distances = chances.centers, NOTHING
    if len(centers.values) > 1 and int8_pays(*centers.values.shape):
        distances = nearest_distances(block, centers)
    terms = chances.copies, chances.typical, centers.values
    count = kernels.hashes.draw(*_hashed(block, salt), terms, distances, rows, found)
    own_chances, draws = found[:, :count]
    rows = rows[:count]
    return rows, block.weights.ravel()[rows] / own_chances, draws / own_chances


def _draw(salt: np.uint64, chances: Chances, block: Block) -> list[Points]:
    rows, weights, _ = drawn_rows(salt, chances, block)
    return [points_of(Block.of(block.take(rows), weights))]


def subsamples(sample: Coreset, size: int, k: int, count: int, settings: Settings) -> Block:
    """`count` different systematic samples of about `size` points, as spans.

    They are far more even than chance, so the search mistakes less noise for structure.
    """
    points = sample.points
    few = points.take(np.arange(0, len(sample), -(-len(sample) // max(_ROUGH_ROWS, 4 * k))))
    centers = Centers(rough_centers(Block.of(few.values, few.weights), max(k, _STRATA), settings))

    def locate(block: Block) -> Array:
        labels = nearest(block, centers)
        distances, _ = block.measure(centers.values, labels)
        return np.array([labels.ravel(), distances.ravel()])[:, : block.n_rows]

    strata, distances = sample.rows.fold(locate, np.hstack)
    masses = points.weights * (_typical_distance(distances, points.weights) + distances)
    order = strata.astype(np.min_scalar_type(len(centers.values))).argsort(kind="stable")
    chances = np.minimum(_rate_for(masses, size / len(masses)) * masses, 1)[order]
    phases = np.random.default_rng(settings.salt("thinning")).random(count)
    picks = [systematic(chances, chances.sum(), phase) for phase in phases]
    picked = np.concatenate(picks)
    values, weights, _ = points.take(order[picked])
    return Block.of(values, weights / chances[picked], np.array([*map(len, picks)]))
