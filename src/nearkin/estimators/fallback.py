"""Which searches the engine covers, and scikit-learn's own search for the rest."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import clone

from nearkin.results import Hits, Neighbors

# scikit-learn's name: the engine's, and the `metric_params` that the engine needs with it.
_COVERED: dict[str, tuple[str, set[str]]] = {
    "chebyshev": ("chebyshev", set()),
    "cityblock": ("manhattan", set()),
    "correlation": ("correlation", set()),
    "cosine": ("cosine", set()),
    "euclidean": ("euclidean", set()),
    "hamming": ("hamming", set()),
    "haversine": ("haversine", set()),
    "infinity": ("chebyshev", set()),
    "l1": ("manhattan", set()),
    "l2": ("euclidean", set()),
    "mahalanobis": ("mahalanobis", {"VI"}),
    "manhattan": ("manhattan", set()),
    "seuclidean": ("seuclidean", {"V"}),
    "sqeuclidean": ("sqeuclidean", set()),
}


def engine_metric(estimator: Any, X: Any) -> dict[str, Any] | None:
    """The estimator's metric as arguments for `Index`, or None if the engine cannot serve."""
    metric, params = estimator.metric, estimator.metric_params or {}
    if metric == "seuclidean" and params.get("V") is None:  # scikit-learn's error says nothing.
        raise ValueError(
            "metric='seuclidean' needs the variance of each column; "
            "pass metric_params={'V': np.var(X, axis=0, ddof=1)}"
        )
    if not isinstance(X, np.ndarray) or not isinstance(metric, str):
        return None
    if metric == "haversine" and X.shape[1] != 2:  # for scikit-learn's error
        return None
    if metric == "minkowski" and params.keys() <= {"p", "w"}:
        return {"metric": metric, "p": estimator.p, **params}
    if metric == "mahalanobis" and params.keys() == {"V"}:
        params = {"VI": np.linalg.inv(params["V"])}
    if metric in _COVERED and params.keys() == _COVERED[metric][1]:
        return {"metric": _COVERED[metric][0], **params}
    return None


class Fallback:
    """A fitted `sklearn.neighbors.NearestNeighbors`, in the shape of an `Index`."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def __len__(self) -> int:
        return int(self.estimator.n_samples_fit_)

    @property
    def points(self) -> Any:
        points = self.estimator._fit_X
        return points if hasattr(points, "dtype") else np.asarray(points)  # a tree's memory view

    def add(self, points: Any) -> None:
        """scikit-learn's searches cannot grow, so this one is fitted again."""
        if sparse.issparse(self.points):
            rows = sparse.vstack([self.points, sparse.csr_array(points)], "csr")
        else:
            rows = np.vstack([self.points, points.toarray() if sparse.issparse(points) else points])
        self.estimator = clone(self.estimator).fit(rows)

    def query(self, queries: Any, k: int) -> Neighbors:
        if self.estimator.metric == "precomputed" and hasattr(queries, "indptr"):
            return self._from_graph(queries, k)
        distances, indices = self.estimator.kneighbors(queries, k)
        return _in_order(distances.astype(np.float64), indices.astype(np.int64))

    def _from_graph(self, graph: Any, k: int) -> Neighbors:
        """A graph's rows end where they end, so a tie is shared among the rows that it lists."""
        if graph.shape[1] != len(self):
            raise ValueError(f"the graph has {graph.shape[1]} columns; expected {len(self)}")
        entries = graph.indptr[:-1, None] + np.arange(k)
        listed = entries < graph.indptr[1:, None]
        distances, indices = np.full(listed.shape, np.inf), np.full(listed.shape, len(self))
        distances[listed] = graph.data[entries[listed]]
        indices[listed] = graph.indices[entries[listed]]
        return _in_order(distances, indices)

    def query_radius(self, queries: Any, r: float) -> Hits:
        distances, indices = self.estimator.radius_neighbors(queries, r, sort_results=True)
        offsets = np.cumsum([0, *map(len, indices)])
        flat = np.concatenate(list(indices), dtype=np.int64)
        return Hits(offsets, flat, np.concatenate(list(distances), dtype=np.float64))


def _in_order(distances: Any, indices: Any) -> Neighbors:
    order = np.lexsort((indices, distances))
    return Neighbors(np.take_along_axis(distances, order, 1), np.take_along_axis(indices, order, 1))
