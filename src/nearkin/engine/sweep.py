"""The sweep of a batch of queries over the scan's blocks, which feeds a collector."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.engine.blocks import Blocks
from nearkin.engine.collect import (
    Collector,
    begin,
    offer,
    preview,
    refuses,
    screen,
    tighten,
    twins_needed,
    wants_preview,
)
from nearkin.engine.distance import CHEBYSHEV, EUCLIDEAN, HAMMING, MANHATTAN, box_level
from nearkin.engine.jit import choice, inline, kernel
from nearkin.engine.nodes import leaf_of, put, span
from nearkin.engine.probes import (
    GROUP,
    STRIP,
    Probes,
    Visit,
    add_probe,
    aim,
    between_rounded,
    limits,
    may_pass,
    passing,
)
from nearkin.engine.request import Ints
from nearkin.engine.rounding import BITS, Rounded
from nearkin.engine.settle import settle
from nearkin.engine.shortlists import is_full
from nearkin.engine.simd import tile
from nearkin.engine.simd.lanes import lowest_bit, minimum, splat, where
from nearkin.engine.simd.memory import is_set, load
from nearkin.engine.simd.tile import HEIGHT, PANEL

_STRETCH_BYTES = 1 << 18
"""Rows that stay in the second-level cache while all the queries pass over them."""
_TRUSTED = 8
"""After so many queries in a row have reached a box, only one in so many is tested against it."""


class _Strip(NamedTuple):
    """Up to STRIP panels, from place `start` to `stop`, and `height` probes from `first` on."""

    start: int
    stop: int
    first: int
    height: int


def _tiles(height: int) -> Any:
    def call(run: Any) -> Any:
        return lambda coding, codes, panel, probes, first, sums: run(
            codes, panel, probes.codes, probes.starts, first, height, sums
        )

    return choice({coding: call(run) for coding, run in _TILES.items()})


_TILES = {
    EUCLIDEAN: tile.sum_products,
    MANHATTAN: tile.sum_minima,
    CHEBYSHEV: tile.largest_gap,
    HAMMING: tile.count_unequal_bytes,
    BITS: tile.count_unequal_bits,
}
_tall_tile, _flat_tile = _tiles(HEIGHT), _tiles(1)


def _rows(count: int) -> Any:
    def rows(visit: Visit, place: int) -> Rounded:
        facts, lane = visit.scan.facts[place // PANEL], place % PANEL
        error, norm = load(facts, (0, lane), count), load(facts, (1, lane), count)
        return Rounded(error, norm, load(facts, (2, lane), count))

    return inline(rows)


_panel_at, _group_at = _rows(PANEL), _rows(GROUP)


@inline
def _preview(visit: Visit, strip: _Strip, i: int) -> None:
    """With no bound yet, every row would pass. The best row in each lane gives a good one."""
    probe, best = visit.probes.probes[strip.first + i], splat(np.float32(math.inf), PANEL)
    error = best
    for step in range((strip.stop - strip.start) // PANEL):
        rows = _panel_at(visit, strip.start + step * PANEL)
        sums = load(visit.probes.sums, (step, i * PANEL), PANEL)
        high = between_rounded(visit, rows, probe, sums)[1]
        best, error = minimum(high, best), where(high < best, rows.error, error)
    preview(visit.collector, probe.slot, limits(visit, probe, best, best, error)[1], PANEL)
    aim(visit, probe)


@inline
def _offer_panel(visit: Visit, strip: _Strip, i: int, at: int) -> None:
    """Offer probe i the rows that pass among the strip's PANEL from `at` on."""
    collector, probe = visit.collector, visit.probes.probes[strip.first + i]
    sums, first = visit.probes.sums[at // PANEL], strip.start + at
    live = passing(visit, _panel_at(visit, first), probe, load(sums, i * PANEL, PANEL))
    if strip.stop - first < PANEL:
        live &= (1 << (strip.stop - first)) - 1
    while live:
        lane = lowest_bit(live) & -GROUP
        place, group = first + lane, (live >> lane) & ((1 << GROUP) - 1)
        live ^= group << lane
        rows = _group_at(visit, place)
        low, high = between_rounded(visit, rows, probe, load(sums, i * PANEL + lane, GROUP))
        lowers, uppers = limits(visit, probe, low, high, rows.error)
        group = screen(collector, probe.slot, place, group)
        offer(collector, probe.slot, lowers, uppers, place, group)
        if is_full(collector.lists, probe.slot):
            settle(collector, probe.slot, probe.slot + 1, False)
            aim(visit, probe)


@inline
def _test(visit: Visit, rows: Rounded, probes: Any, sums: Any, i: int) -> int:
    return int(may_pass(visit, rows, probes[i], load(sums, i * PANEL, PANEL))) << i


@inline
def _sweep_panel(visit: Visit, strip: _Strip, step: int) -> int:
    """Run a tile, and return a bit for each probe that may have a row in it."""
    scan, probes, sums = visit.scan, visit.probes.probes[strip.first :], visit.probes.sums[step]
    panel = strip.start // PANEL + step
    if strip.height == 1:
        _flat_tile(scan.coding, scan.codes, panel, visit.probes, strip.first, sums)
        return _test(visit, _panel_at(visit, panel * PANEL), probes, sums, 0)
    _tall_tile(scan.coding, scan.codes, panel, visit.probes, strip.first, sums)
    rows = _panel_at(visit, panel * PANEL)
    busy = _test(visit, rows, probes, sums, 0) | _test(visit, rows, probes, sums, 1)
    busy |= _test(visit, rows, probes, sums, 2) | _test(visit, rows, probes, sums, 3)
    busy |= _test(visit, rows, probes, sums, 4) | _test(visit, rows, probes, sums, 5)
    return busy & ((1 << strip.height) - 1)


@inline
def _sweep_strip(visit: Visit, strip: _Strip) -> None:
    probes = visit.probes.probes[strip.first :]
    busy = offered = 0  # A bit for each (panel, probe), and one for each probe.
    for step in range((strip.stop - strip.start + PANEL - 1) // PANEL):
        busy |= _sweep_panel(visit, strip, step) << step * STRIP
    for i in range(strip.height):
        if wants_preview(visit.collector, probes[i].slot, PANEL):
            _preview(visit, strip, i)
    while busy:
        step, i = lowest_bit(busy) // STRIP, lowest_bit(busy) % STRIP
        _offer_panel(visit, strip, i, step * PANEL)
        busy, offered = busy & (busy - 1), offered | 1 << i
    while offered:
        probe, offered = probes[lowest_bit(offered)], offered & (offered - 1)
        tighten(visit.collector, probe.slot, False)
        aim(visit, probe)


@inline
def _sweep_block(visit: Visit, active: int) -> None:
    block = visit.scan.blocks[visit.number]
    start, stop = span(block)
    if block.twins:
        count, stop = stop - start, start
        for probe in visit.probes.probes[:active]:
            stop = max(stop, start + twins_needed(visit.collector, probe.slot, start, count))
    stretch = max(_STRETCH_BYTES // (4 * PANEL * (visit.scan.codes.shape[1] + 3)), 1) * PANEL
    for low in range(start, stop, stretch):
        high, first = min(low + stretch, stop), 0
        while first < active and not is_set(visit.collector.stop):
            height = min(active - first, HEIGHT) if active - first > 2 else 1
            for at in range(low, high, STRIP * PANEL):
                _sweep_strip(visit, _Strip(at, min(at + STRIP * PANEL, high), first, height))
            first += height


@inline
def _reach(collector: Collector, boxes: Any, box: int, crowd: Any, kept: Any) -> int:
    """Keep those of a crowd of slots whose bounds may reach a box, and count them."""
    count = streak = 0
    for slot in crowd:
        bound, streak = collector.lists.bounds[slot], streak + 1
        if bound < math.inf and (streak <= _TRUSTED or streak % _TRUSTED == 0):
            query = collector.request.queries[collector.lists.slots[slot].query]
            streak *= box_level(collector.metric, boxes, box, query, False) <= bound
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
def _sweep_leaf(scan: Blocks, collector: Collector, probes: Probes, node: Any, crowd: Any) -> int:
    met, kept = 0, probes.crowds[len(probes.crowds) - 1]
    for number in range(node.start, node.stop):
        visit = Visit(scan, collector, probes, number, scan.blocks[number].unit)
        active = _reach(collector, scan.boxes, number, crowd, kept)
        for at in range(active):
            query = collector.request.queries[collector.lists.slots[kept[at]].query]
            add_probe(visit, query, kept[at], at)
        if active:
            _sweep_block(visit, active)
        met += active
    return met


@kernel
def sweep(scan: Blocks, collector: Collector, probes: Probes, order: Ints) -> int:
    """Answer the queries numbered in `order`, and count the blocks met: -1 if it `refuses`."""
    if refuses(collector.request, order):
        return -1
    crowds, stack, met = probes.crowds, probes.stack, 0
    for slot in range(len(order)):
        begin(collector, slot, order[slot])
        probes.homes[slot] = leaf_of(scan.nodes, collector.request.queries[order[slot]])
        crowds[0, slot] = slot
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
                met += _sweep_leaf(scan, collector, probes, node, kept[:count])
            elif count:
                put(stack[waiting], at + node.skip, end, depth + 1, count)
                put(stack[waiting + 1], at + 1, at + node.skip, depth + 1, count)
                waiting += 2
    settle(collector, 0, len(order), True)
    return met
