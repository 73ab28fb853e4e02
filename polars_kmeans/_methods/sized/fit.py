"""A whole fit under size limits."""

from functools import partial

import numpy as np

from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array
from polars_kmeans._methods.settings import Settings
from polars_kmeans._methods.sized.finish import Clustering, finish
from polars_kmeans._methods.sized.limits import Limits
from polars_kmeans._methods.sized.points import merge_copies
from polars_kmeans._methods.sized.problem import Problem
from polars_kmeans._methods.sized.search import search


def fit(
    values: Array, weights: Array, wild: Array, plain: Array, limits: Limits, settings: Settings
) -> Clustering:
    """Cluster rows of positive weight. Wild rows count towards the limits, but pull no centre."""
    masses, bounds = limits.measure(weights, len(plain))
    points, copies = merge_copies(values, masses, np.where(wild, 0.0, weights))
    problem = Problem(points, len(plain), bounds, settings)
    start, stop = search(problem, plain, True), np.zeros(1, bool)
    return pool.run(partial(finish, problem, copies, stop), [start], stop=stop)[0]
