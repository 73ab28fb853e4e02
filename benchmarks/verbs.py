"""## Every verb and option

Each job beside the obvious way, from a frame to the result, with no target. For a fit that is
scikit-learn, with ten starts below 100,000 rows and one from there on, and with the preparation
that the option needs. For scaling it is a Polars expression. Ours is the slowest of the interfaces
that offer the job (eager, lazy and expression).
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn import metrics
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import minmax_scale, normalize, robust_scale, scale
from sklearn.tree import DecisionTreeClassifier

import polars_kmeans as pk
import polars_kmeans.sklearn
from benchmarks.data import Array, blobs, frame_of
from benchmarks.harness import Row, race, size, versus

X = pl.col("^x.*$")
K, WIDTH = 7, 6
Calls = dict[str, Callable[[], Any]]


class Job(NamedTuple):
    name: str
    ours: Calls  # by interface
    peer: Callable[[], Any] | None = None
    peer_name: str = "scikit-learn"

    def row(self, prefix: str) -> Row:
        """Our slowest interface against the peer."""
        next(iter(self.ours.values()))()  # which may compile
        times = race({**self.ours, self.peer_name: self.peer}, rounds=4, budget=0.5, pause=0.02)
        slowest = max(self.ours, key=lambda interface: times[interface].seconds)
        pair = {"ours": times[slowest], self.peer_name: times[self.peer_name]}
        return versus(f"{prefix}, {self.name}", pair, note=slowest if len(self.ours) > 1 else "")


def verb(frame: pl.DataFrame, name: str, *columns: Any, **options: Any) -> Calls:
    def call(source: Any) -> Any:
        result = getattr(pk.Cluster(source), name)(*columns, **options)
        return result.collect() if isinstance(result, pl.LazyFrame) else result

    return {"eager": partial(call, frame), "lazy": partial(call, frame.lazy())}


def kmeans(frame: pl.DataFrame, columns: pl.Expr = X, **options: Any) -> Calls:
    expression = pk.ClusterExpr(columns).kmeans(**options)
    return verb(frame, "kmeans", columns, **options) | {
        "expression": partial(frame.select, expression)
    }


def scikit(values: Array, k: int = K, weights: Array | None = None, **options: Any) -> KMeans:
    options = {"n_init": 10 if len(values) < 100_000 else 1, "random_state": 0, **options}
    return KMeans(k, **options).fit(values, sample_weight=weights)


@cache
def table(n: int) -> pl.DataFrame:
    """The features, and a column for each option that needs one."""
    rng = np.random.default_rng(0)
    return frame_of(blobs(n, WIDTH, K, seed=3)).with_columns(
        w=rng.lognormal(size=n),
        kind=pl.Series([*"abcdefgh"]).gather(rng.integers(8, size=n)),
        hour=rng.uniform(0, 24, n),
        lat=45 + pl.col("x0"),
        lon=10 + pl.col("x1"),
        store=rng.integers(n // 500, size=n),
    )


def _on_globe(frame: pl.DataFrame) -> Array:
    lat, lon = pl.col("lat").radians(), pl.col("lon").radians()
    return frame.select(x=lat.cos() * lon.cos(), y=lat.cos() * lon.sin(), z=lat.sin()).to_numpy()


def _preparations(frame: pl.DataFrame) -> Iterator[Job]:
    values, angle = frame.select(X).to_numpy, pl.col("hour") * (np.pi / 12)
    by_option = {
        "defaults": (lambda: scale(values()), {}),
        "as it is": (values, {"scale": "none", "outliers": "keep"}),
        "z-scores": (lambda: scale(values()), {"scale": "zscore"}),
        "min-max": (lambda: minmax_scale(values()), {"scale": "minmax"}),
        "robust scaling": (lambda: robust_scale(values()), {"scale": "robust"}),
        "logarithms": (lambda: scale(np.log1p(values() - values().min(0))), {"scale": "log"}),
        "importance": (lambda: scale(values()) * [2, 1, 1, 1, 1, 1], {"importance": {"x0": 2}}),
        "cosine": (lambda: normalize(values()), {"metric": "cosine"}),
        "correlation": (lambda: scale(values(), axis=1), {"metric": "correlation"}),
        "Mahalanobis": (
            lambda: PCA(whiten=True).fit_transform(values()),
            {"metric": "mahalanobis"},
        ),
        "the globe": (partial(_on_globe, frame), {"columns": pl.col("lat", "lon")}),
        "a cyclic column": (
            lambda: scale(frame.select(X, sin=angle.sin(), cos=angle.cos()).to_numpy()),
            {"columns": pl.col("^x.*$", "^hour$"), "cyclic": {"hour": 24}},
        ),
        "a category": (
            lambda: frame.select(X, "kind").to_dummies("kind").to_numpy(),
            {"columns": pl.col("^x.*$", "^kind$")},
        ),
    }
    for name, (prepared, options) in by_option.items():
        yield Job(
            f"`kmeans`, {name}", kmeans(frame, k=K, **options), lambda p=prepared: scikit(p())
        )


def _methods(frame: pl.DataFrame) -> Iterator[Job]:
    def plain(k: int = K, **options: Any) -> KMeans:
        return scikit(scale(frame.select(X).to_numpy()), k, **options)

    model = pk.Cluster(frame.head(3000)).fit(X, k=K)
    by_option = {
        "weights": ({"weights": "w"}, partial(plain, weights=frame["w"].to_numpy())),
        "Lloyd": ({"algorithm": "lloyd"}, plain),
        "Hartigan": ({"algorithm": "hartigan"}, plain),
        "quick": ({"effort": "quick"}, plain),
        "thorough": ({"effort": "thorough"}, partial(plain, n_init=10)),
        "trimmed": ({"outliers": 0.05}, plain),
        "a refit": ({"init": model}, plain),
        "balanced": ({"balanced": True}, None),
        'k="auto"': ({"k": "auto"}, lambda: [plain(k) for k in range(1, 11)]),
    }
    for name, (options, peer) in by_option.items():
        yield Job(f"`kmeans`, {name}", kmeans(frame, **{"k": K, **options}), peer)
    yield Job(
        "`fit`, streaming", {"lazy": verb(frame, "fit", X, k=K, streaming=True)["lazy"]}, plain
    )


def _other_tables(frame: pl.DataFrame) -> Iterator[Job]:
    holed = frame.select(X).with_columns(x1=pl.when(pl.int_range(pl.len()) % 9 > 0).then("x1"))
    filled = SimpleImputer().fit_transform
    yield Job(
        "`kmeans`, nulls", kmeans(holed, k=K), lambda: scikit(scale(filled(holed.to_numpy())))
    )
    typo = frame.select(X).with_columns(frame["x1"].clone().scatter(5, 1e6))
    yield Job("`kmeans`, a wild row", kmeans(typo, k=K), lambda: scikit(scale(typo.to_numpy())))
    packed = pl.DataFrame({"x": blobs(len(frame) // 2, 64, K).astype(np.float32)})
    yield Job("`kmeans`, an Array", kmeans(packed, k=K), lambda: scikit(packed["x"].to_numpy()))
    values = frame.select(X).to_numpy(order="c")
    ours = {"eager": partial(polars_kmeans.sklearn.KMeans(K, random_state=0).fit, values)}
    yield Job("`sklearn.KMeans`", ours, partial(scikit, values))


def _groups(frame: pl.DataFrame) -> Iterator[Job]:
    def each(key: str) -> dict[Any, KMeans]:
        starts = {"n_init": 1} if key == "store" else {}  # ten would take minutes
        parts = frame.partition_by(key, as_dict=True).items()
        return {name: scikit(scale(part.select(X).to_numpy()), 4, **starts) for name, part in parts}

    for key, name in (("store", "groups of 500"), ("kind", "8 groups")):
        over = partial(frame.select, pk.ClusterExpr(X).kmeans(k=4).over(key))
        ours = verb(frame, "kmeans", X, k=4, by=key) | {"`.over()`": over}
        yield Job(f"`kmeans`, {name}", ours, partial(each, key))
    yield Job("`fit(by=)`", verb(frame, "fit", X, k=4, by="store"), partial(each, "store"))


def _scaling(frame: pl.DataFrame) -> Iterator[Job]:
    logs = (X - X.min()).log1p()
    formulas = {
        "zscore": (X - X.mean()) / X.std(),
        "minmax": (X - X.min()) / (X.max() - X.min()),
        "robust": (X - X.median()) / (X.quantile(0.75, "linear") - X.quantile(0.25, "linear")),
        "log": (logs - logs.mean()) / logs.std(),
    }
    for method, formula in formulas.items():
        peer = partial(frame.select, formula)
        yield Job(f"`scale`, {method}", verb(frame, "scale", X, method=method), peer, "Polars")
        ours = {"expression": partial(frame.select, pk.ClusterExpr(X).scale(method))}
        yield Job(f"`scale`, {method}, as an expression", ours, peer, "Polars")
    over = {"`.over()`": partial(frame.select, pk.ClusterExpr(X).scale().over("store"))}
    peer = partial(frame.select, formulas["zscore"].over("store"))
    yield Job("`scale(by=)`", verb(frame, "scale", X, by="store") | over, peer, "Polars")


def _predicting(frame: pl.DataFrame) -> Iterator[Job]:
    values, head = frame.select(X).to_numpy, frame.head(5000)
    model, peer = pk.Cluster(head).fit(X, k=K), scikit(head.select(X).to_numpy(), n_init=1)
    ours = verb(frame, "predict", model) | {"expression": partial(frame.select, model.expr())}
    yield Job("`predict`", ours, lambda: peer.predict(values()))
    ours = verb(frame, "predict", model, distance=True, flag_outliers=True)
    yield Job("`predict`, distance and flag", ours, lambda: peer.transform(values()).min(axis=1))
    ours = verb(frame, "predict", model, distance="all")
    yield Job("`predict`, all distances", ours, lambda: peer.transform(values()))


def _describing(frame: pl.DataFrame) -> Iterator[Job]:
    model = pk.Cluster(frame.head(5000)).fit(X, k=K)
    frame = pk.Cluster(frame.select(X, truth=pl.col("x0") > 0)).predict(model)
    values, labels = frame.select(X).to_numpy(), frame["cluster"].to_numpy()
    peer, pair = scikit(values[:5000], n_init=1), (frame["truth"].to_numpy(), labels)
    moments = [X.mean().name.suffix(" mean"), X.var().name.suffix(" var")]
    yield Job(
        "`confusion`",
        verb(frame, "confusion", "truth"),
        lambda: (metrics.confusion_matrix(*pair), metrics.adjusted_rand_score(*pair)),
    )
    yield Job(
        "`profile`",
        verb(frame, "profile", X),
        lambda: (frame.group_by("cluster").agg(moments), frame.select(moments)),
        "Polars",
    )
    yield Job(
        "`silhouette`, of a sample",
        verb(frame, "silhouette", X, sample=3000),
        partial(metrics.silhouette_score, values, labels, sample_size=3000),
    )
    yield Job(
        "`examples`",
        verb(frame, "examples", model),
        lambda: frame[peer.transform(values).argpartition(3, axis=0)[:3].ravel()],
    )
    tree = DecisionTreeClassifier(max_leaf_nodes=2 * K)
    yield Job("`rules`", verb(frame, "rules", X), partial(tree.fit, values, labels))
    yield Job(
        "`drift`",
        verb(frame, "drift", model),
        lambda: (frame.select(X).describe(), np.bincount(peer.predict(values))),
    )
    for name in ("stability", "sensitivity"):
        yield Job(f"`{name}`", verb(frame, name, X, k=K))
    yield Job("`choose_k`", verb(frame, "choose_k", X))
    yield Job("`report`", {"eager": lambda: pk.Cluster(frame).report(model=model).to_html()})


def jobs(n: int) -> Iterator[Job]:
    for family in (
        _preparations,
        _methods,
        _other_tables,
        _groups,
        _scaling,
        _predicting,
        _describing,
    ):
        yield from family(table(n))


def run(folder: Path | None) -> Iterator[Row]:
    for n in (3000, 400_000):
        for job in jobs(n):
            if job.peer:
                yield job.row(size(n, WIDTH))
