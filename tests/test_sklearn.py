"""`polars_kmeans.sklearn.KMeans`, against scikit-learn's checks and its own estimator."""

import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from samples import blobs, table
from scipy import sparse
from sklearn import cluster
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from polars_kmeans.sklearn import KMeans


# No check is excused. scikit-learn itself skips the Array API's, unless SCIPY_ARRAY_API is set.
@pytest.mark.filterwarnings("ignore:.*(distinct rows|did not converge)")
@parametrize_with_checks([KMeans()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_from_given_centres_it_is_scikit_learns_estimator(weighted, dtype):
    X, new = np.split(blobs(700, 3, 4, apart=3).astype(dtype), [500])
    weights = np.random.default_rng(0).random(500) if weighted else None
    ours, theirs = (
        kind(5, init=X[:5], n_init=1, tol=0).fit(X, sample_weight=weights)
        for kind in (KMeans, cluster.KMeans)
    )
    np.testing.assert_array_equal(ours.labels_, theirs.labels_, strict=True)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, 1e-4, strict=True)
    np.testing.assert_array_equal(ours.predict(new), theirs.predict(new))
    np.testing.assert_allclose(ours.transform(new), theirs.transform(new), 1e-4, strict=True)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-5)
    assert ours.score(X, None, weights) == pytest.approx(-theirs.inertia_, rel=1e-5)
    assert ours.get_params().keys() == theirs.get_params().keys()


def test_no_column_is_scaled_or_left_out_and_no_row_set_aside():
    X = np.column_stack([np.arange(300), blobs(300, 2, 3) * [1, 1000]])
    X[0, 1] = 1e9
    model = KMeans(3, random_state=0).fit(table(X).rename({"x0": "id"}))
    assert model.cluster_centers_[2].tolist() == X[0].tolist()
    assert model.inertia_ == pytest.approx(((X - model.cluster_centers_[model.labels_]) ** 2).sum())


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_go_in_and_come_out(library):
    X = blobs(200, 2, 3)
    frame = table(X).to_pandas() if library == "pandas" else table(X)
    model = KMeans(3, random_state=0).set_output(transform=library).fit(frame)
    assert model.labels_.tolist() == KMeans(3, random_state=0).fit_predict(X).tolist()
    assert model.feature_names_in_.tolist() == ["x0", "x1"]
    assert [*model.transform(frame).columns] == ["kmeans0", "kmeans1", "kmeans2"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["x1", "x0"]])


def test_a_pipeline_under_a_grid_search():
    X, species = load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), KMeans(random_state=0))
    grid = {"kmeans__n_clusters": [2, 3, 6]}
    # Unshuffled, each fold is a species that the model has not seen.
    by_inertia = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X)
    assert np.isfinite(by_inertia.cv_results_["mean_test_score"]).all()
    by_species = GridSearchCV(pipeline, grid, scoring="adjusted_rand_score", error_score="raise")
    rows = np.random.default_rng(0).permutation(150)
    assert by_species.fit(X[rows], species[rows]).best_params_ == {"kmeans__n_clusters": 3}


@pytest.mark.parametrize("init", ["k-means++", [[0], [0], [5]], [[9], [8], [7]]])
def test_too_few_distinct_rows_give_a_warning_as_in_scikit_learn(init):
    with pytest.warns(ConvergenceWarning, match="only 2 distinct"):
        model = KMeans(3, init=init).fit([[0], [0], [0], [5]])
    assert model.cluster_centers_.tolist() == [[0], [5], [0]]
    assert model.labels_.tolist() == [0, 0, 0, 1]
    assert (model.inertia_, model.n_iter_) == (0, 1)


@pytest.mark.parametrize(
    ("encoder", "rows"),
    [
        (TfidfVectorizer(), ["lost card", "card lost", "my card", "late refund", "refund due"]),
        (OneHotEncoder(), [[*"ax"], [*"ax"], [*"ay"], [*"bz"], [*"cz"]]),
    ],
)
def test_after_an_encoder_that_gives_a_sparse_matrix(encoder, rows):
    pipeline = make_pipeline(encoder, KMeans(2, random_state=0)).fit(rows)
    model, dense = pipeline[-1], encoder.transform(rows).toarray()
    assert pipeline.predict(rows).tolist() == model.labels_.tolist() == [0, 0, 0, 1, 1]
    distances = np.linalg.norm(dense[:, None] - model.cluster_centers_, axis=2)
    np.testing.assert_allclose(pipeline.transform(rows), distances)
    assert pipeline.score(rows) == pytest.approx(-(distances.min(axis=1) ** 2).sum())


def test_a_sparse_matrix_too_large_to_make_dense_is_refused_by_fit_alone(monkeypatch, tiny_blocks):
    X = sparse.csr_array(blobs(60, 2, 2))
    model = KMeans(2).fit(X)
    monkeypatch.setattr("polars_kmeans.sklearn._MOST_SPARSE_CELLS", 100)
    assert model.predict(X).tolist() == model.labels_.tolist()
    with pytest.raises(ValueError, match="60 × 2 would be made dense"):
        model.fit(X)


def test_the_iterations_of_the_whole_descent_are_counted():
    X = np.random.default_rng(0).normal(size=(2000, 4))
    model = KMeans(5, random_state=0).fit(X)
    assert 5 < model.n_iter_ < model.max_iter  # noise does not settle in a few steps


def test_distances_far_from_the_origin():
    X = np.array([[0.0], [2], [10], [10], [10]]) + 1.7e12
    assert KMeans(2).fit(X).transform(X[:2]).tolist() == [[10, 1], [8, 1]]


def test_a_function_may_give_the_start():
    model = KMeans(2, init=lambda X, k, random_state: X[::-1][:k]).fit([[0], [4], [7]])
    assert model.labels_.tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 0}, "`n_clusters` is 0"),
        ({"n_clusters": 4}, "n_samples=3 should be >= n_clusters=4"),
        ({"init": [[0, 1], [1, 2]]}, r"`init` has the shape \(2, 2\)"),
        ({"algorithm": "full"}, "`algorithm` is 'full'"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        KMeans(**{"n_clusters": 2, **options}).fit([[0], [4], [7]])


# The tests of scikit-learn that may fail, each with what its failure must say.
PRIVATE_NAMES = {
    "test_kmeans_init_auto_with_initial_centroids": "no attribute '_n_init'",
    "test_n_init_auto": "no attribute '_n_init'",
    "test_sample_weight_init": "no attribute '_init_centroids'",
    "test_sample_weight_zero": "no attribute '_init_centroids'",
}
WORDING = {
    "test_kmeans_warns_less_centers_than_unique_points": "only 3 distinct rows",
    "test_relocating_with_duplicates": "only 4 distinct rows",
    "test_wrong_params": "`init` has the shape",
}
DOCUMENTED = {  # in docs/translation.md
    "test_kmeans_elkan_results": "Not equal to tolerance",  # it takes the default to be Lloyd's
    "test_kmeans_verbose": "Initialization complete",
    "test_warning_elkan_1_cluster": "DID NOT WARN",
    "test_warning_n_init_precomputed_centers": "DID NOT WARN",
}
WITH_OUR_CLASS = """
import sys, pytest, sklearn.cluster, polars_kmeans.sklearn
sklearn.cluster.KMeans = polars_kmeans.sklearn.KMeans
pytest.main(["--pyargs", "sklearn.cluster.tests.test_k_means", *sys.argv[1:]])
"""


@pytest.mark.heavy
def test_scikit_learns_own_tests_of_k_means(tmp_path):
    options = ["-k", "not minibatch", "--junitxml=results.xml", "-p", "no:cacheprovider"]
    command = [sys.executable, "-c", WITH_OUR_CLASS, *options]
    subprocess.run(command, cwd=tmp_path, check=True)
    excused, n_passed = PRIVATE_NAMES | WORDING | DOCUMENTED, 0
    for case in ElementTree.parse(tmp_path / "results.xml").iter("testcase"):
        name = case.get("name").partition("[")[0]
        for problem in [*case.iter("failure"), *case.iter("error")]:
            assert name in excused, problem.text
            assert excused[name] in problem.get("message")
        n_passed += len(case) == 0
    assert n_passed > 120
