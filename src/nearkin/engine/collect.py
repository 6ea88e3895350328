"""The collector that both paths feed: it has a bound, takes offers, and settles them exactly.

A path offers rows with a lower and an upper limit on their filter values. The k smallest upper
limits give the bound, at no cost in exact distances. Rows wait on a shortlist until it fills or
the search ends; only those still within the bound are then measured.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import MARGIN, Floats, Metric, Row, cover, exact, level_at
from nearkin.engine.jit import Fixed, choice, inline
from nearkin.engine.shortlists import (
    INFINITE_KEY,
    Shortlists,
    clear_ladder,
    climb,
    key_of,
    kth_smallest,
    sift,
)
from nearkin.engine.simd.emit import Lanes
from nearkin.engine.simd.lanes import (
    bits,
    cast,
    count_bits,
    lowest_bit,
    maximum,
    minimum,
    reinterpret,
)
from nearkin.engine.simd.memory import append, prefetch, store
from nearkin.engine.sort import precedes, sort

Ints = NDArray[np.int64]

NEAREST, WITHIN, COUNT = range(3)

_SIFT, _BEST, _REST = range(3)
_LOOKAHEAD = 6
"""Rows fetched ahead of the one being measured."""


class Store(NamedTuple):
    """An index's points. Paths know a row by its *place* in their own order."""

    by_column: Fixed
    """Whether `values` is indexed by (column, place), rather than by (row number, column)."""
    size: int
    values: NDArray[Any]
    rows: NDArray[np.int32]
    """The row number at each place."""
    frames: Floats
    """Each row's shift and gain; empty if there are none."""


class Request(NamedTuple):
    """A batch of queries, what is asked of them, and where the answers go."""

    mode: int
    k: int
    queries: Floats
    radii: Floats
    """One for all queries, or one each."""
    allowed: NDArray[np.bool_]
    """A flag for each row; empty if all are allowed."""
    first_row: int
    """In a self-query, the row number of the first query; otherwise -1."""
    groups: Ints
    """In a self-query, each row's group; empty if each row is a group of its own."""
    offsets: Ints
    """For WITHIN, where each query's hits start, and end."""
    distances: Floats
    indices: Ints
    """The answers, flat. COUNT puts its counts here."""


NO_INTS = np.empty(0, np.int64)
NO_LIMIT = np.array([math.inf])
ALL_ALLOWED = np.empty(0, np.bool_)


def plain_request(queries: Floats, k: int) -> Request:
    found = np.empty(len(queries) * k), np.empty(len(queries) * k, np.int64)
    return Request(NEAREST, k, queries, NO_LIMIT, ALL_ALLOWED, -1, NO_INTS, NO_INTS, *found)


class Collector(NamedTuple):
    metric: Metric
    store: Store
    request: Request
    lists: Shortlists


@inline
def numbered_row(points: Store, number: int) -> Row:
    if len(points.frames):
        return Row(points.values[number], points.frames[number, 0], points.frames[number, 1])
    return Row(points.values[number], 0.0, 1.0)


@inline
def fetch_row(points: Store, place: int) -> None:
    """Send for a row of a row-major store."""
    for j in range(0, points.values.shape[1], 64 // points.values.itemsize):
        prefetch(points.values, (points.rows[place], j))


_row_at = choice(
    {
        True: lambda by_column, points, place: Row(points.values[:, place], 0.0, 1.0),
        False: lambda by_column, points, place: numbered_row(points, points.rows[place]),
    }
)
_fetch = choice(
    {
        True: lambda by_column, points, place: None,
        False: lambda by_column, points, place: fetch_row(points, place),
    }
)


@inline
def _bound_at(metric: Metric, distance: float) -> float:
    return cover(metric, level_at(metric, distance, metric.under) * (1.0 + MARGIN))


@inline
def begin(collector: Collector, number: int, query: int) -> None:
    """Give slot `number` to a query."""
    metric, request, lists = collector.metric, collector.request, collector.lists
    slot = lists.slots[number]
    slot.query, slot.found, slot.waiting, slot.ranked = query, 0, 0, 0
    slot.start, slot.wanted = query * request.k, request.k
    if request.mode == WITHIN:
        slot.start = request.offsets[query]
        slot.wanted = request.offsets[query + 1] - slot.start
    slot.radius = request.radii[query if len(request.radii) > 1 else 0]
    lists.bounds[number] = _bound_at(metric, slot.radius) if slot.radius < math.inf else math.inf
    if request.mode == COUNT:
        inside = min(level_at(metric, slot.radius, metric.over), metric.ceiling)
        slot.sure = inside * (1.0 - MARGIN) - metric.floor
    elif slot.wanted == 0:
        lists.bounds[number] = -1.0
    clear_ladder(lists.ladders[number])


@inline
def screens(request: Request) -> bool:
    """Whether some rows are ruled out whatever their distance."""
    return len(request.allowed) > 0 or request.first_row >= 0


@inline
def screen(collector: Collector, number: int, first: int, live: int) -> int:
    """Clear the bits of the rows that the query may not have; bit 0 stands for place `first`."""
    request, left = collector.request, live
    if screens(request):
        own = request.first_row + collector.lists.slots[number].query
        while left:
            lane = lowest_bit(left)
            left &= left - 1
            row = collector.store.rows[first + lane]
            barred = len(request.allowed) > 0 and not request.allowed[row]
            if len(request.groups):
                barred |= request.groups[row] == request.groups[own]
            elif request.first_row >= 0:
                barred |= row == own
            live ^= barred << lane
    return live


@inline
def twins_needed(collector: Collector, number: int, first: int, count: int) -> int:
    """How many of a run of identical rows, in row order, can matter to the query."""
    if collector.request.mode != NEAREST:
        return count
    taken, left = 0, collector.request.k
    while left and taken < count:
        left -= screen(collector, number, first + taken, 1)
        taken += 1
    return taken


@inline
def offer(
    collector: Collector, number: int, lowers: Lanes, uppers: Lanes, places: Lanes, live: int
) -> None:
    """Take the lanes whose bits are set in `live`. Before the next offer, settle if `is_full`."""
    lists = collector.lists
    slot = lists.slots[number]
    if collector.request.mode == COUNT:
        sure = live & bits(uppers < slot.sure)
        slot.found += count_bits(sure)
        live ^= sure
    waiting = slot.waiting
    if collector.store.by_column == 0:  # The tree's two limits are one and the same.
        append(lists.uppers, (number, waiting), key_of(uppers), live)
    append(lists.lowers, (number, waiting), key_of(lowers), live)
    slot.waiting = append(lists.places, (number, waiting), places, live)


@inline
def _lower_bound_to(collector: Collector, number: int, key: int) -> None:
    """Apply the knowledge that k allowed rows have upper limits with this key or less."""
    metric, bounds = collector.metric, collector.lists.bounds
    # One step undoes the key's truncation; the second is the margin for rounding.
    kth = reinterpret(min(key + 2, INFINITE_KEY) << 32, np.float64)
    bounds[number] = minimum(bounds[number], cover(metric, kth * metric.slack))


@inline
def tighten(collector: Collector, number: int) -> None:
    """Lower the bound to suit the k-th smallest upper limit offered.

    It is a long chain of dependent steps, so paths do it for several queries in a row.
    """
    lists, k = collector.lists, collector.request.k
    if lists.ladders.shape[1]:
        slot = lists.slots[number]
        uppers = lists.lowers[number] if collector.store.by_column != 0 else lists.uppers[number]
        key = climb(lists.ladders[number], k, uppers, slot.ranked, slot.waiting)
        slot.ranked = slot.waiting
        _lower_bound_to(collector, number, key)


@inline
def wants_preview(collector: Collector, number: int, lanes: int) -> bool:
    request, lists = collector.request, collector.lists
    unscreened = len(request.allowed) + len(request.groups) == 0
    few = request.mode == NEAREST and request.k < lanes
    return bool(lists.bounds[number] == math.inf and few and unscreened)


@inline
def preview(collector: Collector, number: int, uppers: Lanes, lanes: int) -> None:
    """Take a first bound from the upper limits of distinct rows, before any is offered."""
    request, lists = collector.request, collector.lists
    store(lists.chosen, 0, key_of(uppers))
    k = request.k + (request.first_row >= 0)  # One of them may be the query's own row.
    _lower_bound_to(collector, number, kth_smallest(lists, k, lists.chosen, lanes))


@inline
def _measure(collector: Collector, slot: Any, chosen: int) -> tuple[int, float]:
    """Move the chosen rows that are in range to the bench. Return their count and a `top`."""
    points, places, bench = collector.store, collector.lists.chosen, collector.lists.bench
    query, radius, count, top = collector.request.queries[slot.query], slot.radius, 0, 0.0
    for at in range(min(chosen, _LOOKAHEAD)):
        _fetch(points.by_column, points, places[at])
    for at in range(chosen):
        if at + _LOOKAHEAD < chosen:
            _fetch(points.by_column, points, places[at + _LOOKAHEAD])
        distance = exact(collector.metric, _row_at(points.by_column, points, places[at]), query)
        bench.distances[0, count], bench.rows[0, count] = distance, points.rows[places[at]]
        count, top = count + (distance <= radius), maximum(top, distance)
    return count, minimum(top, radius)


@inline
def _merge(request: Request, slot: Any, distances: Floats, rows: Any, count: int) -> None:
    """Merge sorted candidates into the answer, from the back, and keep as many as are wanted."""
    start, old = slot.start, slot.start + slot.found - 1
    stop = start + slot.wanted
    slot.found = min(slot.found + count, slot.wanted)
    new = min(count, slot.wanted) - 1
    while new >= 0:
        to, distance, row = old + new + 1, distances[new], cast(rows[new], np.int64)
        if old >= start and precedes(distance, row, request.distances[old], request.indices[old]):
            distance, row = request.distances[old], request.indices[old]
            old -= 1
        else:
            new -= 1
        if to < stop:
            request.distances[to], request.indices[to] = distance, row


@inline
def _take(collector: Collector, number: int, most: int, last: bool) -> None:
    """Measure the waiting rows with keys up to `most`, and let the answer so far set the bound."""
    request, lists = collector.request, collector.lists
    slot = lists.slots[number]
    count, top = _measure(collector, slot, sift(lists, number, most))
    if request.mode == COUNT:
        slot.found += count
    elif count:
        side = sort(lists.bench, count, top)
        _merge(request, slot, lists.bench.distances[side], lists.bench.rows[side], count)
        if slot.found == slot.wanted and not last:
            slot.radius = request.distances[slot.start + slot.wanted - 1]
            lists.bounds[number] = min(
                lists.bounds[number], _bound_at(collector.metric, slot.radius)
            )


@inline
def settle(collector: Collector, number: int, final: bool) -> None:
    """Make room on the shortlist or, if `final`, finish the answer.

    Where limits are loose, the k most promising rows go first: their distances rule out the most.
    """
    request, lists = collector.request, collector.lists
    slot, enough = lists.slots[number], 0 if final else lists.places.shape[1] // 3
    if not final:
        tighten(collector, number)
    loose = collector.store.by_column == 0 or collector.metric.slack > 1.0
    ranked = loose and lists.ladders.shape[1] > 0
    for turn in range(_SIFT if loose or not final else _REST, _REST + 1):
        if slot.waiting <= enough:
            break
        most = INFINITE_KEY if turn == _REST else -1
        if turn == _BEST:
            if not (ranked and slot.waiting > 2 * request.k):
                continue
            most = kth_smallest(lists, request.k, lists.lowers[number], slot.waiting)
        _take(collector, number, most, final and turn == _REST)
    if final and request.mode == COUNT:
        request.indices[slot.query] = slot.found
    elif final:
        for at in range(slot.start + slot.found, slot.start + slot.wanted):
            request.distances[at], request.indices[at] = math.inf, collector.store.size
