"""The collector that the tree and the scan feed: it has a bound, and takes offers.

A path offers rows with a lower and an upper limit on their filter values. The k smallest upper
limits give the bound, at no cost in exact distances. Rows wait on a shortlist until it fills or
the search ends; `settle` then measures those that are still within the bound.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import MARGIN, WIDTH, Metric, cover, level_at
from nearkin.engine.jit import inline
from nearkin.engine.request import (
    COUNT,
    LIST,
    NEAREST,
    PAIRS,
    WITHIN,
    Allowed,
    Ints,
    Request,
    Store,
    radius_of,
)
from nearkin.engine.shortlists import (
    INFINITE_KEY,
    RUNGS,
    Shortlists,
    clear_ladder,
    climb,
    key_of,
    select,
    sift,
)
from nearkin.engine.simd.emit import Lanes
from nearkin.engine.simd.lanes import (
    bits,
    count_bits,
    fold_min,
    fold_sum,
    lane_numbers,
    lowest_bit,
    minimum,
    reinterpret,
    splat,
    where_bits,
)
from nearkin.engine.simd.memory import append, load, load_first, store

SURE = -1
"""The key of a row that is within the radius for certain."""
NO_KEY = -2

_PATIENCE = 3
"""A large k gets a new bound once its list has grown by one part in this many."""


class Collector(NamedTuple):
    metric: Metric
    store: Store
    request: Request
    lists: Shortlists
    stop: NDArray[np.uint8]
    """Set when nobody wants the answer any more; every long loop watches it."""


@inline
def bound_at(metric: Metric, distance: float) -> float:
    return cover(metric, level_at(metric, distance, metric.under) * (1.0 + MARGIN))


@inline
def refuses(request: Request, order: Ints) -> bool:
    """Whether these are all of a request's queries, and one has NaN or infinity.

    A small job is checked here, where it costs nothing. Others are checked before they are dealt.
    """
    zeros, width = splat(0.0, WIDTH), request.queries.shape[1]
    for query in range(len(order) if len(order) == len(request.queries) else 0):
        for j in range(0, width, WIDTH):
            zeros = zeros + load_first(request.queries, (query, j), WIDTH, width - j) * 0.0
    return bool(fold_sum(zeros) != 0.0)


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
    slot.radius = radius_of(request.radii, query)
    lists.bounds[number] = bound_at(metric, slot.radius) if slot.radius < math.inf else math.inf
    if request.mode >= COUNT:
        inside = min(level_at(metric, slot.radius, metric.over), metric.ceiling, 1e308)
        lists.sures[number] = inside * (1.0 - MARGIN) - metric.floor
    elif slot.wanted == 0:
        lists.bounds[number] = -1.0
    clear_ladder(lists, number)


@inline
def _is_restricted(request: Request) -> bool:
    return len(request.allowed.flags) + len(request.allowed.removed) + len(request.groups) > 0


@inline
def counts_own_row(request: Request) -> bool:
    """A row is always in its own range, so a plain count takes it in, for the caller to deduct."""
    return request.first_row >= 0 and COUNT <= request.mode <= LIST and not _is_restricted(request)


@inline
def first_wanted(request: Request, query: int) -> int:
    """For PAIRS, the place after the query's own; otherwise 0."""
    return request.first_row + query + 1 if request.mode == PAIRS else 0


@inline
def takes_boxes(collector: Collector) -> bool:
    """Whether rows that are surely in range need only be counted."""
    request = collector.request
    only_counts = request.mode == COUNT or (request.mode >= LIST and collector.lists.log[0] < 0)
    return bool(only_counts and not _is_restricted(request))


@inline
def is_weighted(request: Request) -> bool:
    return request.mode == COUNT and len(request.offsets) > 0


@inline
def worth(request: Request, start: int, stop: int) -> int:
    """What a run of places adds to a count."""
    sums = request.offsets
    return int(sums[stop] - sums[start]) if is_weighted(request) else stop - start


@inline
def is_barred(allowed: Allowed, row: int) -> bool:
    barred = len(allowed.flags) > 0 and not allowed.flags[row]
    if len(allowed.removed):
        barred |= (allowed.removed[row] > 0) & (allowed.removed[row] <= allowed.version)
    return barred


@inline
def screen(collector: Collector, number: int, first: int, places: Lanes, live: int) -> int:
    """Clear the bits of the rows that the query may not have, among places from `first` on."""
    request, allowed, rows = collector.request, collector.request.allowed, collector.store.rows
    if request.first_row < 0 and not _is_restricted(request):
        return live
    query, there = collector.lists.slots[number].query, len(rows) - first
    if request.mode == PAIRS:
        return int(live & (-1 << min(max(first_wanted(request, query) - first, 0), 63)))
    if len(request.groups):
        groups = load_first(request.groups, first, places, there)
        live &= ~bits(groups == request.groups[len(rows) + query])
    elif request.first_row >= 0 and not counts_own_row(request):
        live &= ~bits(load_first(rows, first, places, there) == request.first_row + query)
    left = live if len(allowed.flags) + len(allowed.removed) else 0
    while left:
        lane = lowest_bit(left)
        left &= left - 1
        live ^= is_barred(allowed, rows[first + lane]) << lane
    return live


@inline
def twins_needed(collector: Collector, number: int, first: int, count: int) -> int:
    """How many of a run of identical rows, in row order, can matter to the query."""
    if collector.request.mode != NEAREST:
        return count
    taken, left = 0, collector.request.k
    while left and taken < count:
        left -= screen(collector, number, first + taken, lane_numbers(2), 1)
        taken += 1
    return taken


@inline
def offer(
    collector: Collector, number: int, lowers: Lanes, uppers: Lanes, places: Lanes, live: int
) -> None:
    """Take the places whose bits are set. Before the next offer, settle if `is_full`."""
    lists, request = collector.lists, collector.request
    slot = lists.slots[number]
    keys, waiting = key_of(lowers), slot.waiting
    if request.mode >= COUNT:
        sure = live & bits(uppers <= lists.sures[number])
        keys = where_bits(~sure, keys, SURE)
        if not is_weighted(request) and (request.mode == COUNT or lists.log[0] < 0):
            slot.found, live = slot.found + count_bits(sure), live ^ sure
        elif is_weighted(request) and collector.store.by_column != 0:  # The places are in a row.
            sums, first = request.offsets, fold_min(places)
            weights = load(sums, first + 1, places) - load(sums, first, places)
            slot.found, live = slot.found + fold_sum(where_bits(sure, weights, 0)), live ^ sure
    if collector.store.by_column == 0:  # The tree's two limits are one and the same.
        append(lists.uppers, (number, waiting), key_of(uppers), live)
    append(lists.lowers, (number, waiting), keys, live)
    slot.waiting = append(lists.places, (number, waiting), places, live)


@inline
def _lower_bound_to(collector: Collector, number: int, key: int) -> None:
    """Apply the knowledge that k allowed rows have upper limits with this key or less."""
    metric, bounds = collector.metric, collector.lists.bounds
    # One step undoes the key's truncation; the second is the margin for rounding.
    kth = reinterpret(min(key + 2, INFINITE_KEY) << 32, np.float64)
    bounds[number] = minimum(bounds[number], cover(metric, kth * metric.slack))


@inline
def tighten(collector: Collector, number: int, insist: bool) -> None:
    """Lower the bound to suit the k-th smallest upper limit offered.

    It is a long chain of dependent steps, so paths do it for several queries in a row. For a large
    k it waits until enough rows have come, unless the caller should `insist`.
    """
    lists, k, has_uppers = collector.lists, collector.request.k, collector.store.by_column == 0
    slot, uppers = lists.slots[number], lists.uppers[number] if has_uppers else lists.lowers[number]
    if collector.request.mode != NEAREST:
        return
    patience = 1 if insist else max(k, slot.ranked) // _PATIENCE + 4
    if k <= RUNGS:
        key = climb(lists.ladders[number], k, uppers, slot.ranked, slot.waiting)
        slot.ranked = slot.waiting
        _lower_bound_to(collector, number, key)
    elif slot.waiting >= max(k, slot.ranked + patience):
        _lower_bound_to(collector, number, select(k, uppers, slot.waiting))
        sift(lists, number, NO_KEY, has_uppers)


@inline
def wants_preview(collector: Collector, number: int, lanes: int) -> bool:
    request, lists = collector.request, collector.lists
    few = request.mode == NEAREST and request.k < lanes
    return bool(lists.bounds[number] == math.inf and few and not _is_restricted(request))


@inline
def preview(collector: Collector, number: int, uppers: Lanes, lanes: int) -> None:
    """Take a first bound from the upper limits of distinct rows, before any is offered."""
    request, lists = collector.request, collector.lists
    store(lists.chosen, 0, key_of(uppers))
    k = request.k + (request.first_row >= 0)  # One of them may be the query's own row.
    if k > RUNGS:
        _lower_bound_to(collector, number, select(k, lists.chosen, lanes))
    else:
        _lower_bound_to(collector, number, climb(lists.ladders[number], k, lists.chosen, 0, lanes))
        clear_ladder(lists, number)  # These rows will be offered, and must not count twice.
