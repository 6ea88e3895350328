"""Fitting and searching, as a mixin that goes in front of scikit-learn's own estimators."""

import numbers
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.neighbors import BallTree, KDTree, NearestNeighbors
from sklearn.neighbors._base import NeighborsBase, _check_precomputed
from sklearn.utils import assert_all_finite, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from nearkin.estimators.fallback import Fallback, engine_metric
from nearkin.index import Index
from nearkin.learn import Voters
from nearkin.learn.poll import ragged
from nearkin.results import Hits, Neighbors

_TREES = KDTree, BallTree
_SHARED = "algorithm", "leaf_size", "metric", "metric_params", "n_jobs", "n_neighbors", "p"
_ALGORITHMS = {"auto": "auto", "ball_tree": "kd_tree", "brute": "brute", "kd_tree": "kd_tree"}


@lru_cache(maxsize=256, typed=True)
def _twin(shape: tuple[int, int], **params: Any) -> Any:
    """scikit-learn's estimator on rows of this shape. Fitting it costs more than a small index."""
    return NearestNeighbors(**params).fit(np.zeros(shape))


class Fitted(NeighborsBase):
    """Replaces the fitting that all of scikit-learn's neighbours estimators share."""

    ties = "fair"
    _voters: Voters
    _fallback: Fallback | None

    def _fit(self, X: Any, y: Any = None, **about_y: Any) -> Any:
        if isinstance(X, NeighborsBase):
            X = X._fit_X
        if not isinstance(X, _TREES):
            X = self._validate_rows(X)
        size = X.data.shape[0] if isinstance(X, _TREES) else X.shape[0]
        self._fit_targets(y, size, **about_y)

        # scikit-learn's own estimator judges the parameters and raises its usual errors.
        params = {name: getattr(self, name) for name in _SHARED}
        if (metric := engine_metric(self, X)) is None:
            X = X if isinstance(X, _TREES) else self._check_finite(X)
            twin = NearestNeighbors(**params).fit(X)
            self._fallback = Fallback(twin)
            self._voters = Voters(self._fallback, ties=self.ties)
        else:
            # It needs only enough rows to choose the `_fit_method` that it would for all.
            shape = min(size, 2 * (self.n_neighbors or 0) + 2), X.shape[1]
            quiet = self.metric_params is None and (self.p or 1) >= 1  # Warnings must be repeated.
            twin = (_twin if quiet else _twin.__wrapped__)(shape, **params)
            options = {**metric, "algorithm": _ALGORITHMS[self.algorithm], "n_jobs": self.n_jobs}
            try:
                self._fallback, self._voters = None, self._enrol(X, options)
            except ValueError:
                self._check_finite(X)  # The index looks for NaN anyway; this words the error.
                raise
        self.effective_metric_ = twin.effective_metric_
        self.effective_metric_params_ = dict(twin.effective_metric_params_)
        self._fit_method, self.n_samples_fit_ = twin._fit_method, size
        return self

    def _fit_targets(self, y: Any, size: int, **more: Any) -> None:
        """Check and keep `y`, in an estimator that has one."""

    def _enrol(self, X: Any, options: dict[str, Any]) -> Voters:
        return Voters(Index(X, **options))

    @property
    def _fit_X(self) -> Any:
        return self._voters.points

    @property
    def _tree(self) -> Any:
        """What scikit-learn's own estimators take from one of ours that they are fitted on."""
        if self._fallback is not None:
            return self._fallback.estimator._tree
        twin = NearestNeighbors(algorithm=self._fit_method, metric=self.metric, p=self.p)
        return twin.set_params(metric_params=self.metric_params).fit(self._fit_X)._tree

    def _validate_rows(self, X: Any) -> Any:
        """Training rows, with every check but that of their values."""
        if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            return X
        return validate_data(self, X, accept_sparse="csr", ensure_all_finite=False)

    def _validate(self, X: Any) -> Any:
        X = validate_data(self, X, reset=False, accept_sparse="csr", ensure_all_finite=False)
        return self._check_finite(X)

    def _check_finite(self, X: Any) -> Any:
        allow_nan, name = get_tags(self).input_tags.allow_nan, type(self).__name__
        assert_all_finite(X, allow_nan=allow_nan, estimator_name=name, input_name="X")
        return X

    def _queries(self, X: Any) -> Any:
        """Checked queries, or None for the training rows."""
        if "_voters" not in vars(self):
            check_is_fitted(self, "_voters")
        if X is None:
            return None
        if self._fallback is not None:
            precomputed = self.metric == "precomputed"
            return _check_precomputed(X) if precomputed else self._validate(X)
        if (plain := self._plainly_valid(X)) is not None:
            return plain
        X = self._validate(X)
        if sparse.issparse(X) and self.algorithm.endswith("_tree"):
            raise ValueError(f"{self.algorithm} does not work with sparse matrices; use 'auto'")
        return X.toarray() if sparse.issparse(X) else X

    def _plainly_valid(self, X: Any) -> Any:
        """The usual input as an array, in a fiftieth of the time of scikit-learn's checks."""
        names, columns = vars(self).get("feature_names_in_"), getattr(X, "columns", None)
        if names is None:
            if type(X) not in (np.ndarray, list):
                return None
        elif columns is None or list(columns) != names.tolist():
            return None
        X = np.asarray(X)
        shaped = X.ndim == 2 and X.shape[1] == self.n_features_in_ and len(X)
        return X if shaped and X.dtype.kind in "biuf" and np.isfinite(X).all() else None


class Nearest(Fitted):
    """Searches for the k nearest."""

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows, in order of (distance, row).

        With `X=None` the queries are the training rows, each without itself. If `X` equals the
        training data, each row is its own first neighbour, also among identical rows.

        Returns distances and row numbers, each of shape (queries, n_neighbors), or the row
        numbers alone if `return_distance` is false.
        """
        X = self._queries(X)
        if self._fallback is not None:
            k = self.n_neighbors if n_neighbors is None else n_neighbors
            return self._fallback.estimator.kneighbors(X, k, return_distance)
        found = self._voters.index.query(X, self._checked_k(n_neighbors, X))
        if X is not None and len(X) == self.n_samples_fit_:
            self._put_self_first(X, found)
        return tuple(found) if return_distance else found.indices

    def _checked_k(self, k: Any, X: Any) -> int:
        k, size = self.n_neighbors if k is None else k, self.n_samples_fit_
        if k <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}")
        if type(k) is not int and not isinstance(k, numbers.Integral):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
        if k > size - (X is None):
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {size}, "
                f"n_samples = {size if X is None else X.shape[0]}"
            )
        return int(k)

    def _put_self_first(self, X: Any, found: Neighbors) -> None:
        """SMOTE, UMAP and others drop the first column and take it to be the row itself."""
        distances, indices = found
        rows = np.flatnonzero((indices[:, 0] != np.arange(len(X))) & (distances[:, 0] == 0))
        if len(rows) and np.array_equal(X, self._fit_X):
            # Those that the row passes are at distance 0 too, so the distances stay as they are.
            before = indices[rows]
            passed = np.cumsum(before == rows[:, None], axis=1)[:, :-1] == 0
            indices[rows, 1:] = np.where(passed, before[:, :-1], before[:, 1:])
            indices[rows, 0] = rows


class Within(Fitted):
    """Searches within a radius."""

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows within a radius, its boundary included.

        With `X=None` the queries are the training rows, each without itself. Results come in row
        order, or with `sort_results` in order of (distance, row).

        Returns distances and row numbers, each as an array that holds one array per query, or the
        row numbers alone if `return_distance` is false.
        """
        X, radius = self._queries(X), self.radius if radius is None else radius
        if self._fallback is not None:
            twin = self._fallback.estimator
            return twin.radius_neighbors(X, radius, return_distance, sort_results)
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        hits = self._hits(X, radius, sort_results)
        indices = ragged(hits.indices, hits.offsets)
        return (ragged(hits.distances, hits.offsets), indices) if return_distance else indices

    def _hits(self, X: Any, radius: Any, nearest_first: bool) -> Hits:
        hits: Hits = self._voters.index.query_radius(X, radius)
        if nearest_first:
            return hits
        shape = len(hits), self.n_samples_fit_
        graph = sparse.csr_array((hits.distances, hits.indices, hits.offsets), shape)
        graph.sort_indices()
        return Hits(hits.offsets, graph.indices.astype(np.int64, copy=False), graph.data)

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """The result of `radius_neighbors` as a CSR matrix of ones, or of distances."""
        check_is_fitted(self, "_voters")
        if self._fallback is not None or mode not in ("connectivity", "distance"):
            return super().radius_neighbors_graph(X, radius, mode, sort_results)
        radius = self.radius if radius is None else radius
        hits = self._hits(self._queries(X), radius, sort_results and mode == "distance")
        data = hits.distances if mode == "distance" else np.ones(len(hits.indices))
        arrays = get_config()["sparse_interface"] == "sparray"
        return (sparse.csr_array if arrays else sparse.csr_matrix)(
            (data, hits.indices, hits.offsets), shape=(len(hits), self.n_samples_fit_)
        )
