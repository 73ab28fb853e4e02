"""How hard to search among wide rows."""

from typing import NamedTuple

import numpy as np

from polars_kmeans._methods.settings import Effort

_FIRST_ROWS = 12  # for each centre; with fewer, the first round learns only noise
_ROW_COST = 32  # bytes; a visit to a row takes as long as so many more
_MOST_SPARE_ROUNDS = 16  # more of them find next to nothing


class Plan(NamedTuple):
    """A centre that is the mean of n rows costs about 1 / n of the WCSS, so rows matter most."""

    rows: int  # in the sample, times the square root of k
    most_bytes: int  # in the sample
    rounds: int  # over which the share of the sample in use grows
    spare: int  # bytes that further rounds may visit, which only a small sample can afford
    candidates: int  # for each row
    worth_a_round: float  # of the WCSS; after a last round that gains so much, another follows

    def sample_rows(self, k: int, width: int) -> int:
        return max(min(int(self.rows * k**0.5), self.most_bytes // width), 2 * _FIRST_ROWS * k)

    def schedule(self, k: int, n_rows: int, width: int) -> tuple[list[int], float]:
        """The rows in use in each round before the last, and what the last must gain to go on."""
        spare = min(self.spare // (n_rows * (width + _ROW_COST)), _MOST_SPARE_ROUNDS, k // 2)
        growing = np.geomspace(min(_FIRST_ROWS * k, n_rows), n_rows, self.rounds).round()[:-1]
        return [*map(int, growing), *[n_rows] * spare], self.worth_a_round / (1 + spare) ** 2


PLANS: dict[Effort, Plan] = {
    "quick": Plan(1800, 2**26, rounds=3, spare=0, candidates=3, worth_a_round=0.05),
    "normal": Plan(4000, 3 * 2**26, rounds=5, spare=6 * 2**20, candidates=4, worth_a_round=0.005),
    "thorough": Plan(40_000, 2**29, rounds=10, spare=2**26, candidates=6, worth_a_round=5e-4),
}
