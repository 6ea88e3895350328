"""Choosing a path from the data and the work asked for, and changing it when that pays."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.costs import USUAL_HITS, Shape
from nearkin.engine.distance import Floats, Metric
from nearkin.engine.glance import closeness_of
from nearkin.engine.grow import CYCLE, TUNED, VARIANCE
from nearkin.engine.lane import Lane
from nearkin.engine.paths import Path, ScanPath, TreePath
from nearkin.engine.request import ALL_ALLOWED, NO_FLOATS, Allowed, Store, sample_of, subset
from nearkin.engine.threads import INLINE_NANOSECONDS, Crew

_ALWAYS_TREE = 4
_ALWAYS_SCAN = 48
"""Outside these column counts one path is never far behind, so nothing is weighed."""

_TRIAL_SHARE = 0.02
"""A tree that takes this share of a scan's time to build is tried, whatever a glance suggests."""
_LEAST_TRIED = 400_000
"""Nanoseconds of scanning, below which a built tree is used without a trial."""
_MOST_TRIED = 48
"""Queries in a trial."""

_MOST_LANES = 4

_RULES = {"auto": TUNED, "cycle": CYCLE, "variance": VARIANCE}


class Layout(NamedTuple):
    """What is settled before any query."""

    algorithm: str
    """ "kd_tree", "brute", or "auto" if the work is to decide."""
    rule: int
    leaf_size: int | None
    tree_allowed: bool

    @property
    def is_built_at_once(self) -> bool:
        """A scan that was not asked for can wait: a masked search may never need it."""
        return self.algorithm == "kd_tree" or not self.tree_allowed


_USUAL = [Layout(algorithm, TUNED, None, True) for algorithm in ("kd_tree", "auto", "brute")]


def choose_layout(algorithm: str, split: str, leaf_size: int | None, shape: Any) -> Layout:
    usual: Layout = _USUAL[(shape[1] > _ALWAYS_TREE) + (shape[1] > _ALWAYS_SCAN)]
    if algorithm == split == "auto" and leaf_size is None:
        return usual
    if algorithm not in ("auto", "kd_tree", "brute"):
        raise ValueError(f"algorithm must be 'auto', 'kd_tree' or 'brute', not {algorithm!r}")
    if split not in tuple(_RULES):
        raise ValueError(f"split must be 'auto', 'cycle' or 'variance', not {split!r}")
    if algorithm == "brute" and split != "auto":
        raise ValueError(f"split={split!r} shapes a kd-tree, so algorithm cannot be 'brute'")
    tree_allowed = algorithm != "brute"
    rule = VARIANCE if split == "auto" and leaf_size == 1 else _RULES[split]
    if algorithm == "auto":
        algorithm = usual.algorithm if rule == TUNED else "kd_tree"
    leaf_size = min(leaf_size, shape[0]) if leaf_size else None if rule == TUNED else 1
    return Layout(algorithm, rule, leaf_size, tree_allowed)


class Planner:
    """Holds the points, in one path at a time.

    Threads share it without a lock: a path never changes, and `_held` is swapped whole. At worst,
    two threads build the same path.
    """

    def __init__(self, points: Store, metric: Metric, layout: Layout, crew: Crew) -> None:
        self.metric, self.layout, self.n_jobs = metric, layout, crew.n_jobs
        self.width = len(metric.stretch)
        self.size = points.size
        self._is_open = layout.algorithm == "auto"
        self._asked = self._next_review = self._reviewed_for = 0
        self._seen: dict[int, float] = {}
        self._framed = points if len(points.frames) else None
        self._held: Path | Store = points
        self._lanes: dict[int, Lane] = {}
        if layout.is_built_at_once:
            self._held = self._build(layout.algorithm, points)

    @property
    def _shape(self) -> Shape:
        return Shape(self.size, self.width)

    @property
    def algorithm(self) -> str:
        held = self._held
        return held.name if isinstance(held, Path) else self.layout.algorithm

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
        held = self._held
        if not isinstance(held, TreePath):
            held = self._new_tree(self.by_row())
            if self._is_open:
                self._hold(held)
        return held

    def lane(self, total: int, k: int) -> Lane | None:
        """The way to answer a small job at once, unless the choice of path is due for review."""
        if (lane := self._lanes.get(k)) is None:
            if isinstance(held := self._held, Store):
                wanted = k or USUAL_HITS
                if total * self._shape.sweep(wanted, self.size) > INLINE_NANOSECONDS:
                    return None
                # So small a job gets no trial, so the choice needs no queries.
                held, self._asked = self.choose(NO_FLOATS, total, wanted, ALL_ALLOWED)[0], 0
            if not (code := held.loaded_kernel()):
                return None
            lane = Lane(held, code, k)
            self._lanes = {k: lane} | (self._lanes if len(self._lanes) < _MOST_LANES else {})
        if total > lane.most or (self._is_open and self._is_due(total, k)):
            return None
        self._asked += total
        return lane

    def _is_due(self, total: int, wanted: int) -> bool:
        return self._asked + total >= self._next_review or wanted > 4 * self._reviewed_for

    def _hold(self, path: Path) -> Path:
        if path is not self._held:
            self._held, self._lanes = path, {}
        return path

    def choose(
        self, queries: Floats, total: int, wanted: int, allowed: Allowed
    ) -> tuple[Path, Allowed]:
        """The path for `total` queries like these, and the rows that it still has to allow."""
        flags = allowed.flags
        if len(flags) and (narrow := self._narrow(queries, total, wanted, flags)):
            return narrow, allowed._replace(flags=flags[:0]) if flags.any() else allowed
        held = self._held
        is_due = self._is_open and self._is_due(total, wanted)
        self._asked += total
        if self.layout.algorithm == "brute" and not isinstance(held, Path):
            held = self._hold(self._build("brute", held))
        elif not isinstance(held, Path) or is_due:
            self._next_review, self._reviewed_for = 4 * self._asked, wanted
            held = self._hold(self._review(held, queries, wanted))
        return held, allowed

    def _review(self, held: Path | Store, queries: Floats, wanted: int) -> Path:
        """The quickest path, building included, for as many queries as have come so far."""
        shape = self._shape
        if isinstance(held, TreePath):
            loss = -self._lead(wanted, self._try(held, queries, wanted))
            stays = loss < shape.unpack() + shape.pack()
            return held if stays else self._build("brute", self.by_row())
        points, packing = self.by_row(), 0.0 if isinstance(held, ScanPath) else shape.pack()
        price, is_tried = shape.grow() - packing, wanted in self._seen
        visits = self._seen[wanted] if is_tried else self._guess(points, wanted, price)
        is_cheap = shape.grow() < _TRIAL_SHARE * self._asked * shape.sweep(wanted, shape.rows)
        if self._lead(wanted, visits) > price or (is_cheap and not is_tried):
            tree = self._new_tree(points)
            if self._lead(wanted, self._try(tree, queries, wanted, visits)) > -packing:
                return tree
        return held if isinstance(held, ScanPath) else self._build("brute", points)

    def _guess(self, points: Store, wanted: int, price: float) -> float:
        """The nodes that a query would visit. The rows get a glance if that may tip the choice."""
        shape = self._shape
        most, fewest = shape.visits(wanted), shape.visits(wanted, 0.0)
        if self._lead(wanted, most) < price < self._lead(wanted, fewest):
            return shape.visits(wanted, closeness_of(points, self.metric))
        return most

    def _lead(self, wanted: int, visits: float) -> float:
        """The time that the tree would save over the scan on the queries so far."""
        shape, asked = self._shape, self._asked
        return asked * (shape.sweep(wanted, visits) - shape.walk(wanted, visits, asked))

    def _try(self, tree: TreePath, queries: Floats, wanted: int, guess: float = 0.0) -> float:
        """The nodes that a query visits: counted on a few, unless the job is too small for that."""
        # A `lane` brings no queries, though another thread may have made `_asked` large.
        if not len(queries) or self._asked * self._shape.sweep(wanted, self.size) < _LEAST_TRIED:
            return guess
        trial = queries[sample_of(len(queries), min(8 + self._asked // 500, _MOST_TRIED))]
        visits = tree.visits(trial, min(wanted, self.size)) / len(trial)
        self._seen = {wanted: visits}
        return visits

    def _narrow(
        self, queries: Floats, total: int, wanted: int, allowed: NDArray[np.bool_]
    ) -> Path | None:
        """A path over the allowed rows alone, if that is quicker than passing over the others."""
        shape, count = self._shape, max(int(np.count_nonzero(allowed)), 1)
        few, passed = Shape(count, shape.width), min(wanted * shape.rows // count, shape.rows)
        saved = min(shape.walk(passed, shape.visits(passed)), shape.sweep(passed, shape.rows)) / 4
        if 2 * count > shape.rows or total * saved < few.pack() + shape.unpack():
            return None
        numbers = np.flatnonzero(allowed).astype(np.int32)
        numbers = numbers if len(numbers) else np.zeros(1, np.int32)
        planner = Planner(self.some_rows(numbers), self.metric, self.layout, Crew(self.n_jobs))
        path, _ = planner.choose(queries, total, min(wanted, count), ALL_ALLOWED)
        path.renumber(numbers, shape.rows, self.by_row)
        return path

    def _new_tree(self, points: Store) -> TreePath:
        layout = self.layout
        return TreePath(points, self.metric, Crew(self.n_jobs), layout.rule, layout.leaf_size)

    def _build(self, algorithm: str, points: Store) -> Path:
        if algorithm == "kd_tree":
            return self._new_tree(points)
        return ScanPath(points, self.metric, Crew(self.n_jobs))
