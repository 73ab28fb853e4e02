"""How well the rows split into each number of clusters, as the recommendation needs to know it.

All of it is measured on at most a few thousand rows, with randomness of its own. So it is the
same for any seed, `k_max` and choice of criteria, and costs little on a table of any size.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._evaluate.lump import Lump, correlations, smeared
from polars_kmeans._evaluate.subset import evenly_spaced
from polars_kmeans._evaluate.tables import Tables
from polars_kmeans._methods.solution import Settings
from polars_kmeans._methods.solver import METHODS
from polars_kmeans._prepare.steps import Circle, Globe
from polars_kmeans._prepared import PreparedData
from polars_kmeans._scores.silhouette import silhouettes

_FEWEST_ROWS, _MOST_ROWS = 100, 2000
_FEW_POINTS = 10  # so few distinct rows repeat by nature, and not because a table was copied
_MOST_COLUMNS, _ROWS_PER_COLUMN = 20, 5  # beyond either, leading components stand for the columns
_LUMP_ROWS, _FEWEST_LUMPS, _MOST_LUMPS = 8000, 8, 32  # small tables vary more, and cost less
_MOST_VALUES = 2**22  # in the rows, and again in their lumps, if the limits above allow
_FEWEST_MEMBERS = 5  # in a cluster that can be said to stand apart
_OWN_TRIALS = 2  # one cluster missed in the data would change the answer; in a lump it would not
_RELATED = 3  # times the mean squared correlation that unrelated columns have by chance
_NO_SPREAD = 1e-12  # of the total sum of squares, for clusters of equal rows
_CUTS, _SHARPNESS = 48, 15  # on a clock, each half hour, by the rows within about an hour
_SETTINGS = Settings(METHODS["auto"])


class Splits(NamedTuple):
    """For each of some ks above 1."""

    ks: Array
    silhouette: Array
    gain: Array  # how much further the log of the WCSS has fallen than on a single lump
    chance: Array  # the deviation of that fall among lumps
    apart: Array  # the distance of the two least separate clusters, in their own deviations
    largest: Array  # the share of the rows in the largest cluster
    n_rows: int
    related: bool  # whether the columns are correlated beyond chance
    guessed: float  # the share of the cells that are stand-ins for missing ones


def measure(data: PreparedData, ks: Array) -> Splits:
    """Fit the rows, and lumps that look like them, with each k."""
    rng, rows = np.random.default_rng(0), _rows(data, int(ks.max()))
    rows = _without_strays(rows, data.options.settings.trim)
    unordered, numeric = _unordered(data, rows), np.ones(rows.shape[1], bool)
    for columns in unordered:
        numeric[columns] = False
    for circle, sine in _circles(data):
        rows[:, circle], numeric[sine] = _unrolled(rows[:, circle], rows[:, sine]), False
    numbers = _narrowed(smeared(rows[:, numeric], rng))
    own = np.hstack([numbers, *(rows[:, columns] for columns in unordered)])
    affordable = min(_LUMP_ROWS // len(own), _MOST_VALUES // own.size)
    count = int(np.clip(affordable, _FEWEST_LUMPS, _MOST_LUMPS))
    each = np.tile(np.arange(len(rows)), (count, 1))
    shuffled = [rows[:, columns][rng.permuted(each, axis=1)] for columns in unordered]
    lumps = np.concatenate([Lump(numbers, rng).draw(count), *shuffled], axis=2)
    on_sphere = data.options.settings.spherical and own.shape == rows.shape
    scores = _compared(own, lumps, numbers.shape[1], ks, on_sphere)
    related = _related(rows[:, numeric][:, :_MOST_COLUMNS])
    return Splits(ks, *scores, len(rows), related, _guessed(data))


def _rows(data: PreparedData, k_max: int) -> Array:
    """As many rows as the table has worth of evidence, which copies of it do not add to."""
    values, weights, _ = data.solver.sample(k_max).points
    if data.options.weights is not None:  # Kish's effective size
        count = max(weights.sum() ** 2 / (weights @ weights), min(len(weights), _FEWEST_ROWS))
    else:
        once = weights.min() if len(weights) > _FEW_POINTS else 1
        count = max(len(weights), min(weights.sum() / once, _FEWEST_ROWS))
    most = np.clip(_MOST_VALUES // values.shape[1], _FEWEST_ROWS, _MOST_ROWS)
    count = min(round(count), max(most, 2 * _FEWEST_MEMBERS * k_max))
    return values[evenly_spaced(weights, count)].astype(float)


def _without_strays(rows: Array, share: float) -> Array:
    """Leave out the share of the rows that have the farthest neighbours, as a trimmed fit would."""
    if not (n_strays := int(share * len(rows))):
        return rows
    centered = rows - rows.mean(axis=0)
    squares = (centered**2).sum(axis=1)
    distances = squares[:, None] + squares - 2 * centered @ centered.T
    nth = min(_FEWEST_MEMBERS, len(rows) - 1)
    reach = np.partition(distances, nth)[:, nth]
    return np.delete(rows, reach.argsort(kind="stable")[-n_strays:], axis=0)


def _circles(data: PreparedData) -> list[tuple[int, int]]:
    """The columns of the cosine and the sine of each feature that wraps."""
    wraps = (step for step in data.recipe.steps if isinstance(step, Circle | Globe))
    appended = enumerate(wraps, data.recipe.encoding.width)
    return [(step.column, sine) for sine, step in appended if isinstance(step, Circle)]


def _unrolled(cosines: Array, sines: Array) -> Array:
    """A circle cut open where it is thinnest. Beside a lump, any ring would look like clusters."""
    angles, cuts = np.arctan2(sines, cosines), (np.arange(_CUTS) + 0.5**0.5) * (2 * np.pi / _CUTS)
    crowding = np.exp(_SHARPNESS * np.cos(angles - cuts[:, None])).sum(axis=1)
    line = (angles - cuts[crowding.argmin()]) % (2 * np.pi)
    spread = np.hypot(cosines.std(), sines.std())
    return np.asarray(line * spread / (line.std() or 1))


def _unordered(data: PreparedData, rows: Array) -> list[slice]:
    """The columns of each category, and each yes-or-no column. A lump has them at random."""
    encoding, found = data.recipe.encoding, []
    two_valued = ((rows == rows.min(axis=0)) | (rows == rows.max(axis=0))).all(axis=0)
    two_valued[[cosine for cosine, _ in _circles(data)]] = False
    for feature, columns in zip(encoding.features, encoding.slices, strict=True):
        if feature.kind == "category":
            found.append(columns)
        else:
            found += [slice(j, j + 1) for j in range(columns.start, columns.stop) if two_valued[j]]
    return found


def _narrowed(numbers: Array) -> Array:
    most = min(_MOST_COLUMNS, max(len(numbers) // _ROWS_PER_COLUMN, 2))
    if numbers.shape[1] <= most:
        return numbers
    centered = numbers - numbers.mean(axis=0)
    axes = np.linalg.svd(centered, full_matrices=False)[2][:most]
    components: Array = centered @ axes.T
    components *= np.copysign(1, (components**3).sum(axis=0))  # which the SVD leaves to chance
    return components


def _related(numbers: Array) -> bool:
    pairs = correlations(numbers[None])[np.triu_indices(numbers.shape[1], 1)]
    return bool(len(numbers) * (pairs @ pairs) > _RELATED * len(pairs))


def _guessed(data: PreparedData) -> float:
    if not data.summary.n_gaps:
        return 0.0
    real, total = data.rows.fold(_real_and_total_weight, partial(np.sum, axis=0))
    return float(1 - real / total)


def _real_and_total_weight(block: Block) -> Array:
    real = 1 if block.observed is None else block.observed.mean(axis=1)
    return np.array([(block.weights * real).sum(), block.weights.sum()])


def _compared(
    own: Array, lumps: Array, n_numbers: int, ks: Array, on_sphere: bool
) -> tuple[Array, Array, Array, Array, Array]:
    weights, with_one = np.ones(len(own)), np.append(1, ks)
    table = Tables.of(own[None], weights, on_sphere)
    wcss, centers = table.fit(with_one, _SETTINGS, _OWN_TRIALS)
    wcss = np.vstack([wcss, Tables.of(lumps, weights, on_sphere).fit(with_one, _SETTINGS)[0]])
    falls = -np.log(wcss[:, 1:] / np.maximum(wcss[:, :1], _NO_SPREAD * wcss.max()) + _NO_SPREAD)
    block, n_rows = table.block, table.counts[0]
    points, weights = block.values(), block.weights.ravel()[:n_rows]
    labels = np.array([block.label(each)[0].ravel()[:n_rows] for each in centers[0][1:]])
    widths = silhouettes(points, weights, labels, spherical=False)
    return (
        np.average(widths, axis=1, weights=weights),
        falls[0] - falls[1:].mean(axis=0),
        falls[1:].std(axis=0, ddof=1),
        np.array([_apart(points[:, :n_numbers], each) for each in labels]),
        np.array([np.bincount(each).max() / n_rows for each in labels]),
    )


def _apart(numbers: Array, labels: Array) -> float:
    """Each pair of clusters is measured along the line between their centres."""
    sizes = np.bincount(labels)
    if sizes.min() < _FEWEST_MEMBERS or len(sizes) == 1:
        return 0.0
    clusters = np.split(numbers[labels.argsort(kind="stable")], np.cumsum(sizes)[:-1])
    centers = np.array([cluster.mean(axis=0) for cluster in clusters])
    squared, spreads = np.empty((2, len(sizes), len(sizes)))
    for c, cluster in enumerate(clusters):
        lines = centers - centers[c]
        squared[c], spreads[c] = (lines**2).sum(axis=1), (cluster @ lines.T).std(axis=0, ddof=1)
    pairs = np.triu_indices(len(sizes), 1)
    spreads = np.maximum((spreads + spreads.T) / 2, _NO_SPREAD * squared.max() or 1.0)
    return float((squared / spreads)[pairs].min())
