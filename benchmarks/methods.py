"""KDTree's methods as contests against SciPy's."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from benchmarks.data import Array
from benchmarks.harness import Contest, Entrant
from benchmarks.machine import THREADS


class Method(NamedTuple):
    title: str
    call: Callable[[Any, Any, float, float], Any]
    """Takes a tree, other points or their tree, a radius and p."""
    makes_objects: bool = False

    def contest(self, points: Array, others: Array, r: float, p: float = 2) -> Contest:
        from nearkin.spatial import KDTree

        def entrant(name: str, kind: Callable[[Array], Any], **check: Any) -> Entrant:
            def build() -> tuple[Any, Any]:
                return kind(points), kind(others) if two_trees else others

            return Entrant(name, lambda built, _: self.call(*built, r, p), build, **check)

        def scipy(leaf: int, tight: bool) -> Entrant:
            kind = partial(cKDTree, leafsize=leaf, balanced_tree=False, compact_nodes=tight)
            return entrant(f"SciPy, leaves of {leaf}, {'tight' if tight else 'loose'} nodes", kind)

        def is_scipys(answer: Any) -> bool:
            ours, theirs = numbers(answer), numbers(peers[0].query(peers[0].build(), None))
            return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-9, atol=0)

        two_trees = self.title.startswith(("query_ball_tree", "count_neighbors", "sparse"))
        peers = [scipy(16, True), scipy(16, False), scipy(40, True)]
        return Contest(entrant("nearkin", KDTree, check=is_scipys), lambda: peers)


def numbers(answer: Any) -> Array:
    """Any method's answer as one array, with unordered pairs put in order."""
    if sparse.issparse(answer):
        matrix = answer.tocsr().sorted_indices()
        return np.concatenate([matrix.indptr, matrix.indices, matrix.data])
    if isinstance(answer, set):
        answer = np.array(list(answer))
    if isinstance(answer, tuple | list) or np.asarray(answer).dtype == object:
        return np.concatenate(answer)
    return answer[np.lexsort(answer.T)] if np.ndim(answer) == 2 else np.asarray(answer)


def count(tree: Any, other: Any, r: float, p: float, bins: int, weighted: bool) -> Any:
    weights = tuple(np.linspace(1e-3, 2, each.n) for each in (tree, other)) if weighted else None
    radii = np.linspace(r / bins, r, bins) if bins else r
    return tree.count_neighbors(other, radii, p, weights, cumulative=not bins)


METHODS = {
    "query": Method("query, k=10", lambda tree, x, _, p: tree.query(x, 10, p=p, workers=THREADS)),
    "ball-point": Method(
        "query_ball_point",
        lambda tree, x, r, p: tree.query_ball_point(x, r, p, workers=THREADS),
        makes_objects=True,
    ),
    "ball-length": Method(
        "query_ball_point, lengths",
        lambda tree, x, r, p: tree.query_ball_point(x, r, p, workers=THREADS, return_length=True),
    ),
    "ball-tree": Method(
        "query_ball_tree",
        lambda tree, other, r, p: tree.query_ball_tree(other, r, p),
        makes_objects=True,
    ),
    "pairs-array": Method(
        "query_pairs, as an array",
        lambda tree, _, r, p: tree.query_pairs(r, p, output_type="ndarray"),
    ),
    "pairs-set": Method(
        "query_pairs, as a set", lambda tree, _, r, p: tree.query_pairs(r, p), makes_objects=True
    ),
    "count": Method("count_neighbors, one radius", partial(count, bins=0, weighted=False)),
    "count-bins": Method("count_neighbors, 10 bins", partial(count, bins=10, weighted=False)),
    "count-weighted": Method(
        "count_neighbors, one radius, weighted", partial(count, bins=0, weighted=True)
    ),
    "count-bins-weighted": Method(
        "count_neighbors, 10 bins, weighted", partial(count, bins=10, weighted=True)
    ),
    "count-fine": Method("count_neighbors, 50 bins", partial(count, bins=50, weighted=False)),
    "query-one": Method(
        "query, one point a call",
        lambda tree, x, _, p: [tree.query(point, 3, p=p)[1] for point in x],
        makes_objects=True,
    ),
    "ball-one": Method(
        "query_ball_point, one point a call",
        lambda tree, x, r, p: [tree.query_ball_point(at, r, p, return_sorted=True) for at in x],
        makes_objects=True,
    ),
    "sparse-coo": Method(
        "sparse_distance_matrix, as COO",
        lambda tree, other, r, p: tree.sparse_distance_matrix(other, r, p, "coo_matrix"),
    ),
    "sparse-dok": Method(
        "sparse_distance_matrix, as DOK",
        lambda tree, other, r, p: tree.sparse_distance_matrix(other, r, p),
        makes_objects=True,
    ),
}
