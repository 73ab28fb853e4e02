"""Our k-means as a scikit-learn estimator. Needs the `sklearn` extra."""

from collections.abc import Callable
from functools import partial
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
from polars_kmeans._fit import fillable_k, fit
from polars_kmeans._methods.assign import Centers, nearest
from polars_kmeans._methods.solution import Init
from polars_kmeans._methods.solver import Algorithm
from polars_kmeans._model.model import KMeansModel
from polars_kmeans._options import Options, Start
from polars_kmeans.errors import ClusterError, check_count, warn

__all__ = ["KMeans"]

_FLOATS = [np.float64, np.float32]


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """A stand-in for `sklearn.cluster.KMeans`, on arrays and on pandas and Polars frames.

    Every column and row is used as it is: nothing is scaled or set aside, and NaN is an error.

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
        self.n_clusters, self.init, self.n_init = n_clusters, init, n_init
        self.max_iter, self.tol, self.algorithm = max_iter, tol, algorithm
        self.verbose, self.random_state, self.copy_x = verbose, random_state, copy_x

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find `cluster_centers_`, `labels_`, `inertia_` and `n_iter_`."""
        check_count("n_clusters", self.n_clusters)
        X = validate_data(self, X, dtype=_FLOATS, order="C")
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
        self.inertia_, self.n_iter_ = model.wcss, model.n_iter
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
        # Distances come from dot products, which lose digits far from the origin.
        X, origin = self._checked(X), self.cluster_centers_.mean(axis=0)
        return euclidean_distances(X - origin, self.cluster_centers_ - origin)  # type: ignore[no-any-return]

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """The inertia of these rows, negated so that more is better."""
        X = self._checked(X)
        return -self._assign(X, _check_sample_weight(sample_weight, X, ensure_non_negative=True))[1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _model(self, X: Array, sample_weight: ArrayLike | None) -> KMeansModel:
        columns, k = {"X": X}, int(self.n_clusters)
        if sample_weight is not None:
            columns["sample_weight"] = _check_sample_weight(sample_weight, X)
        options = self._options(X, None if sample_weight is None else "sample_weight")
        table = options.table(pl.DataFrame(columns), ("X",))
        wanted = partial(fillable_k, k) if isinstance(self.init, str) else k
        return fit(table, options, wanted, keep_labels=True).model  # it needs no baseline

    def _options(self, X: Array, weights: str | None) -> Options:
        seed, rng = self.random_state, check_random_state(self.random_state)
        descends = self.algorithm == "auto" and not isinstance(self.init, str)
        return Options(
            scale="none",
            missing="raise",
            outliers="keep",
            weights=weights,
            algorithm="lloyd" if descends or self.algorithm == "elkan" else self.algorithm,
            init=self._start(X, rng),
            n_init=self.n_init,
            max_iter=self.max_iter,
            tol=self.tol,
            seed=int(seed if isinstance(seed, Integral) else rng.randint(2**31 - 1)),
            progress=bool(self.verbose),
        )

    def _start(self, X: Array, rng: np.random.RandomState) -> Start:
        init = self.init
        if isinstance(init, str):
            return cast(Init, init)
        given = init(X, self.n_clusters, random_state=rng) if callable(init) else init
        centers = check_array(given, dtype=X.dtype, input_name="init")
        if centers.shape != (shape := (self.n_clusters, X.shape[1])):
            raise ClusterError(f"`init` has the shape {centers.shape}. It must have {shape}.")
        return pl.DataFrame({"X": centers})

    def _checked(self, X: Any) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=_FLOATS, order="C")  # type: ignore[no-any-return]

    def _assign(self, X: Array, weights: Array | None = None) -> tuple[Array, float]:
        """Labels and, given weights, the inertia.

        The verb `predict` would warn of batches unlike the fitted rows, as folds often are.
        """
        dtype, size = np.result_type(X, self.cluster_centers_), block_rows(*X.shape)
        centers = Centers(np.ascontiguousarray(self.cluster_centers_, dtype))

        def assign(start: int) -> tuple[Array, float]:
            rows = X[start : start + size].astype(dtype, copy=False)
            block = Block.of(
                rows, np.ones(len(rows)) if weights is None else weights[start:][:size]
            )
            labels = nearest(block, centers)
            inertia = 0.0 if weights is None else block.measure(centers.values, labels)[1].sum()
            return labels.ravel()[: len(rows)], inertia

        labels, inertias = zip(*pool.run(assign, range(0, len(X), size)), strict=True)
        return np.concatenate(labels), float(sum(inertias))
