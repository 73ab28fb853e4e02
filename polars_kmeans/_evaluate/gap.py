"""The gap statistic of Tibshirani, Walther and Hastie, with the rules of R's `maxSE`."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data import pool, progress
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._evaluate.references import Box, References
from polars_kmeans._evaluate.subset import Subset
from polars_kmeans._evaluate.tables import Tables
from polars_kmeans._methods.solution import Settings

Rule = Literal["globalSEmax", "globalmax", "firstSEmax", "firstmax", "Tibs2001SEmax"]

_VALUES_AT_ONCE = 2**20
# The mean of 50 reference sets errs by a seventh of the gap's own standard error. A set of many
# values differs little from the next, so a wide table needs only a few.
_FEWEST_REFS, _MOST_REFS, _VALUES_IN_ALL = 4, 50, 2**21


class Gap(NamedTuple):
    """For k = 1, 2, ... A dispersion of 0 makes the gap NaN, or infinite if only the data's."""

    gap: Array
    se: Array

    @classmethod
    def of(cls, own: Array, references: Array) -> "Gap":
        """From the data's dispersions, and a row of them for each reference set."""
        logs = np.log(np.where((references > 0).all(axis=0), references, np.nan))
        se = logs.std(axis=0, ddof=1) * np.sqrt(1 + 1 / len(logs))
        with np.errstate(divide="ignore"):
            return cls(logs.mean(axis=0) - np.log(own), np.where(own > 0, se, np.nan))

    def pick(self, rule: Rule) -> int:
        """The k that a rule chooses."""
        gap, se = (curve[np.isfinite(self.gap)] for curve in self)
        if not len(gap):
            return 1
        if rule == "Tibs2001SEmax":
            return _first(gap[:-1] >= gap[1:] - se[1:])
        peak = int(gap.argmax()) + 1 if rule.startswith("global") else _first(gap[:-1] >= gap[1:])
        return _first(gap[: peak - 1] >= gap[peak - 1] - se[peak - 1]) if "SE" in rule else peak


def _first(holds: Array) -> int:
    """The first k at which something holds, or the one after the last."""
    return int(np.append(holds, True).argmax()) + 1


@dataclass(frozen=True)
class GapStudy:
    subset: Subset
    k_max: int
    power: int
    settings: Settings

    def measure(
        self, centers: list[Array], n_refs: int | None, box: Box, categories: list[slice]
    ) -> Gap:
        """The gap of the fits with these centres, or on a sample, of fits to that sample."""
        data = Block.of(self.subset.values, self.subset.weights)
        if self.subset.sampled:
            own = self._fit(Tables(data, np.array([data.n_rows])))[0]
        else:
            own = dispersions(data, centers, self.power)
        references = References(self.subset.values, self.subset.weights, categories, box)
        rng = np.random.default_rng(self.settings.salt("references"))
        n_values = self.subset.size * data.tiles.shape[1]
        n_refs = int(n_refs or np.clip(_VALUES_IN_ALL // n_values, _FEWEST_REFS, _MOST_REFS))
        at_once = max(_VALUES_AT_ONCE // n_values, 2)
        found = []
        for done in range(0, n_refs, at_once):
            progress.advance("Reference sets", done, n_refs)
            found.append(self._fit(self._draw(references, min(at_once, n_refs - done), rng)))
        return Gap.of(own, np.concatenate(found))

    def _draw(self, references: References, count: int, rng: np.random.Generator) -> Tables:
        size, dtype = self.subset.size, self.subset.values.dtype
        drawn = references.draw(count * size, rng).astype(dtype, copy=False)
        weights = self.subset.weights if self.subset.weighted else np.ones(size)
        return Tables.of(drawn.reshape(count, size, -1), weights, self.settings.spherical)

    def _fit(self, tables: Tables) -> Array:
        """The dispersion of each table at each k."""
        wcss, centers = tables.fit(np.arange(1, self.k_max + 1), self.settings)
        if self.power == 2:
            return wcss / 2

        def of_table(t: int) -> Array:
            return dispersions(tables.block.cut(*tables.block.spans[t]), centers[t], self.power)

        return np.array(pool.run(of_table, range(len(centers))))


def dispersions(block: Block, each_centers: list[Array], power: int) -> Array:
    """R's W for each set of centres: half of each cluster's summed pair distances over its size."""
    labels = np.array([block.label(centers)[0] for centers in each_centers])
    if power == 2:
        return np.array(
            [block.measure(*fit)[1].sum() / 2 for fit in zip(each_centers, labels, strict=True)]
        )
    sums = np.zeros((len(labels), max(map(len, each_centers))))
    sizes, near = np.zeros_like(sums), block.per_row(block.tiles.dtype)
    kernels.pairs.sum_within(block.tiles, block.values(), block.weights, labels, near, sums, sizes)
    return (sums / np.where(sizes > 0, sizes, 1)).sum(axis=1) / 2  # type: ignore[no-any-return]
