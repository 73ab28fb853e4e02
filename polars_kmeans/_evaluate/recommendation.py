"""One k, and how far to trust it. docs/choosing-k.md explains the rule."""

from typing import Literal, NamedTuple

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._evaluate.splits import Splits, measure
from polars_kmeans._prepared import PreparedData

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
