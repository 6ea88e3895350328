"""Choosing a path from the data and the work asked for, and changing it when that pays."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.collect import Store
from nearkin.engine.distance import Floats, Metric
from nearkin.engine.grow import CYCLE, TUNED, VARIANCE
from nearkin.engine.paths import Path, ScanPath, TreePath
from nearkin.engine.threads import Crew
from nearkin.engine.walk import LEAF_SIZE

_ALWAYS_TREE = 4
_ALWAYS_SCAN = 48
"""Outside these column counts one path is never far behind, so it is built at once."""

_RULES = {"auto": TUNED, "cycle": CYCLE, "variance": VARIANCE}


class Layout(NamedTuple):
    """What is settled before any query."""

    algorithm: str
    """ "kd_tree", "brute", or "auto" if the work is to decide."""
    rule: int
    leaf_size: int
    tree_allowed: bool


def choose_layout(algorithm: str, split: str, leaf_size: int | None, shape: Any) -> Layout:
    if algorithm not in ("auto", "kd_tree", "brute"):
        raise ValueError(f"algorithm must be 'auto', 'kd_tree' or 'brute', not {algorithm!r}")
    if split not in tuple(_RULES):
        raise ValueError(f"split must be 'auto', 'cycle' or 'variance', not {split!r}")
    if algorithm == "brute" and split != "auto":
        raise ValueError(f"split={split!r} shapes a kd-tree, so algorithm cannot be 'brute'")
    tree_allowed = algorithm != "brute"
    rule = VARIANCE if split == "auto" and leaf_size == 1 else _RULES[split]
    if algorithm == "auto" and (rule != TUNED or shape[1] <= _ALWAYS_TREE):
        algorithm = "kd_tree"
    elif algorithm == "auto" and shape[1] > _ALWAYS_SCAN:
        algorithm = "brute"
    leaf_size = min(leaf_size or (LEAF_SIZE if rule == TUNED else 1), shape[0])
    return Layout(algorithm, rule, leaf_size, tree_allowed)


class Planner:
    """Holds the points, in one path at a time.

    Threads share it without a lock: a path never changes, and `_held` is swapped whole. At worst,
    two threads build the same path.
    """

    def __init__(self, points: Store, metric: Metric, layout: Layout, crew: Crew) -> None:
        self.metric, self.layout, self.n_jobs = metric, layout, crew.n_jobs
        self.width = len(metric.stretch)
        self._framed = points if len(points.frames) else None
        self._held: Path | Store = points
        if layout.algorithm != "auto":
            self._held = self._build(layout.algorithm, points)

    @property
    def algorithm(self) -> str:
        held = self._held
        return held.name if isinstance(held, Path) else "auto"

    def arrays(self) -> list[NDArray[Any]]:
        held = self._held
        parts = (*held.store, *held.structure) if isinstance(held, Path) else held
        return [part for part in (*parts, *(self._framed or ())) if isinstance(part, np.ndarray)]

    def by_row(self) -> Store:
        held = self._framed or self._held
        return held.by_row(Crew(self.n_jobs)) if isinstance(held, Path) else held

    def row(self, number: int) -> NDArray[Any]:
        held = self._held
        return held.row(number) if isinstance(held, TreePath) else self.by_row().values[number]

    def tree(self) -> TreePath:
        """The kd-tree, built now if need be."""
        if not self.layout.tree_allowed:
            raise ValueError("an index with algorithm='brute' has no tree; use 'kd_tree' or 'auto'")
        held = self._held
        if not isinstance(held, TreePath):
            held = self._new_tree(self.by_row())
            if self.layout.algorithm == "auto":
                self._held = held
        return held

    def choose(self, queries: Floats, total: int, wanted: int, allowed: NDArray[np.bool_]) -> Path:
        held = self._held
        if not isinstance(held, Path):
            self._held = held = self._build("kd_tree" if self.width <= 10 else "brute", held)
        return held

    def _new_tree(self, points: Store) -> TreePath:
        layout = self.layout
        return TreePath(points, self.metric, Crew(self.n_jobs), layout.rule, layout.leaf_size)

    def _build(self, algorithm: str, points: Store) -> Path:
        if algorithm == "kd_tree":
            return self._new_tree(points)
        return ScanPath(points, self.metric, Crew(self.n_jobs))
