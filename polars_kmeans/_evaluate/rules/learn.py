"""From labelled rows to a tree of conditions: sample, rank, search, and round the thresholds."""

from typing import NamedTuple

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._evaluate.rules.conditions import Condition
from polars_kmeans._evaluate.rules.inputs import Rows
from polars_kmeans._evaluate.rules.moves import prune
from polars_kmeans._evaluate.rules.orderings import Ordering, Sides, orderings
from polars_kmeans._evaluate.rules.sample import Sample
from polars_kmeans._evaluate.rules.search import Search
from polars_kmeans._evaluate.rules.tree import Tree

SEARCH_ROWS = 8_000  # settle the shape of the tree
TUNING_ROWS = 48_000  # settle its thresholds; with the sample's reserve, ranks fit in 16 bits
TUNING_VALUES = 2_000_000  # a wide table gets fewer rows
ROUNDING_COST = 0.02  # a cut may add this share to its errors, for a rounder threshold


class Leaf(NamedTuple):
    path: tuple[Condition, ...]  # from the root
    label: int


def learn(rows: Rows, n_leaves: int) -> list[Leaf]:
    """The leaves from left to right."""
    subjects, values, clusters, weights = rows
    size = np.clip(TUNING_VALUES // len(subjects), SEARCH_ROWS, TUNING_ROWS)
    sample = Sample.whole(values, clusters.codes, weights).thinned(size)
    ranked = [
        ordering
        for subject, column in zip(subjects, values, strict=True)
        for ordering in orderings(
            subject, column[sample.rows], column.has_nulls(), sample.labels, sample.weights
        )
    ]
    ranks = np.array([ordering.ranks for ordering in ranked], np.uint16)
    few = sample.renumbered().thinned(SEARCH_ROWS)
    shape = Search(ranks.take(few.rows, axis=1), few.labels, few.weights, n_leaves).run()
    tuning = Search(ranks, sample.labels, sample.weights, n_leaves)
    tree = tuning.settled(shape)
    cuts = _round(tree, ranked, tuning.anchored(tree))
    prune(tree, n_leaves, sample.weights)
    return _leaves(tree, cuts)


def _round(tree: Tree, ranked: list[Ordering], weights: Array) -> dict[tuple[int, int], Sides]:
    """Move each cut to a round threshold nearby. Gives the conditions by column and rank."""
    cuts = {}
    for node, rows in tree.walk():
        if not tree.is_leaf(node):
            cut = tree.nodes[node]
            cut["rank"], sides = ranked[cut["column"]].cut(*_leeway(tree, node, rows, weights))
            cuts[cut["column"], cut["rank"]] = sides
    return cuts


def _leeway(tree: Tree, node: int, reaching: Array, weights: Array) -> tuple[int, int]:
    """The first and last rank of the run of cuts that do about as well as a node's own."""
    ranks, own = tree.ranks[tree.nodes["column"][node]], tree.nodes["rank"][node]
    rows, gains = tree.stakes(node, reaching, weights)
    errors = gains[gains > 0].sum() - np.bincount(ranks[rows], gains, ranks.max() + 1).cumsum()
    worse = np.flatnonzero(errors > errors[own] * (1 + ROUNDING_COST))
    first = worse[worse < own].max(initial=int(ranks.min()) - 1) + 1
    return int(first), int(worse[worse > own].min(initial=ranks.max()) - 1)


def _leaves(tree: Tree, cuts: dict[tuple[int, int], Sides]) -> list[Leaf]:
    leaves, waiting = [], [(0, tuple[Condition, ...]())]
    while waiting:
        node, path = waiting.pop()
        column, rank, low, high, label = tree.nodes[node].tolist()
        if tree.is_leaf(node):
            leaves.append(Leaf(path, label))
        else:
            below, above = cuts[column, rank]
            waiting += [(high, (*path, above)), (low, (*path, below))]
    return leaves
