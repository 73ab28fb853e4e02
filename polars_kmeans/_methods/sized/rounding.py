"""From shares of points to a cluster for each whole row.

The best assignment shares only a few points among clusters. Their rows are dealt out in turn, which
leaves nothing over when rows are counted. A weighted row may straddle two shares. Those rows link
the clusters in a forest, and are settled from the roots down, so that no size is off by more than
one row.
"""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._methods.sized.limits import ROUNDING, Bounds
from polars_kmeans._methods.sized.points import Copies
from polars_kmeans._methods.sized.transport import Transport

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
    for place in np.unique(ends[:-1].searchsorted(cuts[1:-1])):
        row = int(rows[place])
        parts = np.diff(cuts.clip(ends[place] - masses[row], ends[place]))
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
