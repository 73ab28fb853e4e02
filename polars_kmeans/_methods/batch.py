"""Many small fits as one workload: restarts, groups, reference sets and resamples."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_kmeans import _kernels as kernels
from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array, Block, empty_tiles
from polars_kmeans._methods.budget import SearchBudget, full, separate
from polars_kmeans._methods.solution import Settings, first_best

_INLINE_COST = 3e6  # in multiply-adds; less is done before a thread would wake
_TASKS = 8  # for each thread: enough to even out their loads, and each has its own set-up


class Fits(NamedTuple):
    """One entry for each fit. Centres and sizes are padded to the greatest k."""

    centers: Array
    sizes: Array
    wcss: Array
    n_iter: Array  # one over the limit for a fit that was cut short


def fit(
    block: Block,
    ks: Array,
    settings: Settings,
    *,
    spans: Array | None = None,
    budget: SearchBudget | None = None,
    given: Array | None = None,
) -> Fits:
    """The best fit found for each span of distinct rows, with its own k."""
    spans = block.spans if spans is None else spans
    n_rows, width = block.counts(spans), block.tiles.shape[1]
    budget = budget or full(ks, n_rows, width, settings, given is not None)
    jobs = _jobs(block, spans, ks, budget, given)
    n_chains = len(jobs.ks) // len(ks)
    starts = jobs.starts[:, 1] - jobs.starts[:, 0]
    passes = 10 * (starts + jobs.trials * (starts > 0))
    costs = np.cumsum(np.repeat(n_rows * ks * (width + 2), n_chains) * passes.astype(float))
    stop = np.zeros(1, bool)
    task = partial(
        _run, block, jobs, settings, budget.on_sample, _plan(settings, given is not None), stop
    )
    if costs[-1] < _INLINE_COST:
        task((0, len(costs)))
    else:
        n_tasks = int(min(costs[-1] / _INLINE_COST + 1, _TASKS * pl.thread_pool_size()))
        cuts = np.unique([0, *costs.searchsorted(np.linspace(0, costs[-1], n_tasks + 1), "right")])
        pool.run(task, list(pairwise(cuts)), stop=stop, title="Searching")
    best = first_best(jobs.wcss.reshape(-1, n_chains)) + np.arange(len(ks)) * n_chains
    return Fits(jobs.centers[best], jobs.sizes[best], jobs.wcss[best], jobs.n_iter[best])


def seeds(block: Block, k: int, settings: Settings, count: int = 1, n_iter: int = 0) -> Array:
    """The centres of `count` starts, after so many of Lloyd's steps."""
    brief = settings.plain_steps(max_iter=n_iter)
    ks, spans = np.full(count, k), block.spans.repeat(count, axis=0)
    return fit(block, ks, brief, spans=spans, budget=separate(count, 1, 0)).centers


def _plan(settings: Settings, given: bool) -> "kernels.small_fits.JobSettings":
    return kernels.small_fits.JobSettings(
        lloyd=settings.method.lloyd,
        hartigan=settings.method.hartigan,
        init=kernels.small_fits.STARTS.index("given" if given else settings.init),
        tol=settings.tol or 0.0,
        key=settings.salt("search"),
    )


def _jobs(
    block: Block, spans: Array, ks: Array, budget: SearchBudget, given: Array | None
) -> "kernels.small_fits.Jobs":
    n_chains = int(np.max(budget.chains))
    n_jobs = n_chains * len(ks)
    used = np.reshape(budget.chains, (-1, 1))
    shares = budget.starts[:, None] * np.minimum(np.arange(n_chains + 1), used) // used
    shares += np.reshape(budget.first_start, (-1, 1))
    centers = np.zeros((n_jobs, ks.max(), block.tiles.shape[1]), block.tiles.dtype)
    if given is not None:
        centers.reshape(len(ks), n_chains, *centers.shape[1:])[:] = given[..., None, : ks.max(), :]
    return kernels.small_fits.Jobs(
        spans=np.repeat(spans, n_chains, axis=0),
        ks=np.repeat(ks, n_chains),
        starts=np.column_stack([shares[:, :-1].ravel(), shares[:, 1:].ravel()]),
        trials=np.repeat(budget.trials, n_chains),
        centers=centers,
        sizes=np.zeros(centers.shape[:2]),
        wcss=np.full(n_jobs, np.inf),
        n_iter=np.zeros(n_jobs, np.int64),
    )


def _run(
    block: Block,
    jobs: "kernels.small_fits.Jobs",
    settings: Settings,
    on_sample: bool,
    plan: "kernels.small_fits.JobSettings",
    stop: Array,
    share: tuple[int, int],
) -> None:
    search, spans = kernels.small_fits, jobs.spans[slice(*share)]
    n_tiles, k = int((spans[:, 1] - spans[:, 0]).max()), jobs.centers.shape[1]
    (_, width, lanes), dtype = block.tiles.shape, block.tiles.dtype

    def room_for(tiles: Array, weights: Array) -> "kernels.small_fits.SmallFit":
        labels = np.empty((n_tiles, lanes), np.int32)
        return search.SmallFit(
            tiles, weights, np.empty((k, width), dtype), np.empty((k, width + 2)), labels
        )

    work = search.Work(
        settings.spherical,
        settings.max_iter,
        on_sample,
        stop,
        stream=np.zeros(1, np.uint64),
        distances=np.empty((n_tiles, lanes)),
        cumulative=np.zeros(n_tiles + 1),
        to_centers=np.empty((k, lanes), dtype),
        cluster_wcss=np.empty(k),
        per_cluster=np.empty(k),
    )
    region = search.Region(
        room_for(empty_tiles(n_tiles * lanes, width, dtype), np.empty((n_tiles, lanes))),
        places=np.empty(k, np.intp),
        members=np.empty(k, np.intp),
        origins=np.empty((n_tiles * lanes + 1, 2), np.uint32),
    )
    search.run(
        jobs, int(share[0]), int(share[1]), plan, room_for(block.tiles, block.weights), region, work
    )
