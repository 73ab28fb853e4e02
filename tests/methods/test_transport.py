"""The assign step under size limits, against a linear programme."""

import numpy as np
import pytest
from samples import cheapest_transport

from polars_kmeans._methods.size_limits import flow
from polars_kmeans._methods.size_limits.flow import Priced, Supply, Transport
from polars_kmeans._methods.size_limits.limits import Bounds


def check(values, masses, centers, prices, bounds, room=None):
    k, points = (
        len(centers),
        Supply(values, masses, np.ones(len(masses)), None, not np.isnan(values).any()),
    )
    solver = Transport(points, k, False, np.zeros(1, bool))
    if room:
        solver._make_room(room)
    found = solver.descend(Priced(centers, prices), bounds, max_iter=0)
    _, point, cluster, amount = solver.shares()
    costs = np.nansum((values[:, None].astype(float) - centers) ** 2, axis=2)
    sizes, priced = np.bincount(cluster, amount, k), costs + found.prices
    np.testing.assert_allclose(np.bincount(point, amount), masses)
    assert bounds.least - 1e-7 <= sizes.min() <= sizes.max() <= bounds.most + 1e-7
    assert amount @ costs[point, cluster] == pytest.approx(found.wcss)
    assert found.wcss == pytest.approx(cheapest_transport(costs, masses, *bounds))
    np.testing.assert_allclose(priced[point, cluster], priced.min(axis=1)[point], atol=1e-9)
    return solver


@pytest.mark.parametrize("seed", range(60))
def test_any_centres_and_prices_lead_to_the_optimum(seed):
    rng = np.random.default_rng(seed)
    n, d, k = rng.integers(40, 150), rng.integers(1, 5), rng.choice([1, 2, 7, 16, 33])
    values, centers = rng.normal(size=(n, d)), rng.normal(size=(k, d))
    if seed % 3 == 0:  # ties everywhere
        values, centers = values.round(), centers.round()
    if seed % 4 == 0:
        values[rng.random(values.shape) < 0.2] = np.nan
    masses = rng.lognormal(size=n) if seed % 2 else np.ones(n)
    below, above = rng.choice([0, 0.1, 0.9], 2)
    bounds = Bounds(masses.sum() / k * (1 - below), masses.sum() / k * (1 + above))
    dtype = np.float32 if seed % 5 == 0 else float
    check(values.astype(dtype), masses, centers.astype(dtype), rng.normal(size=k), bounds)


def test_large_clusters_whose_buckets_have_bounds(monkeypatch):
    monkeypatch.setattr(flow, "_SCANNED_WHOLE", 0)
    rng = np.random.default_rng(0)
    values, masses = rng.lognormal(size=(1500, 2)), rng.random(1500)
    mean = masses.sum() / 4
    solver = check(values, masses, values[:4], np.zeros(4), Bounds(mean, mean))
    assert len(solver._graph.floors) > 8


def test_buckets_grow_when_nearly_all_points_must_move():
    values = np.random.default_rng(0).normal(size=(640, 2))
    centers = np.array([[0.0, 0], [50, 0], [0, 50], [-50, 0], [0, -50]])
    solver = check(values, np.ones(640), centers, np.zeros(5), Bounds(128, 128), room=640)
    assert solver._buckets.amounts.size > 2 * 640
