"""A refit, in which clusters keep their meaning unless others are far better.

On real tables, quite different clusterings lie within a few percent of each other in WCSS. The
best one on next month's rows would often reshuffle the segments for next to nothing.
"""

from dataclasses import replace

import numpy as np

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import together
from polars_kmeans._methods.lloyd import lloyd
from polars_kmeans._methods.numbering import by_match
from polars_kmeans._methods.sample import Sample
from polars_kmeans._methods.search import SAMPLE_TOL
from polars_kmeans._methods.settings import Settings
from polars_kmeans._methods.solution import Start

_FAR_BETTER = 0.2  # of the WCSS: twice the most that reshuffling gained on unchanged real tables
_ALIKE = 0.98  # of the rows: with so few moved, the segments still mean what they meant


def refit(sample: Sample, given: Array, best: Start, settings: Settings) -> Start:
    """The search's best, or else the given centres as they settle. Either is in the given order."""
    tol = (settings.tol or 0.0) if sample.complete else SAMPLE_TOL
    runs = [lloyd(given, settings, tol), lloyd(best.centers, replace(settings, max_iter=0), tol)]
    settled, found = together(sample.rows, runs)
    if found.wcss < (1 - _FAR_BETTER) * settled.wcss:
        return _in_order_of(given, best)
    best = _in_order_of(settled.centers, best)
    block = Block.of(sample.points.values, sample.points.weights)
    agree = block.label(best.centers)[0] == block.label(settled.centers)[0]
    if np.average(agree, weights=block.weights) >= _ALIKE:
        return best
    converged = bool(settled.converged) if sample.complete else None
    return Start(settled.centers, int(settled.n_iter), converged, best.sample_size, settled.wcss)


def _in_order_of(centers: Array, start: Start) -> Start:
    return replace(start, centers=start.centers[by_match(start.centers, centers).argsort()])
