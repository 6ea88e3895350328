"""Answering each kind of question, batch by batch, in no more memory than its result needs."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from nearkin.engine import memory
from nearkin.engine.collect import Collector, counts_own_row
from nearkin.engine.costs import USUAL_HITS
from nearkin.engine.distance import Floats, Metric
from nearkin.engine.paths import Path, Tick
from nearkin.engine.plan import Planner
from nearkin.engine.request import (
    ALL_ALLOWED,
    COUNT,
    LIST,
    NEAREST,
    NO_FLOATS,
    NO_INTS,
    PAIRS,
    WITHIN,
    Allowed,
    Ints,
    Request,
)
from nearkin.engine.settle import Log, replay, write_pairs
from nearkin.engine.threads import Crew, spans

BYTES_A_HIT = 16

_BATCH_VALUES = 1 << 23
"""Queries are converted and sorted this many values at a time; larger batches share more rows."""
_LOGGED_HITS = 256
"""Room in the log for each query. With more hits, a second search costs little beside sorting."""
_MOST_REPLAYED = 2048
"""A log comes in short runs, and merging more hits than this from them would be slow."""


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


class _Batch(NamedTuple):
    run: slice
    path: Path
    metric: Metric
    request: Request


def _runs(planner: Planner, total: int) -> list[slice]:
    most = _BATCH_VALUES // (planner.width + 2)
    return [slice(0, total)] if 0 < total <= most else spans(total, most)


def _batches(
    planner: Planner, question: Question, mode: int, k: int, distances: Floats, indices: Ints
) -> Iterator[_Batch]:
    """A request for each batch of the queries, with k places in the answer for each query."""
    total, batch, radii, allowed, first_row, groups = question
    path = None
    for run in _runs(planner, total):
        queries, own = batch(run), slice(run.start * k, run.stop * k)
        if path is None:
            wanted = k if mode == NEAREST else USUAL_HITS
            path, left = planner.choose(queries, total, wanted, allowed)
            # A self-query keeps its mask, which says whether each query's own row is there.
            allowed = allowed if first_row == 0 else left
            placed = groups.take(path.store.rows, mode="clip") if len(groups) else groups
        request = Request(
            mode,
            k,
            queries,
            radii[run] if len(radii) > 1 else radii,
            allowed,
            run.start if first_row == 0 else -1,
            np.concatenate([placed, groups[first_row:][run]]) if len(groups) else groups,
            NO_INTS,
            distances[own],
            indices[own],
        )
        yield _Batch(run, path, path.metric_for(queries), request)


def nearest(planner: Planner, question: Question, k: int, tick: Tick) -> tuple[Floats, Ints]:
    shape = question.total, k
    if (size := BYTES_A_HIT * question.total * k) > memory.ALWAYS_FITS:
        advice = "ask for fewer neighbours, or pass the queries in batches"
        memory.require(size, f"{k:,} neighbours for each of {question.total:,} queries", advice)
    distances, indices = np.empty(shape), np.empty(shape, np.int64)
    batches = _batches(planner, question, NEAREST, k, distances.ravel(), indices.ravel())
    for _, path, metric, request in batches:
        path.search(metric, request, k, planner.n_jobs, tick)
    return distances, indices


def count(planner: Planner, question: Question, tick: Tick, weights: Ints | None = None) -> Ints:
    """How many rows each query has in range or, given each row's weight, the sum of theirs."""
    counts, sums = np.empty(question.total, np.int64), NO_INTS
    for run, path, metric, request in _batches(planner, question, COUNT, 1, NO_FLOATS, counts):
        if weights is not None and not len(sums):
            # A sum may wrap around, since only differences are taken.
            sums = np.zeros(len(path.store.rows) + 1, np.int64)
            weights.take(path.store.rows, out=sums[1:], mode="clip").cumsum(out=sums[1:])
        path.search(metric, request._replace(offsets=sums), USUAL_HITS, planner.n_jobs, tick)
        _deduct_own_rows(request, 1 if weights is None else weights[run])
    return counts


def _deduct_own_rows(request: Request, weights: Any, which: Any = ...) -> None:
    if counts_own_row(request):
        request.indices[which] -= weights


class _Piece(NamedTuple):
    """Some queries of a batch, counted, with a log of their hits if it had room."""

    order: Ints
    hits: int
    most: int
    log: Log | None


def _log(batch: _Batch, order: Ints, stop: Any, room: int) -> _Piece:
    log = np.empty(room + 1, np.int32)
    log[0] = 1
    batch.path.run(batch.metric, batch.request, USUAL_HITS, order, stop, log=log)
    _deduct_own_rows(batch.request, 1, order)
    counts = batch.request.indices[order]
    kept = log[: log[0]].copy() if log[0] > 0 else None
    return _Piece(order, int(counts.sum()), int(counts.max()), kept)


def _survey(batch: _Batch, n_jobs: int | None, tick: Tick, tally: list[int]) -> list[_Piece]:
    """Count and log a batch's hits. Refuse as soon as those in the tally could not be returned."""

    def work(order: Ints, stop: Any) -> _Piece:
        piece = _log(batch, order, stop, _LOGGED_HITS * (len(order) + 16))
        tally.append(0 if stop[0] else piece.hits)
        if BYTES_A_HIT * (hits := sum(tally)) > memory.ALWAYS_FITS:
            advice = "use a smaller radius, count() or query(), or pass the queries in batches"
            memory.require(BYTES_A_HIT * hits, f"the first {hits:,} hits alone", advice)
        return piece

    return batch.path.deal(work, batch.request, USUAL_HITS, n_jobs, tick)


def _fill(batch: _Batch, pieces: list[_Piece], n_jobs: int | None, tick: Tick) -> None:
    _, path, metric, request = batch
    crew, found = Crew(n_jobs), np.zeros(len(request.queries), np.int64)
    shelf = path.shelf(1, USUAL_HITS)
    each = 20 + path.shape.width / 2
    time = sum(piece.hits for piece in pieces) * each

    def shares(piece: _Piece) -> list[_Piece]:
        """A piece that must be searched again is dealt out afresh, now that its size is known."""
        if piece.log is not None and piece.most <= _MOST_REPLAYED:
            return [piece]
        runs = path.pieces(len(piece.order), piece.most, crew.size_for(time), piece.hits * each)
        return [piece._replace(order=piece.order[run], log=None) for run in runs]

    def work(piece: _Piece) -> None:
        if piece.log is None:
            path.run(metric, request, piece.most, piece.order, crew.stop)
            return
        scratch = shelf.take()
        collector = Collector(metric, path.store, request, scratch[0], crew.stop)
        replay.given(path.kinds)(collector, piece.log, found)
        shelf.put_back(scratch)

    pieces = [share for piece in pieces for share in shares(piece)]
    crew.map(work, pieces, time, tick and (lambda piece: tick(len(piece.order))))


def within(planner: Planner, question: Question, tick: Tick) -> tuple[Ints, Ints, Floats]:
    """Count first: the hits can then be refused before they are made, or written in place."""
    offsets = np.zeros(question.total + 1, np.int64)
    tally: list[int] = []
    surveyed = []
    for batch in _batches(planner, question, LIST, 1, NO_FLOATS, offsets[1:]):
        pieces = _survey(batch, planner.n_jobs, tick, tally)
        if batch.run.stop < question.total:  # Only one batch of queries is held at a time.
            batch = batch._replace(request=batch.request._replace(queries=NO_FLOATS))
        surveyed.append((batch, pieces))
    np.cumsum(offsets, out=offsets)
    distances, indices = np.empty(offsets[-1]), np.empty(offsets[-1], np.int64)
    while surveyed:
        (run, path, metric, request), pieces = surveyed.pop()
        request = request._replace(
            mode=WITHIN,
            queries=request.queries if len(request.queries) else question.batch(run),
            offsets=offsets[run.start :],
            distances=distances,
            indices=indices,
        )
        _fill(_Batch(run, path, metric, request), pieces, planner.n_jobs, tick)
    return offsets, indices, distances


def pairs(planner: Planner, radii: Floats) -> Ints:
    """Each pair of rows within the radius, once."""
    tree, crew = planner.tree(), Crew(planner.n_jobs)
    tally: list[int] = []
    logs = []
    for run in _runs(planner, tree.store.size):
        queries = np.ascontiguousarray(tree.store.values[:, run].T, np.float64)
        counts = np.empty(len(queries), np.int64)
        request = Request(
            PAIRS, 1, queries, radii, ALL_ALLOWED, run.start, NO_INTS, NO_INTS, NO_FLOATS, counts
        )
        batch = _Batch(run, tree, tree.metric, request)

        def complete(piece: _Piece, batch: _Batch = batch) -> _Piece:
            # A run in the log has two words besides its places, and at least one place.
            return (
                piece
                if piece.log is not None
                else _log(batch, piece.order, crew.stop, 3 * piece.hits)
            )

        pieces = _survey(batch, planner.n_jobs, None, tally)
        time = sum(piece.hits for piece in pieces if piece.log is None)
        logs += [(piece, run.start) for piece in crew.map(complete, pieces, time)]
    ends = np.cumsum([piece.hits for piece, _ in logs])
    found = np.empty((ends[-1], 2), np.int64)

    def write(number: int) -> None:
        piece, first = logs[number]
        write_pairs(piece.log, tree.store.rows, first, found[ends[number] - piece.hits :])

    crew.map(write, range(len(logs)), 3 * len(found))
    return found
