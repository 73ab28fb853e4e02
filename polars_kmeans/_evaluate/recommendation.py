"""From the criteria to one k, and the reason for it. docs/choosing-k.md explains the rule."""

import numpy as np

from polars_kmeans._data.blocks import Array

_STANDARD_ERRORS = 2.5  # not the usual two, as every k in the range gets a try
_MATERIAL_GAP, _MATERIAL_SHARE = 0.1, 0.25
_NEARLY, _WEAK_SILHOUETTE = 0.9, 0.25
_NAMES = {
    "silhouette": "the silhouette",
    "calinski_harabasz": "Calinski-Harabasz",
    "davies_bouldin": "Davies-Bouldin",
    "elbow": "the elbow",
}


def recommend(scores: dict[str, Array], picks: dict[str, int], trimmed: bool) -> tuple[int, str]:
    """The recommended k, and one sentence on why."""
    k_max = len(scores["wcss"])
    k, clauses, rising = _by_gap(scores, picks) if "gap" in picks else _without_gap(picks, k_max)
    if k > 1:
        clauses += _on_strength(k, scores, picks)
    elif picks.get("elbow", 1) > 1:
        clauses.append(f"to segment the rows anyway, try the elbow's k={picks['elbow']}")
    if trimmed:
        clauses.append(f"the range stops at {k_max}, as the data has only {k_max} distinct rows")
    elif rising:
        clauses.append(f"the range may be too short, so try a k_max above {k_max}")
    sentence = "; ".join(clauses)
    return k, f"{sentence[0].upper()}{sentence[1:]}."


def _by_gap(scores: dict[str, Array], picks: dict[str, int]) -> tuple[int, list[str], bool]:
    defined = np.isfinite(scores["gap"])
    gap, se, wcss = (scores[name][defined] for name in ("gap", "gap_se", "wcss"))
    excess = gap - gap[:1]
    # In many columns no split gains much, so there a share of the gain is material too.
    material = np.minimum(_MATERIAL_GAP, _MATERIAL_SHARE * np.log(wcss[:1] / wcss))
    clear = excess > np.maximum(_STANDARD_ERRORS * np.hypot(se, se[:1]), material)
    if not clear.any() and scores["gap"][-1] == np.inf:
        return (
            len(defined),
            [f"the rows are copies of {len(defined)} points, fewer than chance would give"],
            False,
        )
    if not clear.any():
        rising = len(gap) > 3 and gap[-1] > max(gap[0], gap[-3] + _STANDARD_ERRORS * se[-1])
        found = f"no k up to {len(defined)} fits clearly better than it fits data without clusters"
        return 1, [found], rising
    peak, k, widest = int(gap.argmax()), picks["gap"], picks.get("silhouette")
    peaked = gap[peak:].min() < gap[peak] - se[peak]
    # Splitting a long cluster adds a little to the gap, and the silhouette sees through that.
    if widest and widest < k and excess[widest - 1] >= _NEARLY * excess[peak]:
        return widest, [f"the gap statistic is nearly at its highest by k={widest}"], False
    if widest and not peaked:
        level = int((clear & np.append(gap[:-1] >= gap[1:] - se[1:], True)).argmax()) + 1
        if scores["silhouette"][level - 1] > scores["silhouette"][k - 1]:
            found = f"the gap statistic has no clear peak, but first levels off at k={level}"
            return level, [found], excess[level - 1] < 0.8 * excess[-1]
    rising = not peaked and k >= len(gap) - 1
    # On long tails the gap creeps up without end, so its pick would be whatever k_max is.
    if widest and widest < k and rising and gap[k - 1] - gap[k - 2] < _MATERIAL_GAP:
        found = f"the gap statistic only creeps up, and separation is best at k={widest}"
        return widest, [found], scores["silhouette"][k - 1] >= _WEAK_SILHOUETTE
    verb = "peaks at" if peaked and k == peak + 1 else "picks"
    return k, [f"the gap statistic {verb} k={k}"], rising


def _without_gap(picks: dict[str, int], k_max: int) -> tuple[int, list[str], bool]:
    method = next(method for method in _NAMES if method in picks)
    clauses = [
        f"{_NAMES[method]} picks k={picks[method]}",
        "only the gap can tell if there are clusters at all",
    ]
    return picks[method], clauses, picks[method] == k_max


def _on_strength(k: int, scores: dict[str, Array], picks: dict[str, int]) -> list[str]:
    others = [method for method in _NAMES if method in picks]["gap" not in picks :]
    agreeing = [_NAMES[method] for method in others if picks[method] == k]
    clauses = []
    if agreeing:
        listed = " and ".join(filter(None, [", ".join(agreeing[:-1]), agreeing[-1]]))
        clauses.append(f"{listed} agree{'s' * (len(agreeing) == 1)}")
    elif others:
        clauses.append("the evidence is weak, as no other criterion agrees")
    if "silhouette" in scores and (width := scores["silhouette"][k - 1]) < _WEAK_SILHOUETTE:
        clauses.append(f"the separation is weak (mean silhouette {width:.2f})")
    return clauses
