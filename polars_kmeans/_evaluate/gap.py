"""The gap statistic of Tibshirani, Walther and Hastie, with the rules of R's `maxSE`."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data import pool, progress
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.distinct import ROUNDING, Points, distinct_by_group, positions_of
from polars_kmeans._evaluate.references import Box, References
from polars_kmeans._evaluate.subset import Subset
from polars_kmeans._methods import batch
from polars_kmeans._methods.budget import light
from polars_kmeans._methods.settings import Settings

Rule = Literal["globalSEmax", "globalmax", "firstSEmax", "firstmax", "Tibs2001SEmax"]

_VALUES_AT_ONCE = 2**20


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

    def measure(self, centers: list[Array], n_refs: int, box: Box, categories: list[slice]) -> Gap:
        """The gap of the fits with these centres, or on a sample, of fits to that sample."""
        data = Block.of(self.subset.values, self.subset.weights)
        if self.subset.sampled:
            own = self._fit(data, np.array([data.n_rows]))[0]
        else:
            own = dispersions(data, centers, self.power)
        references = References(self.subset.values, self.subset.weights, categories, box)
        rng = np.random.default_rng(self.settings.salt("references"))
        at_once = max(_VALUES_AT_ONCE // (self.subset.size * data.tiles.shape[1]), 2)
        found = []
        for done in range(0, n_refs, at_once):
            progress.advance("Reference sets", done, n_refs)
            found.append(self._fit(*self._draw(references, min(at_once, n_refs - done), rng)))
        return Gap.of(own, np.concatenate(found))

    def _draw(
        self, references: References, count: int, rng: np.random.Generator
    ) -> tuple[Block, Array]:
        size, dtype = self.subset.size, self.subset.values.dtype
        weights = np.tile(self.subset.weights if self.subset.weighted else np.ones(size), count)
        drawn = Block.of(references.draw(count * size, rng).astype(dtype, copy=False), weights)
        if self.settings.spherical:
            kernels.tiles.normalize(drawn.tiles, False)
            drawn.fill({})
        points = Points(drawn.values(), weights, positions_of(drawn)[: len(weights)])
        points, counts = distinct_by_group(points, np.full(count, size), ROUNDING)
        return Block.of(points.values, points.weights, counts), counts

    def _fit(self, block: Block, counts: Array) -> Array:
        """The dispersion of each span at each k."""
        ks = np.minimum(np.arange(1, self.k_max + 1), counts[:, None])
        spans = block.spans.repeat(self.k_max, axis=0)
        budget = light(ks.ravel(), self.settings)
        fits = batch.fit(block, ks.ravel(), self.settings, spans=spans, budget=budget)
        if self.power == 2:
            return np.where(ks < counts[:, None], fits.wcss.reshape(ks.shape) / 2, 0.0)
        centers = fits.centers.reshape(*ks.shape, *fits.centers.shape[1:])

        def of_span(s: int) -> Array:
            own = [padded[:k] for padded, k in zip(centers[s], ks[s], strict=True)]
            return dispersions(block.cut(*block.spans[s]), own, self.power)

        return np.array(pool.run(of_span, range(len(ks))))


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
