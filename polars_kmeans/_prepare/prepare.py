"""Learning a recipe: clean the rows, and then let each step learn in turn."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from polars_kmeans._data.blocks import Block
from polars_kmeans._features.encode import Encoding
from polars_kmeans._features.select import Missing
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._prepare.steps import TRANSFORMS, Fences, MissingCodes, Step
from polars_kmeans._prepare.summary import summarized
from polars_kmeans._prepare.training import TrainingData


@dataclass(frozen=True)
class Cleaned:
    """Rows whose missing codes are gone and whose outliers are set aside, and the steps for it."""

    data: TrainingData
    missing: Missing | None
    codes: MissingCodes | None
    outliers: Fences | None


def clean(data: TrainingData, missing: Missing | None, earlier: Recipe | None = None) -> Cleaned:
    """Clean surveyed rows in place. An earlier recipe brings its own missing codes."""
    plan = data.plan
    if earlier:
        codes = next(iter(MissingCodes.for_refit(data, earlier.find(MissingCodes))), None)
    else:
        codes = next(iter(MissingCodes.learn(data)), None)
    if codes:
        data = data.changed(partial(_erase, codes, plan.encoding, missing))
    outliers = next(iter(Fences.learn(data)), None)
    if outliers and outliers.counts.any():
        data = data.changed(outliers.apply)
    if codes or (outliers and outliers.counts.any()):
        # A new sample too, so that the scaling is the very one that a clean table would get.
        data = TrainingData(plan, data.rows, summarized(data.rows, plan))
    return Cleaned(data, missing, codes, outliers)


def _erase(codes: MissingCodes, encoding: Encoding, missing: Missing | None, block: Block) -> None:
    codes.apply(block)
    encoding.screen(block, missing)
    block.even = False  # its extremes must be found again


def learn_transforms(data: TrainingData) -> list[Step]:
    """The steps from cleaned columns to the fitted space."""
    steps: list[Step] = []
    for kind in TRANSFORMS:
        for step in kind.learn(data):
            steps.append(step)
            data = data.after(step.apply)
    return steps


def learn_recipe(cleaned: Cleaned, earlier: Recipe | None = None) -> Recipe:
    """A new recipe, or an earlier one with the ranges and outliers of these rows."""
    plan, moments = cleaned.data.plan, cleaned.data.summary.moments
    low, extent = moments.low_and_extent()
    high = np.where(extent > 0, moments.high, low)
    extremes, empty = np.stack([low, high], axis=1), np.isinf(moments.low)
    missing: Missing = "partial" if cleaned.missing == "partial" else "keep"
    if earlier:
        recipe = replace(earlier, extremes=extremes, empty=empty, missing=missing)
    else:
        steps = tuple(learn_transforms(cleaned.data))
        options = plan.scale, plan.metric, plan.importance
        recipe = Recipe(plan.encoding, steps, *options, extremes, empty, missing)
    recipe = recipe.with_steps(MissingCodes, [cleaned.codes] if cleaned.codes else [])
    outliers = [cleaned.outliers.within(low, high)] if cleaned.outliers else []
    return recipe.with_steps(Fences, outliers)
