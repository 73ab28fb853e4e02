"""Our k-means as a scikit-learn estimator. Needs the `sklearn` extra."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal, Self, cast

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import euclidean_distances
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array, Block, block_rows
from polars_kmeans._fit import fit
from polars_kmeans._methods.assign import Centers, nearest
from polars_kmeans._methods.solution import Init
from polars_kmeans._methods.solver import Algorithm
from polars_kmeans._model.model import KMeansModel
from polars_kmeans._options import InitOption, Options
from polars_kmeans.errors import ClusterError, TooFewRowsError, check_count, warn

__all__ = ["KMeans"]

_FLOATS = [np.float64, np.float32]
_MOST_SPARSE_CELLS = 250_000_000  # 2 GB as doubles


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """A stand-in for `sklearn.cluster.KMeans`, on arrays, sparse matrices and frames.

    Every column and row is used as it is: nothing is scaled or set aside, and NaN is an error.
    A fit makes a sparse matrix dense, and refuses one of more than 250 million cells.

    Parameters
    ----------
    n_clusters, init, n_init, max_iter, random_state
        As in scikit-learn.
    tol
        Stop once an iteration lowers the inertia by no more than this share of it.
    algorithm
        "auto" is our search, or Lloyd's steps if `init` gives centres. "lloyd" and "hartigan" are
        the textbook methods. "elkan" has the result of "lloyd", and is taken as that.
    verbose
        Show a progress bar.
    copy_x
        Has no effect, as the input is never changed.

    Examples
    --------
    >>> model = KMeans(2).fit([[0], [1], [2], [10], [11]])
    >>> model.labels_.tolist(), model.cluster_centers_.tolist(), model.inertia_
    ([0, 0, 0, 1, 1], [[1.0], [10.5]], 2.5)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Init | ArrayLike | Callable[..., ArrayLike] = "k-means++",
        n_init: int | Literal["auto"] = "auto",
        max_iter: int = 300,
        tol: float | None = None,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        copy_x: bool = True,
        algorithm: Algorithm | Literal["elkan"] = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find `cluster_centers_`, `labels_`, `inertia_` and `n_iter_`."""
        check_count("n_clusters", self.n_clusters)
        X = _dense(validate_data(self, X, accept_sparse="csr", dtype=_FLOATS, order="C"))
        if len(X) < self.n_clusters:
            raise ClusterError(f"n_samples={len(X)} should be >= n_clusters={self.n_clusters}.")
        model = self._model(X, sample_weight)
        if model.k < self.n_clusters:
            warn(
                f"`n_clusters` is {self.n_clusters}, but the data has only {model.k} distinct "
                "rows, so some centres are repeated.",
                ConvergenceWarning,
            )
        centers = model.centers["X"].to_numpy().astype(X.dtype)
        self.cluster_centers_: Array = np.resize(centers, (self.n_clusters, X.shape[1]))
        self.inertia_ = model.wcss
        self.n_iter_ = model.n_iter
        self.labels_: Array = self._assign(X)[0]
        self._n_features_out = self.n_clusters
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Array:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Any) -> Array:
        """Each row's nearest centre."""
        return self._assign(self._checked(X))[0]

    def transform(self, X: Any) -> Array:
        """Each row's distance to each centre."""
        X, centers = self._checked(X), self.cluster_centers_
        if isinstance(X, np.ndarray):
            # Distances come from dot products, which lose digits far from the origin.
            middle = centers.mean(axis=0)
            X, centers = X - middle, centers - middle
        distances: Array = euclidean_distances(X, centers)
        return distances

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """The inertia of these rows, negated so that more is better."""
        X = self._checked(X)
        weights = _check_sample_weight(sample_weight, X, ensure_non_negative=True)
        _, inertia = self._assign(X, weights)
        return -inertia

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _model(self, X: Array, sample_weight: ArrayLike | None) -> KMeansModel:
        columns, k = {"X": X}, int(self.n_clusters)
        if sample_weight is not None:
            columns["sample_weight"] = _check_sample_weight(sample_weight, X)
        options = self._options(X, None if sample_weight is None else "sample_weight")
        table = options.table(pl.DataFrame(columns), ("X",))
        try:
            return fit(table, options, k, keep_labels=True).model  # it needs no histograms
        except TooFewRowsError:  # from any start, each distinct row ends as a centre
            options = replace(options, init="k-means++")
            return fit(table, options, k, keep_labels=True, at_most=True).model

    def _options(self, X: Array, weights: str | None) -> Options:
        seed, rng = self.random_state, check_random_state(self.random_state)
        algorithm, has_centers = self.algorithm, not isinstance(self.init, str)
        if algorithm == "elkan" or (algorithm == "auto" and has_centers):
            algorithm = "lloyd"
        return Options(
            scale="none",
            missing="raise",
            outliers="keep",
            weights=weights,
            algorithm=algorithm,
            init=self._start(X, rng),
            n_init=self.n_init,
            max_iter=self.max_iter,
            tol=self.tol,
            seed=int(seed if isinstance(seed, Integral) else rng.randint(2**31 - 1)),
            progress=bool(self.verbose),
        )

    def _start(self, X: Array, rng: np.random.RandomState) -> InitOption:
        init = self.init
        if isinstance(init, str):
            return cast(Init, init)
        given = init(X, self.n_clusters, random_state=rng) if callable(init) else init
        centers = check_array(given, dtype=X.dtype, input_name="init")
        if centers.shape != (shape := (self.n_clusters, X.shape[1])):
            raise ClusterError(f"`init` has the shape {centers.shape}. It must have {shape}.")
        return pl.DataFrame({"X": centers})

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, accept_sparse="csr", dtype=_FLOATS, order="C")

    def _assign(self, X: Any, weights: Array | None = None) -> tuple[Array, float]:
        """Labels and, given weights, the inertia.

        The verb `predict` would warn of batches unlike the fitted rows, as folds often are.
        """
        dtype, size = np.result_type(X.dtype, self.cluster_centers_), block_rows(*X.shape)
        centers = Centers(np.ascontiguousarray(self.cluster_centers_, dtype))

        def assign(start: int) -> tuple[Array, float]:
            part = slice(start, start + size)
            rows = _dense(X[part]).astype(dtype, copy=False)
            block = Block.of(rows, np.ones(len(rows)) if weights is None else weights[part])
            labels = nearest(block, centers)
            inertia = 0.0 if weights is None else block.measure(centers.values, labels)[1].sum()
            return labels.ravel()[: len(rows)], inertia

        labels, inertias = zip(*pool.run(assign, range(0, X.shape[0], size)), strict=True)
        return np.concatenate(labels), float(sum(inertias))


def _dense(X: Any) -> Array:
    if isinstance(X, np.ndarray):
        return X
    n_rows, n_columns = X.shape
    if n_rows * n_columns > _MOST_SPARSE_CELLS:
        raise ClusterError(
            f"The sparse matrix of {n_rows:,} × {n_columns:,} would be made dense, which is done "
            f"for up to {_MOST_SPARSE_CELLS:,} cells. Put `TruncatedSVD` before this step, or use "
            "`sklearn.cluster.KMeans`."
        )
    return np.asarray(X.toarray(order="C"))
