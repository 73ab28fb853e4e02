"""Hartigan's method on coded rows. Each looks at its candidates only, so k does not matter."""

from typing import NamedTuple

import numpy as np

from .codes import SCALE, ZERO, Codes, separation
from .compiler import Array, inline, kernel, signed
from .lloyd import UNASSIGNED
from .vector import LANES, load, multiply_add, store, zeros

_ALONE = (
    1 + 1e-4
)  # without a row that is so much of its cluster, rounding would be all that is left


class Partition(NamedTuple):
    """A clustering of coded rows."""

    means: Array  # less the codes' origin
    masses: Array
    radii: Array  # on a sphere, how far each mean lies from its middle; otherwise empty
    labels: Array
    distances: Array  # squared, from each row to its mean when a sweep last met it


@inline
def _cost(partition: Partition, c: int, distance: float, weight: float) -> float:
    """The change in WCSS, for each unit of weight, as a row joins a cluster or leaves it."""
    mass = partition.masses[c]
    if not len(partition.radii):
        return mass * distance / (mass + weight)  # type: ignore[no-any-return]
    radius = partition.radii[c]
    squares = (mass + weight) * (mass * radius * radius + weight) - mass * weight * distance
    lengths = weight + mass * radius + np.sqrt(max(squares, 0.0))
    return 2 * mass * (distance - (1 - radius) * (1 - radius)) / lengths  # type: ignore[no-any-return]


@inline
def _shift(partition: Partition, c: int, weight: float, room: Array) -> None:
    """Add the decoded row to cluster `c`, or with a negative weight take it out."""
    means, masses, zero = partition.means, partition.masses, zeros(room)
    masses[c] += weight
    share = np.float32(weight / masses[c])
    for j in range(0, room.shape[1], LANES):
        mean = load(means, (c, j), zero)
        store(means, (c, j), multiply_add(load(room, (0, j), zero) - mean, share, mean))
    if len(partition.radii):
        partition.radii[c] = np.sqrt(separation(room, 1, means, c, zero))


@kernel
def sweep(codes: Codes, weights: Array, listed: Array, partition: Partition, room: Array) -> float:
    """Move each listed row to its cheapest candidate, and return what that takes off the WCSS.

    `room` has two rows: one to decode into, and the middle of the sphere.
    """
    (means, masses, _, labels, distances), zero, gain = partition, zeros(room), 0.0
    for i in range(len(listed)):
        for j in range(0, room.shape[1], LANES):
            store(room, (0, j), (load(codes.digits, (i, j), zero) - ZERO) * codes.sizes[i, SCALE])
        own, weight, saved = signed(labels[i]), weights[i], np.inf
        if own != UNASSIGNED:
            distances[i] = separation(room, 0, means, own, zero)
            if masses[own] <= weight * _ALONE:
                continue
            saved = _cost(partition, own, distances[i], -weight)
        best, least = own, saved
        for place in range(listed.shape[1]):
            c = signed(listed[i, place])
            if c != own:
                distance = separation(room, 0, means, c, zero)
                added = _cost(partition, c, distance, weight)
                if added < least:
                    best, least, distances[i] = c, added, distance
        if best != own:
            labels[i] = best
            _shift(partition, best, weight, room)
            if own != UNASSIGNED:
                _shift(partition, own, -weight, room)
                gain += weight * (saved - least)
    return gain
