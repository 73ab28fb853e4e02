"""A slider through Lloyd's algorithm: the start, then assign and update by turns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple, get_args

import altair as alt
import numpy as np
import polars as pl

from polars_kmeans._charts.channels import GREY, INK, Measure, Palette, far_note, named
from polars_kmeans._charts.layout import HEIGHT, WIDTH, Chart, heading, number_tip, parameter_name
from polars_kmeans._charts.projection import Cloud
from polars_kmeans._charts.scatter import center_marks
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.frames import read
from polars_kmeans._data.passes import InMemory, run_passes
from polars_kmeans._methods import batch, numbering
from polars_kmeans._methods.lloyd import Descent, lloyd
from polars_kmeans._methods.solution import Init, Settings, Solution, too_few_rows
from polars_kmeans._options import Options
from polars_kmeans._prepare.plan import Scale
from polars_kmeans._space import PreparedData, prepare
from polars_kmeans._tables.memory import MemoryTable
from polars_kmeans._view.labelled import Group
from polars_kmeans._view.variables import Tails, variables
from polars_kmeans.errors import ClusterError, check_choice, check_count

_MOST_STEPS = 60  # each adds a label to every row of the chart
_MOST_ROWS = 1_500  # each carries a label for every step


class Trace(NamedTuple):
    """`labels[t]` assigns the points to `centers[t]`, and `centers[t + 1]` is the update."""

    points: pl.DataFrame
    centers: list[Array]  # in the data's units
    labels: list[Array]
    wcss: list[float]  # after each assignment and each update, by turns


def steps_chart(group: Group, *, k: int, scale: Scale, init: Init, seed: int) -> Chart:
    """One run of the textbook method on the group's two columns."""
    if len(group.columns) != 2 or any(values.dtype.is_nested() for values in group.columns):
        found = ", ".join(f"{values.name!r} ({values.dtype})" for values in group.columns)
        raise ClusterError(f"`plot.steps` got {found}. Name two numeric columns, x and y.")
    check_count("k", k)
    check_choice("init", init, get_args(Init))
    textbook = {"algorithm": "lloyd", "n_init": 1, "missing": "keep"}
    options = Options.of({"scale": scale, "init": init, "seed": seed, **textbook})
    cloud = Cloud.of(group, 2)
    sampled = cloud.rows.take(cloud.sample(_MOST_ROWS))
    rows = pl.DataFrame([*map(_on_the_wall_clock, sampled.columns)])
    total = len(cloud.rows.labels.codes)
    note = f"Run on a sample of {len(rows):,} of {total:,} rows." if len(rows) < total else ""
    return _draw_steps(_trace(rows, k, options), cloud.tails, note)


def _trace(rows: pl.DataFrame, k: int, options: Options) -> Trace:
    """Record the steps from one start. Clusters are numbered as they end up."""
    inputs = options.inputs(rows.lazy(), (rows.columns,))
    values = read(rows, inputs.columns)
    data = prepare(MemoryTable(values, inputs), options)
    recipe = data.recipe
    block = recipe.block(recipe.encoding.numbers(values))
    steps = [*islice(_steps(block, _start(data, k), options.settings), _MOST_STEPS)]
    last = steps[-1][1]
    numbers = numbering.by_size(last.centers, last.sizes)
    order, usable = numbers.argsort(), block.usable()
    run = Trace(rows.filter(usable), [recipe.undo(steps[0][0].centers[order])], [], [])
    for assigned, updated in steps:
        (labels,) = assigned.tally.labels
        run.centers.append(recipe.undo(updated.centers[order]))
        run.labels.append(numbers[labels.ravel()[: block.n_rows][usable]])
        run.wcss.extend([assigned.wcss, float(block.measure(updated.centers, labels)[1].sum())])
    return run


def _steps(block: Block, centers: Array, settings: Settings) -> Iterator[tuple[Solution, Solution]]:
    """The fit before and after each update."""
    while True:
        runs = [
            lloyd(Descent(centers, replace(settings, max_iter=n), keep_labels=True)) for n in (0, 1)
        ]
        assigned, updated = run_passes(InMemory([block]), runs)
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


def _on_the_wall_clock(values: pl.Series) -> pl.Series:
    """Charts show local times, so the centres must be found in them too."""
    if values.dtype != pl.Datetime:
        return values
    return values.alias("").dt.replace_time_zone(None).alias(values.name)


def _draw_steps(run: Trace, tails: list[Tails], note: str) -> Chart:
    """Step 0 is the start, odd steps assign and even steps update."""
    x, y = variables(run.points)
    units = [1_000 if axis.is_time else 1 for axis in (x, y)]  # a fit counts time in seconds
    labels = [" ".join(map(str, row)) for row in np.transpose(run.labels).tolist()]
    points = pl.DataFrame({"x": x.values, "y": y.values, "labels": labels})
    centers = pl.concat(
        pl.DataFrame(positions * units, ["x", "y"], orient="row")
        .with_row_index("cluster")
        .with_columns(updates=updates)
        for updates, positions in enumerate(run.centers)
    )
    step = parameter_name("step", centers)
    slider = alt.binding_range(min=0, max=len(run.wcss), step=1, name="Step ")
    layers = [_points(points, centers, step), *_centers(centers, step)]
    across, up = map(Measure.of, (x, y), tails)
    plane = alt.layer(*(layer.encode(across.x("x"), up.y("y")) for layer in layers))
    panels = [plane.properties(width=WIDTH, height=HEIGHT), _progress(run.wcss, step)]
    chart = alt.VConcatChart(
        vconcat=panels, title=heading("k-means, step by step", note, far_note(*tails))
    )
    return chart.add_params(alt.param(name=step, value=1, bind=slider))


def _points(points: pl.DataFrame, centers: pl.DataFrame, step: str) -> alt.Chart:
    palette = Palette.of(centers["cluster"], "cluster")
    color = alt.when(f"{step} > 0").then(palette.color()).otherwise(alt.value(GREY))
    shape = alt.when(f"{step} > 0").then(palette.shape()).otherwise(alt.value("circle"))
    marks: alt.Chart = (
        alt.Chart(points)
        .transform_calculate(cluster=f"split(datum.labels, ' ')[max(0, ceil({step} / 2) - 1)]")
        .mark_point(filled=True, size=36, opacity=0.75)
        .encode(color=color, shape=shape)
    )
    return marks


def _centers(centers: pl.DataFrame, step: str) -> list[alt.Chart]:
    """The centres now, and the trails by which they came."""
    so_far = alt.Chart(named(centers)).transform_filter(f"datum.updates <= floor({step} / 2)")
    trails = so_far.mark_line(color=INK, strokeWidth=1.2).encode(
        detail="cluster:N", order="updates:Q"
    )
    now = f"datum.updates == floor({step} / 2)"
    return [trails, *(marks.transform_filter(now) for marks in center_marks(centers))]


def _progress(wcss: Sequence[float], step: str) -> alt.LayerChart:
    """The WCSS over all steps, under a caption that says what this step did."""
    table = pl.DataFrame({"step": range(len(wcss) + 1), "wcss": [None, *wcss]})
    table = table.with_columns(caption=pl.Series(_caption(*row) for row in table.iter_rows()))
    now = alt.Chart(table).transform_filter(f"datum.step == {step}")
    axis = alt.Axis(title="Step", format="d", tickMinStep=1, grid=False)
    across = alt.X("step:Q", axis=axis, scale=alt.Scale(domain=[0, len(wcss)], nice=False))
    scale = alt.Scale(domain=[min(wcss), max(wcss)], padding=6)
    up = alt.Y("wcss:Q", scale=scale, axis=alt.Axis(title="WCSS", tickCount=3))
    dot = now.mark_circle(color=INK, size=70, opacity=1)
    caption = now.mark_text(align="left", baseline="bottom", dy=-6, fontSize=12, color=INK)
    layers = [
        alt.Chart(table).mark_line(color=GREY).encode(across, up),
        dot.encode(across, up, tooltip=[number_tip("wcss", "WCSS")]),
        caption.encode(x=alt.value(0), y=alt.value(0), text="caption:N"),
    ]
    return alt.LayerChart(layer=layers, width=WIDTH, height=80)


def _caption(step: int, wcss: float | None) -> str:
    if wcss is None:
        return "Start: place the centres."
    if step % 2:
        return f"Assign: each row joins its nearest centre. WCSS {wcss:,.6g}"
    return f"Update: each centre moves to the mean of its rows. WCSS {wcss:,.6g}"
