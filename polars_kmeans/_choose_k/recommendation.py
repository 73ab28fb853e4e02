"""One k, and how far to trust it. docs/choosing-k.md explains the rule.

It is all measured on a few thousand rows, with randomness of its own. So it is the same for any
choice of criteria, and costs little on a table of any size.
"""

from typing import NamedTuple

import numpy as np

from polars_kmeans._choose_k.samples import EvenSample, Tables, distances_between
from polars_kmeans._data import progress
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._model.fitted import Evidence
from polars_kmeans._space import PreparedData

_USUAL_K_MAX = 10
_MOST_ROWS = 6_000  # that are looked at, unless `k_max` asks for more
_ROWS_PER_CLUSTER = 12  # the fewest on average, at the top of a ladder
_HIGH_RUNG = 80  # from here on, a ladder ends once its merit has fallen twice running
_EMBEDDING_WIDTH = 64

_DEEP = 0.3  # the most that a valley's floor holds, as a share of its lower peak
_LIKELY, _SURE = 2, 3  # standard errors, by which a floor lies below its peaks
_LEAST_PEAK = 3  # rows on each side of an empty stretch, which is all that a tiny table can show
_LOPSIDED = 0.95  # of the rows in one cluster: peeling off a few strays flatters the silhouette

_NULL_TABLES, _NULL_ROWS, _NULL_COLUMNS = 12, 2_000, 20
_ROWS_PER_NUMBER = 5  # the fewest in a null table, for each column and for each cluster
_LEAST_GAIN = 0.04  # as a null table is never a perfect likeness


class Recommendation(NamedTuple):
    k: int
    best_split: int
    runner_up: int | None
    evidence: Evidence
    ks: list[int]  # those of the range, or of its ladder, that were tried


class Split(NamedTuple):
    """What a fit with one k shows. A group is a set of clusters with no valley between them."""

    merit: float
    n_groups: int
    n_sure_groups: int  # if only the valleys count that chance could hardly make
    has_dip: bool  # the rows thin out, however little, all the way between two sets of clusters


def recommend(data: PreparedData, k_min: int, k_max: int) -> Recommendation:
    """The best k in this range, whose end is from 2 to the number of distinct rows."""
    embedded, least = is_embedding(data), max(k_min, 2)
    rows = EvenSample.of(data, max(_MOST_ROWS, _ROWS_PER_CLUSTER * k_max), embedded)
    splits = _climb(rows, _ladder(least, k_max) if embedded else [*range(least, k_max + 1)])
    tried = [*splits]
    while True:
        best, *others = _ranked(splits, embedded)
        untried = _between_rungs(splits, best)
        if not untried:
            break
        splits |= {k: _split(rows, k) for k in untried}
    runner_up = next((k for k in others if k in tried), None)
    evidence: Evidence = "strong"
    if splits[best].n_groups < best:
        evidence = "weak" if _has_structure(rows, splits, _missing_share(data)) else "none"
    k = 1 if evidence == "none" and k_min == 1 else best
    return Recommendation(k, best, runner_up, evidence, tried)


def _climb(rows: EvenSample, ks: list[int]) -> dict[int, Split]:
    """Fit each k, but not those of an embedding that lie far past the best."""
    splits: dict[int, Split] = {}
    for k in ks:
        progress.advance("Looking for valleys", len(splits), len(ks))
        splits[k] = _split(rows, k)
        merits = [split.merit for split in splits.values()][-3:]
        is_falling = len(merits) == 3 and merits[0] > merits[1] > merits[2]
        if rows.embedded and k >= _HIGH_RUNG and is_falling:
            break
    return splits


def _ranked(splits: dict[int, Split], embedded: bool) -> list[int]:
    """The ks from best to worst. Valleys count first, and merit decides what they leave open.

    A k with a valley between all its clusters wins, unless another fit shows more groups. Among
    the few rows of a small table's clusters chance makes valleys, so there those must be sure.
    """
    n_groups = max(split.n_groups for split in splits.values())
    n_sure = n_groups if embedded else max(split.n_sure_groups for split in splits.values())
    clean = [k for k in sorted(splits, reverse=True) if splits[k].n_groups == k and k >= n_sure]
    others = sorted(splits.keys() - clean)
    return clean + sorted(others, key=lambda k: (k >= n_groups, splits[k].merit), reverse=True)


def _between_rungs(splits: dict[int, Split], best: int) -> set[int]:
    """The ks halfway to the best one's neighbours, if most of its clusters can be counted."""
    if splits[best].n_groups <= best / 2:
        return set()
    is_clean = splits[best].n_groups == best  # so that there are no fewer groups
    below = best if is_clean else max((k for k in splits if k < best), default=best)
    above = min((k for k in splits if k > best), default=best)
    return {(below + best) // 2, (best + above) // 2} - splits.keys()


def _has_structure(rows: EvenSample, splits: dict[int, Split], missing: float) -> bool:
    """Whether the rows are more than one cloud, though no k parts them cleanly.

    Dips count among two or three clusters only: more of them narrow towards each other in any
    cloud. The search fills `missing` cells from a few rows, which makes clumps and dips too.
    """
    if any(split.n_groups > 2 for split in splits.values()):  # chance may make one valley
        return True
    coarse = (splits.get(k) or _split(rows, k) for k in (2, 3))
    if missing < _LEAST_GAIN and any(split.has_dip for split in coarse):
        return True
    return _beats_null(rows, _LEAST_GAIN + missing / 2)


def is_embedding(data: PreparedData) -> bool:
    """Whether the rows are vectors of meaning, whose topics may number in the hundreds."""
    widest = max((f.size for f in data.recipe.encoding.features if f.kind == "array"), default=0)
    if data.options.metric == "cosine":
        return widest > 0 or len(data.recipe.names) >= _EMBEDDING_WIDTH
    return widest >= _EMBEDDING_WIDTH and data.options.metric != "correlation"  # as for curves


def default_k_max(data: PreparedData) -> int:
    """10 for a table. For an embedding it grows with the rows."""
    if not is_embedding(data):
        return _USUAL_K_MAX
    return max(min(len(data.solver.sample()), _MOST_ROWS) // _ROWS_PER_CLUSTER, _USUAL_K_MAX)


def _ladder(k_min: int, k_max: int) -> list[int]:
    """The ends of the range, and between them each k to 10 and then rungs that rise by √2."""
    rungs = [*range(1, _USUAL_K_MAX + 1)]
    while rungs[-1] < k_max:
        rungs.append(round(rungs[-1] * 2**0.5))
    return sorted({k_min, k_max, *(k for k in rungs if k_min < k < k_max)})


def _split(rows: EvenSample, k: int) -> Split:
    """Fit k clusters, and look for a valley between each pair of them."""
    labels, centers = rows.fit(k)
    squared = rows.block.to_all(centers[None])
    peaks, floors, between = _heights(_places(rows, labels, centers, squared), labels)
    drop, error = peaks - floors, np.sqrt(peaks + floors)
    is_likely, is_sure = drop > _LIKELY * error, drop > _SURE * error
    is_deep, is_empty = floors <= _DEEP * peaks, (between == 0) & (peaks >= _LEAST_PEAK)
    return Split(
        merit=_merit(rows, labels, squared, _depth(peaks, floors)),
        n_groups=_count_groups((is_likely & is_deep) | is_empty),
        n_sure_groups=_count_groups(is_sure & is_deep),
        has_dip=_count_groups(is_sure) > 1,
    )


def _silhouette(squared: Array, labels: Array) -> float:
    """The mean width under squared distances, which follow from those to the centres."""
    each, sizes = np.arange(len(labels)), np.bincount(labels)
    to_members = squared + np.bincount(labels, squared[each, labels]) / sizes
    within = to_members[each, labels] * (sizes / (sizes - 1).clip(1))[labels]
    to_members[each, labels] = np.inf
    between = to_members.min(axis=1)
    scored = (sizes[labels] > 1) & (between > 0) & np.isfinite(between)
    within, between = within[scored], between[scored]
    return float(((between - within) / np.maximum(within, between)).sum() / len(labels))


def _places(rows: EvenSample, labels: Array, centers: Array, squared: Array) -> Array:
    """Where each row lies on the line from its own centre, at 0, to each other centre, at 1.

    The own centre is taken without the row. Among many columns, a row would otherwise pull that
    centre its way, and any two clusters would seem to have a valley between them.
    """
    own = squared[np.arange(len(labels)), labels][:, None]
    pull = 1 / (np.bincount(labels) - 1).clip(1)[labels, None]  # of a row on its centre
    apart = distances_between(centers, centers)[labels]
    along = (own + apart - squared) / 2  # the product of the row's offset and the line
    products = (1 + pull) * (along + pull * own)
    if not rows.embedded:
        products += rows.jitter_along(labels, centers)
    lengths = apart + pull * (2 * along + pull * own)
    return np.asarray(products / np.where(lengths > 0, lengths, np.inf))


def _heights(places: Array, labels: Array) -> tuple[Array, Array, Array]:
    """For each pair of clusters: its lower peak, its floor, and all the rows between its peaks.

    Rows are counted in stretches of a third of the pair's line, which start at every sixth. A peak
    is the stretch around a centre, and the floor is the thinnest one between the peaks.
    """
    k = places.shape[1]
    sixths = (6 * places + 2).clip(0, 9).astype(np.intp)  # the first and last take all the rest
    pairs = labels[:, None] * k + np.arange(k)
    counts = np.bincount((pairs * 10 + sixths).ravel(), minlength=k * k * 10).reshape(k, k, 10)
    counts = counts + counts.transpose(1, 0, 2)[..., ::-1]  # with the rows of the far end
    thirds = counts[..., 1:-2] + counts[..., 2:-1]  # around 0, 1/6, 1/3, ..., 1
    peaks = np.minimum(thirds[..., 0], thirds[..., 6])
    return peaks, thirds[..., 2:5].min(axis=2), thirds[..., 2] + thirds[..., 4]


def _count_groups(parted: Array) -> int:
    """How many groups are left if every two clusters that are not `parted` are joined."""
    groups = np.arange(len(parted))
    while True:  # each cluster takes the least number that it reaches
        least = np.where(parted, groups[:, None], groups).min(axis=1)
        if (least == groups).all():
            return len(set(groups))
        groups = least[least]


def _depth(peaks: Array, floors: Array) -> float:
    """From -1 to 1: the mean, over the clusters, of the shallowest dip beside each."""
    depths = (peaks - floors) / (peaks + floors + 2)  # few rows say little
    np.fill_diagonal(depths, 1)
    return float(depths.min(axis=1).mean())


def _merit(rows: EvenSample, labels: Array, squared: Array, depth: float) -> float:
    """The silhouette, less a cost for clusters of few rows, which flatter it.

    In a table the silhouette prefers to cut any long cloud in two. So a split also earns by the
    depth of its dips, and by being tighter than as many clusters of a normal cloud could be.
    """
    n_rows, k = len(labels), int(squared.shape[1])
    lopsided = np.bincount(labels).max() > _LOPSIDED * n_rows
    merit = (0.0 if lopsided else _silhouette(squared, labels)) - 2 * k / n_rows
    if rows.embedded:
        return merit
    wcss = squared[np.arange(n_rows), labels].sum()
    bound = _normal_unexplained(rows.variances, k) * rows.variances.sum() * n_rows
    gain = min(float(np.log(bound / wcss)), 1.0) if wcss and bound else 1.0
    return merit + (depth + gain) / 4


def _normal_unexplained(variances: Array, k: int) -> float:
    """The least share of a normal cloud's variance that k centres leave: the rate-distortion bound.

    The leading components are all cut down to one level, and the others are left as they are.
    """
    levels = (np.cumsum(np.log(variances)) - 2 * np.log(k)) / np.arange(1, len(variances) + 1)
    return float(np.minimum(variances, np.exp(levels.max())).sum() / variances.sum())


def _missing_share(data: PreparedData) -> float:
    """Of the cells in the rows that are used."""
    if not data.summary.has_missing:
        return 0.0

    def count(block: Block) -> Array:
        present = 1 if block.observed is None else block.observed.mean(axis=1)
        return np.array([(block.weights * present).sum(), block.weights.sum()])

    present, total = data.rows.fold(count, lambda counts: np.sum(counts, axis=0))
    return float(1 - present / total)


def _beats_null(rows: EvenSample, least_gain: float) -> bool:
    """Whether many clusters fit the rows more tightly than they fit like tables without groups.

    In those, the numbers keep their distributions and correlations, and categories are shuffled.
    """
    rng = np.random.default_rng(0)
    width = min(_NULL_COLUMNS, len(rows.values) // _ROWS_PER_NUMBER + 1)
    numbers, categories = rows.parts(_NULL_ROWS, width)
    tables = [np.hstack([numbers, *categories])]
    for drawn in _gaussian_copula(numbers, rng):
        tables.append(np.hstack([drawn, *map(rng.permutation, categories)]))
    spherical = rows.solver.settings.spherical and tables[0].shape[1] == rows.values.shape[1]
    stacked = Tables.of(np.array(tables), np.ones(len(numbers)), spherical)
    k = int(np.clip(stacked.counts[0] // _ROWS_PER_NUMBER, 2, _USUAL_K_MAX))
    wcss = stacked.fit(np.array([1, k]), rows.solver.settings)[0]
    total, own, null = wcss[0, 0], wcss[0, 1], wcss[1:, 1]
    at_stake = min(null.mean(), total - null.mean())  # among many columns, clusters explain little
    return bool(null.mean() - own > max(_SURE * null.std(ddof=1), least_gain * at_stake))


def _gaussian_copula(numbers: Array, rng: np.random.Generator) -> Array:
    """Tables of the same columns, each reordered so that only its correlations remain."""
    n_rows, width = numbers.shape
    normal = rng.standard_normal((_NULL_TABLES, n_rows, width))
    if not width:
        return normal
    scores = np.sort(normal[..., 0]).mean(axis=0)[_ranks(numbers)]
    normal -= normal.mean(axis=1, keepdims=True)
    # Chance correlations, on top of the data's own, would make every table easier to split.
    unrelated = np.linalg.qr(normal).Q
    related = unrelated @ np.linalg.qr(scores - scores.mean(axis=0)).R
    return np.take_along_axis(np.sort(numbers, axis=0)[None], _ranks(related), axis=1)


def _ranks(tables: Array) -> Array:
    return tables.argsort(axis=-2).argsort(axis=-2)
