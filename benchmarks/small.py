"""## Small tables

Default fits of the real tables in `labelled/` that have at least 200 complete rows, as they come
and z-scored, from a frame to labels. The peer is scikit-learn with `n_init=10`. The search was
tuned on k = 2, 4, 8, 20 and 32.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.cluster import KMeans

import polars_kmeans as pk
from benchmarks.data import AS_GIVEN, Array, frame_of, wcss_of, zscored
from benchmarks.harness import Row, Timed, race, speedup, versus

KS = 2, 3, 6, 15, 40


def _tables(folder: Path) -> Iterator[tuple[str, Array]]:
    for path in sorted((folder / "labelled").glob("*.parquet")):
        values = pl.read_parquet(path).drop("label").cast(float).drop_nulls().to_numpy(order="c")
        if len(values) >= 200:
            yield path.stem, values
            yield f"{path.stem}, z-scored", zscored(values[:, values.std(axis=0) > 0])


def _contest(values: Array, k: int) -> dict[str, Timed]:
    """Each contender's time, and the WCSS of its labels."""
    verbs, peer = pk.Cluster(frame_of(values)), KMeans(k, n_init=10, random_state=0)
    calls = {
        "ours": lambda: verbs.kmeans(k=k, **AS_GIVEN)["cluster"].to_numpy(),
        "peer": partial(peer.fit_predict, values),
    }
    return {
        name: Timed(seconds, wcss_of(values, labels))
        for name, (seconds, labels) in race(calls, rounds=2, pause=0.05).items()
    }


def _in_total(job: str, cases: list[dict[str, Timed]], target: float | None) -> Row:
    ours, peer = (Timed(sum(case[name].seconds for case in cases), None) for name in cases[0])
    excess = np.mean([case["ours"].result / case["peer"].result for case in cases]) - 1
    return versus(job, {"ours": ours, "scikit-learn": peer}, target, f"WCSS {excess:+.2%}")


def run(folder: Path | None) -> Iterator[Row]:
    if not folder:
        return
    cases = {(name, k): _contest(values, k) for name, values in _tables(folder) for k in KS}
    for k in KS:
        yield _in_total(f"k={k}", [case for key, case in cases.items() if key[1] == k], None)
    yield _in_total(f"All {len(cases)} fits", [*cases.values()], 3)
    name, k = min(cases, key=lambda key: speedup(cases[key]))
    ours, peer = cases[name, k].values()
    yield versus(f"The worst: {name}, k={k}", {"ours": ours, "scikit-learn": peer}, 1)
