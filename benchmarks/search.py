"""A search as a contest: what Nearkin is asked, what the peers are asked, and what is right."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

import nearkin
from benchmarks import peers
from benchmarks.data import Array
from benchmarks.harness import SMALLEST_TRIAL, Contest, Entrant, Row
from benchmarks.peers import Kind, Peer, Task
from tests.oracle import Oracle

ORACLE_VALUES = 20_000_000  # The oracle reads this many in about half a second.
PEER_ROUNDING = 1e-4  # Peers may work in float32,
PEER_RECALL = 0.9  # and even then need find only this share of the neighbours.
MINKOWSKI = {"manhattan": 1, "chebyshev": np.inf}


@dataclass(frozen=True)
class Search:
    """Points, queries (None for a self-query) and the question to ask of them."""

    points: Array
    queries: Array | None
    k: int = 1
    r: float = np.inf
    """The radius, or for the nearest rows `max_distance`."""
    kind: Kind = "nearest"
    metric: str = "minkowski"
    options: dict[str, Any] = field(default_factory=dict)
    """More arguments for Index: p, w, V, VI or boxsize."""
    mask: Array | None = None
    groups: Array | None = None
    single: bool = False
    """Whether each query for the nearest rows is a call of its own."""

    def contest(self) -> Contest:
        return Contest(self.ours(), self.peers, len(self._asked))

    def ours(self, **settings: Any) -> Entrant:
        def ask(index: Any, queries: Array | None) -> Any:
            if self.kind == "nearest":
                return index.query(queries, self.k, **limits)
            method = index.count if self.kind == "count" else index.query_radius
            return method(queries, self.r, **limits)

        bound = self.r if self.kind == "nearest" and self.r < np.inf else None
        given = {"max_distance": bound, "mask": self.mask, "groups": self.groups}
        limits = {name: value for name, value in given.items() if value is not None}
        build = partial(nearkin.Index, self.points, self.metric, **self.options, **settings)
        return Entrant("nearkin", self._calls(ask, self.queries), build, self.is_exact)

    def peers(self) -> list[Entrant]:
        task = self.task
        formed = cache(lambda form: (form(task.points), form(task.queries)))
        return [self._entrant(peer, *formed(peer.form)) for peer in peers.entered(task)]

    @cached_property
    def task(self) -> Task:
        """Peers leave rows out by asking for that many more, and need not filter them."""
        spare = 0
        if self.queries is None:
            spare = 1 if self.groups is None else int(np.bincount(self.groups).max())
        mapped = self._mapped(np.concatenate([self.points, self._asked]))
        return Task(
            *np.split(mapped, [len(self.points)]),
            kind=self.kind,
            k=self.k + spare,
            r=self.r,
            p=MINKOWSKI.get(self.metric, self.options.get("p", 2)),
            boxsize=self.options.get("boxsize"),
            batch=1 if self.single else len(self._asked),
            metric=self.metric,
        )

    @property
    def _asked(self) -> Array:
        return self.points if self.queries is None else self.queries

    def _mapped(self, rows: Array) -> Array:
        """Rows whose Minkowski distances are in the order of this metric's."""
        dtype = rows.dtype
        match self.metric, self.options:
            case "cosine" | "correlation", _:
                if self.metric == "correlation":
                    rows = rows - rows.mean(axis=1, keepdims=True)
                return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-30)
            case "haversine" | "great_circle", _:
                lat, lon = (rows if self.metric == "haversine" else np.radians(rows)).T
                return np.c_[np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
            case "hamming", _ if rows.max() > 1:
                return np.eye(rows.max() + 1, dtype=np.uint8)[rows].reshape(len(rows), -1)
            case _, {"w": weights}:
                return (rows * np.sqrt(weights)).astype(dtype)
            case _, {"V": variances}:
                return (rows / np.sqrt(variances)).astype(dtype)
            case _, {"VI": precision}:
                return (rows @ np.linalg.cholesky(precision)).astype(dtype)
        return rows

    def _calls(self, ask: Callable[[Any, Any], Any], queries: Any) -> Callable[[Any, Any], Any]:
        if self.single:
            each = list(queries[:, None])
            return lambda built, count: [ask(built, query) for query in each[:count]]
        return lambda built, count: ask(built, queries if count is None else queries[:count])

    def _entrant(self, peer: Peer, points: Array, queries: Array) -> Entrant:
        answer = self._calls(peer.ask, queries)
        if self.mask is None:
            return Entrant(peer.name, answer, partial(peer.build, points), self._is_near)

        # A mask comes with the queries. A peer's quickest way is to index the allowed rows then.
        def masked(_: None, count: int | None) -> Any:
            return answer(peer.build(points[self.mask]), count)

        return Entrant(peer.name, masked, check=self._is_near)

    def _rough(self) -> Array:
        """Float64 distances in the peers' space, from the first queries to every row."""
        points, queries, p = self.task.points, self.task.queries[:SMALLEST_TRIAL], self.task.p
        if box := self.task.boxsize:
            gaps = (abs(points - query) for query in queries)
            return np.array([np.linalg.norm(np.minimum(g, box - g), p, axis=1) for g in gaps])
        return cdist(queries, points, "minkowski", p=p)

    @cached_property
    def _first(self) -> list[tuple[Array, int]]:
        """For the queries that every trial has: which rows may be given, and how many are due."""
        expected = []
        for distances in self._rough():
            allowed = distances if self.mask is None else distances[self.mask]
            bound, due = self.r, np.count_nonzero(allowed <= self.r)
            if self.kind == "nearest" and due >= (k := self.task.k):
                bound, due = np.partition(allowed, k - 1)[k - 1], k
            expected.append((np.flatnonzero(allowed <= bound * (1 + PEER_ROUNDING)), int(due)))
        return expected

    def _is_near(self, answer: Any) -> bool:
        due = missed = 0
        for i, (right, count) in enumerate(self._first):
            if self.kind == "nearest":
                rows = answer[i][1] if self.single else answer[1][i]
                missed += count - np.count_nonzero(np.isin(rows, right))
            else:
                missed += abs(count - (len(answer[i]) if np.ndim(answer[i]) else int(answer[i])))
            due += count
        return missed <= (1 - PEER_RECALL) * due

    def is_exact(self, answer: Any) -> bool:
        """Hold an answer in Index's form to the oracle, which raises with what is wrong."""
        oracle = Oracle(self.points, self.metric, **self.options)
        size = np.clip(ORACLE_VALUES // self.points.size, 3, 16)
        sample = np.unique(np.linspace(0, len(self._asked) - 1, size).astype(int))
        given = {"sample": sample, "mask": self.mask, "groups": self.groups}
        if self.single:
            answer = [np.concatenate(part) for part in zip(*answer, strict=True)]
        if self.kind == "nearest":
            oracle.check_query(self.queries, answer, max_distance=self.r, **given)
        else:
            check = oracle.check_count if self.kind == "count" else oracle.check_radius
            check(self.queries, self.r, answer, **given)
        return True


@dataclass(frozen=True)
class Searches:
    """Makes a row's contest; `search()` gives its data, to experiment with."""

    search: Callable[[], Search]

    def __call__(self) -> Contest:
        return self.search().contest()


def row(name: str, title: str, search: Callable[[], Search], target: float = 2.0) -> Row:
    return Row(name, title, Searches(search), target)


def radius(points: Array, queries: Array, hits: float, p: float = 2) -> float:
    """A radius that holds about so many rows for each query, with none on its boundary."""
    distances = cdist(queries[:32], points, "minkowski", p=p).ravel()
    rank = int(hits * len(distances) / len(points))
    return float(np.partition(distances, rank)[rank]) * (1 + 1e-6)
