"""Holding an index's points in one path at a time, and changing it when that pays."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.costs import USUAL_HITS, Shape
from nearkin.engine.direct import LANES
from nearkin.engine.distance import Metric
from nearkin.engine.lane import Lane
from nearkin.engine.layout import Layout
from nearkin.engine.paths import DirectPath, Path, ScanPath, TreePath
from nearkin.engine.request import ALL_ALLOWED, Allowed, Store, subset
from nearkin.engine.review import LEAST_TRIED, Effort, Review, Work
from nearkin.engine.threads import Crew

_MOST_LANES = 4
_LEAST_BATCH = 16
"""A first call with so many queries may well be the only one. With fewer, more will follow."""
_REVIEW_STEP = 4
"""A choice is reviewed when the queries or k have grown, or a batch has shrunk, by this factor."""


class Planner:
    """Threads share it without a lock: a path never changes, and `_held` is swapped whole.

    At worst, two threads build the same path.
    """

    def __init__(self, points: Store, metric: Metric, layout: Layout, crew: Crew) -> None:
        self.metric, self.layout, self.n_jobs = metric, layout, crew.n_jobs
        self.size, self.width = self._shape = Shape(points.size, len(metric.stretch))
        self._is_open = layout.algorithm != "kd_tree" or layout.suits_direct(self._shape)
        self._asked = self._next_review = self._most_wanted = self._least_batch = 0
        self._seen: dict[int, Effort | None] = {}
        self._framed = points if len(points.frames) else None
        self._held: Path | Store = points
        self._lanes: dict[int, Lane] = {}
        if layout.is_built_at_once(self._shape):
            self._held = self._built(layout.algorithm)

    @property
    def algorithm(self) -> str:
        if isinstance(held := self._held, Path):
            return held.name
        return "auto" if self.layout.algorithm == "kd_tree" else self.layout.algorithm

    def arrays(self) -> list[NDArray[Any]]:
        held = self._held
        parts = (*held.store, *held.structure) if isinstance(held, Path) else held
        return [part for part in (*parts, *(self._framed or ())) if isinstance(part, np.ndarray)]

    def by_row(self) -> Store:
        held = self._framed or self._held
        return held.by_row(Crew(self.n_jobs)) if isinstance(held, Path) else held

    def some_rows(self, numbers: NDArray[Any]) -> Store:
        held = self._framed or self._held
        return (
            held.some_rows(numbers)
            if isinstance(held, TreePath)
            else subset(self.by_row(), numbers)
        )

    def tree(self) -> TreePath:
        """The kd-tree, built now if need be."""
        if not self.layout.tree_allowed:
            raise ValueError("an index with algorithm='brute' has no tree; use 'kd_tree' or 'auto'")
        tree = self._built("kd_tree")
        assert isinstance(tree, TreePath)
        may_stay = self.layout.algorithm != "brute" or self.layout.suits_direct(self._shape)
        return self._hold(tree) if may_stay else tree

    def lane(self, total: int, k: int) -> Lane | None:
        """The way to answer a small job at once, unless the choice of path is due for review."""
        if (lane := self._lanes.get(k)) is None:
            if isinstance(held := self._held, Store):
                if total * self._shape.sweep(k or USUAL_HITS, self.size) > LEAST_TRIED:
                    return None
                held = self._review(Work(total, k))
            if not (held.serves(k) and (code := held.loaded_kernel())):
                return None
            lane = Lane(held, code, k)
            self._lanes = {k: lane} | (self._lanes if len(self._lanes) < _MOST_LANES else {})
        if total > lane.most or (self._is_open and self._is_due(total, k)):
            return None
        self._asked += total
        return lane

    def choose(self, work: Work, allowed: Allowed) -> tuple[Path, Allowed]:
        """The path for some work, and the rows that it still has to allow."""
        flags, held = allowed.flags, self._held
        if len(flags) and (narrow := self._narrow(work, flags)):
            return narrow, allowed._replace(flags=flags[:0]) if flags.any() else allowed
        is_due = self._is_open and self._is_due(work.total, work.k)
        if is_due or isinstance(held, Store) or not held.serves(work.k):
            held = self._review(work)
        self._asked += work.total
        return held, allowed

    def _is_due(self, total: int, k: int) -> bool:
        return (
            not self._least_batch <= total < self._next_review - self._asked
            or (k or USUAL_HITS) > self._most_wanted
        )

    def _review(self, work: Work) -> Path:
        total, k, asked = work.total, work.k, self._asked + work.total
        self._next_review = _REVIEW_STEP * asked  # Other threads keep the held path meanwhile.
        self._most_wanted = _REVIEW_STEP * (k or USUAL_HITS)
        facts = self.metric, self.layout, self._shape, work, asked, self._seen.get(k)
        queries = total if total == asked and total >= _LEAST_BATCH else math.inf
        saved_by_sort = total * self._shape.saved_by_sort(k)
        build = partial(self._built, queries=queries, saved_by_sort=saved_by_sort)
        path = (review := Review(self._held, self.by_row, build, *facts)).best()
        self._seen = {k: review.seen}
        if path.is_makeshift:
            self._next_review = 0
        self._least_batch = min(total, LANES) // _REVIEW_STEP if type(path) is DirectPath else 0
        return self._hold(path)

    def _hold[Held: Path](self, path: Held) -> Held:
        if path is not self._held:
            self._held, self._lanes = path, {}
        return path

    def _built(self, algorithm: str, queries: float = math.inf, saved_by_sort: float = 0.0) -> Path:
        """The tree or the scan, for so many queries: the one that is held, unless another pays."""
        held, layout, crew = self._held, self.layout, Crew(self.n_jobs)
        if algorithm == "kd_tree":
            if isinstance(held, TreePath):
                return held
            return TreePath(self.by_row(), self.metric, crew, layout.rule, layout.leaf_size)
        gain = saved_by_sort - self._shape.sort()
        would_sort = gain >= self._shape.pack()
        if isinstance(held, ScanPath) and not held.is_outgrown(would_sort):
            return held
        return ScanPath(self.by_row(), self.metric, crew, gain > 0, queries)

    def _narrow(self, work: Work, allowed: NDArray[np.bool_]) -> Path | None:
        """A path over the allowed rows alone, if that is quicker than passing over the others."""
        shape, count = self._shape, max(int(np.count_nonzero(allowed)), 1)
        few = Shape(count, shape.width)
        passed = min((work.k or USUAL_HITS) * shape.rows // count, shape.rows)
        saved = min(shape.walk(passed, shape.visits(passed)), shape.sweep(passed, shape.rows)) / 4
        if 2 * count > shape.rows or work.total * saved < few.pack() + shape.unpack():
            return None
        numbers = np.flatnonzero(allowed).astype(np.int32)
        numbers = numbers if len(numbers) else np.zeros(1, np.int32)
        planner = Planner(self.some_rows(numbers), self.metric, self.layout, Crew(self.n_jobs))
        path, _ = planner.choose(work, ALL_ALLOWED)
        path.renumber(numbers, shape.rows, self.by_row)
        return path
