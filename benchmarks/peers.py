"""The other libraries, each with the settings worth trying on a search."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import distributions
from importlib.util import find_spec
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np

from benchmarks.data import Array
from benchmarks.machine import THREADS

Kind = Literal["nearest", "radius", "count"]


@dataclass(frozen=True)
class Task:
    """A search as the peers get it: already mapped into Minkowski space."""

    points: Array
    queries: Array
    kind: Kind
    k: int
    r: float
    p: float
    boxsize: float | None
    batch: int
    """Queries in one call."""
    metric: str
    """The metric before the map, for the peers that have a quicker way with it."""

    @property
    def leaf_sizes(self) -> tuple[int, ...]:
        """One size only where a build is slow."""
        sizes = (20, 40) if self.points.shape[1] <= 8 else (32, 96)
        return sizes if self.points.size <= 5e6 else sizes[-1:]

    @property
    def suits_scans(self) -> bool:
        """With much work in few columns a scan is so far behind that even its trial is slow."""
        rows, columns = self.points.shape
        return columns > 4 or rows * len(self.queries) < 1e9

    @property
    def threads(self) -> set[int]:
        """Starting threads can cost more than a small call's work."""
        return {1} if self.batch == 1 else {THREADS} if self.batch > 1000 else {1, THREADS}


class Peer(NamedTuple):
    """`ask` gives (distances, rows) for the nearest; else, for each query, hits or their count."""

    name: str
    form: Callable[[Array], Array]
    """Turns rows into what the library takes. This is never timed."""
    build: Callable[[Array], Any]
    ask: Callable[[Any, Array], Any]


def float64(rows: Array) -> Array:
    return np.ascontiguousarray(rows, np.float64)


def float32(rows: Array) -> Array:
    return np.ascontiguousarray(rows, np.float32)


def floats(rows: Array) -> Array:
    return float64(rows) if rows.dtype == np.float64 else float32(rows)


def scipy(task: Task) -> Iterator[Peer]:
    from scipy.spatial import cKDTree

    def ask(tree: Any, queries: Array, workers: int) -> Any:
        if task.kind == "nearest":
            return tree.query(
                queries, task.k, p=task.p, distance_upper_bound=task.r, workers=workers
            )
        counts = task.kind == "count"
        return tree.query_ball_point(
            queries, task.r, task.p, workers=workers, return_sorted=False, return_length=counts
        )

    def ask_by_tree(tree: Any, queries: Array) -> Array:
        pairs = build(queries).sparse_distance_matrix(tree, task.r, task.p, output_type="ndarray")
        return np.bincount(pairs["i"], minlength=len(queries))

    build = partial(cKDTree, balanced_tree=False, compact_nodes=False, boxsize=task.boxsize)
    for leaf, workers in product(task.leaf_sizes, task.threads):
        name = f"SciPy, leaves of {leaf}, threads {workers}"
        yield Peer(name, float64, partial(build, leafsize=leaf), partial(ask, workers=workers))
    if task.kind == "radius":
        yield Peer("SciPy, two trees", float64, build, ask_by_tree)


def pykdtree(task: Task) -> Iterator[Peer]:
    from pykdtree.kdtree import KDTree

    def ask(tree: Any, queries: Array) -> Any:
        return tree.query(queries, task.k, distance_upper_bound=bound, sqr_dists=True)

    bound = task.r if task.r < np.inf else None
    if task.kind == "nearest" and task.p == 2 and task.points.shape[1] < 128:
        for leaf in task.leaf_sizes:
            yield Peer(f"pykdtree, leaves of {leaf}", floats, partial(KDTree, leafsize=leaf), ask)


def flannrust(task: Task) -> Iterator[Peer]:
    from flannrust import KDTree

    def ask(tree: Any, queries: Array, workers: int) -> Any:
        if task.kind == "nearest":
            return tree.query(queries, task.k, bound, workers=workers)
        return tree.query_radius(queries, bound, sorted=False, workers=workers)[0]

    bound = task.r**task.p if task.r < np.inf else None
    metrics = {1: ["l1"], 2: ["l2", "l2_simple"] if task.points.shape[1] <= 4 else ["l2"]}
    for metric, leaf, workers in product(metrics.get(task.p, []), task.leaf_sizes, task.threads):
        threads = THREADS if len(task.points) > 5000 else 1
        build = partial(KDTree, leaf_size=leaf, metric=metric, threads=threads)
        name = f"flannrust, {metric}, leaves of {leaf}, threads {workers}"
        yield Peer(name, floats, build, partial(ask, workers=workers))


def faiss(task: Task) -> Iterator[Peer]:
    import faiss

    def filled(empty: Callable[[], Any], points: Array) -> Any:
        index = empty()
        index.add(points)
        return index

    def flat(metric: int) -> Any:
        index = faiss.IndexFlat(columns, metric)
        index.metric_arg = task.p
        return index

    def ask(index: Any, queries: Array) -> Any:
        if task.kind == "nearest":
            return index.search(queries, task.k)
        return np.diff(index.range_search(queries, task.r**2 if task.p == 2 else task.r)[0])

    columns = task.points.shape[1]
    if not task.suits_scans or (task.kind != "nearest" and task.p not in (1, 2, np.inf)):
        return
    metrics = {1: faiss.METRIC_L1, 2: faiss.METRIC_L2, np.inf: faiss.METRIC_Linf}
    build = partial(filled, partial(flat, metrics.get(task.p, faiss.METRIC_Lp)))
    yield Peer("faiss, flat", float32, build, ask)
    if task.p != 2 or task.kind != "nearest":
        return
    if task.metric in ("cosine", "correlation"):
        build = partial(filled, partial(flat, faiss.METRIC_INNER_PRODUCT))
        yield Peer("faiss, inner product", float32, build, ask)
    if task.points.dtype == np.uint8:
        direct = faiss.ScalarQuantizer.QT_8bit_direct
        build = partial(filled, partial(faiss.IndexScalarQuantizer, columns, direct))
        yield Peer("faiss, bytes", float32, build, ask)
    if task.metric == "hamming":
        build = partial(filled, partial(faiss.IndexBinaryFlat, -(-columns // 64) * 64))
        yield Peer("faiss, packed bits", packed, build, ask)


def packed(rows: Array) -> Array:
    return np.packbits(np.pad(rows != 0, [(0, 0), (0, -rows.shape[1] % 64)]), axis=1)


def _estimator(library: str, estimator: Any, algorithm: str, task: Task) -> Peer:
    def build(points: Array) -> Any:
        metric = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}.get(task.p, "minkowski")
        jobs = None if task.batch == 1 and algorithm != "brute" else THREADS
        return estimator(
            n_neighbors=task.k, algorithm=algorithm, metric=metric, p=task.p, n_jobs=jobs
        ).fit(points)

    def ask(fitted: Any, queries: Array) -> Any:
        if task.kind == "nearest":
            return fitted.kneighbors(queries)
        return fitted.radius_neighbors(queries, task.r, return_distance=False)

    return Peer(f"{library}, {algorithm}", floats, build, ask)


def sklearn(task: Task) -> Iterator[Peer]:
    from sklearn.neighbors import NearestNeighbors

    if task.suits_scans:
        yield _estimator("scikit-learn", NearestNeighbors, "brute", task)
    # On more data than this, its trees take longer to build than the others take to finish.
    if len(task.points) <= 300_000 and task.points.size <= 4e6:
        for algorithm in ("kd_tree", "ball_tree"):
            yield _estimator("scikit-learn", NearestNeighbors, algorithm, task)


def intelex(task: Task) -> Iterator[Peer]:
    if task.kind != "nearest" or not has_intelex():
        return  # It leaves radius searches to scikit-learn.
    from sklearnex.neighbors import NearestNeighbors

    if task.suits_scans:
        yield _estimator("intelex", NearestNeighbors, "brute", task)
    if task.p == 2 and task.points.shape[1] <= 128:
        yield _estimator("intelex", NearestNeighbors, "kd_tree", task)


@cache
def has_intelex() -> bool:
    """It is made for x86 alone. Where it is installed it must work, or ratios would flatter us."""
    is_installed = any(distributions(name="scikit-learn-intelex"))
    if is_installed and not find_spec("sklearnex"):
        raise SystemExit("this scikit-learn-intelex is for another Python; 3.15 needs 2026.4")
    return is_installed


def entered(task: Task) -> list[Peer]:
    """Every peer that can do the task."""
    libraries = [scipy] if task.boxsize else [scipy, pykdtree, flannrust, faiss, sklearn, intelex]
    return [peer for library in libraries for peer in library(task)]
