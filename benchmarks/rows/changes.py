"""Rows that come and go between queries. Where each call has one row, the aim is as in `calls`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.data import Array, Distribution, normal, uniform
from benchmarks.harness import Contest, Entrant, Row
from benchmarks.machine import THREADS
from benchmarks.search import PEER_ROUNDING
from tests.oracle import Oracle

MOST_RUNS = 3  # The harness runs the rounds up to so many times on one index.


class Calls(NamedTuple):
    """A library's calls on an index that it has built. `query` gives distances and ids."""

    add: Callable[[Array], Any]
    remove: Callable[[range], Any]
    query: Callable[[Array, int], Any]


def ours(points: Array) -> Calls:
    import nearkin

    index = nearkin.Index(points)
    return Calls(index.add, lambda ids: index.remove(ids if len(ids) > 1 else ids[0]), index.query)


def flannrust(leaf: int, workers: int, points: Array) -> Calls:
    from flannrust import DynamicKDTree

    def remove(ids: range) -> None:
        for id_ in ids:
            tree.remove_point(id_)

    tree = DynamicKDTree(points.shape[1], points.dtype.name, leaf)
    tree.add_points(points)
    return Calls(tree.add_points, remove, partial(tree.query, workers=workers))


def faiss(points: Array) -> Calls:
    import faiss

    flat = faiss.IndexIDMap(faiss.IndexFlatL2(points.shape[1]))
    given = 0

    def add(rows: Array) -> None:
        nonlocal given
        flat.add_with_ids(rows, np.arange(given, given := given + len(rows)))

    add(points)
    return Calls(
        add, lambda ids: flat.remove_ids(faiss.IDSelectorRange(ids.start, ids.stop)), flat.search
    )


@dataclass(frozen=True)
class Stream:
    """Each round adds `batch` rows, may remove as many of the oldest, and asks as many queries."""

    distribution: Distribution
    rows: int
    columns: int
    rounds: int
    batch: int = 1
    k: int = 1
    removes: bool = False

    def __call__(self) -> Contest:
        rng, batch = np.random.default_rng(0), self.batch
        dtype = np.float64 if self.columns < 16 else np.float32
        counts = self.rows + MOST_RUNS * self.rounds * batch, self.rounds * batch
        points, asked = (self.distribution(rng, n, self.columns).astype(dtype) for n in counts)
        queries = np.split(asked, self.rounds)

        def run(built: list[Any], _: None) -> tuple[range, Any]:
            (add, remove, query), live = built
            start, stop = live.start, live.stop
            for some in queries:
                add(points[stop : (stop := stop + batch)])
                if self.removes:
                    remove(range(start, start := start + batch))
                found = query(some, self.k)
            built[1] = live = range(start, stop)
            return live, found

        def is_right(exactly: bool, answer: tuple[range, Any]) -> bool:
            live, (distances, ids) = answer
            oracle, first = Oracle(points[live.start : live.stop]), queries[-1][:1]
            rows = np.reshape(ids, (batch, self.k))[:1].astype(np.int64) - live.start
            if exactly:
                oracle.check_query(first, (distances[:1], rows))
            truth = oracle.distances(first[0])
            furthest = np.partition(truth, self.k - 1)[self.k - 1] * (1 + PEER_ROUNDING)
            return bool(rows.min() >= 0 and truth[rows].max() <= furthest)

        def entrant(name: str, build: Callable[[Array], Calls]) -> Entrant:
            return Entrant(
                name,
                run,
                lambda: [build(points[: self.rows]), range(self.rows)],
                partial(is_right, build is ours),
            )

        workers = 1 if batch == 1 else THREADS
        peers = [
            entrant(f"flannrust, leaves of {leaf}", partial(flannrust, leaf, workers))
            for leaf in (10, 32)
        ]
        if self.columns >= 16:  # A tree prunes nothing there, and a flat index grows for free.
            peers = [peers[1], entrant("faiss, flat", faiss)]
        return Contest(entrant("nearkin", ours), lambda: peers)


ROWS = [
    Row(
        "add-10k",
        "uniform, 10k x 3; 10k times: add a row, one query, k=1",
        Stream(uniform, 10_000, 3, 10_000),
        target=0.5,
    ),
    Row("add-1m", "the same, from 1M rows", Stream(uniform, 1_000_000, 3, 10_000), target=0.5),
    Row(
        "window",
        "uniform, 50k x 3; 50k times: add a row, remove the oldest, one query, k=10",
        Stream(uniform, 50_000, 3, 50_000, k=10, removes=True),
        target=0.5,
    ),
    Row(
        "window-batches",
        "uniform, 200k x 3; 200 times: add 1k rows, remove the oldest 1k, 1k queries, k=10",
        Stream(uniform, 200_000, 3, 200, batch=1000, k=10, removes=True),
    ),
    Row(
        "add-128",
        "normal, 50k x 128, float32; 300 times: add a row, one query, k=10",
        Stream(normal, 50_000, 128, 300, k=10),
    ),
    Row(
        "window-128",
        "normal, 20k x 128, float32; 20 times: add 100 rows, remove 100, 100 queries, k=10",
        Stream(normal, 20_000, 128, 20, batch=100, k=10, removes=True),
    ),
]
