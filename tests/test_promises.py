"""Each promise of docs/reference.md, over random frames and options."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from samples import shuffled, squared_distances

import polars_kmeans as pk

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


@st.composite
def problems(draw):
    rng, n = (
        np.random.default_rng(draw(st.integers(0, 999))),
        draw(st.sampled_from([1, 2, 9, 17, 70, 400, 5000])),
    )
    names = draw(st.lists(st.sampled_from([*MAKERS]), min_size=1, max_size=4, unique=True))
    frame = pl.DataFrame({name: MAKERS[name](rng, n) for name in names})
    frame = frame.with_columns(w=rng.choice([0, 1, 2, 0.3], n), g=rng.integers(3, size=n))
    if draw(st.booleans()):
        frame = frame.with_columns(pl.when(pl.Series(rng.random(n) < 0.9)).then(names[0]))
    options = {
        "k": draw(st.sampled_from([1, 2, 3, 5, 14])),
        "scale": draw(st.sampled_from(["none", "zscore", "minmax", "robust"])),
        "metric": draw(st.sampled_from(["euclidean", "euclidean", "cosine", "correlation"])),
        "algorithm": draw(st.sampled_from(["auto", "auto", "lloyd", "hartigan"])),
        "init": draw(st.sampled_from(["k-means++", "random", "random-partition"])),
        "weights": draw(st.sampled_from([None, "w"])),
        "seed": draw(st.integers(0, 3)),
    }
    return frame, names, options


def attempt(verb, *columns, **options):
    """The result, or None for a refusal. Any other exception breaks the promise of clear errors."""
    try:
        return verb(*columns, **options)
    except pk.ClusterError:
        return None


@quickly
@given(problems(), st.sampled_from([None, "g"]))
def test_rows_stay_and_their_order_does_not_matter(problem, by):
    frame, names, options = problem
    before = pl.DataFrame(frame.to_dict(as_series=False), frame.schema)
    other, restore = shuffled(frame)
    labelled = attempt(frame.cluster.kmeans, names, by=by, **options)
    again = attempt(lambda: other.lazy().cluster.kmeans(names, by=by, **options).collect()[restore])
    assert_frame_equal(frame, before, check_exact=True)
    assert (labelled is None) == (again is None)
    if labelled is not None:
        assert_frame_equal(labelled.drop("cluster"), frame, check_exact=True)
        assert_frame_equal(again, labelled, check_exact=True)


@quickly
@given(problems())
def test_labels_are_the_nearest_centre_numbered_by_size(tmp_path_factory, problem):
    frame, names, options = problem
    if (model := attempt(frame.cluster.fit, names, **options)) is None:
        return
    model.save(path := tmp_path_factory.getbasetemp() / "model.json")
    labelled = frame.cluster.predict(pk.KMeansModel.load(path), distance=True)
    assert_frame_equal(labelled, frame.cluster.kmeans(names, distance=True, **options))
    points, usable = model._recipe.embed(frame)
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
    assert model.wcss == pytest.approx(weights @ squares.min(axis=1), rel=1e-5)
    assert model.wcss <= model.total_ss * (1 + 1e-5) + 1e-12
    assert (model.n_rows, model.n_missing) == (usable.sum(), (~usable).sum())


@settings(quickly, max_examples=60)
@given(problems())
def test_scores_are_in_range_or_refused(problem):
    frame, names, options = problem
    frame, k = frame.head(400), options.pop("k")
    if choice := attempt(frame.cluster.choose_k, names, k_max=4, n_refs=3, **options):
        assert 1 <= choice.k <= choice.table.height
        assert choice.table.select(pl.all().is_finite().all()).row(0) == (True,) * 7
        assert choice.table["wcss"].is_sorted(descending=True)
        widths = frame.cluster.predict(choice.model()).cluster.silhouette(model=choice.model())
        assert widths["silhouette"].is_between(-1, 1).all()
    stable = attempt(frame.cluster.stability, names, k=k, n_resamples=3, **options)
    assert stable is None or stable["jaccard"].is_between(0, 1).all()


@quickly
@given(problems(), st.sampled_from(["zscore", "minmax", "robust"]), st.sampled_from([None, "g"]))
def test_scaling_ignores_order_to_the_last_bit(problem, method, by):
    frame, names, _ = problem
    other, restore = shuffled(frame)
    if (scaled := attempt(frame.cluster.scale, names, method=method, by=by)) is not None:
        again = other.lazy().cluster.scale(names, method=method, by=by).collect()[restore]
        assert_frame_equal(again, scaled, check_exact=True)
        assert scaled.null_count().equals(frame.null_count())
