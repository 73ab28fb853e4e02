"""Lloyd's steps on a small table, with no Python between them."""

from .compiler import step
from .lloyd import assign, refill, settled, update
from .state import Fit, Work, unassign

# Gains shrink about geometrically, so a run this many gains above its rival will not catch up.
HOPELESS = 20.0


@step
def assign_all(fit: Fit, work: Work) -> float:
    """The assign step, leaving no cluster empty. Returns the WCSS."""
    wcss = 0.0
    for _ in range(2 * len(fit.centers)):
        wcss = assign(fit.tiles, fit.weights, fit.centers, fit.labels, fit.totals)
        if work.stop[0] or not refill(fit.tiles, fit.weights, fit.centers, fit.labels, fit.totals):
            break
        unassign(fit.labels, fit.totals)
    return wcss


@step
def descend(fit: Fit, work: Work, tol: float, rival: float) -> tuple[float, int]:
    """Run Lloyd until it settles or plainly cannot beat a rival WCSS.

    Returns the WCSS, and the iterations made, or one over the limit if cut short.
    """
    for iteration in range(work.max_iter):
        wcss = assign_all(fit, work)
        gain = update(fit.centers, fit.totals, work.spherical)
        if settled(gain, wcss, tol) or wcss - HOPELESS * gain > rival or work.stop[0]:
            return wcss - gain, iteration + 1
    return assign_all(fit, work), work.max_iter + 1
