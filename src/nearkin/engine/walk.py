"""The walk down a kd-tree, tuned or textbook, that feeds a collector."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.collect import (
    COUNT,
    MOST_OFFERED,
    Collector,
    Ints,
    begin,
    is_full,
    offer,
    screen,
    screens,
    settle,
    twins_needed,
)
from nearkin.engine.distance import (
    Floats,
    accumulate,
    box_level,
    gap_to_interval,
    gap_to_point,
    term,
)
from nearkin.engine.jit import inline, kernel
from nearkin.engine.nodes import TWINS, Nodes
from nearkin.engine.simd.lanes import bits, cast, lane_numbers, splat
from nearkin.engine.simd.memory import is_set, load, prefetch

LEAF_SIZE = MOST_OFFERED
"""The default: a leaf is one vector pass. Smaller ones cost more branches than they save rows."""

_FEW_COLUMNS = 4
"""Up to here, reading a leaf costs less than the branch that its box might save it by."""
_AHEAD = 4
"""Queries and answers are scattered in memory, so they are fetched this many queries early."""


class Tree(NamedTuple):
    nodes: Nodes
    boxes: NDArray[Any]
    """Empty in a textbook tree, where each inner node holds a row and only cuts prune."""


class Trail(NamedTuple):
    """The far sides still to look at, with the least filter value that each may hold."""

    nodes: Ints
    levels: Floats
    visited: Ints
    """The nodes in the order of their visits, as far as there is room."""


@inline
def _offer_places(collector: Collector, query: Floats, first: int, count: int) -> None:
    """Offer up to MOST_OFFERED rows. Their filter values are as good as exact."""
    metric, columns = collector.metric, collector.store.values
    levels = splat(0.0, MOST_OFFERED)
    for j in range(len(query)):
        points = cast(load(columns, (j, first), MOST_OFFERED), np.float64)
        gaps = gap_to_point(metric.periodic, metric.periods[j], points, query[j])
        levels = accumulate(metric.filter, levels, gaps * metric.stretch[j])
    live = bits(levels <= collector.lists.slots[0].bound) & ((1 << count) - 1)
    if live:
        live = screen(collector, 0, first, live)
        offer(collector, 0, levels, levels, lane_numbers(MOST_OFFERED) + first, live)


@inline
def _descend(
    tree: Tree, collector: Collector, query: Floats, trail: Trail, at: int, depth: int
) -> tuple[int, int]:
    """Step to the near child (`at` itself if there is none), and note the far one if in reach."""
    metric, node = collector.metric, tree.nodes[at]
    value, period = query[node.axis], metric.periods[node.axis]
    if value < node.cut:
        near, far, low, high = at + 1, at + node.skip, node.cut, period
    else:
        near, far, low, high = at + node.skip, at + 1, 0.0, node.cut
    gap = value - node.cut
    if metric.periodic != 0 and period < math.inf:
        gap = gap_to_interval(metric.periodic, period, low, high, value)
    level = term(metric.filter, gap * metric.stretch[node.axis], 0.0)
    trail.nodes[depth], trail.levels[depth] = far, level
    return near, depth + ((level <= collector.lists.slots[0].bound) & (far != at))


@inline
def _in_reach(tree: Tree, collector: Collector, query: Floats, at: int) -> bool:
    if len(tree.boxes) == 0:
        return True
    level = box_level(collector.metric, tree.boxes, at, query, False)
    return bool(level <= collector.lists.slots[0].bound)


@inline
def _count_whole(tree: Tree, collector: Collector, query: Floats, at: int) -> bool:
    """Count a subtree without a look at its rows, if its whole box is surely in range."""
    slot, node = collector.lists.slots[0], tree.nodes[at]
    inside = box_level(collector.metric, tree.boxes, at, query, True) < slot.sure
    slot.found += inside * np.int64(node.stop - node.start)
    return bool(inside)


@inline
def _walk(tree: Tree, collector: Collector, query: Floats, trail: Trail) -> int:
    """Search for one query, nearest side first, and count the nodes visited."""
    slot, textbook = collector.lists.slots[0], len(tree.boxes) == 0
    counting = collector.request.mode == COUNT and not (textbook or screens(collector.request))
    at = depth = visits = first = stop = 0
    while True:
        # Find the next rows to offer: a leaf's, or a textbook node's median.
        entered = at
        while first >= stop and at >= 0:
            node = tree.nodes[at]
            if visits < len(trail.visited):
                trail.visited[visits] = at
            visits += 1
            if counting and _count_whole(tree, collector, query, at):
                at = -1
            elif node.axis >= 0:
                near, depth = _descend(tree, collector, query, trail, at, depth)
                if textbook:
                    first = (np.int64(node.start) + node.stop) >> 1
                    stop, near = first + 1, near if near != at else -1
                at = near
            else:
                if (
                    at == entered
                    or len(query) <= _FEW_COLUMNS
                    or _in_reach(tree, collector, query, at)
                ):
                    first, stop = np.int64(node.start), np.int64(node.stop)
                    if node.axis == TWINS:
                        stop = first + twins_needed(collector, 0, first, stop - first)
                at = -1
        if first < stop:
            _offer_places(collector, query, first, min(stop - first, MOST_OFFERED))
            first += MOST_OFFERED
        while first >= stop and at < 0 and depth:
            depth -= 1
            if trail.levels[depth] <= slot.bound and _in_reach(
                tree, collector, query, trail.nodes[depth]
            ):
                at = trail.nodes[depth]
        finished = first >= stop and at < 0
        if finished or is_full(collector, 0):
            settle(collector, 0, finished)
        if finished:
            return visits


@kernel
def walk(tree: Tree, collector: Collector, trail: Trail, order: Ints, stop: Any) -> int:
    """Answer the queries numbered in `order`, and count the nodes visited."""
    request, visits = collector.request, 0
    for i in range(len(order)):
        if is_set(stop):
            break
        soon = order[min(i + _AHEAD, len(order) - 1)]
        prefetch(request.queries, (soon, 0))
        for at in soon * request.k, soon * request.k + request.k - 1:
            prefetch(request.distances, at)
            prefetch(request.indices, at)
        begin(collector, 0, order[i])
        visits += _walk(tree, collector, request.queries[order[i]], trail)
    return visits
