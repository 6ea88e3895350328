"""One call's queries, cut into batches and given a path."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.engine.collect import counts_own_row
from nearkin.engine.costs import USUAL_HITS
from nearkin.engine.distance import Floats, Metric
from nearkin.engine.paths import Path, Tick
from nearkin.engine.plan import Planner
from nearkin.engine.request import (
    COUNT,
    NEAREST,
    NO_FLOATS,
    NO_INTS,
    Allowed,
    Ints,
    Request,
)
from nearkin.engine.review import Work
from nearkin.engine.threads import Crew, spans, thread_count

_BATCH_VALUES = 1 << 23
"""Queries are converted and sorted this many values at a time; larger batches share more rows."""
_CACHED_VALUES = 1 << 17
"""A batch this small stays in the cache, which matters more where there are few rows to share."""
_BATCHES_A_THREAD = 3


class Question(NamedTuple):
    """What is common to every kind of search. Request explains the fields that it shares."""

    total: int
    batch: Callable[[slice], Floats]
    """Gives a run of the queries, checked and embedded."""
    radii: Floats
    allowed: Allowed
    first_row: int
    """The first query's place in `groups`: 0 in a self-query. Otherwise -1 if there are none."""
    groups: Ints
    """Each row's group, then each query's unless it is a row. Empty if there are none."""


class Batch(NamedTuple):
    run: slice
    path: Path
    metric: Metric
    request: Request


def long_runs(planner: Planner, total: int) -> list[slice]:
    most = _BATCH_VALUES // (planner.width + 2)
    return [slice(0, total)] if 0 < total <= most else spans(total, most)


def _short_runs(planner: Planner, question: Question) -> list[slice]:
    """Runs that each make a thread's whole task, if the queries far outnumber the rows."""
    flags, most = question.allowed.flags, _CACHED_VALUES // (planner.width + 2) + 1
    if question.total <= 2 * most:
        return []
    most = max(most, 2 * (int(np.count_nonzero(flags)) if len(flags) else planner.size))
    threads = thread_count(planner.n_jobs)
    fits = threads * most * (planner.width + 2) <= _BATCH_VALUES
    is_enough = question.total >= _BATCHES_A_THREAD * threads * most
    return spans(question.total, most) if fits and is_enough else []


class Job:
    """A question of at least one query, with k places for each in `distances` and `indices`."""

    def __init__(
        self,
        planner: Planner,
        question: Question,
        mode: int,
        k: int,
        distances: Floats,
        indices: Ints,
    ) -> None:
        short = _short_runs(planner, question) if mode in (NEAREST, COUNT) else []
        self.runs, self._is_short = short or long_runs(planner, question.total), bool(short)
        self._question, self._n_jobs = question, planner.n_jobs
        self._mode, self._k, self._answer = mode, k, (distances, indices)
        self._wanted = k if mode == NEAREST else USUAL_HITS
        self._first = question.batch(self.runs[0])
        work = Work(
            question.total, k * (mode == NEAREST), mode == COUNT, self._first, question.radii
        )
        self.path, left = planner.choose(work, question.allowed)
        # A self-query keeps its mask, which says whether each query's own row is there.
        self._allowed = question.allowed if question.first_row == 0 else left
        groups = question.groups
        self._placed = groups.take(self.path.store.rows, mode="clip") if len(groups) else groups

    def batch(self, run: slice, offsets: Ints = NO_INTS) -> Batch:
        _, convert, radii, _, first_row, groups = self._question
        if run.start:
            queries = convert(run)
        else:
            queries, self._first = self._first, NO_FLOATS
        own = slice(run.start * self._k, run.stop * self._k)
        request = Request(
            self._mode,
            self._k,
            queries,
            radii[run] if len(radii) > 1 else radii,
            self._allowed,
            run.start if first_row == 0 else -1,
            np.concatenate([self._placed, groups[first_row:][run]]) if len(groups) else groups,
            offsets,
            self._answer[0][own],
            self._answer[1][own],
        )
        return Batch(run, self.path, self.path.metric_for(queries), request)

    def search(self, tick: Tick, offsets: Ints = NO_INTS, own_worth: Ints | None = None) -> None:
        """Fill in the answer. A self-query's count leaves out each row, or its `own_worth`."""
        crew, path, wanted = Crew(self._n_jobs), self.path, self._wanted

        def search(run: slice, crew: Crew, tick: Tick) -> None:
            _, _, metric, request = self.batch(run, offsets)
            path.deal(partial(path.run, metric, request, wanted), request, wanted, crew, tick)
            if counts_own_row(request):
                request.indices[:] -= 1 if own_worth is None else own_worth[run]

        if self._is_short:
            time = self._question.total * path.nanoseconds(path.shape, wanted)
            done = None if tick is None else lambda run: tick(run.stop - run.start)
            crew.map(lambda run: search(run, crew.member(), None), self.runs, time, done)
        else:
            for run in self.runs:
                search(run, crew, tick)
