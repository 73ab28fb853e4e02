"""The steps of a recipe, a file for each. A new one needs its file and a place in `TRANSFORMS`."""

from polars_kmeans._prepare.steps.category_weights import CategoryWeights
from polars_kmeans._prepare.steps.log import Log
from polars_kmeans._prepare.steps.missing_codes import MissingCodes
from polars_kmeans._prepare.steps.normalize import Normalize
from polars_kmeans._prepare.steps.outliers import Fences
from polars_kmeans._prepare.steps.periodic import Circle, Globe
from polars_kmeans._prepare.steps.rescale import Rescale
from polars_kmeans._prepare.steps.step import Step
from polars_kmeans._prepare.steps.whiten import Whiten

# In the order in which they act. The transforms learn from rows that the first two have cleaned.
TRANSFORMS: tuple[type[Step], ...] = (Log, Rescale, CategoryWeights, Circle, Globe, Normalize)
STEPS: tuple[type[Step], ...] = (MissingCodes, Fences, *TRANSFORMS, Whiten)

__all__ = [
    "CategoryWeights",
    "Circle",
    "Fences",
    "Globe",
    "Log",
    "MissingCodes",
    "Normalize",
    "Rescale",
    "Step",
    "Whiten",
]
