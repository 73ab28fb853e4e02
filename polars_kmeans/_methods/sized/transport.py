"""Room for the kernels that assign points under size limits, and the calls to them."""

from concurrent.futures import CancelledError
from typing import NamedTuple

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array
from polars_kmeans._data.tiles import empty_tiles
from polars_kmeans._methods.sized.limits import Bounds
from polars_kmeans._methods.sized.points import Points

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

    def __init__(self, points: Points, k: int, spherical: bool, stop: Array) -> None:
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
