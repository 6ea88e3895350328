"""The paths (kd-tree, scan and direct search): each builds its structure and answers queries."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.blocks import build_blocks
from nearkin.engine.collect import Collector
from nearkin.engine.costs import Shape
from nearkin.engine.cuts import can_wait, plan_cuts, uncut
from nearkin.engine.direct import LANES, MOST_ROWS, direct, new_table, serves
from nearkin.engine.distance import COSINE, Floats, Metric
from nearkin.engine.gauge import with_zero_vectors
from nearkin.engine.glance import surveyor_of
from nearkin.engine.grow import TUNED, Plot, fit_boxes, grow
from nearkin.engine.jit import kernel
from nearkin.engine.lengths import worth_sorting
from nearkin.engine.memory import aligned
from nearkin.engine.nodes import in_tree_order
from nearkin.engine.probes import new_probes
from nearkin.engine.request import (
    BY_COLUMN,
    BY_ROW,
    NO_FRAMES,
    PAIRS,
    Ints,
    Request,
    Store,
    plain_request,
    row_store,
)
from nearkin.engine.scratch import Shelf, shelf_for
from nearkin.engine.settle import Log
from nearkin.engine.shortlists import MOST_OFFERED, list_length
from nearkin.engine.simd.tile import HEIGHT
from nearkin.engine.sweep import sweep
from nearkin.engine.threads import INLINE_NANOSECONDS, Crew, spans, tapering
from nearkin.engine.walk import PACKET, Trail, Tree, new_trail, usual_leaf_size, walk

type Tick = Callable[[int], None] | None
"""Told of each further number of queries done."""

NEVER = np.zeros(1, np.uint8)
IN_TURN = np.arange(4096)
_NUMBERS = np.arange(MOST_ROWS, dtype=np.int32)

_MOST_SLOTS = 480
_SHORTLIST_BYTES = 1 << 23
_PROBE_BYTES = 1 << 22
"""A sweep takes as many queries as fit these: more share each pass, but miss the cache."""
_SHORTEST_PIECE = 80_000
"""Nanoseconds. More pieces would balance the threads better, but each has its cost."""
_LONGEST_PIECE = 1 << 13
"""Queries, between which progress is reported."""


def _most_slots(wanted: int) -> int:
    return _SHORTLIST_BYTES // (12 * list_length(wanted))


class Path(ABC):
    """What the paths share: ordering the queries, and dealing them out to threads."""

    name: ClassVar[str]
    _search: ClassVar[kernel]
    is_makeshift = False
    """Whether it was built in haste, for one call."""

    def __init__(self, metric: Metric, store: Store, structure: Any, coding: int = 0) -> None:
        self.metric, self.store, self.structure = metric, store, structure
        self.shape = Shape(store.size, len(metric.stretch))
        self.kinds = self.name, store.values.dtype, metric[:3], coding
        """All that decides the types which kernels get."""

    def by_row(self, crew: Crew) -> Store:
        """The points in row order."""
        return self.store

    def renumber(self, numbers: NDArray[np.int32], size: int, whole: Callable[[], Store]) -> None:
        """Make a new path over some of `size` rows answer with their numbers in the whole."""
        self.store = whole()._replace(rows=numbers[self.store.rows])

    @staticmethod
    @abstractmethod
    def nanoseconds(shape: Shape, wanted: int) -> float:
        """A rough time for one query."""

    @abstractmethod
    def pieces(self, count: int, wanted: int, threads: int, time: float) -> list[slice]:
        """How to deal out `count` ordered queries that take about this time."""

    @staticmethod
    @abstractmethod
    def _new_scratch(slots: int, width: int) -> Any: ...

    @abstractmethod
    def _slots(self, queries: int, wanted: int) -> int: ...

    def shelf(self, queries: int, wanted: int, is_small: bool = False) -> Shelf:
        slots = self._slots(queries, wanted)
        return shelf_for(self._new_scratch, self.kinds, self.shape.width, slots, wanted, is_small)

    def loaded_kernel(self) -> Callable[..., int] | None:
        code: Callable[..., int] | None = self._search.known(self.kinds)
        return code

    def metric_for(self, queries: Floats) -> Metric:
        has_zeros = self.metric.form == COSINE and not queries.any(axis=1).all()
        return with_zero_vectors(self.metric) if has_zeros else self.metric

    def _in_order(self, request: Request, crew: Crew) -> Ints:
        if request.mode == PAIRS or len(self.structure.nodes) == 1:
            return np.arange(len(request.queries))
        return in_tree_order(self.structure.nodes, request.queries, crew)

    def deal[Result](
        self,
        work: Callable[[Ints, Any], Result],
        request: Request,
        wanted: int,
        crew: Crew,
        tick: Tick,
    ) -> list[Result]:
        """Call `work(order, stop)` on pieces of the queries, each of which lie close together."""
        count = len(request.queries)
        time = count * self.nanoseconds(self.shape, wanted)
        if time <= INLINE_NANOSECONDS:
            result = work(IN_TURN[:count], NEVER)
            if tick is not None:
                tick(count)
            return [result]
        order = self._in_order(request, crew)
        pieces = [order[piece] for piece in self.pieces(count, wanted, crew.size_for(time), time)]
        done = None if tick is None else lambda piece: tick(len(piece))
        return crew.map(lambda piece: work(piece, crew.stop), pieces, time, done)

    def run(
        self,
        metric: Metric,
        request: Request,
        wanted: int,
        order: Ints,
        stop: Any = NEVER,
        scratch: Any = None,
        log: Log | None = None,
    ) -> int:
        """Answer some queries on this thread, and count the nodes, blocks or ties met."""
        shelf = self.shelf(len(order), wanted)
        lists, own = taken = shelf.take()
        lists = lists if log is None else lists._replace(log=log)
        collector = Collector(metric, self.store, request, lists, stop)
        met: int = self._search.given(self.kinds)(self.structure, collector, scratch or own, order)
        shelf.put_back(taken)
        return met

    def count_met(self, trial: Request, scratch: Any = None) -> int:
        """`run` a few queries just for that count."""
        order = IN_TURN[: len(trial.queries)]
        return self.run(self.metric, trial, trial.k, order, scratch=scratch)

    def serves(self, k: int) -> bool:
        """Whether it can find the k nearest rows or, for 0, those in a radius."""
        return True


class TreePath(Path):
    name = "kd_tree"
    _search = walk

    def __init__(
        self,
        points: Store,
        metric: Metric,
        crew: Crew,
        rule: int = TUNED,
        leaf_size: int | None = None,
    ) -> None:
        count, width = points.values.shape
        # Vectors read past the last row. An odd stride keeps the columns in different cache sets.
        places = (count + MOST_OFFERED + 15) // 16 * 16 | 16
        dtype = np.float32 if points.values.itemsize < 4 else points.values.dtype
        columns = aligned((width, places), np.float64 if len(points.frames) else dtype)
        columns[:, count:] = 0
        rows = np.arange(places, dtype=np.int32)

        def transpose(run: slice) -> None:
            part = columns[:, run]
            part[...] = points.values[run].T
            if len(points.frames):
                shifts, gains = points.frames[run].T.copy()
                part -= shifts
                part *= gains

        crew.by_rows(transpose, count, (1.5 if len(points.frames) else 0.8) * width)
        plot = Plot(columns, rows, metric.stretch, rule, leaf_size or usual_leaf_size(width))
        nodes = grow(plot, count, crew)
        boxes = fit_boxes(columns, nodes if rule == TUNED else nodes[:0], crew)
        super().__init__(
            metric, Store(BY_COLUMN, count, columns, rows, NO_FRAMES), Tree(nodes, boxes)
        )

    def by_row(self, crew: Crew) -> Store:
        columns, rows = self.store.values, self.store.rows
        values = np.empty((self.store.size, len(columns)), columns.dtype)

        def scatter(run: slice) -> None:
            values[rows[run]] = columns[:, run].T

        crew.by_rows(scatter, len(values), 10.0 + 2.0 * len(columns))
        return row_store(values)

    def renumber(self, numbers: NDArray[np.int32], size: int, whole: Callable[[], Store]) -> None:
        self.store = self.store._replace(size=size, rows=numbers.take(self.store.rows, mode="clip"))

    @staticmethod
    @lru_cache
    def nanoseconds(shape: Shape, wanted: int) -> float:
        return shape.walk(wanted, shape.visits(wanted))

    def pieces(self, count: int, wanted: int, threads: int, time: float) -> list[slice]:
        least = min(int(count * _SHORTEST_PIECE / (time + 1)) + 1, -(-count // threads))
        return tapering(count, least if threads > 1 else count, _LONGEST_PIECE, threads)

    def _slots(self, queries: int, wanted: int) -> int:
        return min(PACKET, _most_slots(wanted), 1 << (queries - 1).bit_length())

    @staticmethod
    def _new_scratch(slots: int, width: int) -> Trail:
        return new_trail(width, 0)

    def trace(self, query: Floats) -> Ints:
        """The nodes visited on the way to a single query's nearest row."""
        trail = new_trail(self.shape.width, len(self.structure.nodes))
        return trail.visited[: self.count_met(plain_request(query, 1), trail)]

    def some_rows(self, numbers: NDArray[Any]) -> Store:
        """The rows with these numbers, which are in order."""
        rows = self.store.rows[: self.store.size]
        if len(numbers) == 1:  # As `nearest` asks, again and again.
            return row_store(self.store.values.T[self._places[numbers]].copy())
        wanted = np.zeros(len(rows), np.bool_)
        wanted[numbers] = True
        places = np.flatnonzero(wanted.take(rows))
        return row_store(self.store.values.T[places[np.argsort(rows[places])]].copy())

    @cached_property
    def _places(self) -> NDArray[np.int32]:
        places = np.empty(self.store.size, np.int32)
        places[self.store.rows[: len(places)]] = np.arange(len(places))
        return places

    def preorder(self) -> Iterator[tuple[Any, ...]]:
        """Each node's depth, axis, cut, own rows, and the places of its children."""
        nodes, boxes = self.structure
        depths, rows = [0] * len(nodes), self.store.rows.astype(np.int64)
        for at, (cut, axis, skip, start, stop) in enumerate(nodes.tolist()):
            depth = depths[at]
            if axis < 0:
                yield depth, None, None, rows[start:stop], None, None
                continue
            depths[at + 1] = depths[at + (skip or 1)] = depth + 1
            middle = (start + stop) // 2
            own = rows[middle : middle + (len(boxes) == 0)]
            yield depth, axis, cut, own, at + 1, at + skip if skip else None


class ScanPath(Path):
    name = "brute"
    _search = sweep

    def __init__(
        self, points: Store, metric: Metric, crew: Crew, sorts: bool, queries: float
    ) -> None:
        """It is built to answer so many queries, which may be infinitely many."""
        cuts, closeness = plan_cuts(points, surveyor_of(metric))
        self.is_makeshift = can_wait(cuts, closeness, queries)
        cuts = uncut() if self.is_makeshift else cuts
        blocks, store = build_blocks(points, metric, cuts, closeness, crew, sorts)
        super().__init__(metric, store, blocks, blocks.coding)
        self._is_sorted = sorts

    def is_outgrown(self, would_sort: bool) -> bool:
        """Whether a scan for further queries should be built afresh."""
        can_sort = not self._is_sorted and len(worth_sorting(self.structure.blocks, self.metric))
        return self.is_makeshift or bool(would_sort and can_sort)

    @staticmethod
    @lru_cache
    def nanoseconds(shape: Shape, wanted: int) -> float:
        return shape.sweep(wanted, shape.rows)

    def pieces(self, count: int, wanted: int, threads: int, time: float) -> list[slice]:
        most = min(
            _MOST_SLOTS,
            _most_slots(wanted),
            max(_PROBE_BYTES // (9 * len(self.metric.stretch)), 4 * HEIGHT),
        )
        rounds = -(-count // (most * threads))
        size = -(-count // (rounds * threads))
        return spans(count, size, HEIGHT if size > HEIGHT else 1)

    def _slots(self, queries: int, wanted: int) -> int:
        return queries

    _new_scratch = staticmethod(new_probes)


class DirectPath(Path):
    """It builds nothing, and finds only nearest rows."""

    name = "brute"
    _search = direct

    def __init__(self, points: Store, metric: Metric) -> None:
        _, size, values, _, frames = points
        super().__init__(metric, Store(BY_ROW, size, values, _NUMBERS[:size], frames), ())

    def serves(self, k: int) -> bool:
        return serves(self.metric, k)

    @staticmethod
    @lru_cache
    def nanoseconds(shape: Shape, wanted: int) -> float:
        return shape.direct(wanted)

    def _in_order(self, request: Request, crew: Crew) -> Ints:
        return np.arange(len(request.queries))

    def pieces(self, count: int, wanted: int, threads: int, time: float) -> list[slice]:
        rounds = -(-count // (_LONGEST_PIECE * threads))
        return spans(count, -(-count // (rounds * threads)), LANES)

    def _slots(self, queries: int, wanted: int) -> int:
        return 1

    _new_scratch = staticmethod(new_table)
