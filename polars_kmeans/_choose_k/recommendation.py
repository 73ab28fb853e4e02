"""One k, and how far to trust it. docs/choosing-k.md explains the rule."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, NamedTuple

import numpy as np

from polars_kmeans._choose_k.samples import Tables, evenly_spaced
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._methods.solution import Settings
from polars_kmeans._methods.solver import METHODS
from polars_kmeans._prepare.steps import Circle, Globe
from polars_kmeans._prepared import PreparedData
from polars_kmeans._scores.silhouette import silhouettes

# Tables that look like the data, but are a single lump.
#
# Each column keeps its spread and skew, with its valleys filled in, and the columns keep their
# correlations, as a Gaussian copula. What clusters the data has beyond these is its own.

_WIDEST_SMEAR = 1.5  # deviations; wider, and a rare far value would drown the other columns
_STEPS = 64  # of equal weight, in a column's outline
_CORRECTIONS = 2  # of the correlations, which skew and few levels weaken


def smeared(values: Array, rng: np.random.Generator) -> Array:
    """Each value spread over the room beside it, so that the levels of a rating are no clusters."""
    room = np.zeros_like(values)
    for column, own in zip(values.T, room.T, strict=True):
        levels, level_of = np.unique(column, return_inverse=True)
        steps = np.diff(levels, prepend=-np.inf, append=np.inf)
        own[:] = np.minimum(steps[:-1], steps[1:])[level_of]
    room = np.minimum(room, _WIDEST_SMEAR * values.std(axis=0))
    return np.asarray(values + room * (rng.random(values.shape) - 0.5))


@dataclass
class Lump:
    """Draws tables of as many rows as `values`, which has more rows than columns."""

    values: Array
    rng: np.random.Generator

    def draw(self, count: int) -> Array:
        """So many tables, indexed by table, row and column."""
        if not self.values.size:
            return np.empty((count, *self.values.shape))
        wanted = latent = correlations(self.values[None])
        for _ in range(_CORRECTIONS * (len(wanted) > 1)):
            latent = latent + wanted - correlations(self._draw(latent, count // 4))
        return self._draw(latent, count)

    @cached_property
    def _outlines(self) -> list[Array]:
        return [_single_peaked(np.sort(column)) for column in self.values.T]

    def _draw(self, latent: Array, count: int) -> Array:
        n_rows, width = self.values.shape
        normal = self.rng.standard_normal((count, n_rows, width))
        normal -= normal.mean(axis=1, keepdims=True)
        # Chance correlations, on top of the data's own, would make every draw easier to split.
        unrelated = _power(normal.mT @ normal, -0.5) @ _power(latent, 0.5)
        order = (unrelated.mT @ normal.mT).argsort()
        places = np.sort(self.rng.random(order.shape)) * (n_rows - 1)
        for j, outline in enumerate(self._outlines):
            places[:, j] = np.interp(places[:, j], np.arange(n_rows), outline)
        columns = np.empty_like(places)
        np.put_along_axis(columns, order, places, axis=-1)
        drawn: Array = _standard(columns.mT) * self.values.std(axis=0) + self.values.mean(axis=0)
        return drawn


def _single_peaked(column: Array) -> Array:
    """Sorted values, moved so that they thin out steadily on both sides of their densest part."""
    knots = np.linspace(0, len(column) - 1, min(len(column), _STEPS + 1)).round().astype(int)
    slopes = np.diff(column[knots]) / np.diff(knots)
    peak = knots[np.convolve(np.pad(slopes, 2, "edge"), np.ones(5), "valid").argmin()]
    corners = np.concatenate([_hull(-column[peak::-1], peak, -1), _hull(column[peak:], peak, 1)])
    corners.sort()
    return np.asarray(np.interp(np.arange(len(column)), corners, column[corners]))


def _hull(rising: Array, start: int, direction: int) -> Array:
    """The corners of the greatest convex curve under these values: Grenander's estimate."""
    corners = [0]
    while (last := corners[-1]) < len(rising) - 1:
        slopes = (rising[last + 1 :] - rising[last]) / np.arange(1, len(rising) - last)
        corners.append(last + 1 + int(slopes.argmin()))
    return np.array([start + direction * corner for corner in corners])


def _standard(tables: Array) -> Array:
    centered = tables - tables.mean(axis=1, keepdims=True)
    spreads = centered.std(axis=1, keepdims=True)
    standard: Array = centered / np.where(spreads > 0, spreads, 1)
    return standard


def correlations(tables: Array) -> Array:
    """Among the columns, averaged over the tables."""
    standard = _standard(tables)
    mean: Array = (standard.mT @ standard).mean(axis=0) / tables.shape[1]
    return mean


def _power(symmetric: Array, exponent: float) -> Array:
    strengths, axes = np.linalg.eigh(symmetric)
    power: Array = axes * np.maximum(strengths, 1e-12)[..., None, :] ** exponent @ axes.mT
    return power


# How well the rows split into each number of clusters, as the recommendation needs to know it.
#
# All of it is measured on at most a few thousand rows, with randomness of its own. So it is the
# same for any seed, `k_max` and choice of criteria, and costs little on a table of any size.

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


Evidence = Literal["strong", "weak", "none"]

_GAIN_WEIGHT = 0.75  # the silhouette alone prefers to cut any long cloud in two
# Each cluster must earn its place, or the answer on a flat curve would follow k_max. Past so many,
# the rest are free: a hundred true clusters gain no more than twenty do.
_COST, _MOST_CHARGED = 0.02, 15
_TINY = 3  # rows in a cluster, at which a split costs as much as any silhouette can earn
_LOPSIDED = 0.95  # of the rows in one cluster: peeling off a few strays flatters the silhouette
_CLEARLY_APART = 4.5  # deviations; the halves of an even cloud are 3.5 apart
_FINE_K = 10  # many overlapping clusters show here, even where no k stands out
_LEAST_GAIN = 0.02  # about this share of the WCSS, as a lump is never a perfect likeness
_GUESSED_GAIN = 0.5  # stand-ins come from a few rows, and gain up to this much for their share
# Deviations that a gain must reach. Clusters relate the columns, so without that it takes more.
_IF_RELATED, _IF_UNRELATED = 1.5, 3.0
GOOD_SILHOUETTE = 0.5  # Kaufman and Rousseeuw's "reasonable structure"


class Recommendation(NamedTuple):
    k: int
    best_split: int
    evidence: Evidence


def recommend(data: PreparedData, k_min: int, k_max: int) -> Recommendation:
    """The k in this range, whose end is from 2 to the number of distinct rows."""
    fine = min(_FINE_K, len(data.solver.sample()))
    splits = measure(data, np.union1d(np.arange(max(k_min, 2), k_max + 1), fine))
    best = _best(splits, (k_min <= splits.ks) & (splits.ks <= k_max))
    split, evidence = int(splits.ks[best]), _evidence(splits, best, fine)
    k = 1 if evidence == "none" and k_min == 1 else split
    return Recommendation(k, split, evidence)


def _best(splits: Splits, allowed: Array) -> int:
    """The split with the greatest merit, or a finer one whose clusters all stand apart."""
    apart = splits.apart > _CLEARLY_APART
    silhouette = np.where(apart | (splits.largest <= _LOPSIDED), splits.silhouette, 0)
    cost = _COST * splits.ks.clip(max=_MOST_CHARGED) + (_TINY * splits.ks / splits.n_rows) ** 2
    merits = silhouette + _GAIN_WEIGHT * (splits.gain - splits.chance) - cost
    greatest = np.where(allowed, np.nan_to_num(merits, nan=-1e9), -np.inf).argmax()
    return int(np.flatnonzero(allowed & apart).max(initial=greatest))


def _evidence(splits: Splits, best: int, fine: int) -> Evidence:
    needed = (_IF_RELATED if splits.related else _IF_UNRELATED) * splits.chance
    real = splits.gain > np.maximum(needed, _LEAST_GAIN + _GUESSED_GAIN * splits.guessed)
    if splits.apart[best] > _CLEARLY_APART:
        return "strong"
    if real[best]:
        return "strong" if splits.silhouette[best] >= GOOD_SILHOUETTE else "weak"
    return "weak" if real[splits.ks == fine].any() else "none"
