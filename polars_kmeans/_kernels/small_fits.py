"""Many small fits, each from its first start to its last move in compiled code.

A fit is seeded, descends by Lloyd's steps, and is improved by Hartigan's moves of single rows and
by relocating centres. `run`, at the end, puts these together. Rows come in an order fixed by their
values, so random draws follow the values too.
"""

from typing import NamedTuple

import numpy as np

from .compiler import Array, inline, kernel, signed, step, unsigned
from .hashes import scramble, uniform
from .lloyd_steps import (
    COUNT,
    UNASSIGNED,
    WEIGHT,
    assign,
    mass,
    refill,
    settled,
    tally,
    update,
    update_one,
)
from .nearest import copy_row, distance_to_one, measure
from .ties import TIE
from .vector import (
    LANES,
    bits,
    first_lane,
    load,
    maximum,
    minimum,
    multiply_add,
    store,
    total,
    where,
    wide_zeros,
    zeros,
)


class SmallFit(NamedTuple):
    """Rows, and a clustering of them."""

    tiles: Array
    weights: Array
    centers: Array
    totals: Array
    labels: Array


class Work(NamedTuple):
    """One thread's settings and scratch space."""

    spherical: bool
    max_iter: int
    on_sample: bool  # what single rows gain there is the sample's own noise
    stop: Array  # a flag that another thread raises on Ctrl-C
    stream: Array  # the state of the random numbers
    distances: Array  # from each row to its centre, squared
    cumulative: Array  # the chance of being drawn, summed up to each tile
    to_centers: Array  # from one tile to every centre, squared
    cluster_wcss: Array
    per_cluster: Array  # for any step to use while it runs


@inline
def cut(fit: SmallFit, first: int, last: int, k: int) -> SmallFit:
    """Some tiles, with room for k clusters."""
    tiles, weights, centers, totals, labels = fit
    return SmallFit(
        tiles[first:last], weights[first:last], centers[:k], totals[:k], labels[: last - first]
    )


@step
def unassign(labels: Array, totals: Array) -> None:
    """Take every row out of its cluster."""
    for t in range(len(labels)):
        store(labels, t, zeros(labels) | UNASSIGNED)
    for c in range(len(totals)):
        for j in range(totals.shape[1]):
            totals[c, j] = 0.0


@step
def copy_line(source: Array, a: int, target: Array, b: int) -> None:
    """`target[b] = source[a]`, which Numba takes a second to compile."""
    for j in range(source.shape[1]):
        target[b, j] = source[a, j]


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
def seed(fit: SmallFit, work: Work, init: int) -> None:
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


# Gains shrink about geometrically, so a run this many gains above its rival will not catch up.
HOPELESS = 20.0


@step
def assign_all(fit: SmallFit, work: Work) -> float:
    """The assign step, leaving no cluster empty. Returns the WCSS."""
    wcss = 0.0
    for _ in range(2 * len(fit.centers)):
        wcss = assign(fit.tiles, fit.weights, fit.centers, fit.labels, fit.totals)
        if work.stop[0] or not refill(fit.tiles, fit.weights, fit.centers, fit.labels, fit.totals):
            break
        unassign(fit.labels, fit.totals)
    return wcss


@step
def descend(fit: SmallFit, work: Work, tol: float, rival: float) -> tuple[float, int]:
    """Run Lloyd until it settles or plainly cannot beat a rival WCSS.

    Returns the WCSS, and the iterations made, or one over the limit if cut short.
    """
    for iteration in range(work.max_iter):
        wcss = assign_all(fit, work)
        gain = update(fit.centers, fit.totals, work.spherical)
        if settled(gain, wcss, tol) or wcss - HOPELESS * gain > rival or work.stop[0]:
            return wcss - gain, iteration + 1
    return assign_all(fit, work), work.max_iter + 1


@step
def _cost(distance: float, cluster_mass: float, weight: float, spherical: bool) -> float:
    """The change in WCSS when a row joins a cluster or, with a negative weight, leaves it."""
    after = cluster_mass + weight
    if spherical:
        after = (after + np.sqrt(max(after * after - weight * cluster_mass * distance, 0.0))) / 2
    return weight * cluster_mass * distance / after if after > 0 else 0.0


@inline
def _may_gain(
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
        own_distance = where(own == c, distance, own_distance)
        own_mass = where(own == c, masses[c], own_mass)
    saved = own_distance * own_mass / maximum(own_mass - weight, own_mass * 1e-7)
    margin = zero
    for c in range(len(centers)):
        gain = saved * (weight + masses[c]) - load(to_centers, c, zero) * masses[c]
        margin = maximum(margin, where(own == c, zero, gain))
    return bits(margin > 0) & bits(weight > 0)  # type: ignore[no-any-return]


@inline
def _to_mean(tiles: Array, t: int, lane: int, totals: Array, masses: Array, c: int) -> float:
    """The squared distance to a true mean. By Float32 centres, rows could hop to and fro."""
    squares, share = 0.0, 1 / masses[c] if masses[c] > 0 else 0.0
    for j in range(tiles.shape[1]):
        offset = tiles[t, j, lane] - totals[c, j] * share
        squares += offset * offset
    return squares


@step
def _try_row_move(fit: SmallFit, work: Work, t: int, lane: int) -> bool:
    tiles, weights, centers, totals, labels = fit
    weight, own, masses = weights[t, lane], signed(labels[t, lane]), work.per_cluster
    rival, least = own, np.inf
    for c in range(len(centers)):
        cost = _cost(np.float64(work.to_centers[c, lane]), masses[c], weight, work.spherical)
        if cost < least and c != own:
            rival, least = c, cost
    # Earlier moves in this tile have shifted the centres, so measure again.
    to_rival = _to_mean(tiles, t, lane, totals, masses, rival)
    to_own = _to_mean(tiles, t, lane, totals, masses, own)
    added = _cost(to_rival, masses[rival], weight, work.spherical)
    saved = -_cost(to_own, masses[own], -weight, work.spherical)
    if totals[own, COUNT] < 2 or added >= saved * (1 - TIE):
        return False
    labels[t, lane] = rival
    for c, change in ((own, -weight), (rival, weight)):
        tally(tiles, t, lane, change, totals, unsigned(c))
        update_one(centers, totals, c, work.spherical)
        masses[c] = mass(totals, c, work.spherical)
    return True


@step
def hartigan(fit: SmallFit, work: Work) -> int:
    """Sweep until no move gains. Returns the sweeps made, or one over the limit if cut short."""
    tiles, weights, centers, totals, labels = fit
    for c in range(len(centers)):
        update_one(centers, totals, c, work.spherical)
        work.per_cluster[c] = mass(totals, c, work.spherical)
    quiet = 0  # tiles seen since the last move
    for sweep in range(work.max_iter):
        for t in range(len(tiles)):
            lanes = _may_gain(tiles, weights, centers, labels, t, work.to_centers, work.per_cluster)
            quiet += 1
            while lanes:
                if _try_row_move(fit, work, t, first_lane(lanes)):
                    quiet = 0
                lanes &= lanes - 1
            if quiet == len(tiles) or work.stop[0]:
                return sweep + 1
    return work.max_iter + 1


REGION_CLUSTERS = 12  # the most that a trial's copy holds


class Region(NamedTuple):
    """A copy of a few neighbouring clusters on which to try a move, and where each came from."""

    room: SmallFit
    places: Array  # each cluster's number in the region, or -1
    members: Array  # each of the region's clusters' number in the whole fit
    origins: Array  # each of its rows' tile and lane there


@step
def separation(centers: Array, a: int, b: int) -> float:
    """The squared distance between two centres."""
    squares = 0.0
    for j in range(centers.shape[1]):
        offset = np.float64(centers[a, j]) - centers[b, j]
        squares += offset * offset
    return squares


@step
def enclose(
    centers: Array, spare: int, host: int, remoteness: Array, places: Array, members: Array
) -> None:
    """Choose the clusters nearest to two, a third of them around `spare`. Both are among them."""
    for c in range(len(centers)):
        places[c] = -1
    for place in range(len(members)):
        if place == 0 or place == REGION_CLUSTERS // 3:
            for c in range(len(centers)):
                remoteness[c] = separation(centers, c, host if place else spare)
        least = np.inf
        for c in range(len(centers)):
            if places[c] < 0 and remoteness[c] <= least:
                members[place], least = c, remoteness[c]
        places[members[place]] = place


@step
def extract(fit: SmallFit, room: SmallFit, places: Array, origins: Array, held: bool) -> int:
    """Copy the chosen clusters' rows, and count them. If `held`, their values are there already."""
    tiles, weights, _, _, labels = fit
    count = np.uint64(0)
    for t in range(len(tiles)):
        for lane in range(LANES):
            origins[count, 0], origins[count, 1] = t, lane
            count += np.uint64((places[unsigned(labels[t, lane])] >= 0) & (weights[t, lane] > 0))
    n_rows = signed(count)
    for row in range((n_rows + LANES - 1) & -LANES):
        source = min(row, n_rows - 1)  # the last row also serves as padding
        t, lane, to, slot = origins[source, 0], origins[source, 1], row // LANES, row % LANES
        if not held:
            for j in range(tiles.shape[1]):
                room.tiles[to, j, slot] = tiles[t, j, lane]
        room.weights[to, slot] = weights[t, lane] * (row < n_rows)
        room.labels[to, slot] = places[unsigned(labels[t, lane])]
    return n_rows


# Escape local optima by moving a centre from where it can be spared to where it is needed.
#
# A move disturbs only the clusters around its two ends. So it is tried on a copy of those, at a
# cost that hardly grows with k, and kept if their WCSS falls.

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
def _needy_row(fit: SmallFit, work: Work) -> tuple[int, int]:
    """Of some rows drawn as k-means++ would, the one whose cluster has the most WCSS."""
    row, host, most = 0, 0, -1.0
    for _ in range(1 + int(uniform(work.stream) * len(fit.centers) / 10)):
        drawn = draw_row(fit.weights, work.distances, work.cumulative, work.stream)
        c = signed(fit.labels[drawn // LANES, drawn % LANES])
        if work.cluster_wcss[c] > most * (1 + TIE):
            row, host, most = drawn, c, work.cluster_wcss[c]
    return row, host


@step
def _try_relocation(fit: SmallFit, region: Region, work: Work, again: bool) -> float:
    """Returns the region's WCSS after the move over that before. The move is kept if it gains."""
    room, places, members, origins = region
    size = min(len(fit.centers), REGION_CLUSTERS)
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
    # Single-row moves can still gain about this share.
    reach = before if work.on_sample else before * (1 + size / n_rows)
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
def relocate(fit: SmallFit, region: Region, work: Work, trials: int) -> bool:
    """Try so many moves on a settled fit. Returns whether it stopped as the clusters are plain."""
    changed, near = True, 1 + _NEAR_MISS / min(len(fit.centers), REGION_CLUSTERS)
    patience = _PATIENCE * len(fit.centers)
    for trial in range(trials):
        if changed:
            measure(
                fit.tiles, fit.weights, fit.centers, fit.labels, work.distances, work.cluster_wcss
            )
            accumulate(fit.weights, work.distances, work.cumulative)
        ratio = _try_relocation(fit, region, work, trial > 0)
        changed = ratio < 1 - _SAME
        patience -= 1
        if ratio < near and abs(ratio - 1) > _SAME:
            patience += _CREDIT * len(fit.centers)
        if work.stop[0] or patience <= 0:
            return True
    return False


_MOST_ROUNDS = 12  # of relocation; only a safeguard
_WORTH_A_ROUND = 5e-4  # of the WCSS; after a round that gains less, the next rarely gains at all


class JobSettings(NamedTuple):
    """What all jobs have in common."""

    lloyd: bool
    hartigan: bool  # with both, the search relocates centres too
    init: int
    tol: float
    key: np.uint64


class Jobs(NamedTuple):
    """Fits to make, and room for their results."""

    spans: Array  # the first tile, and the one after the last
    ks: Array
    starts: Array  # the first start's number, and the one after the last
    trials: Array  # in each round of relocation
    centers: Array
    sizes: Array
    wcss: Array
    n_iter: Array


@step
def _copy_centers(source: Array, target: Array) -> None:
    for c in range(len(source)):
        copy_line(source, c, target, c)


@step
def _best_start(
    fit: SmallFit, work: Work, settings: JobSettings, first: int, last: int, best: Array
) -> int:
    """Leave the best start's centres in `best`, and return its iterations."""
    least, best_n_iter = np.inf, 0
    for start in range(first, last):
        work.stream[0] = scramble(settings.key + np.uint64(start))
        unassign(fit.labels, fit.totals)
        seed(fit, work, settings.init)
        if settings.lloyd:
            tol, rival = (ROUGH_TOL, least) if settings.hartigan else (settings.tol, np.inf)
            wcss, n_iter = descend(fit, work, tol, rival)
        else:
            assign_all(fit, work)
            n_iter = hartigan(fit, work)
            wcss = assign_all(fit, work)
        if wcss < least * (1 - TIE):
            least, best_n_iter = wcss, n_iter
            _copy_centers(fit.centers, best)
        if work.stop[0]:
            break
    return best_n_iter


@step
def _improve(
    fit: SmallFit, region: Region, work: Work, trials: int, wcss: float, n_iter: int
) -> tuple[float, int]:
    """Hartigan's moves, then rounds of relocation. Returns the WCSS and the iterations so far."""
    for round_ in range(_MOST_ROUNDS):
        plain = round_ > 0 and relocate(fit, region, work, trials)
        sweeps = hartigan(fit, work)
        n_iter = sweeps if sweeps > work.max_iter else min(n_iter + sweeps, work.max_iter)
        before, wcss = wcss, assign_all(fit, work)
        stalled = round_ > 0 and wcss >= before * (1 - _WORTH_A_ROUND)
        if plain or stalled or trials == 0:
            break
    return wcss, n_iter


@kernel
def run(
    jobs: Jobs,
    first: int,
    last: int,
    settings: JobSettings,
    rows: SmallFit,
    region: Region,
    work: Work,
) -> None:
    """Do some of the jobs. Any centres that they already hold are the given start."""
    for job in range(first, last):
        if jobs.starts[job, 0] == jobs.starts[job, 1]:  # a chain that this table does without
            continue
        fit = cut(rows, jobs.spans[job, 0], jobs.spans[job, 1], jobs.ks[job])
        best = jobs.centers[job][: jobs.ks[job]]
        _copy_centers(best, fit.centers)
        n_iter = _best_start(fit, work, settings, jobs.starts[job, 0], jobs.starts[job, 1], best)
        if work.stop[0]:
            return
        _copy_centers(best, fit.centers)
        unassign(fit.labels, fit.totals)
        wcss = assign_all(fit, work)
        if settings.lloyd and settings.hartigan:
            wcss, n_iter = _improve(fit, region, work, jobs.trials[job], wcss, n_iter)
        _copy_centers(fit.centers, best)
        jobs.wcss[job], jobs.n_iter[job] = wcss, n_iter
        for c in range(len(best)):
            jobs.sizes[job, c] = fit.totals[c, WEIGHT]
