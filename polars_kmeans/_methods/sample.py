"""A weighted sample that depends on the rows' values alone.

A row is drawn when the hash of its values falls below its chance, so all its copies are drawn
together. A first pass learns two things that raise the chance: roughly how much weight each row
has with its copies, and a rough clustering, from which small far groups stand out.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import MOST_VALUES, Array, Block
from polars_kmeans._data.distinct import (
    ROUNDING,
    Points,
    directions,
    distinct,
    joined,
    points_of,
)
from polars_kmeans._data.passes import Rows, concatenate, in_blocks
from polars_kmeans._methods import batch
from polars_kmeans._methods.settings import Settings

_SKETCH_SIZE = 2**15
_NO_KEY = np.iinfo(np.uint64).max


@dataclass(frozen=True)
class Sample:
    points: Points
    complete: bool  # it holds every distinct row, with its true weight
    n_distinct: float  # in the table, within a few percent

    def __len__(self) -> int:
        return len(self.points.weights)

    @cached_property
    def rows(self) -> Rows:
        return in_blocks(self.points.values, self.points.weights)


def draw(rows: Rows, n_rows: int, size: int, k: int, settings: Settings) -> Sample:
    """About `size` distinct rows, or all if there are not many more, fit to find k clusters."""
    repetitive = False
    if n_rows > size:
        salt = settings.salt(f"sample {size}")
        survey = rows.fold(partial(_survey, salt, max(1024, 4 * k)), _merge_surveys)
        if survey.n_distinct > 1.25 * size + 64:
            chances = _chances(survey, size, k, settings)
            drawn = joined(rows.fold(partial(_draw, salt, chances), _merge_points))
            return Sample(distinct(drawn, ROUNDING), False, survey.n_distinct)
        repetitive = n_rows > 1.5 * survey.n_distinct
    if repetitive:  # all rows at once might not fit in memory
        every = joined(rows.fold(lambda block: [distinct(points_of(block))], _merge_points))
    else:
        every = rows.fold(points_of, joined)
    points = distinct(every, ROUNDING)
    return Sample(points, True, len(points.weights))


def _merge_points(lists: list[list[Points]]) -> list[Points]:
    """Merge copies only once the points have doubled, as it takes a sort."""
    parts = concatenate(lists)
    sizes = [part.values.size for part in parts]
    return [distinct(joined(parts))] if sum(sizes) > 2 * sizes[0] + MOST_VALUES else parts


class _Survey(NamedTuple):
    sketch: Array  # weight by hash
    keys: Array  # the least key in each slot
    pilot: Array  # and its row: together a uniform sample of the distinct rows

    @property
    def n_distinct(self) -> float:
        """The least of m uniform keys is about 1 / m."""
        return float(len(self.keys) * (self.keys != _NO_KEY).sum() / (self.keys / _NO_KEY).sum())


def _hashed(block: Block, salt: np.uint64) -> tuple[Array, Array, "kernels.keys.Hashing"]:
    room, along = np.empty((2, block.lanes)), directions(block.tiles.shape[1])
    return block.tiles, block.weights, kernels.keys.Hashing(along, salt, room, room.view(np.uint64))


def _survey(salt: np.uint64, n_slots: int, block: Block) -> _Survey:
    keys = np.full(1 << (n_slots - 1).bit_length(), _NO_KEY, np.uint64)
    sketch, rows = np.zeros(_SKETCH_SIZE), np.zeros(len(keys), np.intp)
    kernels.keys.survey(*_hashed(block, salt), sketch, keys, rows)
    pilot = np.zeros((len(keys), block.tiles.shape[1]), block.tiles.dtype)
    pilot[keys != _NO_KEY] = block.take(rows[keys != _NO_KEY])
    return _Survey(sketch, keys, pilot)


def _merge_surveys(surveys: list[_Survey]) -> _Survey:
    sketch, keys, pilot = (array.copy() for array in surveys[0])
    for other in surveys[1:]:
        sketch += other.sketch
        lower = other.keys < keys
        keys[lower], pilot[lower] = other.keys[lower], other.pilot[lower]
    return _Survey(sketch, keys, pilot)


class _Chances(NamedTuple):
    """A row's chance is `appeal[its hash] * (typical + its squared distance to the centres)`."""

    appeal: Array
    typical: float
    centers: Array


def _chances(survey: _Survey, size: int, k: int, settings: Settings) -> _Chances:
    found = survey.keys != _NO_KEY
    usual = np.median(survey.sketch)
    noise = np.median(np.abs(survey.sketch - usual))
    # Rows that share a hash blur the sketch. Only what stands out from the blur is one row's own.
    appeal = np.maximum(survey.sketch - usual, 4 * noise or usual) if usual else survey.sketch
    weights = appeal[survey.keys[found] % _SKETCH_SIZE]
    pilot = Block.of(survey.pilot[found], weights)
    centers = rough_centers(pilot, k, settings)
    distances = pilot.label(centers)[1].ravel()[: len(weights)].astype(float)
    typical = typical_distance(distances, weights)
    rate = rate_for(weights * (typical + distances), size / survey.n_distinct)
    return _Chances(appeal * rate, typical, centers)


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


def _draw(salt: np.uint64, chances: _Chances, block: Block) -> list[Points]:
    rows, odds = np.empty(block.weights.size, np.intp), np.empty(block.weights.size)
    count = kernels.keys.draw(*_hashed(block, salt), chances, rows, odds)
    weights = block.weights.ravel()[rows[:count]] / odds[:count]
    return [points_of(Block.of(block.take(rows[:count]), weights))]
