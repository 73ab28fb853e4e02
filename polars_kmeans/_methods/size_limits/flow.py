"""The assign step under size limits: a min-cost flow from points to clusters."""

from collections import defaultdict
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array, Block, empty_tiles, most_rows, place
from polars_kmeans._data.sampling import positions_of
from polars_kmeans._methods.size_limits.limits import ROUNDING, Bounds

_LEAST_SHARE = 1 / 4  # of an even share of a sample, which even the smallest cluster gets


@dataclass(frozen=True)
class Supply:
    tiles: Array  # with NaN for a missing cell
    masses: Array  # what each counts towards the limits
    pulls: Array  # the pull on a centre of each unit of that mass

    def __len__(self) -> int:
        return len(self.masses)

    def take(self, points: Array) -> Array:
        """Some of them as a matrix."""
        lanes = self.tiles.shape[2]
        return np.asarray(self.tiles[points // lanes, :, points % lanes])

    @cached_property
    def complete(self) -> bool:
        return not np.isnan(self.tiles).any()

    @property
    def weight(self) -> float:
        """The pull of all points."""
        return float(self.masses @ self.pulls)

    def cheapest(self, centers: Array) -> tuple[Array, Array]:
        """Each point's nearest centre, and its squared distance."""
        labels, costs = cheapest(self.tiles, centers, np.zeros(len(centers)))
        return labels[: len(self)], costs[: len(self)]

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Points at random, in proportion to their pull, with missing cells at the mean."""
        values = self.take(self._running.searchsorted(rng.random(count) * self._running[-1]))
        return values if self.complete else np.where(np.isnan(values), self._means, values)

    @cached_property
    def _running(self) -> Array:
        return np.cumsum(self.masses * self.pulls)

    @cached_property
    def _means(self) -> Array:
        values = np.ma.masked_invalid(self.take(np.arange(len(self))))
        return np.asarray(values.mean(axis=0).filled(0.0), self.tiles.dtype)

    def sample(self, size: int, strata: Array) -> Self:
        """About `size` points taken at even steps through each stratum, mostly of mass 1."""
        unit = self.masses.sum() / size
        totals = np.bincount(strata, self.masses)
        steps = np.minimum(unit, totals * len(totals) / (_LEAST_SHARE * size))
        order = strata.argsort(kind="stable")
        running = np.cumsum((self.masses / steps[strata])[order])
        hits = order[running.searchsorted(np.arange(0.5, running[-1], 1.0))]
        taken, counts = np.unique(hits, return_counts=True)
        masses = counts * (steps / unit)[strata[taken]]
        return type(self)(tiled(self.take(taken)), masses, self.pulls[taken])


class Copies(NamedTuple):
    """Which rows each point stands for: `rows[starts[p] : starts[p + 1]]`."""

    rows: Array
    starts: Array
    masses: Array  # of the rows

    def spread(self, by_point: Array) -> Array:
        """A value for each of `rows`, from one for each point."""
        return by_point.repeat(np.diff(self.starts))


def tiled(values: Array, rows: Array | None = None) -> Array:
    """These rows, or all, in tiles. They are gathered a few at a time, which spares a copy."""
    rows = np.arange(len(values)) if rows is None else rows
    tiles = empty_tiles(len(rows), values.shape[1], values.dtype)
    lanes, count = tiles.shape[2], most_rows(values.shape[1]) // tiles.shape[2] + 1

    def fill(first: int) -> None:
        some = values.take(rows[first * lanes :][: count * lanes], axis=0)
        place(some, tiles[first : first + count], 0.0)

    pool.run(fill, range(0, len(tiles), count))
    return tiles


def cheapest(tiles: Array, centers: Array, prices: Array) -> tuple[Array, Array]:
    """Each row's nearest centre after prices, and its squared distance, padding included."""
    found = np.empty((len(tiles), 2, tiles.shape[2]))
    kernels.transport.label(tiles, centers, prices, found)
    return found[:, 0].astype(np.int16).ravel(), found[:, 1].ravel()


def merge_copies(values: Array, masses: Array, weights: Array) -> tuple[Supply, Copies]:
    """Merge equal rows. `weights` are their pulls on the centres."""
    rows, starts = _sort(values)
    if len(starts) == len(rows):
        merged = masses[rows], weights[rows]
    else:
        if masses.min() < masses.max():  # copies in order of mass add up the same in any row order
            point = np.arange(len(starts)).repeat(np.diff(starts, append=len(rows)))
            rows = rows[np.lexsort((masses[rows], point))]
        merged = np.add.reduceat(masses[rows], starts), np.add.reduceat(weights[rows], starts)
    points = Supply(tiled(values, rows[starts]), merged[0], merged[1] / merged[0])
    return points, Copies(rows, np.append(starts, len(rows)), masses)


def _sort(values: Array) -> tuple[Array, Array]:
    """The order of the rows by their values, and where in it each distinct row starts."""
    if (gaps := np.isnan(values)).any():
        values = np.hstack([np.where(gaps, 0, values), gaps[:, gaps.any(axis=0)]])
    parts = np.array_split(values, len(values) // most_rows(values.shape[1]) + 1)
    positions = np.concatenate(pool.run(_positions, parts))
    order = positions.argsort()
    level = np.flatnonzero(np.diff(positions[order]) == 0)

    def same_as_next() -> Array:
        same: Array = (values[order[level]] == values[order[level + 1]]).all(axis=1)
        return same

    if not (same := same_as_next()).all():  # different rows share a position
        order = np.lexsort((*values.T, positions))
        same = same_as_next()
    return order, np.delete(np.arange(len(order)), level[same] + 1)


def _positions(values: Array) -> Array:
    return positions_of(Block.of(values, np.ones(len(values))))[: len(values)]


_SCANNED_WHOLE = 512  # up to this many points in a cluster, bounds on its shelves save nothing


class Priced(NamedTuple):
    """Centres with their prices, and the WCSS of the assignment that they give."""

    centers: Array
    prices: Array
    wcss: float = np.inf
    n_iter: int = 0  # one over the limit for a run that was cut short

    @classmethod
    def free(cls, centers: Array) -> "Priced":
        return cls(centers, np.zeros(len(centers)))


class Pieces(NamedTuple):
    slots: Array
    points: Array
    clusters: Array
    amounts: Array


class Transport:
    """One thread's assignment of some points to k clusters."""

    def __init__(self, points: Supply, k: int, spherical: bool, stop: Array) -> None:
        self.points, self.k = points, k
        kernel, lanes = kernels.transport, kernels.vector.LANES
        self._given = kernel.Points(
            points.tiles, points.masses, points.pulls, points.complete, spherical
        )
        self._nodes = nodes = k // lanes + 1, lanes  # the clusters and the market, in tiles
        prices = np.full(nodes, np.inf)
        self._flow = kernel.Flow(
            np.empty(k), np.empty(k), np.empty(k), np.empty(k + 1), prices, stop
        )
        tolls, frontier, before = np.empty((3, *nodes))
        self._trail = kernel.Trail(tolls, frontier, before, np.empty(k + 1, int), np.empty(k + 1))
        self._make_room(len(points) * 5 // 4)

    def _make_room(self, n_pieces: int) -> None:
        kernel, k, (_, width, lanes) = kernels.transport, self.k, self.points.tiles.shape
        size = len(self.points) / k
        # Shelves of about the root of a cluster's size make a scan cheapest. None is smaller
        # than k, unless clusters are, so that their bounds take no more room than the points.
        tiered = size > max(_SCANNED_WHOLE, 2 * k)
        shift = int(np.log2(max(4 * size**0.5, k) if tiered else max(size, lanes)))
        n_shelves = (n_pieces >> shift) + k + 1
        tiles = empty_tiles(n_shelves << shift, width, self.points.tiles.dtype)
        tiles[:], slots = 0, (len(tiles), lanes)
        self._shelves = kernel.Shelves(
            tiles,
            costs=np.zeros(slots),
            amounts=np.zeros(slots),
            pulls=np.zeros(slots),
            points=np.zeros(slots, np.int32),
            twins=np.zeros(slots, np.int32),
            owners=np.zeros(n_shelves, int),
            older=np.zeros(n_shelves, int),
            filled=np.zeros(n_shelves, int),
            newest=np.zeros(k, int),
            vacant=np.zeros(k, int),
            n_open=np.zeros(1, int),
            shift=shift,
        )
        self._graph = kernel.Graph(
            centers=np.empty((k, width), tiles.dtype),
            center_tiles=np.full((self._nodes[0], width, lanes), np.inf),
            gaps=np.full((k + 1, *self._nodes), np.inf),
            slots=np.zeros((k + 1, *self._nodes), np.int32),
            floors=np.empty((n_shelves * tiered, *self._nodes)),
        )

    def descend(
        self, start: Priced, bounds: Bounds, max_iter: int, tol: float = 0.0, rival: float = np.inf
    ) -> Priced:
        """Lloyd's steps from a start. The points are left assigned to the result."""
        kernel, flow, prices = kernels.transport, self._flow, self._flow.prices.ravel()
        flow.least[:], flow.most[:] = bounds
        room = np.empty_like(self._graph.centers), np.empty((2, self._nodes[1]))
        plan = kernel.Descent(max_iter, tol, rival, *room)
        while True:
            self._graph.centers[:], prices[: self.k], prices[self.k] = *start[:2], 0.0
            wcss, n_iter = kernel.descend(
                self._given, self._shelves, self._graph, flow, self._trail, plan
            )
            if flow.stop[0]:
                raise CancelledError
            if n_iter != kernel.NO_ROOM:
                return Priced(self._graph.centers.copy(), prices[: self.k].copy(), wcss, n_iter)
            self._make_room(2 * self._shelves.amounts.size)

    def pieces(self) -> Pieces:
        """Each point's share of each cluster."""
        shelves = self._shelves
        amounts = shelves.amounts.reshape(len(shelves.owners), -1)[: shelves.n_open[0]]
        used = np.arange(amounts.shape[1]) < shelves.filled[: len(amounts), None]
        slots = np.flatnonzero(used & (amounts > 0))
        clusters = shelves.owners[slots >> shelves.shift]
        return Pieces(slots, shelves.points.ravel()[slots], clusters, amounts.ravel()[slots])

    def resize(self, slots: Array, amounts: Array) -> None:
        """Shift mass among the pieces of points that are shared."""
        kernels.transport.resize(self._shelves, self._graph, slots, amounts)

    def average(self) -> tuple[Array, float, float]:
        """The clusters' means, the WCSS, and what moving the centres to the means would gain."""
        means, spherical = np.empty_like(self._graph.centers), self._given.spherical
        return means, *kernels.transport.average(
            self._shelves, self._graph.centers, spherical, means
        )

    def eased_prices(self, reach: float) -> Array:
        """Prices, each moved by less than `reach`, that leave no needless tie."""
        prices = np.empty(self.k)
        kernels.transport.ease(self._shelves, self._graph, self._flow, self._trail, reach, prices)
        return prices


# From shares of points to a cluster for each whole row.
#
# The best assignment shares only a few points among clusters. Their rows are dealt out in turn, which
# leaves nothing over when rows are counted. A weighted row may straddle two shares. Those rows link
# the clusters in a forest, and are settled from the roots down, so that no size is off by more than
# one row.

# Amounts by node, then by neighbour. Cluster c is node c, and row r is node ~r.
Links = defaultdict[int, dict[int, float]]


def whole_rows(transport: Transport, copies: Copies, bounds: Bounds) -> Array:
    """Each row's cluster. The transport's pieces are changed to match."""
    masses, (slots, points, clusters, amounts) = copies.masses, transport.pieces()
    of_point, labels = np.empty(len(transport.points), np.int32), np.empty(len(masses), np.int32)
    of_point[points] = clusters
    labels[copies.rows] = copies.spread(of_point)
    shared = np.flatnonzero(np.bincount(points)[points] > 1)
    shared = shared[np.lexsort((clusters[shared], points[shared]))]
    groups = np.split(shared, np.flatnonzero(np.diff(points[shared])) + 1) if len(shared) else []
    rows = [copies.rows[slice(*copies.starts[points[each[0]] :][:2])] for each in groups]
    links: Links = defaultdict(dict)
    for pieces, own in zip(groups, rows, strict=True):
        _deal(own, masses, clusters[pieces], amounts[pieces], labels, links)
    _settle(links, np.bincount(clusters, amounts, transport.k), bounds, labels)
    for pieces, own in zip(groups, rows, strict=True):
        amounts[pieces] = np.bincount(labels[own], masses[own], transport.k)[clusters[pieces]]
    transport.resize(slots[shared], amounts[shared])
    return labels


def _deal(
    rows: Array, masses: Array, clusters: Array, amounts: Array, labels: Array, links: Links
) -> None:
    """Lay one point's rows end to end and cut them into its shares. Link those that get cut."""
    ends, cuts = np.cumsum(masses[rows]), np.cumsum([0, *amounts])
    labels[rows] = clusters[cuts[1:-1].searchsorted(ends - masses[rows] / 2)]
    for cut in np.unique(ends[:-1].searchsorted(cuts[1:-1])):
        row = int(rows[cut])
        parts = np.diff(cuts.clip(ends[cut] - masses[row], ends[cut]))
        for piece in np.flatnonzero(parts > ROUNDING * masses[row]):
            _add(links, ~row, int(clusters[piece]), parts[piece])


def _add(links: Links, a: int, b: int, amount: float) -> None:
    links[a][b] = links[b][a] = links[a].get(b, 0.0) + amount
    if links[a][b] <= 0:
        del links[a][b], links[b][a]


def _settle(links: Links, sizes: Array, bounds: Bounds, labels: Array) -> None:
    """Give each linked row to the cluster that keeps the sizes closest to their bounds."""
    for node in _forest(links):
        if node < 0:
            clusters, parts = map(np.array, zip(*sorted(links[node].items()), strict=True))
            outcomes = sizes[clusters] - parts + parts.sum() * np.eye(len(parts))
            choice = np.lexsort((-parts, bounds.overshoot(outcomes).max(axis=1)))[0]
            sizes[clusters], labels[~node] = outcomes[choice], clusters[choice]


def _forest(links: Links) -> list[int]:
    """The nodes, each after its parent. Ties can make cycles, which are cancelled first."""
    parents: dict[int, int | None] = {}
    while cycle := _walk(links, parents):
        edges = [*pairwise([*cycle, cycle[0]])]
        amount = min(links[a][b] for a, b in edges[::2])
        for index, (a, b) in enumerate(edges):
            _add(links, a, b, amount if index % 2 else -amount)
        parents.clear()
    return [*parents]


def _walk(links: Links, parents: dict[int, int | None]) -> list[int]:
    """Fill in the parents breadth first, until done or until a cycle is found and returned."""
    for root in sorted(node for node in links if node >= 0):
        queue = [] if root in parents else [root]
        parents.setdefault(root, None)
        for node in queue:
            for other in links[node]:
                if other not in parents:
                    parents[other] = node
                    queue.append(other)
                elif other != parents[node]:
                    up, down = _ancestors(node, parents), _ancestors(other, parents)
                    common = len({*up} & {*down})
                    return up[: len(up) - common + 1] + down[: len(down) - common][::-1]
    return []


def _ancestors(node: int, parents: dict[int, int | None]) -> list[int]:
    line = [node]
    while (parent := parents[line[-1]]) is not None:
        line.append(parent)
    return line
