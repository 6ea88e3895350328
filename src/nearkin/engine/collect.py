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
from nearkin.engine.simd.emit import Lanes
from nearkin.engine.simd.lanes import (
    bits,
    cast,
    count_bits,
    fold_min,
    keep_smallest,
    lowest_bit,
    maximum,
    minimum,
    reinterpret,
    shift_in,
    splat,
    where_bits,
)
from nearkin.engine.simd.memory import append, load, prefetch, store
from nearkin.engine.sort import RUN, Bench, precedes, sort

Ints = NDArray[np.int64]

NEAREST, WITHIN, COUNT = range(3)

_SIFT, _BEST, _REST = range(3)

MOST_OFFERED = 32
"""The most lanes in one offer."""

_RUNG = 16
_MOST_INSERTED = 8
"""More keys than this are merged by a sorting network rather than inserted one by one."""
_MOST_RANKED = 512
"""Up to this k each offer tightens the bound, at a cost of k/16; above it, only settling does."""
_LONGEST_SHORTLIST = 1 << 18
_INFINITE_KEY = 0x7FF00000
_LOOKAHEAD = 4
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


_SLOT = np.dtype(
    [(name, np.int64) for name in ("query", "start", "wanted", "found", "waiting")]
    + [(name, np.float64) for name in ("radius", "sure")]
)


class Shortlists(NamedTuple):
    """Scratch space with a slot for each query in progress."""

    slots: NDArray[Any]
    """A row whose filter value is below `sure` is within the radius."""
    bounds: Floats
    """A row matters only if its filter value is at most this."""
    keys: NDArray[np.int32]
    places: NDArray[np.int32]
    """The rows that wait, with the keys of their lower limits."""
    ladders: NDArray[np.int32]
    """The keys of the smallest upper limits, sorted. The last ladder is spare."""
    offered: NDArray[np.int32]
    chosen: NDArray[np.int32]
    bench: Bench


class Collector(NamedTuple):
    metric: Metric
    store: Store
    request: Request
    lists: Shortlists


def shortlist_length(wanted: int) -> int:
    """A long list settles seldom; a short one gets an exact bound early where limits are loose."""
    return min(4 * wanted + 64, _LONGEST_SHORTLIST) + MOST_OFFERED


def new_shortlists(slots: int, mode: int, wanted: int) -> Shortlists:
    length = shortlist_length(wanted)
    rungs = -(-wanted // _RUNG) if mode == NEAREST and wanted <= _MOST_RANKED else 0
    return Shortlists(
        np.empty(slots, _SLOT),
        np.zeros(slots),
        np.empty((slots, length + _RUNG), np.int32),
        np.empty((slots, length + _RUNG), np.int32),
        np.empty((slots + 1, rungs * _RUNG), np.int32),
        np.empty(MOST_OFFERED, np.int32),
        np.empty(length + _RUNG, np.int32),
        Bench(np.empty((2, length + RUN)), np.empty((2, length + RUN), np.int32)),
    )


@inline
def numbered_row(store: Store, number: int) -> Row:
    if len(store.frames):
        return Row(store.values[number], store.frames[number, 0], store.frames[number, 1])
    return Row(store.values[number], 0.0, 1.0)


@inline
def fetch_row(store: Store, place: int) -> None:
    """Send for a row of a row-major store."""
    for j in range(0, store.values.shape[1], 64 // store.values.itemsize):
        prefetch(store.values, (store.rows[place], j))


_row_at = choice(
    {
        True: lambda by_column, store, place: Row(store.values[:, place], 0.0, 1.0),
        False: lambda by_column, store, place: numbered_row(store, store.rows[place]),
    }
)
_fetch = choice(
    {
        True: lambda by_column, store, place: None,
        False: lambda by_column, store, place: fetch_row(store, place),
    }
)


@inline
def _key(value: Lanes) -> Lanes:
    """The high half of a float64: it keeps the order, the whole range and 20 bits of precision."""
    return cast(reinterpret(value, np.int64) >> 32, np.int32)


@inline
def _bound_at(metric: Metric, distance: float) -> float:
    return cover(metric, level_at(metric, distance, metric.under) * (1.0 + MARGIN))


@inline
def _first_bits(count: int) -> int:
    return (1 << min(count, _RUNG)) - 1


@inline
def _clear_ladder(lists: Shortlists, number: int) -> None:
    for rung in range(0, lists.ladders.shape[1], _RUNG):
        store(lists.ladders, (number, rung), splat(np.int32(_INFINITE_KEY), _RUNG))


@inline
def begin(collector: Collector, number: int, query: int) -> None:
    """Give slot `number` to a query."""
    metric, request, lists = collector.metric, collector.request, collector.lists
    slot = lists.slots[number]
    slot.query, slot.found, slot.waiting = query, 0, 0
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
    _clear_ladder(lists, number)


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
def _climb(lists: Shortlists, number: int, k: int, keys: Lanes, live: int) -> int:
    """Put the live keys on a slot's ladder, and return its k-th smallest."""
    ladder, bottom = lists.ladders[number], splat(np.int32(0), _RUNG)
    if k == 1:  # The bound already remembers the best so far.
        return int(fold_min(where_bits(live, keys, _INFINITE_KEY)))
    if k <= _RUNG:
        rung = load(ladder, 0, _RUNG)
        if count_bits(live) > _MOST_INSERTED:
            rung = keep_smallest(rung, where_bits(live, keys, _INFINITE_KEY))
        else:
            for at in range(append(lists.offered, 0, keys, live)):
                rung = minimum(rung, maximum(shift_in(bottom, rung), lists.offered[at]))
        store(ladder, 0, rung)
    else:
        for at in range(append(lists.offered, 0, keys, live)):
            below = bottom
            for step in range(0, k, _RUNG):
                rung = load(ladder, step, _RUNG)
                store(
                    ladder, step, minimum(rung, maximum(shift_in(below, rung), lists.offered[at]))
                )
                below = rung
    return int(ladder[k - 1])


@inline
def _tighten(collector: Collector, number: int, uppers: Lanes, live: int) -> None:
    """Lower the bound to suit the k-th smallest upper limit."""
    lists = collector.lists
    key = _climb(lists, number, collector.request.k, _key(uppers), live)
    # One step undoes the key's truncation; the second is the margin for rounding.
    kth = reinterpret(min(key + 2, _INFINITE_KEY) << 32, np.float64)
    lists.bounds[number] = minimum(
        lists.bounds[number], cover(collector.metric, kth * collector.metric.slack)
    )


@inline
def offer(
    collector: Collector, number: int, lowers: Lanes, uppers: Lanes, places: Lanes, live: int
) -> None:
    """Take the lanes whose bits are set in `live`. The caller then settles if `is_full`."""
    lists = collector.lists
    slot = lists.slots[number]
    if collector.request.mode == COUNT:
        sure = live & bits(uppers < slot.sure)
        slot.found += count_bits(sure)
        live ^= sure
    elif lists.ladders.shape[1]:
        _tighten(collector, number, uppers, live)
        live &= bits(lowers <= lists.bounds[number])
    append(lists.keys, (number, slot.waiting), _key(lowers), live)
    slot.waiting = append(lists.places, (number, slot.waiting), places, live)


@inline
def is_full(collector: Collector, number: int) -> bool:
    room = collector.lists.keys.shape[1] - _RUNG - MOST_OFFERED
    return bool(collector.lists.slots[number].waiting > room)


@inline
def _first_key(lists: Shortlists, number: int, k: int) -> int:
    """The k-th smallest key on a shortlist, found on the spare ladder."""
    waiting, spare, key = lists.slots[number].waiting, len(lists.slots), _INFINITE_KEY
    _clear_ladder(lists, spare)
    for at in range(0, waiting, _RUNG):
        keys = load(lists.keys, (number, at), _RUNG)
        key = min(key, _climb(lists, spare, k, keys, bits(keys < key) & _first_bits(waiting - at)))
    return key


@inline
def _sift(lists: Shortlists, number: int, most: int) -> int:
    """Drop the rows that the bound has passed. Of the rest, choose those with keys up to `most`."""
    slot = lists.slots[number]
    limit, waiting, kept, chosen = _key(lists.bounds[number]), slot.waiting, 0, 0
    for at in range(0, waiting, _RUNG):
        keys, places = (
            load(lists.keys, (number, at), _RUNG),
            load(lists.places, (number, at), _RUNG),
        )
        live = bits(keys <= limit) & _first_bits(waiting - at)
        now = live & bits(keys <= most)
        chosen = append(lists.chosen, chosen, places, now)
        if live != now:
            append(lists.keys, (number, kept), keys, live ^ now)
            kept = append(lists.places, (number, kept), places, live ^ now)
    slot.waiting = kept
    return chosen


@inline
def _measure(collector: Collector, slot: Any, chosen: int) -> int:
    """Move the chosen rows that are in range to the bench, and count them."""
    points, places, bench = collector.store, collector.lists.chosen, collector.lists.bench
    query, radius, count = collector.request.queries[slot.query], slot.radius, 0
    for at in range(min(chosen, _LOOKAHEAD)):
        _fetch(points.by_column, points, places[at])
    for at in range(chosen):
        if at + _LOOKAHEAD < chosen:
            _fetch(points.by_column, points, places[at + _LOOKAHEAD])
        distance = exact(collector.metric, _row_at(points.by_column, points, places[at]), query)
        bench.distances[0, count], bench.rows[0, count] = distance, points.rows[places[at]]
        count += distance <= radius
    return count


@inline
def _merge(request: Request, slot: Any, distances: Floats, rows: Any, count: int) -> None:
    """Merge sorted candidates into the answer, from the back, and keep as many as are wanted."""
    start, old = slot.start, slot.start + slot.found - 1
    stop = start + slot.wanted
    slot.found = min(slot.found + count, slot.wanted)
    new = min(count, slot.wanted) - 1
    while new >= 0:
        to, distance, row = old + new + 1, distances[new], np.int64(rows[new])
        if old >= start and precedes(distance, row, request.distances[old], request.indices[old]):
            distance, row = request.distances[old], request.indices[old]
            old -= 1
        else:
            new -= 1
        if to < stop:
            request.distances[to], request.indices[to] = distance, row


@inline
def _take(collector: Collector, number: int, most: int) -> None:
    """Measure the waiting rows with keys up to `most`, and let the answer so far set the bound."""
    request, lists = collector.request, collector.lists
    slot = lists.slots[number]
    count = _measure(collector, slot, _sift(lists, number, most))
    if request.mode == COUNT:
        slot.found += count
    elif count:
        side = sort(lists.bench, count)
        _merge(request, slot, lists.bench.distances[side], lists.bench.rows[side], count)
        if slot.found == slot.wanted:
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
    slot, enough = lists.slots[number], 0 if final else lists.keys.shape[1] // 3
    loose = collector.store.by_column == 0 or collector.metric.slack > 1.0
    ranked = loose and lists.ladders.shape[1] > 0
    for turn in range(_SIFT if loose or not final else _REST, _REST + 1):
        if slot.waiting <= enough:
            break
        if turn == _BEST and not (ranked and slot.waiting > 2 * request.k):
            continue
        most = _first_key(lists, number, request.k) if turn == _BEST else -1
        _take(collector, number, _INFINITE_KEY if turn == _REST else most)
    if final and request.mode == COUNT:
        request.indices[slot.query] = slot.found
    elif final:
        for at in range(slot.start + slot.found, slot.start + slot.wanted):
            request.distances[at], request.indices[at] = math.inf, collector.store.size
