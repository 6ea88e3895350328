"""Answering each kind of question, batch by batch, in no more memory than its result needs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine import memory
from nearkin.engine.collect import COUNT, NEAREST, NO_INTS, WITHIN, Ints, Request
from nearkin.engine.distance import COSINE, Floats
from nearkin.engine.gauge import with_zero_vectors
from nearkin.engine.plan import Planner
from nearkin.engine.threads import spans

NO_FLOATS = np.empty(0)

BYTES_A_HIT = 16
_BATCH_VALUES = 1 << 23
"""Queries are converted and sorted this many values at a time; larger batches share more rows."""


class Question(NamedTuple):
    """What is common to every kind of search. Request explains the fields that it shares."""

    total: int
    batch: Callable[[slice], Floats]
    """Gives a run of the queries, checked and embedded."""
    radii: Floats
    allowed: NDArray[np.bool_]
    is_self_query: bool
    groups: Ints


Tick = Callable[[int], None] | None
"""Told of each further number of queries done."""


def _search(
    planner: Planner,
    question: Question,
    mode: int,
    wanted: int,
    offsets: Ints,
    distances: Floats,
    indices: Ints,
    tick: Tick,
) -> None:
    total, batch, radii, allowed, is_self_query, groups = question
    k, most = (wanted if mode == NEAREST else 1), _BATCH_VALUES // (planner.width + 2)
    path = None
    for run in [slice(0, total)] if 0 < total <= most else spans(total, most):
        queries = batch(run)
        path = path or planner.choose(queries, total, wanted, allowed)
        own = slice(None) if mode == WITHIN else slice(run.start * k, run.stop * k)
        request = Request(
            mode,
            k,
            queries,
            radii[run] if len(radii) > 1 else radii,
            allowed,
            run.start if is_self_query else -1,
            groups,
            offsets[run.start :] if run.start else offsets,
            distances[own],
            indices[own],
        )
        metric = path.metric
        if metric.form == COSINE and not queries.any(axis=1).all():
            metric = with_zero_vectors(metric)
        path.search(metric, request, wanted, planner.n_jobs, tick)


def nearest(planner: Planner, question: Question, k: int, tick: Tick) -> tuple[Floats, Ints]:
    shape = question.total, k
    if (size := BYTES_A_HIT * question.total * k) > memory.ALWAYS_FITS:
        advice = "ask for fewer neighbours, or pass the queries in batches"
        memory.require(size, f"{k:,} neighbours for each of {question.total:,} queries", advice)
    distances, indices = np.empty(shape), np.empty(shape, np.int64)
    _search(planner, question, NEAREST, k, NO_INTS, distances.ravel(), indices.ravel(), tick)
    return distances, indices


def count(planner: Planner, question: Question, tick: Tick) -> Ints:
    counts = np.zeros(question.total, np.int64)
    _search(planner, question, COUNT, 32, NO_INTS, NO_FLOATS, counts, tick)
    return counts


def within(planner: Planner, question: Question, tick: Tick) -> tuple[Ints, Ints, Floats]:
    """Count first: the hits can then be refused before they are made, or written in place."""
    offsets = np.zeros(question.total + 1, np.int64)
    counts, done, next_check = offsets[1:], 0, 0

    def check(more: int) -> None:
        nonlocal done, next_check
        done += more
        if tick is not None:
            tick(more)
        if done >= min(next_check, question.total):  # Checks thin out, as each reads every count.
            next_check, hits = done + done // 2, int(counts.sum())
            advice = "use a smaller radius, count() or query(), or pass the queries in batches"
            memory.require(BYTES_A_HIT * hits, f"the first {hits:,} hits alone", advice)

    _search(planner, question, COUNT, 32, NO_INTS, NO_FLOATS, counts, check)
    most = int(counts.max(initial=0))
    np.cumsum(counts, out=counts)
    distances, indices = np.empty(offsets[-1]), np.empty(offsets[-1], np.int64)
    _search(planner, question, WITHIN, most, offsets, distances, indices, tick)
    return offsets, indices, distances
