"""Searches, graphs and outlier scores: scikit-learn's own logic over the engine's neighbours."""

from typing import Any

from sklearn import neighbors
from sklearn.neighbors import _graph
from sklearn.neighbors._base import KNeighborsMixin, RadiusNeighborsMixin

from nearkin.estimators.base import Nearest, Within


class NearestNeighbors(Nearest, Within, neighbors.NearestNeighbors):
    """`sklearn.neighbors.NearestNeighbors` with an exact search.

    Examples
    --------
    >>> from nearkin import NearestNeighbors
    >>> NearestNeighbors(n_neighbors=2).fit([[0], [1], [5]]).kneighbors([[4]])
    (array([[1., 3.]]), array([[2, 1]]))
    """


class KNeighborsTransformer(Nearest, neighbors.KNeighborsTransformer):
    """`sklearn.neighbors.KNeighborsTransformer` with an exact search."""


class RadiusNeighborsTransformer(Within, neighbors.RadiusNeighborsTransformer):
    """`sklearn.neighbors.RadiusNeighborsTransformer` with an exact search."""


class LocalOutlierFactor(Nearest, neighbors.LocalOutlierFactor):
    """`sklearn.neighbors.LocalOutlierFactor` with an exact search."""


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """`sklearn.neighbors.kneighbors_graph` with an exact search."""
    search = {"metric": metric, "p": p, "metric_params": metric_params, "n_jobs": n_jobs}
    if not isinstance(X, KNeighborsMixin):
        X = NearestNeighbors(n_neighbors=n_neighbors, **search).fit(X)
    return _graph.kneighbors_graph(X, n_neighbors, mode=mode, include_self=include_self, **search)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """`sklearn.neighbors.radius_neighbors_graph` with an exact search."""
    search = {"metric": metric, "p": p, "metric_params": metric_params, "n_jobs": n_jobs}
    if not isinstance(X, RadiusNeighborsMixin):
        X = NearestNeighbors(radius=radius, **search).fit(X)
    return _graph.radius_neighbors_graph(X, radius, mode=mode, include_self=include_self, **search)
