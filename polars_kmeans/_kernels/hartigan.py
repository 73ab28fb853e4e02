"""Hartigan's method: move single rows, counting the shift that each move gives both centres."""

import numpy as np

from .compiler import Array, inline, signed, step, unsigned
from .lloyd import COUNT, mass, tally, update_one
from .nearest import distance_to_one, row_distance
from .state import Fit, Work
from .ties import TIE
from .vector import bits, first_lane, load, maximum, store, where, zeros


@step
def _cost(distance: float, cluster_mass: float, weight: float, spherical: bool) -> float:
    """The change in WCSS when a row joins a cluster or, with a negative weight, leaves it."""
    after = cluster_mass + weight
    if spherical:
        after = (after + np.sqrt(max(after * after - weight * cluster_mass * distance, 0.0))) / 2
    return weight * cluster_mass * distance / after if after > 0 else 0.0


@inline
def _restless(
    tiles: Array,
    weights: Array,
    centers: Array,
    labels: Array,
    t: int,
    to_centers: Array,
    masses: Array,
) -> int:
    """The lanes of tile `t` that may gain by a move. Also fills `to_centers`."""
    zero = own_distance = own_mass = zeros(tiles)
    weight, own = load(weights, t, zero), load(labels, t, zero)
    for c in range(len(centers)):
        distance = distance_to_one(tiles, t, centers, c)
        store(to_centers, c, distance)
        own_distance, own_mass = (
            where(own == c, distance, own_distance),
            where(own == c, masses[c], own_mass),
        )
    saved = own_distance * own_mass / maximum(own_mass - weight, own_mass * 1e-7)
    margin = zero
    for c in range(len(centers)):
        gain = saved * (weight + masses[c]) - load(to_centers, c, zero) * masses[c]
        margin = maximum(margin, where(own == c, zero, gain))
    return bits(margin > 0) & bits(weight > 0)  # type: ignore[no-any-return]


@step
def _try_move(fit: Fit, work: Work, t: int, lane: int) -> bool:
    tiles, weights, centers, totals, labels = fit
    weight, own, masses = weights[t, lane], signed(labels[t, lane]), work.per_cluster
    rival, least = own, np.inf
    for c in range(len(centers)):
        cost = _cost(np.float64(work.to_centers[c, lane]), masses[c], weight, work.spherical)
        if cost < least and c != own:
            rival, least = c, cost
    # Earlier moves in this tile have shifted the centres, so measure again.
    added = _cost(
        row_distance(tiles, t, lane, centers, rival), masses[rival], weight, work.spherical
    )
    saved = -_cost(row_distance(tiles, t, lane, centers, own), masses[own], -weight, work.spherical)
    if totals[own, COUNT] < 2 or added >= saved * (1 - TIE):
        return False
    labels[t, lane] = rival
    for c, change in ((own, -weight), (rival, weight)):
        tally(tiles, t, lane, change, totals, unsigned(c))
        update_one(centers, totals, c, work.spherical)
        masses[c] = mass(totals, c, work.spherical)
    return True


@step
def hartigan(fit: Fit, work: Work) -> int:
    """Sweep until no move gains. Returns the sweeps made, or one over the limit if cut short."""
    tiles, weights, centers, totals, labels = fit
    for c in range(len(centers)):
        update_one(centers, totals, c, work.spherical)
        work.per_cluster[c] = mass(totals, c, work.spherical)
    quiet = 0  # tiles seen since the last move
    for sweep in range(work.max_iter):
        for t in range(len(tiles)):
            lanes = _restless(tiles, weights, centers, labels, t, work.to_centers, work.per_cluster)
            quiet += 1
            while lanes:
                if _try_move(fit, work, t, first_lane(lanes)):
                    quiet = 0
                lanes &= lanes - 1
            if quiet == len(tiles) or work.stop[0]:
                return sweep + 1
    return work.max_iter + 1
