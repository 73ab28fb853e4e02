"""Seeded data, and slow, obvious answers to check against."""

import tracemalloc

import numpy as np
import polars as pl

BILL = ["bill_length_mm", "bill_depth_mm"]
ODD_NAMES = ["^a$", "*", "size", "Petal.Width", "mass [g]", 'it\'s "x"']


def column(*values, dtype=None):
    return pl.DataFrame({"x": pl.Series(values, dtype=dtype, strict=False)})


def table(values):
    return pl.DataFrame({f"x{j}": values[:, j] for j in range(values.shape[1])})


def blobs(n, d, k, apart=3.0, seed=0):
    rng = np.random.default_rng(seed)
    return apart * rng.normal(size=(k, d))[rng.integers(k, size=n)] + rng.normal(size=(n, d))


def three_blobs():
    """200 rows around each of three points, and which."""
    truth = np.repeat(range(3), 200)
    noise = np.random.default_rng(0).normal(size=(600, 2))
    return pl.DataFrame(np.array([(0, 0), (8, 0), (4, 7)])[truth] + noise, ["x", "y"]), truth


def as_it_comes(n, seed=0):
    """A key, skew, a placeholder, a typo, nulls, a category, a clock and a place."""
    rng = np.random.default_rng(seed)
    a, b, c, hour, lat, lon = blobs(n, 6, 4, apart=1.5, seed=seed).T
    b, c = np.where(rng.random(n) < 0.04, -999, b), np.append(c[1:], 1e6)
    return pl.DataFrame(
        {
            "id": range(n),
            "spent": np.where(rng.random(n) < 0.1, np.nan, np.exp(a).round(2)),
            "score": b,
            "age": 40 + 7 * c,
            "hour": 3 * hour % 24,
            "lat": 50 + lat,
            "lon": 3 * lon,
            "kind": rng.choice(["a", "b", "c"], n),
            "w": rng.integers(1, 4, n),
        }
    ).fill_nan(None)


def messy(n):
    rng = np.random.default_rng(n)
    frame = table(blobs(n, 3, 5, apart=1.5) * [1, 10, 100])
    frame = frame.with_columns(kind=rng.choice(["a", "b", "c"], n), w=rng.integers(0, 4, n))
    return frame.with_columns(
        pl.when(pl.Series(rng.random(n) < 0.97)).then(name) for name in ("x0", "kind", "w")
    )


def shoppers():
    """Three groups of 200 in age, items and value, and each row's group."""
    rng, groups = np.random.default_rng(0), np.arange(600) % 3
    means = np.array([[28, 4, 60], [45, 12, 110], [62, 7, 160]])[groups]
    return pl.DataFrame(rng.normal(means, [5, 1.5, 18]), ["age", "items", "value"]), groups


def agreement(labelled, groups):
    """The adjusted Rand index of a frame's labels and the true groups."""
    from sklearn.metrics import adjusted_rand_score

    return adjusted_rand_score(groups, labelled["cluster"].fill_null(-1))


def squared_distances(values, centers):
    return ((values[:, None].astype(float) - centers[None]) ** 2).sum(axis=2)


def centers_of(model):
    return model.centers.drop("cluster").to_numpy()


def labels_of(frame):
    return frame["cluster"].to_list()


def shuffled(frame, seed=1):
    """The frame in another order and in three chunks, and the order that restores it."""
    order = np.random.default_rng(seed).permutation(frame.height)
    parts = [frame[rows] for rows in np.array_split(order, 3)]
    return pl.concat(parts, rechunk=False), order.argsort()


def peak_bytes(call):
    """The most that Python and NumPy hold during a call, once its kernels are loaded."""
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def cheapest_transport(costs, masses, least, most):
    """The least cost of sharing the rows' masses among clusters of limited size."""
    from scipy import optimize, sparse

    n, k = costs.shape
    sizes, rows = sparse.kron(np.ones(n), sparse.eye(k)), sparse.kron(sparse.eye(n), np.ones(k))
    limits = np.repeat([most, -least], k)
    return optimize.linprog(costs.ravel(), sparse.vstack([sizes, -sizes]), limits, rows, masses).fun
