"""Each promise of docs/reference.md, over random frames and options.

`refusal` says beforehand, from NumPy alone, which calls must fail. All others must succeed.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from samples import labels_of, shuffled, squared_distances

import polars_kmeans as pk
from polars_kmeans._data.frames import read

pytestmark = pytest.mark.filterwarnings(
    "ignore::polars_kmeans.ClusterWarning", "error::RuntimeWarning"
)
quickly = settings(max_examples=150, derandomize=True, deadline=None)

MAKERS = {
    "normal": lambda rng, n: pl.Series(rng.normal(size=n)),
    "heavy": lambda rng, n: pl.Series(rng.standard_cauchy(n)),
    "single": lambda rng, n: pl.Series(rng.random(n), dtype=pl.Float32),
    "offset": lambda rng, n: pl.Series(1e9 + rng.integers(0, 50, n)),
    "ties": lambda rng, n: pl.Series(rng.integers(0, 4, n)),
    "constant": lambda rng, n: pl.Series([0.1] * n),
    "flag": lambda rng, n: pl.Series(rng.random(n) < 0.4),
    "word": lambda rng, n: pl.Series(rng.choice(["a", "b", "c"], n)),
    "day": lambda rng, n: pl.Series(rng.integers(18_000, 19_000, n)).cast(pl.Date),
    "vector": lambda rng, n: pl.Series(rng.normal(size=(n, 3))),
}


FEWEST_FEATURES = {"euclidean": 1, "cosine": 2, "correlation": 3}
NO_ROWS = "all null|No row|Every weight is 0"


class Problem(NamedTuple):
    frame: pl.DataFrame
    names: list[str]
    options: dict


def present(rng, n):
    """Which rows of a column have a value: all, most, or all but a run at the start."""
    return st.sampled_from([np.ones(n, bool), rng.random(n) < 0.9, np.arange(n) >= n // 2])


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    n = draw(st.sampled_from([70, 400, 17, 5000, 9, 2, 1]))
    names = draw(st.lists(st.sampled_from([*MAKERS]), min_size=1, max_size=4, unique=True))
    frame = pl.DataFrame({name: MAKERS[name](rng, n) for name in names})
    frame = frame.with_columns(w=rng.choice([0, 1, 2, 0.3], n), g=rng.integers(3, size=n))
    frame = frame.with_columns(pl.when(pl.Series(draw(present(rng, n)))).then(names[0]))
    options = {
        "k": draw(st.sampled_from([3, 2, 1, 5, 14])),
        "scale": draw(st.sampled_from(["none", "zscore", "minmax", "robust"])),
        "metric": draw(st.sampled_from(["euclidean", "euclidean", "cosine", "correlation"])),
        "algorithm": draw(st.sampled_from(["auto", "auto", "lloyd", "hartigan"])),
        "init": draw(st.sampled_from(["k-means++", "random", "random-partition"])),
        "weights": draw(st.sampled_from([None, "w"])),
        "missing": "keep",
        "seed": draw(st.integers(0, 3)),
    }
    if options["metric"] == "euclidean":  # where no scaling makes two rows one
        options["scale"] = draw(st.sampled_from(["auto", options["scale"], "log"]))
    else:
        # Directions would depend on weighted quartiles, which `scaled` does not know, and beside
        # billions, on rounding.
        if options["scale"] == "robust":
            options["weights"] = None
        if options["scale"] == "none" and {"offset", "day"} & {*names}:
            options["scale"] = "zscore"
    return Problem(frame, names, options)


def encoded(series, whole):
    """The numbers of a column. A category has the levels that it has in the `whole` frame."""
    if series.dtype == pl.String:
        return series.to_numpy()[:, None] == whole[series.name].drop_nulls().unique().to_numpy()
    values = series.to_physical().to_numpy().astype(bool if series.dtype == pl.Boolean else float)
    return values if values.ndim == 2 else values[:, None]


def scaled(values, weights, method):
    if method == "none" or values.dtype == bool:
        return values
    if method == "minmax":
        shift, spread = values.min(axis=0), np.ptp(values, axis=0)
    else:
        shift = np.average(values, axis=0, weights=weights)
        squares = weights @ (values - shift) ** 2
        spread = np.sqrt(squares / max(weights.sum() - weights.min(), 1e-9))
    if method == "robust":
        low, shift, high = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
        spread = np.where(high > low, high - low, spread)
    return np.where(np.ptp(values, axis=0) > 0, (values - shift) / np.maximum(spread, 1e-99), 0)


def n_distinct(frame, names, options):
    """How many different points the rows that can move a centre make in the fitted space."""
    rows = frame.drop_nulls(names).filter(pl.col("w") > 0 if options["weights"] else True)
    if rows.is_empty() or options["metric"] == "euclidean":
        return rows.select(names).unique().height
    weights = rows["w"].to_numpy() if options["weights"] else np.ones(rows.height)
    parts = [scaled(encoded(rows[name], frame), weights, options["scale"]) for name in names]
    return n_directions(np.hstack(parts).astype(float), options["metric"])


def n_directions(points, metric):
    if metric == "correlation":
        points = points - points.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(points, axis=1)
    directions = points[lengths > 1e-9] / lengths[lengths > 1e-9, None]
    return len(np.unique(directions.round(9), axis=0))


def refusal(frame, names, options, k, by=None):
    """What the error must say, or None if the call must succeed."""
    if any(frame[name].null_count() == frame.height for name in names):
        return f"{NO_ROWS}|needs at least"
    narrow = (
        sum(encoded(frame[name], frame).shape[1] for name in names)
        < FEWEST_FEATURES[options["metric"]]
    )
    if n_distinct(frame, names, {**options, "metric": "euclidean"}) == 0:
        return NO_ROWS + "|needs at least" * narrow
    if narrow:
        return "needs at least . features"
    if by is None and (count := n_distinct(frame, names, options)) < k:
        return "distinct" if count else "no direction|at least 2 distinct"
    return None


def outcome(message, verb, *columns, **options):
    """The result of a call that must succeed, or None for one that must fail with `message`."""
    if message is None:
        return verb(*columns, **options)
    with pytest.raises(pk.ClusterError, match=message):
        verb(*columns, **options)
    return None


@quickly
@given(problems(), st.sampled_from([None, "g"]))
def test_rows_stay_and_their_order_does_not_matter(problem, by):
    frame, names, options = problem
    before = pl.DataFrame(frame.to_dict(as_series=False), frame.schema)
    other, restore = shuffled(frame)
    message = refusal(*problem, options["k"], by)
    labelled = outcome(message, frame.cluster.kmeans, names, by=by, **options)
    again = outcome(message, lambda: other.lazy().cluster.kmeans(names, by=by, **options).collect())
    assert_frame_equal(frame, before, check_exact=True)
    if message is None:
        assert_frame_equal(labelled.drop("cluster"), frame, check_exact=True)
        assert_frame_equal(again[restore], labelled, check_exact=True)
        for group in labelled.partition_by(by) if by else [labelled]:
            k = min(options["k"], n_distinct(group, names, options))
            assert set(group["cluster"].drop_nulls()) == set(range(k))


# Columns about which the bare call must make a guess.
GUESSED = {
    "row": lambda rng, n: pl.Series(rng.permutation(n)),
    "rank": lambda rng, n: pl.Series(rng.integers(n * n // 4, size=n)).rank("min"),
    "phone": lambda rng, n: pl.Series(rng.integers(n * n, size=n)),
    "year": lambda rng, n: pl.Series(rng.integers(1990, 2030, n)),
    "typo": lambda rng, n: pl.Series(np.append(rng.normal(size=n - 1), 1e6)),
    "coded": lambda rng, n: pl.Series(np.where(rng.random(n) < 0.05, -999, rng.integers(1, 90, n))),
    "answer": lambda rng, n: pl.Series(rng.choice(["Yes", "No", "Don't know"], n)),
    "rating": lambda rng, n: pl.Series(rng.choice(["Never", "Sometimes", "Often"], n)),
    "town": lambda rng, n: "town " + pl.Series(rng.zipf(1.3, n) % 1500).cast(pl.String),
}


@st.composite
def raw_tables(draw):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    n, makers = draw(st.sampled_from([300, 30, 5000, 20_000])), MAKERS | GUESSED
    names = draw(st.lists(st.sampled_from([*makers]), min_size=2, max_size=6, unique=True))
    frame = pl.DataFrame({name: makers[name](rng, n) for name in names})
    return frame.with_columns(pl.when(pl.Series(draw(present(rng, n)))).then(names[0]))


def bare_fit(frame, **options):
    """What the bare call makes of a table: its preparation and its model, or its refusal."""
    try:
        model = frame.cluster.fit(k=3, **options)
    except pk.ClusterError as error:
        return str(error), None
    return model.preparation.rows(), model


@settings(quickly, max_examples=80)
@given(raw_tables(), st.data())
def test_the_bare_call_ignores_order_and_the_cuts_between_batches(frame, data):
    key = data.draw(st.sampled_from(frame.columns))
    ordered = frame.sort(key, nulls_last=data.draw(st.booleans()))
    batches = pl.concat(part.lazy() for part in ordered.iter_slices(frame.height // 3))
    expected, model = bare_fit(frame)
    for other, streaming in (ordered, False), (shuffled(frame)[0], False), (batches, True):
        preparation, again = bare_fit(other, streaming=streaming)
        assert preparation == expected
        if model and not streaming:
            assert labels_of(frame.cluster.predict(again)) == labels_of(
                frame.cluster.predict(model)
            )


@quickly
@given(problems())
def test_labels_are_the_nearest_centre_numbered_by_size(tmp_path_factory, problem):
    frame, names, options = problem
    if not (model := outcome(refusal(*problem, options["k"]), frame.cluster.fit, names, **options)):
        return
    model.save(path := tmp_path_factory.getbasetemp() / "model.json")
    extras = {"distance": True, "flag_outliers": True}
    labelled = frame.cluster.predict(pk.KMeansModel.load(path), **extras)
    assert_frame_equal(labelled, frame.cluster.kmeans(names, **extras, **options))
    recipe = model._recipe
    block = recipe.block(recipe.encoding.numbers(read(frame, recipe.columns)))
    points, usable = block.values()[block.usable()].astype(float), block.usable()
    labels, squares = (
        labelled["cluster"].drop_nulls().to_numpy(),
        squared_distances(points, model._centers),
    )
    np.testing.assert_allclose(
        squares[np.arange(len(labels)), labels], squares.min(axis=1), rtol=1e-5
    )
    weights = frame["w"].to_numpy()[usable] if options["weights"] else np.ones(len(labels))
    sizes = np.bincount(labels, weights, options["k"])
    np.testing.assert_allclose(model.clusters["size"], sizes)
    assert sizes.min() > 0
    assert (np.diff(sizes) < 1e-9).all()
    kept = weights * ~labelled["cluster_outlier"].drop_nulls().to_numpy()
    assert model.wcss == pytest.approx(kept @ squares.min(axis=1), rel=1e-5)
    assert model.wcss <= model.total_ss * (1 + 1e-5) + 1e-12
    assert (model.n_rows, model.n_missing) == (usable.sum(), (~usable).sum())


@settings(quickly, max_examples=60)
@given(problems())
def test_scores_are_in_range_or_refused(problem):
    frame, names, options = problem
    frame, k = frame.head(400), options.pop("k")
    if choice := outcome(
        refusal(frame, names, options, 2),
        frame.cluster.choose_k,
        names,
        k_max=4,
        n_refs=3,
        **options,
    ):
        assert 1 <= choice.k <= choice.table.height == min(4, n_distinct(frame, names, options))
        assert choice.table.select(pl.all().is_finite().all()).row(0) == (True,) * 7
        assert choice.table["wcss"].is_sorted(descending=True)
        widths = frame.cluster.predict(choice.model()).cluster.silhouette(model=choice.model())
        assert widths["silhouette"].is_between(-1, 1).all()
    message = refusal(frame, names, options, k)
    stable = outcome(message, frame.cluster.stability, names, k=k, n_resamples=3, **options)
    if message is None:
        assert stable.height == k
        assert stable["jaccard"].is_between(0, 1).all()


@quickly
@given(problems(), st.sampled_from(["zscore", "minmax", "robust"]), st.sampled_from([None, "g"]))
def test_scaling_ignores_order_but_for_rounding(problem, method, by):
    frame, names, _ = problem
    other, restore = shuffled(frame)
    numbers = [name for name in names if name not in ("flag", "word")]
    empty = any(frame[name].null_count() == frame.height for name in numbers)
    message = "nothing to scale" if not numbers else "all null" if empty else None
    result = outcome(message, frame.cluster.scale, names, method=method, by=by)
    if message is None:
        again = other.lazy().cluster.scale(names, method=method, by=by).collect()[restore]
        assert_frame_equal(again, result, rel_tol=1e-12, abs_tol=1e-12)
        assert result.null_count().equals(frame.null_count())
