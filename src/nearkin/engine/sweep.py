"""The sweep of a batch of queries over the scan's blocks, which feeds a collector."""

import math
from typing import Any

from nearkin.engine.blocks import Blocks
from nearkin.engine.collect import Collector, begin, refuses, tighten, twins_needed
from nearkin.engine.distance import CHEBYSHEV, box_level
from nearkin.engine.jit import inline, kernel
from nearkin.engine.nodes import leaf_of, put, span
from nearkin.engine.probes import STRIP, Probes, Visit, make_probes
from nearkin.engine.request import NEAREST, Ints
from nearkin.engine.settle import is_borne_out, settle
from nearkin.engine.simd.memory import is_set
from nearkin.engine.simd.tile import HEIGHT, PANEL
from nearkin.engine.strips import Strip, offer_hits, sweep_strip

_STRETCH_BYTES = 1 << 18
"""Rows that stay in the second-level cache while all the queries pass over them."""
_CAUTION = 4.0
"""The usual error is about the worst over √(2 x columns). This allows for five or six times it."""
_TRUSTED = 8
"""After so many queries in a row have reached a box, ever fewer are tested against it."""


@inline
def _sweep_block(visit: Visit, active: int) -> None:
    start, stop = span(visit.block)
    if visit.block.twins:
        count, stop = stop - start, start
        for slot in visit.crowd[:active]:
            stop = max(stop, start + twins_needed(visit.collector, slot, start, count))
    stretch = max(_STRETCH_BYTES // (4 * PANEL * (visit.scan.codes.shape[1] + 3)), 1) * PANEL
    for low in range(start, stop, stretch):
        high, first = min(low + stretch, stop), 0
        while first < active and not is_set(visit.collector.stop):
            height = min(active - first, HEIGHT) if active - first > 2 else 1
            for at in range(low, high, STRIP * PANEL):
                strip = Strip(at, min(at + STRIP * PANEL, high), first, height)
                sweep_strip(visit, strip, at == start)
            first += height
    for slot in visit.crowd[:active]:
        offer_hits(visit, slot)
    for slot in visit.crowd[:active]:
        tighten(visit.collector, slot, False)


@inline
def _reach(collector: Collector, boxes: Any, box: int, crowd: Any, kept: Any) -> int:
    """Keep those of a crowd of slots whose bounds may reach a box, and count them."""
    count = streak = due = 0
    for slot in crowd:
        bound, streak = collector.lists.bounds[slot], streak + 1
        if bound < math.inf and (streak <= _TRUSTED or streak >= due):
            query = collector.request.queries[collector.lists.slots[slot].query]
            streak *= box_level(collector.metric, boxes, box, query, False) <= bound
            due = streak + streak // 2
        if streak:
            kept[count], count = slot, count + 1
    return count


@inline
def _living(homes: Ints, start: int, stop: int, there: bool, crowd: Any, kept: Any) -> int:
    """Keep those of a crowd whose homes are, or else are not, among a run of nodes."""
    count = 0
    for slot in crowd:
        if (start <= homes[slot] < stop) == there:
            kept[count], count = slot, count + 1
    return count


@inline
def _sweep_leaf(
    scan: Blocks, collector: Collector, probes: Probes, node: Any, crowd: Any, caution: float
) -> int:
    met, kept = 0, probes.crowds[len(probes.crowds) - 1]
    for number in range(node.stop - 1, node.start - 1, -1):  # Twins give a bound at little cost.
        visit = Visit(scan, collector, probes, scan.blocks[number], kept, caution)
        active = _reach(collector, scan.boxes, number, crowd, kept)
        if active:
            make_probes(visit, active)
            _sweep_block(visit, active)
        met += active
    return met


@inline
def _sweep(scan: Blocks, collector: Collector, probes: Probes, order: Ints, caution: float) -> int:
    crowds, stack, met = probes.crowds, probes.stack, 0
    for slot in range(len(order)):
        begin(collector, slot, order[slot])
        probes.homes[slot] = leaf_of(scan.nodes, collector.request.queries[order[slot]])
        crowds[0, slot], probes.probes[slot].origin, probes.probes[slot].hits = slot, -1, 0
    # Each query meets its own leaf first, for a bound that rules out others by their boxes.
    for at_home in True, False:
        put(stack[0], 0, len(scan.nodes), 0, len(order))
        waiting = 1
        while waiting and not is_set(collector.stop):
            waiting -= 1
            at, end, depth, count = stack[waiting]
            node, crowd, kept = scan.nodes[at], crowds[depth, :count], crowds[depth + 1]
            if at_home or node.axis < 0:
                count = _living(probes.homes, at, end, at_home, crowd, kept)
            else:
                count = _reach(collector, scan.hulls, at, crowd, kept)
            if count and node.axis < 0:
                met += _sweep_leaf(scan, collector, probes, node, kept[:count], caution)
            elif count:
                put(stack[waiting], at + node.skip, end, depth + 1, count)
                put(stack[waiting + 1], at + 1, at + node.skip, depth + 1, count)
                waiting += 2
    settle(collector, 0, len(order), True)
    return met


@kernel
def sweep(scan: Blocks, collector: Collector, probes: Probes, order: Ints) -> int:
    """Answer the queries numbered in `order`, and count the blocks met: -1 if it `refuses`.

    Rounding errors mostly cancel in a sum, so a first sweep takes its bounds from upper limits that
    count on that. A query whose answer does not bear its bound out gets a second that does not.
    """
    if refuses(collector.request, order):
        return -1
    norm, met, caution = collector.metric.filter, 0, 1.0
    if collector.request.mode == NEAREST and norm != CHEBYSHEV:
        caution = min(_CAUTION / math.sqrt(len(collector.metric.stretch)), 1.0)
    while len(order):
        met, count = met + _sweep(scan, collector, probes, order, caution), 0
        for slot in range(len(order) if caution < 1.0 else 0):  # `order` is still the caller's.
            probes.order[count] = order[slot]
            count += not is_borne_out(collector, slot)
        order, caution = probes.order[:count], 1.0
    return met
