"""Answering each kind of question in no more memory than its result needs."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.engine import memory
from nearkin.engine.collect import Collector, counts_own_row
from nearkin.engine.costs import USUAL_HITS
from nearkin.engine.distance import Floats
from nearkin.engine.job import Batch, Job, Question, long_runs
from nearkin.engine.paths import Tick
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
    Ints,
    Request,
)
from nearkin.engine.settle import Log, replay, write_pairs
from nearkin.engine.threads import Crew

BYTES_A_HIT = 16

_LOGGED_HITS = 256
"""Room in the log for each query. With more hits, a second search costs little beside sorting."""
_MOST_REPLAYED = 2048
"""A log comes in short runs, and merging more hits than this from them would be slow."""


def nearest(planner: Planner, question: Question, k: int, tick: Tick) -> tuple[Floats, Ints]:
    shape = question.total, k
    if (size := BYTES_A_HIT * question.total * k) > memory.ALWAYS_FITS:
        advice = "ask for fewer neighbours, or pass the queries in batches"
        memory.require(size, f"{k:,} neighbours for each of {question.total:,} queries", advice)
    distances, indices = np.empty(shape), np.empty(shape, np.int64)
    if question.total:
        Job(planner, question, NEAREST, k, distances.ravel(), indices.ravel()).search(tick)
    return distances, indices


def count(planner: Planner, question: Question, tick: Tick, weights: Ints | None = None) -> Ints:
    """How many rows each query has in range or, given each row's weight, the sum of theirs."""
    counts, sums = np.empty(question.total, np.int64), NO_INTS
    if question.total:
        job = Job(planner, question, COUNT, 1, NO_FLOATS, counts)
        if weights is not None:  # A sum may wrap around, since only differences are taken.
            sums = np.zeros(len(rows := job.path.store.rows) + 1, np.int64)
            weights.take(rows, out=sums[1:], mode="clip").cumsum(out=sums[1:])
        job.search(tick, sums, weights)
    return counts


class _Piece(NamedTuple):
    """Some queries of a batch, counted, with a log of their hits if it had room."""

    order: Ints
    hits: int
    most: int
    log: Log | None


def _log(batch: Batch, order: Ints, stop: Any, room: int) -> _Piece:
    log = np.empty(room + 1, np.int32)
    log[0] = 1
    batch.path.run(batch.metric, batch.request, USUAL_HITS, order, stop, log=log)
    if counts_own_row(batch.request):
        batch.request.indices[order] -= 1
    counts = batch.request.indices[order]
    kept = log[: log[0]].copy() if log[0] > 0 else None
    return _Piece(order, int(counts.sum()), int(counts.max()), kept)


def _survey(batch: Batch, n_jobs: int | None, tick: Tick, tally: list[int]) -> list[_Piece]:
    """Count and log a batch's hits. Refuse as soon as those in the tally could not be returned."""

    def work(order: Ints, stop: Any) -> _Piece:
        piece = _log(batch, order, stop, _LOGGED_HITS * (len(order) + 16))
        tally.append(0 if stop[0] else piece.hits)
        if BYTES_A_HIT * (hits := sum(tally)) > memory.ALWAYS_FITS:
            advice = "use a smaller radius, count() or query(), or pass the queries in batches"
            memory.require(BYTES_A_HIT * hits, f"the first {hits:,} hits alone", advice)
        return piece

    return batch.path.deal(work, batch.request, USUAL_HITS, Crew(n_jobs), tick)


def _fill(batch: Batch, pieces: list[_Piece], n_jobs: int | None, tick: Tick) -> None:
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
    job = Job(planner, question, LIST, 1, NO_FLOATS, offsets[1:]) if question.total else None
    for batch in map(job.batch, job.runs) if job else ():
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
        _fill(Batch(run, path, metric, request), pieces, planner.n_jobs, tick)
    return offsets, indices, distances


def pairs(planner: Planner, radii: Floats) -> Ints:
    """Each pair of rows within the radius, once."""
    tree, crew = planner.tree(), Crew(planner.n_jobs)
    tally: list[int] = []
    logs = []
    for run in long_runs(planner, tree.store.size):
        queries = np.ascontiguousarray(tree.store.values[:, run].T, np.float64)
        counts = np.empty(len(queries), np.int64)
        request = Request(
            PAIRS, 1, queries, radii, ALL_ALLOWED, run.start, NO_INTS, NO_INTS, NO_FLOATS, counts
        )
        batch = Batch(run, tree, tree.metric, request)

        def complete(piece: _Piece, batch: Batch = batch) -> _Piece:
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
