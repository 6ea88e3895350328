"""The walk down a kd-tree, tuned or textbook, that feeds a collector.

Neighbouring queries walk together as a packet, with a bit each in `live`. Every query still meets
the nodes that it would meet alone, near side first; the packet shares the branches and the waits.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.collect import (
    Collector,
    begin,
    first_wanted,
    offer,
    refuses,
    screen,
    takes_boxes,
    tighten,
    twins_needed,
    worth,
)
from nearkin.engine.distance import (
    WIDTH,
    Floats,
    Metric,
    accumulate,
    box_level,
    gap_to_box,
    gap_to_interval,
    gap_to_point,
    term,
)
from nearkin.engine.grow import DEEPEST
from nearkin.engine.jit import inline, kernel
from nearkin.engine.nodes import TWINS, Nodes, span
from nearkin.engine.request import Ints
from nearkin.engine.settle import settle
from nearkin.engine.shortlists import MOST_OFFERED, is_full
from nearkin.engine.simd.emit import Lanes
from nearkin.engine.simd.lanes import bits, cast, count_bits, lane_numbers, lowest_bit, splat
from nearkin.engine.simd.memory import is_set, load, prefetch

PACKET = 32
"""Queries that walk together. More would share little, and make every step wider."""

_FEW_COLUMNS = 4
"""Up to here, near leaves nearly always matter. A box is tested for a whole packet at once if
it has a live query for each so many columns."""

_SIDE = np.dtype([("parent", "i8"), ("child", "i8"), ("near", "i8"), ("far", "i8")])


def usual_leaf_size(width: int) -> int:
    """Smaller leaves cost more in branches than they save in rows, the more so in many columns."""
    return 64 if width <= _FEW_COLUMNS else 128


class Tree(NamedTuple):
    nodes: Nodes
    boxes: NDArray[Any]
    """Empty in a textbook tree, where each inner node holds a row and only cuts prune."""


class Trail(NamedTuple):
    """Scratch space for one packet."""

    columns: Floats
    """The queries, by (column, slot)."""
    sides: NDArray[Any]
    """A stack of the sides still to look at."""
    visited: Ints
    """The nodes in the order of their visits, as far as there is room."""


def new_trail(width: int, visits: int) -> Trail:
    return Trail(
        np.zeros((width, PACKET)), np.empty(2 * DEEPEST, _SIDE), np.empty(visits, np.int64)
    )


@inline
def leaf_levels(metric: Metric, columns: NDArray[Any], first: int, query: Floats) -> Lanes:
    """The filter values of MOST_OFFERED places from `first` on."""
    levels = splat(0.0, MOST_OFFERED)
    for j in range(len(columns)):
        points = cast(load(columns, (j, first), MOST_OFFERED), np.float64)
        gaps = gap_to_point(metric.periodic, metric.periods[j], points, query[j])
        levels = accumulate(metric.filter, levels, gaps * metric.stretch[j])
    return levels


@inline
def _offer_places(collector: Collector, trail: Trail, slot: int, first: int, wanted: int) -> bool:
    """Offer the rows whose bits are set. Their filter values are as good as exact."""
    columns = collector.store.values
    levels = leaf_levels(collector.metric, columns, first, trail.columns[:, slot])
    live = bits(levels <= collector.lists.bounds[slot]) & wanted
    if live or len(columns) <= _FEW_COLUMNS:  # An empty offer costs less than a wrong guess.
        places = lane_numbers(MOST_OFFERED) + first
        live = screen(collector, slot, first, places, live)
        offer(collector, slot, levels, levels, places, live)
    return bool(live)


@inline
def _offer_own_rows(collector: Collector, trail: Trail, node: Any, live: int) -> None:
    """Offer each live query a leaf's rows, or a textbook node's median."""
    first, stop = span(node)
    if node.axis >= 0:
        first = (first + stop) >> 1
        stop = first + 1
    offered = 0
    prefetch(collector.store.rows, first)
    prefetch(collector.store.rows, stop - 1)
    while live:
        slot, live = lowest_bit(live), live & (live - 1)
        place, last, skipped = first & -WIDTH, stop, first % WIDTH  # Loads keep to cache lines.
        if node.axis == TWINS:
            last = first + twins_needed(collector, slot, first, stop - first)
        while place < last:
            wanted = (1 << min(last - place, MOST_OFFERED)) - (1 << skipped)
            offered |= _offer_places(collector, trail, slot, place, wanted) << slot
            place, skipped = place + MOST_OFFERED, 0
            if is_full(collector.lists, slot):
                settle(collector, slot, slot + 1, False)
    while offered:
        tighten(collector, lowest_bit(offered), False)
        offered &= offered - 1


@inline
def _reach_side(tree: Tree, collector: Collector, trail: Trail, side: Any) -> int:
    """Of the queries on the far side of the parent's cut, those whose bounds reach over it."""
    metric, node = collector.metric, tree.nodes[side.parent]
    at, period = load(trail.columns, (node.axis, 0), PACKET), metric.periods[node.axis]
    gaps = at - node.cut
    if metric.periodic != 0 and period < math.inf:
        low, high = (0.0, node.cut) if side.child == side.parent + 1 else (node.cut, period)
        gaps = gap_to_interval(metric.periodic, period, low, high, at)
    levels = term(metric.filter, gaps * metric.stretch[node.axis], 0.0)
    return int(side.far & bits(levels <= load(collector.lists.bounds, 0, PACKET)))


@inline
def _packet_box_levels(metric: Metric, box: NDArray[Any], columns: Floats, far: bool) -> Lanes:
    """`box_level` with a query in each lane, rather than a column."""
    levels = splat(0.0, PACKET)
    for j in range(len(columns)):
        low, high, at = np.float64(box[0, j]), np.float64(box[1, j]), load(columns, (j, 0), PACKET)
        gaps = gap_to_box(metric, metric.periods[j], low, high, at, far)
        levels = accumulate(metric.filter, levels, gaps * metric.stretch[j])
    return levels


@inline
def _near_box(tree: Tree, collector: Collector, trail: Trail, at: int, live: int, far: bool) -> int:
    """The live queries that reach a node's box or, if `far`, surely have all of it in range."""
    metric, lists, kept = collector.metric, collector.lists, 0
    limits = lists.sures if far else lists.bounds
    if count_bits(live) * _FEW_COLUMNS >= len(trail.columns):
        levels = _packet_box_levels(metric, tree.boxes[at], trail.columns, far)
        return int(live & bits(levels <= load(limits, 0, PACKET)))
    while live:
        slot, live = lowest_bit(live), live & (live - 1)
        query = collector.request.queries[lists.slots[slot].query]
        kept |= (box_level(metric, tree.boxes, at, query, far) <= limits[slot]) << slot
    return kept


@inline
def _count_whole(tree: Tree, collector: Collector, trail: Trail, at: int, live: int) -> int:
    """Count a box for the queries that have all of it in range, and return the others."""
    whole, (start, stop) = _near_box(tree, collector, trail, at, live, True), span(tree.nodes[at])
    while whole:
        number, whole = lowest_bit(whole), whole & (whole - 1)
        slot = collector.lists.slots[number]
        if start >= first_wanted(collector.request, slot.query):
            slot.found += worth(collector.request, start, stop)
            live ^= 1 << number
    return live


@inline
def _push(trail: Trail, depth: int, parent: int, child: int, near: int, far: int) -> int:
    side = trail.sides[depth]
    side.parent, side.child, side.near, side.far = parent, child, near, far
    return depth + ((near | far) != 0)


@inline
def _walk(tree: Tree, collector: Collector, trail: Trail, live: int) -> int:
    """Search for a packet, and count the nodes that its queries visit."""
    textbook, wide = len(tree.boxes) == 0, len(trail.columns) > _FEW_COLUMNS
    counting = takes_boxes(collector)
    passed = first_wanted(collector.request, collector.lists.slots[0].query)
    at = depth = visits = 0
    while (live or depth) and not is_set(collector.stop):
        far = 0
        if not live:
            depth -= 1
            side = trail.sides[depth]
            at, live, far = side.child, side.near, _reach_side(tree, collector, trail, side)
        node = tree.nodes[at]
        if node.stop <= passed:  # These rows have had their turn to find the pairs.
            live = far = 0
        if counting or (wide and node.axis < 0):
            live, far = 0, live | far
        live |= far if textbook else _near_box(tree, collector, trail, at, far, False)
        if counting and not textbook:
            live = _count_whole(tree, collector, trail, at, live)
        if not live:
            continue
        if visits < len(trail.visited):
            trail.visited[visits] = at
        visits += count_bits(live)
        if node.axis < 0 or textbook:
            _offer_own_rows(collector, trail, node, live)
        if node.axis < 0:
            live = 0
            continue
        # The left goes first to those that lie there, then the right to all, then the left again.
        lefts = live & bits(load(trail.columns, (node.axis, 0), PACKET) < node.cut)
        depth = _push(trail, depth, at, at + 1, 0, live ^ lefts)
        live = live if node.skip else 0
        if lefts:
            depth = _push(trail, depth, at, at + node.skip, live & ~lefts, live & lefts)
            at, live = at + 1, lefts
        else:
            at += node.skip
    return visits


@kernel
def walk(tree: Tree, collector: Collector, trail: Trail, order: Ints) -> int:
    """Answer the queries numbered in `order`, and count the nodes visited: -1 if it `refuses`."""
    if refuses(collector.request, order):
        return -1
    request, size, visits = collector.request, len(collector.lists.slots), 0
    for first in range(0, len(order), size):
        if is_set(collector.stop):
            break
        count = min(size, len(order) - first)
        for slot in range(count):
            query = order[first + slot]
            begin(collector, slot, query)
            for j in range(len(trail.columns)):
                trail.columns[j, slot] = request.queries[query, j]
            # Queries and answers are scattered in memory, so they are sent for early.
            for at in query * request.k, query * request.k + request.k - 1:
                prefetch(request.distances, at)
                prefetch(request.indices, at)
        visits += _walk(tree, collector, trail, (1 << count) - 1)
        for slot in range(count):
            for j in 0, len(trail.columns) - 1:
                prefetch(request.queries, (order[min(first + size + slot, len(order) - 1)], j))
        settle(collector, 0, count, True)
    return visits
