"""How to fit, as the engine needs to know it."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Literal

import numpy as np

Algorithm = Literal["auto", "lloyd", "hartigan"]
Init = Literal["k-means++", "random", "random-partition"]


@dataclass(frozen=True)
class Settings:
    algorithm: Algorithm = "auto"
    init: Init = "k-means++"
    n_init: int | None = None
    max_iter: int = 300
    tol: float | None = None
    seed: int = 0
    spherical: bool = False  # rows have length 1, and so must centres
    refit: bool = False  # the given centres are clusters whose meaning should last

    def salt(self, purpose: str) -> np.uint64:
        """A seed for one use of randomness, unrelated to those for other uses and other seeds."""
        digest = blake2b(f"{self.seed} {purpose}".encode(), digest_size=8).digest()
        return np.uint64(int.from_bytes(digest))
