"""The assign step under size limits: a min-cost flow from points to clusters, made whole rows."""

from collections import defaultdict
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, empty_tiles, place
from polars_kmeans._data.sampling import systematic
from polars_kmeans._methods.size_limits.limits import ROUNDING, Bounds

_LEAST_SHARE = 1 / 4  # of an even share of a sample, which even the smallest cluster gets
_SCANNED_WHOLE = 512  # up to this many points in a cluster, bounds on its buckets save nothing


@dataclass(frozen=True)
class Supply:
    """The distinct rows, as points in an order that their values fix."""

    values: Array  # with NaN for a missing cell
    masses: Array  # what each counts towards the limits
    unit_weights: Array  # in a centre's mean, of each unit of that mass
    strata: Array  # each one's cluster without limits
    complete: bool  # no cell is missing

    def __len__(self) -> int:
        return len(self.masses)

    @cached_property
    def tiles(self) -> Array:
        tiles = empty_tiles(len(self), self.values.shape[1], self.values.dtype)
        place(self.values, tiles, 0.0)
        return tiles

    @property
    def weight(self) -> float:
        return float(self.masses @ self.unit_weights)

    def sum_of_squares(self) -> float:
        squares = np.einsum("ij,ij->i", self.values, self.values)
        return float(squares @ (self.masses * self.unit_weights))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Points at random, in proportion to their weight, with missing cells at the mean."""
        running = np.cumsum(self.masses * self.unit_weights)
        values: Array = self.values[running.searchsorted(rng.random(count) * running[-1])]
        if self.complete:
            return values
        means = np.ma.masked_invalid(self.values).mean(axis=0).filled(0.0)
        return np.where(np.isnan(values), means.astype(values.dtype), values)

    def sample(self, size: int) -> Self:
        """A systematic sample of each stratum, with about `size` points that mostly have mass 1."""
        unit, totals = self.masses.sum() / size, np.bincount(self.strata, self.masses)
        steps = np.minimum(unit, totals * len(totals) / (_LEAST_SHARE * size))
        order = self.strata.argsort(kind="stable")
        in_steps = (self.masses / steps[self.strata])[order]
        hits = order[systematic(in_steps, in_steps.sum(), phase=0.5)]
        taken, counts = np.unique(hits, return_counts=True)
        strata = self.strata[taken]
        masses = counts * (steps / unit)[strata]
        values, unit_weights = self.values[taken], self.unit_weights[taken]
        return type(self)(values, masses, unit_weights, strata, self.complete)


class Copies(NamedTuple):
    """Which rows each point stands for: `rows[starts[p] : starts[p + 1]]`."""

    rows: Array
    starts: Array
    masses: Array  # of the rows

    def of_point(self, point: int) -> Array:
        return self.rows[self.starts[point] : self.starts[point + 1]]

    def spread(self, by_point: Array) -> Array:
        """A value for each of `rows`, from one for each point."""
        return by_point.repeat(np.diff(self.starts))


class Priced(NamedTuple):
    """Centres with their prices, and the WCSS of the assignment that they give."""

    centers: Array
    prices: Array
    wcss: float = np.inf
    n_iter: int = 0  # one over the limit for a run that was cut short

    @classmethod
    def free(cls, centers: Array) -> "Priced":
        return cls(centers, np.zeros(len(centers)))


class Shares(NamedTuple):
    """How much of which point lies in which cluster."""

    slots: Array
    points: Array
    clusters: Array
    amounts: Array


class Transport:
    """One thread's assignment of some points to k clusters: the kernels' room, and their calls."""

    def __init__(self, points: Supply, k: int, spherical: bool, stop: Array) -> None:
        self.points, self.k = points, k
        kernel, lanes = kernels.transport, kernels.vector.LANES
        self._supplies = kernel.Supplies(
            points.tiles, points.masses, points.unit_weights, points.complete, spherical
        )
        self._nodes = nodes = k // lanes + 1, lanes  # the clusters and the slack node, in tiles
        least, most, quotas = np.empty((3, k))
        self._flow = kernel.Flow(least, most, quotas, np.empty(k + 1), np.full(nodes, np.inf), stop)
        potentials, frontier, before = np.empty((3, *nodes))
        self._paths = kernel.Dijkstra(
            potentials, frontier, before, np.empty(k + 1, int), np.empty(k + 1)
        )
        self._make_room(len(points) * 5 // 4)

    def _make_room(self, n_shares: int) -> None:
        k, (_, width, lanes) = self.k, self.points.tiles.shape
        size = len(self.points) / k
        # Buckets of about the root of a cluster's size make a scan cheapest. None is smaller
        # than k, unless clusters are, so that their bounds take no more room than the points.
        has_bounds = size > max(_SCANNED_WHOLE, 2 * k)
        shift = int(np.log2(max(4 * size**0.5, k) if has_bounds else max(size, lanes)))
        n_buckets = (n_shares >> shift) + k + 1
        tiles = empty_tiles(n_buckets << shift, width, self.points.tiles.dtype)
        tiles[:], slots = 0, (len(tiles), lanes)
        self._buckets = kernels.transport.Buckets(
            tiles,
            costs=np.zeros(slots),
            amounts=np.zeros(slots),
            unit_weights=np.zeros(slots),
            points=np.zeros(slots, np.int32),
            siblings=np.zeros(slots, np.int32),
            owners=np.zeros(n_buckets, int),
            older=np.zeros(n_buckets, int),
            filled=np.zeros(n_buckets, int),
            newest=np.zeros(k, int),
            vacant=np.zeros(k, int),
            n_open=np.zeros(1, int),
            shift=shift,
        )
        self._graph = kernels.transport.Graph(
            centers=np.empty((k, width), tiles.dtype),
            center_tiles=np.full((self._nodes[0], width, lanes), np.inf),
            lengths=np.full((k + 1, *self._nodes), np.inf),
            slots=np.zeros((k + 1, *self._nodes), np.int32),
            floors=np.empty((n_buckets if has_bounds else 0, *self._nodes)),
        )

    def descend(
        self, start: Priced, bounds: Bounds, max_iter: int, tol: float = 0.0, rival: float = np.inf
    ) -> Priced:
        """Lloyd's steps from a start. The points are left assigned to the result."""
        kernel, flow, prices = kernels.transport, self._flow, self._flow.prices.ravel()
        flow.least[:], flow.most[:] = bounds
        room = np.empty_like(self._graph.centers), np.empty((2, self._nodes[1]))
        stopping = kernel.Stopping(max_iter, tol, rival, *room)
        while True:
            self._graph.centers[:] = start.centers
            prices[: self.k], prices[self.k] = start.prices, 0.0
            wcss, n_iter = kernel.descend(
                self._supplies, self._buckets, self._graph, flow, self._paths, stopping
            )
            if flow.stop[0]:
                raise CancelledError
            if n_iter != kernel.NO_ROOM:
                return Priced(self._graph.centers.copy(), prices[: self.k].copy(), wcss, n_iter)
            self._make_room(2 * self._buckets.amounts.size)

    def shares(self) -> Shares:
        buckets = self._buckets
        amounts = buckets.amounts.reshape(len(buckets.owners), -1)[: buckets.n_open[0]]
        used = np.arange(amounts.shape[1]) < buckets.filled[: len(amounts), None]
        slots = np.flatnonzero(used & (amounts > 0))
        clusters = buckets.owners[slots >> buckets.shift]
        return Shares(slots, buckets.points.ravel()[slots], clusters, amounts.ravel()[slots])

    def totals(self, values: Array) -> Array:
        """Each cluster's weighted sums of other values of the points, then its weight and count."""
        _, points, clusters, amounts = self.shares()
        weights = np.zeros((self.k, len(values)), values.dtype)
        weights[clusters, points] = amounts * self.points.unit_weights[points]
        counts = np.count_nonzero(weights, axis=1)
        return np.column_stack([weights @ values, weights.sum(axis=1, dtype=float), counts])

    def resize(self, slots: Array, amounts: Array) -> None:
        """Shift mass among the shares of points that are divided."""
        kernels.transport.resize(self._buckets, self._graph, slots, amounts)

    def average(self) -> tuple[Array, float, float]:
        """The clusters' means, the WCSS, and what moving the centres to the means would gain."""
        centers, spherical = self._graph.centers, self._supplies.spherical
        means = np.empty_like(centers)
        return means, *kernels.transport.average(self._buckets, centers, spherical, means)

    def eased_prices(self, reach: float) -> Array:
        """Prices, each moved by less than `reach`, that leave no needless tie."""
        prices = np.empty(self.k)
        kernels.transport.ease(self._buckets, self._graph, self._flow, self._paths, reach, prices)
        return prices


# Amounts by node, then by neighbour. Cluster c is node c, and row r is node ~r.
Links = defaultdict[int, dict[int, float]]


def whole_rows(transport: Transport, copies: Copies, bounds: Bounds) -> Array:
    """Each row's cluster. The transport's shares are changed to match.

    The best flow divides only a few points among clusters. Their rows are dealt out in turn, which
    leaves nothing over when rows are counted. A weighted row may straddle two shares. Those rows
    link the clusters in a forest, and are settled from the roots down, so that no size is off by
    more than one row.
    """
    masses, (slots, points, clusters, amounts) = copies.masses, transport.shares()
    of_point, labels = np.empty(len(transport.points), np.int32), np.empty(len(masses), np.int32)
    of_point[points] = clusters
    labels[copies.rows] = copies.spread(of_point)
    partial = np.flatnonzero(np.bincount(points)[points] > 1)
    partial = partial[np.lexsort((clusters[partial], points[partial]))]
    divided, firsts = np.unique(points[partial], return_index=True)
    by_point = [*zip(map(copies.of_point, divided), np.split(partial, firsts[1:]), strict=False)]
    links: Links = defaultdict(dict)
    for rows, shares in by_point:
        _deal(rows, masses, clusters[shares], amounts[shares], labels, links)
    _settle(links, np.bincount(clusters, amounts, transport.k), bounds, labels)
    for rows, shares in by_point:
        amounts[shares] = np.bincount(labels[rows], masses[rows], transport.k)[clusters[shares]]
    transport.resize(slots[partial], amounts[partial])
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
        for share in np.flatnonzero(parts > ROUNDING * masses[row]):
            _add(links, ~row, int(clusters[share]), parts[share])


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
        if root in parents:
            continue
        parents[root], queue = None, [root]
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
