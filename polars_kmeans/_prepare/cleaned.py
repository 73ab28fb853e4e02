"""A table without its placeholders and wild rows, from which a recipe is learned."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from polars_kmeans._data.blocks import Block
from polars_kmeans._data.passes import Rows
from polars_kmeans._data.sampling import raw_sample
from polars_kmeans._features.select import Missing
from polars_kmeans._prepare import outliers
from polars_kmeans._prepare.cleaning import Cleaning
from polars_kmeans._prepare.plan import Plan
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._prepare.scale import learn_steps
from polars_kmeans._prepare.steps import MissingCodes
from polars_kmeans._prepare.summary import Summary
from polars_kmeans._prepare.survey import summarized


@dataclass(frozen=True)
class Cleaned:
    rows: Rows
    summary: Summary
    plan: Plan
    missing: Missing | None
    cleaning: Cleaning

    @classmethod
    def of(
        cls,
        raw: Rows,
        summary: Summary,
        plan: Plan,
        missing: Missing | None,
        earlier: Recipe | None = None,
    ) -> Self:
        """Clean surveyed rows. An earlier recipe brings its own placeholders."""
        learn = partial(
            Cleaning.learn,
            plan=plan,
            blank=earlier.find(MissingCodes) if earlier else None,
            anew=not earlier,
        )
        if (cleaning := learn(summary)).suspects.any() and summary.n_blocks > 1:
            # Blocks without a gap were only outlined, and which those are depends on the order.
            tails = outliers.relisted(raw, np.flatnonzero(cleaning.suspects))
            cleaning = learn(summary._replace(tails=tails))
        if cleaning.suspects.any():
            raw = raw.map(partial(cleaning.apply, plan.encoding, missing))
            summary = summarized(raw, plan)
        return cls(raw, summary, plan, missing, cleaning)

    @cached_property
    def excerpt(self) -> Block:
        return raw_sample(self.rows, self.summary)

    @property
    def findings(self) -> dict[str, Any]:
        """The fields of a recipe that a refit renews."""
        low, extent = self.summary.moments.low_and_extent()
        return {
            "extremes": np.stack(
                [low, np.where(extent > 0, self.summary.moments.high, low)], axis=1
            ),
            "empty": np.isinf(self.summary.moments.low),
            "fenced": self.cleaning.fenced,
            "n_wild": self.cleaning.n_wild,
            "missing": "partial" if self.missing == "partial" else "keep",
        }

    def recipe(self) -> Recipe:
        plan, blank = self.plan, [self.cleaning.blank] if self.cleaning.blank else []
        steps = *blank, *learn_steps(self.rows, self.summary, plan, lambda: self.excerpt)
        return Recipe(
            plan.encoding, steps, plan.scale, plan.metric, plan.importance, **self.findings
        )
