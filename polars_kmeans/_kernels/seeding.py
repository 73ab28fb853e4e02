"""Starting centres. Rows come in an order fixed by their values, so draws follow the values."""

import numpy as np

from .compiler import Array, step, unsigned
from .lloyd import tally, update
from .nearest import copy_row, distance_to_one
from .random import uniform
from .state import Fit, Work
from .ties import TIE
from .vector import LANES, load, minimum, multiply_add, store, total, where, wide_zeros

STARTS = "given", "k-means++", "random-partition", "random"
GIVEN, PLUS_PLUS, PARTITION = range(3)


@step
def draw_row(weights: Array, distances: Array, cumulative: Array, stream: Array) -> int:
    """A row, with a chance in proportion to its weight times its distance."""
    low, high = 0, len(weights) - 1
    target = uniform(stream) * cumulative[high + 1]
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if cumulative[middle + 1] <= target else (low, middle)
    reached, chosen = cumulative[low], 0
    for lane in range(LANES):
        chance = weights[low, lane] * distances[low, lane]
        chosen = lane if (reached <= target) & (chance > 0) else chosen
        reached += chance
    return low * LANES + chosen


@step
def accumulate(weights: Array, distances: Array, cumulative: Array) -> None:
    """Prepare `draw_row` after a change to the distances."""
    wide, running = wide_zeros(), 0.0
    for t in range(len(weights)):
        running += total(load(weights, t, wide) * load(distances, t, wide))
        cumulative[t + 1] = running


@step
def _best_row(tiles: Array, weights: Array, centers: Array, c: int, work: Work) -> int:
    """Of 2 + ln k rows drawn, the one that as centre `c` would leave the least WCSS."""
    best, least = 0, np.inf
    for _ in range(2 + int(np.log(len(centers)))):
        row, left = draw_row(weights, work.distances, work.cumulative, work.stream), wide_zeros()
        copy_row(tiles, row, centers, c)
        for t in range(len(tiles)):
            distance = minimum(load(work.distances, t, left), distance_to_one(tiles, t, centers, c))
            left = multiply_add(load(weights, t, left), distance, left)
        if total(left) < least * (1 - TIE):  # rounding decides no tie
            best, least = row, total(left)
    return best


@step
def _draw_centers(tiles: Array, weights: Array, centers: Array, work: Work, greedy: bool) -> None:
    """Greedy k-means++, or else distinct rows at random."""
    wide = wide_zeros()
    for t in range(len(tiles)):
        store(work.distances, t, wide + 1.0)
    for c in range(len(centers)):
        accumulate(weights, work.distances, work.cumulative)
        row = (
            _best_row(tiles, weights, centers, c, work)
            if greedy and c > 0
            else draw_row(weights, work.distances, work.cumulative, work.stream)
        )
        copy_row(tiles, row, centers, c)
        for t in range(len(tiles)):
            now = load(work.distances, t, wide)
            distance = wide + distance_to_one(tiles, t, centers, c)
            if not greedy:
                distance = where(distance > 0, now, wide)
            store(work.distances, t, minimum(now, distance) if c > 0 else distance)
        if work.stop[0]:
            return


@step
def seed(fit: Fit, work: Work, init: int) -> None:
    """Set the starting centres of an unassigned fit."""
    if init != GIVEN:
        _draw_centers(fit.tiles, fit.weights, fit.centers, work, init == PLUS_PLUS)
    if init == PARTITION:  # a cluster that is dealt no row keeps its random one
        for t in range(len(fit.tiles)):
            for lane in range(LANES):
                if fit.weights[t, lane] > 0:
                    c = fit.labels[t, lane] = int(uniform(work.stream) * len(fit.centers))
                    tally(fit.tiles, t, lane, fit.weights[t, lane], fit.totals, unsigned(c))
        update(fit.centers, fit.totals, work.spherical)
