"""Escape local optima by moving a centre from where it can be spared to where it is needed.

A move disturbs only the clusters around its two ends. So it is tried on a copy of those, at a
cost that hardly grows with k, and kept if their WCSS falls.
"""

import numpy as np

from .compiler import Array, signed, step
from .descent import assign_all, descend
from .hartigan import hartigan
from .lloyd import WEIGHT
from .nearest import copy_row, measure
from .random import uniform
from .region import MOST_CLUSTERS, Region, enclose, extract, separation
from .seeding import accumulate, draw_row
from .state import Fit, Work, copy_line, cut
from .ties import TIE
from .vector import LANES

ROUGH_TOL = 1e-4  # single-row moves follow, and gain more than the steps that this leaves out
_SAME = 1e-7  # a trial that ends so close to where it began has come back to the same clusters
_NEAR_MISS = 0.7  # of one cluster's WCSS; where other clusterings come so close, one may be better
_PATIENCE = 2.5  # trials for each centre; if none is a near miss, the clusters are plain
_CREDIT = 4.0  # further trials for each centre, which a near miss or a gain earns


@step
def _spare_center(centers: Array, totals: Array, stream: Array) -> int:
    """Of some clusters drawn at random, the one that is cheapest to merge with another."""
    k, spare, least = len(centers), 0, np.inf
    for _ in range(1 + int(uniform(stream) * min(k / 2, 32.0))):
        a = int(uniform(stream) * k)
        for b in range(k):
            cost = separation(centers, a, b) / (1 / totals[a, WEIGHT] + 1 / totals[b, WEIGHT])
            if cost < least * (1 - TIE) and a != b:
                spare, least = a, cost
    return spare


@step
def _needy_row(fit: Fit, work: Work) -> tuple[int, int]:
    """Of some rows drawn as k-means++ would, the one whose cluster has the most WCSS."""
    row, host, most = 0, 0, -1.0
    for _ in range(1 + int(uniform(work.stream) * len(fit.centers) / 10)):
        drawn = draw_row(fit.weights, work.distances, work.cumulative, work.stream)
        c = signed(fit.labels[drawn // LANES, drawn % LANES])
        if work.cluster_wcss[c] > most * (1 + TIE):
            row, host, most = drawn, c, work.cluster_wcss[c]
    return row, host


@step
def _try_move(fit: Fit, region: Region, work: Work, again: bool) -> float:
    """Returns the region's WCSS after the move over that before. The move is kept if it gains."""
    room, places, members, origins = region
    size = min(len(fit.centers), MOST_CLUSTERS)
    spare = _spare_center(fit.centers, fit.totals, work.stream)
    row, host = _needy_row(fit, work)
    enclose(fit.centers, spare, host, work.per_cluster, places, members[:size])
    n_rows = extract(fit, room, places, origins, again and size == len(fit.centers))
    trial, before = cut(room, 0, (n_rows + LANES - 1) // LANES, size), 0.0
    for place in range(size):
        copy_line(fit.centers, members[place], trial.centers, place)
        copy_line(fit.totals, members[place], trial.totals, place)
        before += work.cluster_wcss[members[place]]
    copy_row(fit.tiles, row, trial.centers, places[spare])
    reach = before * (1 + size / n_rows)  # about what single-row moves can still gain
    after = descend(trial, work, ROUGH_TOL, reach)[0]
    if after <= reach and abs(after - before) > _SAME * before:
        hartigan(trial, work)
        after = assign_all(trial, work)
    if after >= before * (1 - _SAME):
        return after / before
    for place in range(size):
        copy_line(trial.centers, place, fit.centers, members[place])
        copy_line(trial.totals, place, fit.totals, members[place])
    for i in range(n_rows):
        fit.labels[origins[i, 0], origins[i, 1]] = members[trial.labels[i // LANES, i % LANES]]
    return after / before


@step
def relocate(fit: Fit, region: Region, work: Work, trials: int) -> bool:
    """Try so many moves on a settled fit. Returns whether it stopped as the clusters are plain."""
    changed, near = True, 1 + _NEAR_MISS / min(len(fit.centers), MOST_CLUSTERS)
    patience = _PATIENCE * len(fit.centers)
    for trial in range(trials):
        if changed:
            measure(
                fit.tiles, fit.weights, fit.centers, fit.labels, work.distances, work.cluster_wcss
            )
            accumulate(fit.weights, work.distances, work.cumulative)
        ratio = _try_move(fit, region, work, trial > 0)
        changed = ratio < 1 - _SAME
        patience += _CREDIT * len(fit.centers) * (ratio < near and abs(ratio - 1) > _SAME) - 1
        if work.stop[0] or patience <= 0:
            return True
    return False
