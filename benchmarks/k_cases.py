"""Tables whose right k is known: (name, frame, scale, k)."""

from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.data import BILL, frame_of, penguins, published

Case = tuple[str, pl.DataFrame, str, int]

FCPS = [f"fcps_{name}" for name in ("engytime", "hepta", "lsun", "tetra", "twodiamonds", "wingnut")]
UNSCALED = ["s1", "s2", "s4", "a1", "a3", "unbalance", "d31", "r15", *FCPS, "ruspini"]
ZSCORED = ["wine", "wdbc", "iris_fisher"]


def _correlated(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    return rng.normal(size=(n, d)) + rng.normal(size=(n, 1)) * rng.uniform(0.7, 1.5, d)


STRUCTURELESS = {
    "uniform": lambda rng, n, d: rng.random((n, d)),
    "Gaussian": lambda rng, n, d: rng.normal(size=(n, d)),
    "correlated": _correlated,
    "log-normal": lambda rng, n, d: rng.lognormal(sigma=0.5, size=(n, d)),
    "very skewed": lambda rng, n, d: rng.lognormal(size=(n, d)),
    "related skewed": lambda rng, n, d: np.exp(_correlated(rng, n, d) / 2),
    "ratings": lambda rng, n, d: rng.integers(1, 6, (n, d)),
    "Booleans": lambda rng, n, d: rng.random((n, d)) < rng.uniform(0.2, 0.8, d),
    "counts": lambda rng, n, d: rng.poisson(3, (n, d)),
    "whole numbers": lambda rng, n, d: rng.integers(18, 70, (n, d)),
    "categories": lambda rng, n, d: rng.choice([*"abcd"], (n, d), p=[0.4, 0.3, 0.2, 0.1]),
    "related ratings": lambda rng, n, d: np.clip(np.round(_correlated(rng, n, d) * 0.7 + 3), 1, 5),
}


def standard(folder: Path, seed: int = 0) -> Iterator[Case]:
    """19 public tables with groups, and 8 generated ones without."""
    for name in UNSCALED + ZSCORED:
        values, labels = published(folder, name)
        k = 4 if labels is None else len(np.unique(labels))
        yield name, frame_of(values), "zscore" if name in ZSCORED else "none", k
    yield "penguins", penguins().select(BILL), "zscore", 3
    rng = np.random.default_rng(seed)
    for kind in ("uniform", "Gaussian"):
        for d in (2, 5, 10):
            yield f"{kind} {d}-D", frame_of(STRUCTURELESS[kind](rng, 500, d)), "none", 1
    for kind in ("correlated", "log-normal"):
        yield kind, frame_of(STRUCTURELESS[kind](rng, 500, 3)), "zscore", 1


def structureless(seed: int = 0) -> Iterator[Case]:
    """100 tables of those kinds in turn, of 50 to 3,000 rows and 1 to 8 columns."""
    rng = np.random.default_rng(seed)
    for kind, make in islice(cycle(STRUCTURELESS.items()), 100):
        n, d = rng.choice([50, 100, 300, 1000, 3000]), rng.choice([1, 1, 2, 2, 2, 3, 3, 4, 5, 8])
        yield f"{kind} {n}×{d}", frame_of(make(rng, n, d)), "auto", 1


def mixtures(stretched: bool, seed: int = 0) -> Iterator[Case]:
    """100 mixtures of 2 to 8 Gaussians of unequal sizes, at least 4 deviations apart.

    If `stretched`, each is scaled by 0.3 to 1.5 along axes of its own.
    """
    rng = np.random.default_rng(seed)
    for _ in range(100):
        n, d, k = (
            int(rng.choice([200, 600, 3000])),
            int(rng.choice([2, 3, 5, 10])),
            int(rng.integers(2, 9)),
        )
        while True:
            centers = rng.normal(size=(k, d))
            apart = np.linalg.norm(centers[:, None] - centers, axis=2)[np.triu_indices(k, 1)]
            if apart.min() > apart.max() / 5:
                break
        labels = rng.choice(k, n, p=rng.dirichlet(np.full(k, 8)))
        noise = rng.normal(size=(n, d))
        if stretched:
            shapes = np.linalg.qr(rng.normal(size=(k, d, d)))[0] * rng.uniform(0.3, 1.5, (k, 1, d))
            noise = np.einsum("nij,nj->ni", shapes[labels], noise)
        values = centers[labels] * rng.uniform(4, 8) / apart.min() + noise
        yield f"{n}×{d}", frame_of(values), "none", k
