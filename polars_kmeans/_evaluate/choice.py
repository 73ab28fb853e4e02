"""The evidence for each number of clusters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

import polars as pl

from polars_kmeans._model.model import KMeansModel
from polars_kmeans.errors import ClusterError, check_count

if TYPE_CHECKING:
    from polars_kmeans._charts.layout import Chart
    from polars_kmeans._evaluate.gap import Rule
    from polars_kmeans._evaluate.recommendation import Evidence


@dataclass(frozen=True, eq=False, repr=False)
class KChoice:
    """A recommended number of clusters, and the scores behind it.

    Attributes
    ----------
    k
        The recommendation. 1 means that no clusters were found.
    evidence
        "strong" for well separated clusters, "weak" for overlapping ones, and "none" for rows that
        look like one lump.
    best_split
        The most useful k of at least 2. It is `k`, unless that is 1.
    reason
        Why, in one sentence, and whether the range may be too short.
    table
        A row for each k in the range. A score is null if it is undefined or was not asked for.
    sample_sizes
        For each method that used a sample, its number of rows.
    gap_rule, gap_power
        How the gap was read and computed.
    """

    k: int
    best_split: int
    evidence: Evidence
    reason: str
    table: pl.DataFrame
    sample_sizes: Mapping[str, int]
    gap_rule: Rule
    gap_power: int
    _picks: Mapping[str, int]
    _models: tuple[KMeansModel, ...]

    @property
    def picks(self) -> dict[str, int]:
        """The k that each method chooses by itself."""
        return dict(self._picks)

    def model(self, k: int | None = None) -> KMeansModel:
        """The very fit that was scored, for the recommended k or another in the table."""
        check_count("k", k := self.k if k is None else k)
        if k > len(self._models):
            raise ClusterError(f"`k` is {k}, but only 1 to {len(self._models)} were fitted.")
        return self._models[k - 1]

    def plot(self, method: str | None = None) -> Chart:
        """The elbow, silhouette and gap curves with their picks, or one method's curve."""
        from polars_kmeans._charts.scores import choice_chart

        return choice_chart(self.table, self.picks, self.k, method, self._sampling() or None)

    def _sampling(self) -> str:
        sampled = [f"{method} on {size:,}" for method, size in self.sample_sizes.items()]
        return f"Scored on samples: {' and '.join(sampled)} rows." if sampled else ""

    def _summary(self) -> str:
        picks = ", ".join(f"{method} {k}" for method, k in self._picks.items())
        gap = f"The gap has power {self.gap_power} and the rule {self.gap_rule}."
        notes = filter(None, [f"Picks: {picks}.", gap * ("gap" in self._picks), self._sampling()])
        return f"KChoice: k={self.k}. {self.reason}\n{' '.join(notes)}"

    def __repr__(self) -> str:
        return f"{self._summary()}\n{self.table}"

    def _repr_html_(self) -> str:
        lines = "".join(f"<p>{escape(line)}</p>" for line in self._summary().splitlines())
        return lines + self.table._repr_html_()
