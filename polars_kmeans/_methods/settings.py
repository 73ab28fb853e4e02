"""How to fit, as the methods need to know it."""

from __future__ import annotations

from dataclasses import dataclass
from hashlib import blake2b
from typing import TYPE_CHECKING, Literal

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Callable

    from polars_kmeans._data.blocks import Array
    from polars_kmeans._methods.sample import Sample
    from polars_kmeans._methods.solution import Start

Init = Literal["k-means++", "random", "random-partition"]
Effort = Literal["quick", "normal", "thorough"]


@dataclass(frozen=True)
class Method:
    """A way to find centres, and what it can do. `solver.METHODS` lists them."""

    starts: Callable[[Sample, int, Array | None, Settings], list[Start]]  # on a large table
    lloyd: bool  # it makes Lloyd's steps, which passes over the rows can make too
    hartigan: bool  # it moves single rows

    @property
    def textbook(self) -> bool:
        """Whether each start descends by one kind of step, and that is all."""
        return self.lloyd != self.hartigan


@dataclass(frozen=True)
class Settings:
    method: Method
    init: Init = "k-means++"
    n_init: int | None = None
    max_iter: int = 300
    tol: float | None = None
    seed: int = 0
    spherical: bool = False  # rows have length 1, and so must centres
    refit: bool = False  # the given centres are clusters whose meaning should last
    effort: Effort = "normal"
    trim: float = 0.0  # the share of the weight to leave out, farthest first
    cosine: bool = False  # scores take one minus the cosine for the distance

    def salt(self, purpose: str) -> np.uint64:
        """A seed for one use of randomness, unrelated to those for other uses and other seeds."""
        digest = blake2b(f"{self.seed} {purpose}".encode(), digest_size=8).digest()
        return np.uint64(int.from_bytes(digest))
