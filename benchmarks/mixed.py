"""## Tables with categories

The scores are mean adjusted Rand indices of the bare call against the published classes, at the
true k, over the tables in the folder `mixed`. The rules were developed on 25 of them, and the other
ten were kept back. The peers' scores are those recorded in `mixed/peers.csv`.

The timed tables are generated: five groups in four numbers, six categories and four yes-or-no
columns. scikit-learn gets one-hot columns and z-scores, and both start from the same frame.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import polars_kmeans as pk
from benchmarks.data import Array
from benchmarks.harness import Row, extra_memory, in_new_process, race, versus
from benchmarks.labelled import ours, read

K = 5
MOST_MEMORY = 4  # times the frame's
PEERS = {"onehot_zscores": "one-hot", "famd_5": "FAMD", "stepmix": "latent classes"}
SPLITS = {"develop": ("developed on", 0.31), "check": ("kept back", 0.24)}


def customers(n_rows: int, n_products: int = 0) -> tuple[pl.DataFrame, Array]:
    """A table and its groups. Each category follows the group in six rows of ten."""
    rng = np.random.default_rng(0)
    groups = rng.integers(K, size=n_rows)

    def following(names: list[str]) -> pl.Series:
        own = rng.integers(len(names), size=K)[groups]
        other = rng.integers(len(names), size=n_rows)
        return pl.Series(names).gather(np.where(rng.random(n_rows) < 0.6, own, other))

    frame = pl.DataFrame(rng.normal(2 * rng.normal(size=(K, 4))[groups])).with_columns(
        **{f"kind_{n}": following([f"level {i}" for i in range(n)]) for n in (2, 3, 4, 5, 8, 12)},
        **{f"answer_{j}": following(["No", "Yes"]) for j in range(4)},
    )
    if n_products:
        popularity = 1 / np.arange(1, n_products + 1)
        products = rng.choice(n_products, n_rows, p=popularity / popularity.sum())
        frame = frame.with_columns(product="product " + pl.Series(products).cast(pl.String))
    return frame, groups


def _peer(frame: pl.DataFrame, n_init: int) -> Array:
    text = [name for name, dtype in frame.schema.items() if dtype == pl.String]
    encoder = make_column_transformer((OneHotEncoder(), text), remainder=StandardScaler())
    labels: Array = KMeans(K, n_init=n_init, random_state=0).fit_predict(
        encoder.fit_transform(frame)
    )
    return labels


def _ours(frame: pl.DataFrame) -> Array:
    return pk.Cluster(frame).kmeans(k=K)["cluster"].to_numpy()


def _contest(job: str, n_rows: int, n_products: int, n_init: int, target: float) -> Row:
    frame, groups = customers(n_rows, n_products)
    _ours(frame)  # which may compile
    times = race({"ours": partial(_ours, frame), "scikit-learn": partial(_peer, frame, n_init)})
    own, theirs = (adjusted_rand_score(groups, timed.result) for timed in times.values())
    return versus(job, times, target, f"score {own:.2f} against {theirs:.2f}", own > theirs - 0.02)


def memory_share(n_rows: int, n_products: int) -> float:
    """The memory that a fit adds, over that of the frame with its text as Polars holds it."""
    frame = customers(n_rows, n_products)[0]
    _ours(frame.head(20_000))
    held = sum(16 if dtype == pl.String else 8 for dtype in frame.dtypes) * n_rows
    return extra_memory(partial(_ours, frame)) / held


def _scores(folder: Path) -> Iterator[Row]:
    for (split,), peers in pl.read_csv(folder / "peers.csv").group_by("split", maintain_order=True):
        tables = [read(folder / f"{name}.parquet") for name in peers["table"]]
        mean = np.mean([adjusted_rand_score(table.classes, ours(table)) for table in tables])
        theirs = ", ".join(
            f"{peers[key].to_numpy().mean():.3f} ({name})" for key, name in PEERS.items()
        )
        words, target = SPLITS[split]
        job = f"The {len(tables)} tables {words}"
        yield Row(job, f"{mean:.3f}", theirs, "", str(target), bool(mean >= target))


def run(folder: Path | None) -> Iterator[Row]:
    if folder:
        yield from _scores(folder / "mixed")
    yield _contest("3,000 rows, against ten starts", 3000, 0, n_init=10, target=3)
    yield _contest("300,000 rows, against one start", 300_000, 0, n_init=1, target=3)
    yield _contest("The same with a column of 900 levels", 300_000, 900, n_init=1, target=2)
    share = in_new_process(memory_share, 300_000, 900)
    job, met = "Memory for that fit, over the frame's", share <= MOST_MEMORY
    yield Row(job, f"{share:.1f}×", "", "", f"{MOST_MEMORY}×", met)
