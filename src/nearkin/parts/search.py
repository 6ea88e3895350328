"""Putting a question to every part of a snapshot, and merging the answers."""

from collections.abc import Iterator
from time import perf_counter_ns

import numpy as np

from nearkin.engine import answer, memory
from nearkin.engine.job import Question
from nearkin.engine.paths import Tick
from nearkin.engine.request import ALL_ALLOWED, NO_INTS, Ints, sample_of
from nearkin.engine.threads import Crew, spans
from nearkin.merge import merge_hits, merge_into, renumber
from nearkin.parts.built import Built
from nearkin.parts.ledger import Ledger
from nearkin.parts.part import Part, as_array, place_of
from nearkin.parts.questions import for_part, share
from nearkin.parts.quick import tightened
from nearkin.parts.snapshot import Snapshot
from nearkin.results import Hits, Nearest, Neighbors, Node

_IMPROVING_A_QUERY, _QUERIES_A_PIECE = 200, 256
"""Nanoseconds in each later part, and the queries that a thread takes at a time."""
_WORTH_A_TRIAL = 32
"""The loss of a count of fewer queries is not foreseen, but timed like any other."""
_SCREENING_A_ROW = 1.5
"""Nanoseconds."""


def nearest(ledger: Ledger, now: Snapshot, question: Question, k: int, tick: Tick) -> Neighbors:
    if now.is_plain:
        return Neighbors(*answer.nearest(now.parts[0].planner, question, k, tick))
    started, first = perf_counter_ns(), now.parts[0]
    best = Neighbors(*answer.nearest(first.planner, for_part(question, now, 0), k, tick))
    renumber(best.indices, first.ids, now.next_id)
    in_first, total, improving = perf_counter_ns(), question.total, []
    is_open = not len(question.allowed.flags) + len(question.groups)
    for place, part in enumerate(now.parts[1:], 1):
        if is_open and (part.improves(total, k) or (part := part.built()).improves(total, k)):
            improving.append(part)
        else:
            own = for_part(question, now, place)._replace(radii=tightened(question.radii, best))
            merge_into(best, Neighbors(*answer.nearest(part.planner, own, k, tick)), part.ids)
    if improving:
        _improve(best, improving, question, Crew(now.recipe.n_jobs), tick)
    ledger.charge(now, in_first - started, perf_counter_ns() - in_first)
    return best


def _improve(
    best: Neighbors, parts: list[Part], question: Question, crew: Crew, tick: Tick
) -> None:
    total, radii = question.total, question.radii
    queries, time = question.batch(slice(0, total)), total * len(parts) * _IMPROVING_A_QUERY

    def improve(run: slice) -> None:
        limits = radii[run] if len(radii) > 1 else radii
        for part in parts:
            part.improve(best.distances[run], best.indices[run], queries[run], limits)

    done = None if tick is None else lambda run: tick(len(parts) * (run.stop - run.start))
    crew.map(improve, spans(total, _QUERIES_A_PIECE), time, done)


def within(ledger: Ledger, now: Snapshot, question: Question, tick: Tick) -> Hits:
    if now.is_plain:
        return Hits(*answer.within(now.parts[0].planner, question, tick))
    found = []
    for _, part, own in _in_turn(ledger, now, question):
        if len((hits := Hits(*answer.within(part.planner, own, tick))).indices):
            found.append((hits, part.ids))
    if not found:
        return Hits(np.zeros(question.total + 1, np.int64), np.empty(0, np.int64), np.empty(0))
    if len(found) == 1:
        hits, ids = found[0]
        renumber(hits.indices, ids, now.next_id)
        return hits
    total = sum(len(hits.indices) for hits, _ in found)
    advice = "use a smaller radius, or pass the queries in batches"
    memory.require(answer.BYTES_A_HIT * total, f"merging {total:,} hits", advice)
    return merge_hits(found)


def count(
    ledger: Ledger, now: Snapshot, question: Question, tick: Tick, weights: Ints | None
) -> Ints:
    if now.is_plain:
        return answer.count(now.parts[0].planner, question, tick, weights)
    counts = np.zeros(question.total, np.int64)
    for place, part, own in _in_turn(ledger, now, question):
        shared = None if weights is None else share(weights, now, place)
        counts += answer.count(part.planner, own, tick, shared)
    return counts


def loss_in_count(now: Snapshot, question: Question) -> float:
    """The nanoseconds that a large count would lose: among removed rows, it takes no box whole."""
    if question.total < _WORTH_A_TRIAL or not (now.parts and now.parts[0].version):
        return 0.0
    sample, radii = sample_of(question.total, 8), question.radii
    queries = np.concatenate([question.batch(slice(at, at + 1)) for at in sample.tolist()])
    radii = radii[sample] if len(radii) > 1 else radii
    trial = Question(len(sample), queries.__getitem__, radii, ALL_ALLOWED, -1, NO_INTS)
    hits = answer.count(now.parts[0].planner, trial, None)
    return _SCREENING_A_ROW * question.total * float(hits.mean())


def the_nearest(ledger: Ledger, now: Snapshot, question: Question) -> Nearest:
    """The row nearest to a single query, and the nodes visited in the trees of all the parts."""
    query, visited = question.batch(slice(0, 1)), 0
    for part in now.parts:
        if isinstance(part.rows, Built) and part.planner.layout.algorithm != "brute":
            visited += len(part.planner.tree().trace(query))
    found = nearest(ledger, now, question, 1, None)
    distance, id_ = found.distances.item(), found.indices.item()
    home = next(part for part in now.parts if id_ <= part.ids[-1])
    point = home.rows.some_values(np.array([place_of(id_, home.ids)]))[0]
    return Nearest(point.astype(now.dtype), id_, distance, visited)


def preorder(now: Snapshot) -> list[Node]:
    """The nodes of a compact snapshot's tree."""
    points, ids = now.values().copy(), as_array(now.ids()).astype(np.int64)
    return [
        Node(depth, axis, cut, points[rows[0]] if len(rows) == 1 else None, ids[rows], *sides)
        for part in now.parts
        for depth, axis, cut, rows, *sides in part.planner.tree().preorder()
    ]


def _in_turn(
    ledger: Ledger, now: Snapshot, question: Question
) -> Iterator[tuple[int, Part, Question]]:
    """Each part, and the question in terms of its rows. The ledger hears how long they took."""
    if not now.parts:
        question.batch(slice(0, question.total))  # Bad queries are refused all the same.
        return
    times = []
    for place, part in enumerate(now.parts):
        started = perf_counter_ns()
        yield place, part, for_part(question, now, place)
        times.append(perf_counter_ns() - started)
    ledger.charge(now, times[0], sum(times[1:]))
