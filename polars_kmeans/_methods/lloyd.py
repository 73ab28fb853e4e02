"""Lloyd's algorithm over all rows, one pass an iteration."""

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array
from polars_kmeans._data.passes import Passes
from polars_kmeans._methods.descent import Descent
from polars_kmeans._methods.settings import Settings
from polars_kmeans._methods.solution import Solution


def lloyd(
    start: Array, settings: Settings, tol: float, keep_labels: bool = False, wcss: float = 0.0
) -> Passes[Solution]:
    """Assign and update until the centres settle. `passes.together` makes the passes.

    `tol` is relative to the WCSS. An estimate of it spares measuring it.
    """
    descent = Descent(start, settings, wcss, tol)
    n_iter, converged = 0, False
    while n_iter < settings.max_iter and not converged:
        tally = yield from descent.assign()  # each row joins its nearest centre
        gain = descent.update(tally)  # each centre moves to the mean of its rows
        converged = kernels.lloyd.settled(gain, descent.wcss, tol)
        n_iter += 1
    tally = yield from descent.finish(keep_labels)
    return Solution(descent.centers, tally, n_iter, converged)
