"""Lloyd's algorithm on the real engine, with every step recorded."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import get_args

import polars as pl

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.columns import read
from polars_kmeans._data.passes import InMemory, together
from polars_kmeans._features.select import Columns
from polars_kmeans._methods import batch, numbering
from polars_kmeans._methods.lloyd import lloyd
from polars_kmeans._methods.settings import Init, Settings
from polars_kmeans._methods.solution import Solution, too_few_rows
from polars_kmeans._options import Options
from polars_kmeans._prepare.plan import Scale
from polars_kmeans._prepared import PreparedData, prepare
from polars_kmeans._sources.memory import MemoryTable
from polars_kmeans.errors import check_choice, check_count

_MOST_STEPS = 60  # each adds a label to every row of the chart


@dataclass
class Trace:
    """`labels[t]` assigns the points to `centers[t]`, and `centers[t + 1]` is the update."""

    points: pl.DataFrame
    centers: list[Array] = field(default_factory=list)  # in the data's units
    labels: list[Array] = field(default_factory=list)
    wcss_assigned: list[float] = field(default_factory=list)
    wcss_updated: list[float] = field(default_factory=list)


def trace(
    frame: pl.LazyFrame,
    columns: Columns,
    *,
    k: int,
    scale: Scale = "auto",
    init: Init = "random",
    seed: int = 0,
) -> Trace:
    """Run the textbook method from one start. Clusters are numbered as they end up."""
    check_count("k", k)
    check_choice("init", init, get_args(Init))
    options = Options.of(
        {
            "scale": scale,
            "init": init,
            "seed": seed,
            "algorithm": "lloyd",
            "n_init": 1,
            "missing": "keep",
        }
    )
    inputs = options.inputs(frame, columns)
    values = read(frame, inputs.columns)
    data = prepare(MemoryTable(values, inputs), options)
    recipe = data.recipe
    block = recipe.block(recipe.encoding.numbers(inputs.features_of(values)))
    steps = [*islice(_steps(block, _start(data, k), options.settings), _MOST_STEPS)]
    last = steps[-1][1]
    numbers = numbering.by_size(last.centers, last.sizes)
    order, usable = numbers.argsort(), block.usable()
    points = inputs.features_of(values).filter(usable)
    points.columns = inputs.selection.schema.names()
    found = Trace(points, [recipe.undo(steps[0][0].centers[order])])
    for assigned, updated in steps:
        (labels,) = assigned.tally.labels
        found.centers.append(recipe.undo(updated.centers[order]))
        found.labels.append(numbers[labels.ravel()[: block.n_rows][usable]])
        found.wcss_assigned.append(assigned.wcss)
        found.wcss_updated.append(float(block.measure(updated.centers, labels)[1].sum()))
    return found


def _steps(block: Block, centers: Array, settings: Settings) -> Iterator[tuple[Solution, Solution]]:
    """The fit before and after each update."""
    while True:
        runs = [lloyd(centers, replace(settings, max_iter=n), 0.0, True) for n in (0, 1)]
        assigned, updated = together(InMemory([block]), runs)
        yield assigned, updated
        if updated.converged:
            return
        centers = updated.centers


def _start(data: PreparedData, k: int) -> Array:
    points = data.solver.sample(k).points
    if len(points.weights) < k:
        raise too_few_rows(k, len(points.weights))
    centers: Array = batch.seeds(Block.of(*points[:2]), k, data.options.settings)[0]
    return centers
