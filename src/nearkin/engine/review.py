"""Choosing the path that is quickest, building included, for all the queries so far."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from nearkin.engine import direct
from nearkin.engine.costs import USUAL_HITS, Shape
from nearkin.engine.distance import EUCLIDEAN, Floats, Metric
from nearkin.engine.glance import closeness_of
from nearkin.engine.layout import Layout
from nearkin.engine.paths import DirectPath, Path, ScanPath, TreePath
from nearkin.engine.request import (
    COUNT,
    NO_FLOATS,
    NO_LIMIT,
    Request,
    Store,
    plain_request,
    sample_of,
)

LEAST_TRIED = 400_000
"""Nanoseconds of work, below which a path is used without a trial."""
_DOUBT, _LEAST_DOUBTED = 4, 10 * LEAST_TRIED
"""Nor is there one below this much work, if the tree would win with so many times the visits."""
_TRIAL_SHARE = 0.02
"""A tree that takes this share of a search's time to build is tried, whatever a glance suggests."""
_MOST_TRIED = 48
"""Queries in a trial."""


class Work(NamedTuple):
    """What one call asks for."""

    total: int
    k: int
    """0 for a search in a radius."""
    only_counts: bool = False
    queries: Floats = NO_FLOATS
    """The first batch. With none, there is no trial."""
    radii: Floats = NO_LIMIT


class Effort(NamedTuple):
    """The rows that a usual query finds, and the nodes of a kd-tree that it visits."""

    wanted: float
    visits: float


@dataclass(slots=True)
class Review:
    """One choice. It takes all the queries `asked` to be like those of the present call."""

    held: Path | Store
    by_row: Callable[[], Store]
    build: Callable[[str], Path]
    metric: Metric
    layout: Layout
    shape: Shape
    work: Work
    asked: int
    seen: Effort | None
    """What the last trial of a tree showed."""

    def best(self) -> Path:
        time = self._direct_time(0.0)
        if path := self._structure(time):
            return path
        path = DirectPath(self.by_row(), self.metric)
        if time > LEAST_TRIED and len(self.work.queries):
            trial = self._trial(direct.LANES)
            ties = path.count_met(trial) / len(trial.queries)
            return (ties and self._structure(self._direct_time(ties))) or path
        return path

    def _structure(self, direct_time: float) -> Path | None:
        """The tree or the scan, unless a direct search that takes this time is quicker."""
        held, algorithm, shape = self.held, self.layout.algorithm, self.shape
        if algorithm != "auto" and direct_time == math.inf:
            return self.build(algorithm)
        least = min(shape.grow(), shape.pack()) + self.asked * shape.walk(self.work.k, 1)
        if direct_time < least and isinstance(held, Store | DirectPath):
            return None

        def lead(effort: Effort) -> float:
            """The time that a built tree would save."""
            wanted, visits = effort
            walk = shape.walk(wanted, visits, self.asked, self.work.only_counts)
            return min(direct_time, self._scan_time(effort)) - self.asked * walk

        effort = self.seen or self._guess(1.0)
        longest = min(direct_time, self.asked * shape.sweep(effort.wanted, shape.rows))
        if isinstance(held, TreePath):
            effort = self._try(held, longest, self.seen or self._guess(0.0))
            if lead(effort) > -shape.unpack():
                return held
        elif algorithm != "brute":
            price = shape.grow()
            if not self.seen and lead(effort) < price < lead(self._guess(0.0)):
                effort = self._guess(closeness_of(self.by_row(), self.metric))
            if lead(effort) > price or (price < _TRIAL_SHARE * longest and not self.seen):
                tree, worst = self.build("kd_tree"), Effort(effort.wanted, _DOUBT * effort.visits)
                is_clear = longest < _LEAST_DOUBTED and lead(worst) > 0
                effort = effort if is_clear else self._try(tree, longest, effort)
                if lead(effort) > 0:
                    return tree
        return self.build("brute") if self._scan_time(effort) <= direct_time else None

    def _guess(self, closeness: float) -> Effort:
        wanted = self.work.k or USUAL_HITS
        return Effort(wanted, self.shape.visits(wanted, closeness))

    def _scan_time(self, effort: Effort) -> float:
        if self.layout.algorithm == "kd_tree":
            return math.inf
        packing = 0.0 if isinstance(self.held, ScanPath) else self.shape.pack()
        return packing + self.asked * self.shape.sweep(*effort, self.work.only_counts)

    def _direct_time(self, ties: float) -> float:
        (total, k, *_), shape = self.work, self.shape
        if not (self.layout.suits_direct(shape) and direct.serves(self.metric, k)):
            return math.inf
        lanes = -(-total // direct.LANES) * direct.LANES
        each = shape.direct(k, self.metric.filter == EUCLIDEAN, ties)
        return (shape.lay_out() + lanes * each) * self.asked / (total or 1)

    def _trial(self, size: int) -> Request:
        _, k, _, queries, radii = self.work
        some = sample_of(len(queries), size)
        trial = plain_request(queries[some], min(k, self.shape.rows) or 1)
        return trial if k else trial._replace(mode=COUNT, radii=radii[some % len(radii)])

    def _try(self, tree: Path, time: float, guess: Effort) -> Effort:
        """Measure the effort on a few queries, unless the work takes too little time for that."""
        if time < LEAST_TRIED or not len(self.work.queries):
            return guess
        trial = self._trial(min(8 + self.asked // 500, _MOST_TRIED))
        visits, count = tree.count_met(trial), len(trial.queries)
        self.seen = Effort(self.work.k or int(trial.indices.sum()) / count, visits / count)
        return self.seen
