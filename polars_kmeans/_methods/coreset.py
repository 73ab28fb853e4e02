"""Weighted samples that stand for the table in a search."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import MOST_VALUES, Array, Block
from polars_kmeans._data.passes import Rows, concatenate, in_blocks
from polars_kmeans._data.sampling import ROUNDING, Points, directions, distinct, joined, points_of
from polars_kmeans._methods import batch
from polars_kmeans._methods.assign import NOTHING, Centers, int8_pays, nearest
from polars_kmeans._methods.solution import Settings

# A weighted sample that depends on the rows' values alone.
#
# A row is drawn when the hash of its values falls below its chance, so all its copies are drawn
# together. A first pass learns two things that raise the chance: roughly how much weight each row
# has with its copies, and a rough clustering, from which small far groups stand out.

_SKETCH_SIZE = 2**15
_SKETCH_STRIDE = 8  # so few of its places give its medians well enough
_PILOT = 1024  # rows, from which a rough clustering is made
_NO_KEY = np.iinfo(np.uint64).max


@dataclass(frozen=True)
class Coreset:
    points: Points
    complete: bool  # it holds every distinct row, with its true weight
    n_distinct: float  # in the table, within a few percent

    def __len__(self) -> int:
        return len(self.points.weights)

    @cached_property
    def rows(self) -> Rows:
        return in_blocks(self.points.values, self.points.weights)


def draw(rows: Rows, n_rows: int, size: int, k: int, settings: Settings) -> Coreset:
    """About `size` distinct rows, or all if there are not many more, fit to find k clusters."""
    repetitive = False
    if n_rows > size:
        salt = settings.salt(f"sample {size}")
        survey = sketch_of(rows, salt, max(_PILOT, 4 * k))
        if survey.n_distinct > 1.25 * size + 64:
            chances = survey.chances(size, rough_centers(survey.pilot, k, settings))
            drawn = joined(rows.fold(partial(_draw, salt, chances), _merge_points))
            return Coreset(distinct(drawn, ROUNDING), False, survey.n_distinct)
        repetitive = n_rows > 1.5 * survey.n_distinct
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

    sketch: Array  # weight by hash
    keys: Array  # the least key in each slot
    rows: Array  # and its row: together a uniform sample of the distinct rows

    @property
    def n_distinct(self) -> float:
        """The least of m uniform keys is about 1 / m."""
        return float(len(self.keys) * (self.keys != _NO_KEY).sum() / (self.keys / _NO_KEY).sum())

    @cached_property
    def appeal(self) -> Array:
        """By hash, a row's weight with its copies. Only what stands out from the blur counts."""
        some = self.sketch[::_SKETCH_STRIDE]
        usual = np.median(some)
        blur = 4 * np.median(np.abs(some - usual)) or usual
        return np.maximum(self.sketch - usual, blur) if usual else self.sketch

    @cached_property
    def pilot(self) -> Block:
        found = self.keys != _NO_KEY
        return Block.of(self.rows[found], self.appeal[self.keys[found] % _SKETCH_SIZE])

    def chances(self, size: int, centers: Array) -> "Chances":
        """For a sample of about `size` rows, which favours those far from all these centres."""
        if size >= self.n_distinct:
            return Chances(np.ones(1), 1.0, Centers(centers[:0]))
        weights = self.pilot.weights.ravel()[: self.pilot.n_rows]
        distances = self.pilot.label(centers)[1].ravel()[: len(weights)].astype(float)
        typical = typical_distance(distances, weights)
        rate = rate_for(weights * (typical + distances), size / self.n_distinct)
        return Chances(self.appeal * rate, typical, Centers(centers))


def sketch_of(rows: Rows, salt: np.uint64, pilot_size: int) -> Sketch:
    """Make the first pass."""
    return rows.fold(partial(_sketch, salt, pilot_size), _merge_sketches)


def _hashed(block: Block, salt: np.uint64) -> tuple[Array, Array, "kernels.keys.Hashing"]:
    room, along = np.empty((2, block.lanes)), directions(block.tiles.shape[1])
    return (
        block.tiles,
        block.weights,
        kernels.hashes.Hashing(along, salt, room, room.view(np.uint64)),
    )


def _sketch(salt: np.uint64, n_slots: int, block: Block) -> Sketch:
    keys = np.full(1 << (n_slots - 1).bit_length(), _NO_KEY, np.uint64)
    sketch, rows = np.zeros(_SKETCH_SIZE), np.zeros(len(keys), np.intp)
    kernels.hashes.survey(*_hashed(block, salt), sketch, keys, rows)
    pilot = np.zeros((len(keys), block.tiles.shape[1]), block.tiles.dtype)
    pilot[keys != _NO_KEY] = block.take(rows[keys != _NO_KEY])
    return Sketch(sketch, keys, pilot)


def _merge_sketches(surveys: list[Sketch]) -> Sketch:
    sketch, keys, pilot = map(np.copy, (surveys[0].sketch, surveys[0].keys, surveys[0].rows))
    for other in surveys[1:]:
        sketch += other.sketch
        lower = other.keys < keys
        keys[lower], pilot[lower] = other.keys[lower], other.rows[lower]
    return Sketch(sketch, keys, pilot)


class Chances(NamedTuple):
    """A row's chance is `appeal[its hash] * (typical + its squared distance to the centres)`."""

    appeal: Array
    typical: float
    centers: Centers

    @property
    def certain(self) -> bool:
        """Whether every row is drawn."""
        return not len(self.centers.values)


def rough_centers(pilot: Block, k: int, settings: Settings) -> Array:
    """A quick clustering of a few distinct rows, from which outlying groups will be far."""
    k, settings = min(k, pilot.n_rows // 2 + 1), replace(settings, init="k-means++")
    centers: Array = batch.seeds(pilot, k, settings, n_iter=1)[0]
    # An outlier that is its own centre would pass for an ordinary row.
    members = np.bincount(pilot.label(centers)[0].ravel()[: pilot.n_rows], minlength=len(centers))
    return centers[members >= min(3, members.max())]


def typical_distance(distances: Array, weights: Array) -> float:
    """The mean, with far rows capped: they would swamp it, and are sure of their place anyway."""
    some = np.sort(distances[:: len(distances) // 2048 + 1])
    capped = np.minimum(distances, some[int(0.99 * len(some))])
    return float(np.average(capped, weights=weights)) or float(distances.mean()) or 1.0


def rate_for(masses: Array, share: float) -> float:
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
        distances = block.measure(centers.values, nearest(block, centers))[0]
    terms = chances.appeal, chances.typical, centers.values
    count = kernels.hashes.draw(*_hashed(block, salt), terms, distances, rows, found)
    odds, luck = found[:, :count]
    return rows[:count], block.weights.ravel()[rows[:count]] / odds, luck / odds


def _draw(salt: np.uint64, chances: Chances, block: Block) -> list[Points]:
    rows, weights, _ = drawn_rows(salt, chances, block)
    return [points_of(Block.of(block.take(rows), weights))]


# Small samples of the large one, for the search to run on.
#
# The large sample is in an order fixed by its values and its weights are known, so rows can be taken
# at even steps. That is far more even than chance, and the search mistakes less noise for structure.

_STRATA = 32


def thin(sample: Coreset, size: int, k: int, count: int, settings: Settings) -> Block:
    """`count` different samples of about `size` points, as spans."""
    points = sample.points
    pilot = points.take(
        np.arange(0, len(points.weights), -(-len(points.weights) // max(1024, 4 * k)))
    )
    centers = Centers(rough_centers(Block.of(*pilot[:2]), max(k, _STRATA), settings))

    def locate(block: Block) -> Array:
        labels = nearest(block, centers)
        distances, _ = block.measure(centers.values, labels)
        return np.array([labels.ravel(), distances.ravel()])[:, : block.n_rows]

    strata, distances = sample.rows.fold(locate, np.hstack)
    masses = points.weights * (typical_distance(distances, points.weights) + distances)
    order = strata.astype(np.min_scalar_type(len(centers.values))).argsort(kind="stable")
    chances = np.minimum(rate_for(masses, size / len(masses)) * masses, 1)[order]
    running = np.cumsum(chances)
    phases = np.random.default_rng(settings.salt("thinning")).random(count)
    picks = [running.searchsorted(np.arange(phase, running[-1], 1.0)) for phase in phases]
    picked = np.concatenate(picks)
    values, weights, _ = points.take(order[picked])
    return Block.of(values, weights / chances[picked], np.array([*map(len, picks)]))
