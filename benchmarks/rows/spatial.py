"""KDTree's methods against SciPy's. Where Python objects are most of the work, the aim is 1.2x."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from benchmarks.data import Array, draw, uniform
from benchmarks.harness import Contest, Entrant, Row
from benchmarks.machine import THREADS

Call = Callable[[Any, Any, float], Any]
OBJECTS = 1.2
BINS = np.linspace(0.1, 1, 10)


def contest(call: Call, size: int, hits: int, two_trees: bool) -> Contest:
    """`call` gets a tree, as many other points, and a radius that holds about `hits` rows."""
    from nearkin.spatial import KDTree

    def entrant(name: str, kind: Callable[[Array], Any], **check: Any) -> Entrant:
        def build() -> tuple[Any, Any]:
            return kind(points), kind(others) if two_trees else others

        return Entrant(name, lambda built, _: call(*built, r), build, **check)

    def scipy(leaf: int, tight: bool) -> Entrant:
        kind = partial(cKDTree, leafsize=leaf, balanced_tree=False, compact_nodes=tight)
        return entrant(f"SciPy, leaves of {leaf}, {'tight' if tight else 'loose'} nodes", kind)

    def is_scipys(answer: Any) -> bool:
        ours, theirs = numbers(answer), numbers(peers[0].query(peers[0].build(), None))
        return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-9, atol=0)

    points, others = draw(uniform, size, 3, size)
    r = (hits / size / (4 / 3 * np.pi)) ** (1 / 3)
    peers = [scipy(16, False), scipy(16, True), scipy(40, True)]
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


def method(name: str, title: str, size: int, hits: int, call: Call, target: float = 2.0) -> Row:
    two_trees = title.startswith(("query_ball_tree", "count_neighbors", "sparse_distance_matrix"))
    title += f"; uniform, {size // 1000}k x 3" + (f", about {hits} hits each" if hits else "")
    return Row(f"kdtree-{name}", title, partial(contest, call, size, hits, two_trees), target)


def weighted(tree: Any, other: Any, r: float) -> Any:
    weights = np.linspace(1, 2, tree.n)
    return tree.count_neighbors(other, r * BINS, weights=(weights, weights), cumulative=False)


ROWS = [
    method(
        "query",
        "query, k=10",
        200_000,
        0,
        lambda tree, x, _: tree.query(x, 10, workers=THREADS),
    ),
    method(
        "ball-point",
        "query_ball_point",
        100_000,
        20,
        lambda tree, x, r: tree.query_ball_point(x, r, workers=THREADS),
        OBJECTS,
    ),
    method(
        "ball-length",
        "query_ball_point, lengths",
        200_000,
        50,
        lambda tree, x, r: tree.query_ball_point(x, r, workers=THREADS, return_length=True),
    ),
    method(
        "ball-tree",
        "query_ball_tree",
        100_000,
        20,
        lambda tree, other, r: tree.query_ball_tree(other, r),
        OBJECTS,
    ),
    method(
        "pairs-array",
        "query_pairs, as an array",
        200_000,
        20,
        lambda tree, _, r: tree.query_pairs(r, output_type="ndarray"),
    ),
    method(
        "pairs-set",
        "query_pairs, as a set",
        100_000,
        10,
        lambda tree, _, r: tree.query_pairs(r),
        OBJECTS,
    ),
    method(
        "count",
        "count_neighbors, one radius",
        100_000,
        200,
        lambda tree, other, r: tree.count_neighbors(other, r),
    ),
    method(
        "count-bins",
        "count_neighbors, 10 bins",
        50_000,
        200,
        lambda tree, other, r: tree.count_neighbors(other, r * BINS, cumulative=False),
    ),
    method("count-weighted", "count_neighbors, 10 bins, weighted", 50_000, 100, weighted),
    method(
        "sparse-coo",
        "sparse_distance_matrix, as COO",
        100_000,
        20,
        lambda tree, other, r: tree.sparse_distance_matrix(other, r, output_type="coo_matrix"),
    ),
    method(
        "sparse-dok",
        "sparse_distance_matrix, as DOK",
        100_000,
        5,
        lambda tree, other, r: tree.sparse_distance_matrix(other, r),
        OBJECTS,
    ),
]
