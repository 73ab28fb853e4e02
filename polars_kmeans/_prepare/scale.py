"""Learning the steps that put cleaned columns on one scale."""

from collections.abc import Callable
from functools import partial

import numpy as np

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import Mapped, Rows
from polars_kmeans._data.statistics import Moments, Sorted, quartiles, steady
from polars_kmeans._features.encode import LARGEST, Encoding
from polars_kmeans._prepare import auto, wraps
from polars_kmeans._prepare.metrics import DIRECTIONAL
from polars_kmeans._prepare.plan import Plan
from polars_kmeans._prepare.steps import Log, Normalize, Rescale, Step
from polars_kmeans._prepare.summary import Summary
from polars_kmeans.errors import ClusterError

SAFE = {"float32": 1e16, "float64": 1e150}  # squares neither overflow nor, inverted, vanish

_LARGE_OFFSET = 256  # ranges; taking it off is exact, and leaves the digits for the centres
_PLAIN_KNEE = 0.01  # of the least value, so that positive values get a plain logarithm
_SAFE_KNEE = 0.1  # of the way from the least value to the mean, if some are not positive


def learn_steps(
    rows: Rows, summary: Summary, plan: Plan, excerpt: Callable[[], Block]
) -> list[Step]:
    """The steps from cleaned columns to the fitted space."""
    low, extent = summary.moments.low_and_extent()
    _check_extent(extent, 1 / LARGEST, plan.encoding)
    places, methods = plan.places(summary.extremes), plan.methods.copy()
    methods[wrapped := [*plan.periods, *(j for pair in places for j in pair)]] = "wrapped"
    found = auto.Treatment(*np.zeros((5, *low.shape)))
    found.spread[:] = 1
    _by_formula(rows, summary, methods, found)
    variance = _automatically(excerpt, plan, methods, extent, found)
    untouched = (found.spread == 1) & (found.shift == 0) & (found.knee == 0)
    if plan.metric not in DIRECTIONAL:
        offset = untouched & (np.abs(low) > _LARGE_OFFSET * extent) & (methods != "wrapped")
        np.copyto(found.shift, low, where=offset)
        widest = untouched.all(axis=1, keepdims=True) & (
            extent == extent.max(axis=1, keepdims=True)
        )
        _check_extent(extent * widest, 1 / SAFE[plan.encoding.precision], plan.encoding)
    factors = plan.factors
    factors[wrapped] = 1  # theirs go into the radius
    return [
        *([Log(found.origin, found.knee)] if found.knee.any() else []),
        Rescale(found.shift, found.spread / factors),
        *wraps.learn(excerpt, summary, plan, places, variance),
        *([Normalize(plan.metric == "correlation")] if plan.metric in DIRECTIONAL else []),
    ]


def _by_formula(rows: Rows, summary: Summary, methods: Array, found: auto.Treatment) -> None:
    """Fill in the columns that name their method."""
    moments, (low, extent) = summary.moments, summary.moments.low_and_extent()
    for method in {"zscore", "minmax", "robust", "log"}.intersection(methods.tolist()):
        own, shift, spread = methods == method, low, extent
        if method == "zscore":
            shift, spread = moments.mean_and_std()
        elif method == "log":
            above = moments.mean_and_std()[0] - low
            found.knee[:] = np.where(low > 0, low * _PLAIN_KNEE, above * _SAFE_KNEE) * own
            found.knee[extent == 0] = 0
            tamed = Mapped(rows, partial(_on_a_copy, Log(found.origin, found.knee)))
            shift, spread = _exact(tamed).mean_and_std()
        elif method == "robust":
            lower, shift, upper = quartiles(rows, summary)
            if ((spread := upper - lower) <= 0)[own & (extent > 0)].any():
                spread = np.where(spread > 0, spread, _exact(rows).mean_and_std()[1])
        np.copyto(found.shift, np.where(extent > 0, shift, low), where=own)
        np.copyto(found.spread, spread, where=own & (extent > 0) & (spread > 0))


def _on_a_copy(step: Step, block: Block) -> Block:
    step.apply(block := block.copy())
    return block


def _exact(rows: Rows) -> Moments:
    return rows.fold(partial(Moments.of, exact=True), Moments.merge)


def _automatically(
    excerpt: Callable[[], Block], plan: Plan, methods: Array, extent: Array, found: auto.Treatment
) -> Array:
    """Fill in the "auto" columns. Returns the variance of a typical column, for each table."""
    single = np.flatnonzero((methods == "auto") & plan.single)
    named = not isinstance(plan.scale, str) and {*plan.scale.values()} - {"auto"}
    deviation = auto.DEVIATION if (plan.methods == "auto").any() and not named else 1.0
    variance = np.full(len(found.shift), deviation**2)
    for tables, columns in Sorted.of(excerpt(), single) if len(single) else ():
        treatment = auto.treat(
            columns, extent[tables][:, single], deviation, alone=len(single) == len(methods)
        )
        for whole, part in zip(found, treatment, strict=True):
            whole[tables[:, None], single] = part
        counts = np.count_nonzero(treatment.variance, axis=1)
        variance[tables[counts > 0]] = (
            treatment.variance.sum(axis=1)[counts > 0] / counts[counts > 0]
        )
    if len(plan.encoding.features) > 1:  # by itself, an Array has nothing to be weighed against
        for feature, own in zip(plan.encoding.features, plan.encoding.slices, strict=True):
            if feature.size > 1 and methods[own.start] == "auto":
                total = wraps.total_variance(excerpt(), np.arange(own.start, own.stop))
                found.spread[:, own] = np.where(total > 0, steady(np.sqrt(total / variance)), 1)[
                    :, None
                ]
    return variance


def _check_extent(extent: Array, least: float, encoding: Encoding) -> None:
    if (tiny := (extent > 0) & (extent < least)).any():
        span, j = np.argwhere(tiny)[0]
        raise ClusterError(
            f"Column {encoding.owners[j].name!r} varies by only {extent[span, j]:g}, too little "
            f"to square in {encoding.precision}. Multiply it by a constant first."
        )
