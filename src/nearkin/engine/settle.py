"""The collector's exact half: measuring the rows that wait, and writing answers."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.collect import SURE, Collector, begin, bound_at, is_weighted, tighten, worth
from nearkin.engine.distance import WIDTH, Floats, exact, exact_in_lanes, suits_lanes
from nearkin.engine.jit import choice, inline, kernel, subroutine
from nearkin.engine.request import COUNT, LIST, NEAREST, Ints, Request, fetch_row, row_at
from nearkin.engine.shortlists import INFINITE_KEY, RUNGS, select, sift
from nearkin.engine.simd.lanes import bits, cast, fold_max, maximum, minimum, splat, where_bits
from nearkin.engine.simd.memory import append, gather, is_set, load_first
from nearkin.engine.sort import precedes, sort

type Log = NDArray[np.int32]
"""The length in use, or -1 after an overflow; then runs of: a query, a count, that many places."""

_SIFT, _BEST, _REST = range(3)
_LOOKAHEAD = 6
"""Rows fetched ahead of the one being measured."""
_FEWEST_IN_LANES = 4

_fetch = choice(
    {
        True: lambda by_column, points, place: None,
        False: lambda by_column, points, place: fetch_row(points, points.rows[place]),
    }
)


@inline
def _measure_lanes(collector: Collector, slot: Any, places: Any, barred: int) -> Any:
    """`_measure` for as long as it can be done WIDTH rows at a time. Also return how far it got."""
    points, lists, query = collector.store, collector.lists, collector.request.queries[slot.query]
    at, count, top = 0, 0, splat(0.0, WIDTH)
    while len(places) - at >= _FEWEST_IN_LANES:
        size = min(len(places) - at, WIDTH)
        some, inside = load_first(places, at, WIDTH, size), (1 << size) - 1
        distances, known = exact_in_lanes(collector.metric, points.values, some, query)
        if inside & ~known:
            break
        rows = gather(points.rows, some)
        live = inside & bits(distances <= slot.radius) & ~bits(rows == barred)
        append(lists.bench.distances, (0, count), distances, live)
        append(lists.bench.rows, (0, count), rows, live)
        at, count = at + size, append(lists.chosen, count, some, live)
        top = maximum(top, where_bits(live, distances, 0.0))
    return at, count, fold_max(top)


@inline
def _measure(collector: Collector, slot: Any, places: Any, barred: int) -> tuple[int, float]:
    """Put the places that are in range in `chosen`, and their rows and distances on the bench.

    Return their count, and about the largest distance.
    """
    points, lists, bench = collector.store, collector.lists, collector.lists.bench
    query, radius, done, count, top = collector.request.queries[slot.query], slot.radius, 0, 0, 0.0
    if points.by_column != 0 and len(places) >= _FEWEST_IN_LANES and suits_lanes(collector.metric):
        done, count, top = _measure_lanes(collector, slot, places, barred)
    for at in range(min(len(places), _LOOKAHEAD)):
        _fetch(points.by_column, points, places[at])
    for at in range(done, len(places)):
        if at + _LOOKAHEAD < len(places):
            _fetch(points.by_column, points, places[at + _LOOKAHEAD])
        place = places[at]
        distance = exact(collector.metric, row_at(points.by_column, points, place), query)
        bench.distances[0, count], bench.rows[0, count] = distance, points.rows[place]
        lists.chosen[count] = place
        count += (distance <= radius) & (points.rows[place] != barred)
        top = maximum(top, distance)
    return count, minimum(top, radius)


@inline
def _merge(request: Request, slot: Any, distances: Floats, rows: Any, count: int) -> None:
    """Merge sorted candidates into the answer, from the back, and keep as many as are wanted."""
    start, old = slot.start, slot.start + slot.found - 1
    stop, new = start + slot.wanted, min(count, slot.wanted)
    slot.found = min(slot.found + count, slot.wanted)
    while new and old >= start:
        to, distance, row = old + new, distances[new - 1], cast(rows[new - 1], np.int64)
        if precedes(distance, row, request.distances[old], request.indices[old]):
            distance, row = request.distances[old], request.indices[old]
            old -= 1
        else:
            new -= 1
        if to < stop:
            request.distances[to], request.indices[to] = distance, row
    for at in range(new):
        request.distances[start + at], request.indices[start + at] = distances[at], rows[at]


@inline
def _add_to_answer(collector: Collector, slot: Any, count: int, top: float) -> None:
    bench = collector.lists.bench
    side = sort(bench, count, slot.wanted, top)
    _merge(collector.request, slot, bench.distances[side], bench.rows[side], count)


@inline
def _add_to_log(log: Log, query: int, places: Any, count: int) -> None:
    at = log[0]
    if at < 0 or at + 2 + count > len(log):
        log[0] = -1
        return
    log[0], log[at], log[at + 1] = at + 2 + count, query, count
    for i in range(count):
        log[at + 2 + i] = places[i]


@inline
def _take(collector: Collector, number: int, most: int, last: bool) -> None:
    """Decide on the waiting rows with keys up to `most`. The answer so far then sets the bound."""
    request, lists = collector.request, collector.lists
    slot, top = lists.slots[number], 0.0
    count = sift(lists, number, most, collector.store.by_column == 0)
    if most != SURE:
        count, top = _measure(collector, slot, lists.chosen[:count], -1)
    if request.mode >= COUNT:
        slot.found += 0 if is_weighted(request) else count
        for place in lists.chosen[: count if is_weighted(request) else 0]:
            slot.found += worth(request, cast(place, np.int64), cast(place, np.int64) + 1)
        if count and request.mode >= LIST:
            _add_to_log(lists.log, slot.query, lists.chosen, count)
    elif count:
        _add_to_answer(collector, slot, count, top)
        if slot.found == slot.wanted and not last:
            slot.radius = request.distances[slot.start + slot.wanted - 1]
            bound = bound_at(collector.metric, slot.radius)
            lists.bounds[number] = min(lists.bounds[number], bound)


@inline
def _settle(collector: Collector, number: int, final: bool) -> None:
    """First go the rows that need no measuring. Where limits are loose, the k most promising go
    next, since their distances rule out the most. Then the rest.
    """
    request, lists = collector.request, collector.lists
    slot, enough = lists.slots[number], 0 if final else lists.places.shape[1] // 3
    if not final or request.k > RUNGS:
        tighten(collector, number, True)
    loose = collector.store.by_column == 0 or collector.metric.slack > 1.0
    for turn in range(_SIFT if loose or request.mode >= LIST or not final else _REST, _REST + 1):
        if slot.waiting <= enough:
            break
        most = INFINITE_KEY if turn == _REST else SURE
        if turn == _BEST:
            if not (loose and request.mode == NEAREST and slot.waiting > 2 * request.k):
                continue
            most = select(request.k, lists.lowers[number], slot.waiting)
        _take(collector, number, most, final and turn == _REST)
    if final and request.mode >= COUNT:
        request.indices[slot.query] = slot.found
    elif final:
        for at in range(slot.start + slot.found, slot.start + slot.wanted):
            request.distances[at], request.indices[at] = math.inf, collector.store.size


@subroutine
def settle(collector: Collector, first: int, stop: int, final: bool) -> None:
    """Make room on the shortlists of a run of slots or, if `final`, finish their answers."""
    for number in range(first, stop):
        if final and is_set(collector.stop):
            break
        _settle(collector, number, final)


@inline
def is_borne_out(collector: Collector, number: int) -> bool:
    """Whether a slot's bound let through every row that is as near as the last in its answer."""
    slot = collector.lists.slots[number]
    last = min(slot.radius, collector.request.distances[slot.start + slot.wanted - 1])
    return bool(bound_at(collector.metric, last) <= collector.lists.bounds[number])


@kernel
def replay(collector: Collector, log: Log, found: Ints) -> None:
    """Answer a WITHIN request from the log of a LIST, with no second search."""
    request, slot, at = collector.request, collector.lists.slots[0], 1
    while at < len(log) and not is_set(collector.stop):
        query, places = np.int64(log[at]), log[at + 2 : at + 2 + log[at + 1]]
        begin(collector, 0, int(query))
        slot.found = found[query]
        own = request.first_row + query if request.first_row >= 0 else -1
        count, top = _measure(collector, slot, places, int(own))
        _add_to_answer(collector, slot, count, top)
        found[query], at = slot.found, at + 2 + len(places)


@kernel
def write_pairs(log: Log, rows: NDArray[np.int32], first_place: int, pairs: Ints) -> None:
    """Turn the log of a PAIRS request into row numbers, the lower first."""
    at, count = 1, 0
    while at < len(log):
        own = rows[first_place + log[at]]
        for place in log[at + 2 : at + 2 + log[at + 1]]:
            pairs[count, 0], pairs[count, 1] = min(own, rows[place]), max(own, rows[place])
            count += 1
        at += 2 + log[at + 1]
