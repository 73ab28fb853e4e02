"""Labelling new rows by fitted centres."""

from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import numpy as np
import polars as pl

from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array, Columns
from polars_kmeans._data.memory import cut
from polars_kmeans._methods.predict import score
from polars_kmeans._methods.pruning import Centers, nearest
from polars_kmeans._model.labels import LabelColumns
from polars_kmeans._prepare import advice
from polars_kmeans._prepare.encode import Numbers
from polars_kmeans._prepare.recipe import Recipe

DIRECT_FROM = 200_000  # values


@dataclass(frozen=True)
class Predictor:
    recipe: Recipe
    centers: Centers  # in the order that decides ties
    numbers: Array

    def __call__(self, frame: pl.DataFrame, distance: bool = False) -> list[pl.Series]:
        """The label columns for a frame that holds the features by position."""
        encoding, output = self.recipe.encoding, LabelColumns(frame.height, distance)
        direct = not distance and self._can_score(frame)
        # Without a block to hold, larger slices cost no memory and fewer calls.
        slices = cut(frame, -(-encoding.width // 8) if direct else encoding.width)
        parts = zip([0, *accumulate(map(len, slices))], map(encoding.numbers, slices), strict=False)
        label = partial(self._directly if direct else self._by_block, output)
        extremes = np.array([*pool.feed(lambda part: label(*part), parts)])
        batch = np.array([extremes[:, 0].min(axis=0), extremes[:, 1].max(axis=0)])
        advice.about_range(encoding, self.recipe.extremes, batch, frame.height)
        return output.series()

    def _can_score(self, frame: pl.DataFrame) -> bool:
        encoding, euclidean = self.recipe.encoding, self.recipe.scaling.metric == "euclidean"
        large = frame.height * encoding.width >= DIRECT_FROM
        return large and euclidean and encoding.width == frame.width and bool(self.centers.screen)

    def _by_block(self, output: LabelColumns, start: int, rows: Numbers) -> Array:
        block = self.recipe.block(rows)
        output.fill(start, block, self.centers.values, nearest(block, self.centers), self.numbers)
        return block.extremes

    def _directly(self, output: LabelColumns, start: int, rows: Numbers) -> Array:
        encoding, scaling = self.recipe.encoding, self.recipe.scaling
        single = dict(enumerate(column for matrix in rows.matrices for column in matrix.T))
        columns = Columns(single, rows.n_rows, encoding.width, encoding.precision)
        labels = output.labels[start : start + rows.n_rows]
        missing, extremes = score(
            columns, scaling.shift, scaling.spread, self.centers, self.numbers, labels
        )
        output.missing.append(start + missing)
        encoding.check_finite(*extremes)
        scaling.check_range(extremes, encoding)
        return extremes
