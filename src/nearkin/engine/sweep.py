"""The sweep of a batch of queries over the scan's blocks, which feeds a collector."""

import math
from typing import Any, NamedTuple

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
from nearkin.engine.nodes import leaf_of, span
from nearkin.engine.probes import (
    GROUP,
    STRIP,
    Probes,
    Visit,
    add_probe,
    aim,
    limits,
    may_pass,
    passing,
)
from nearkin.engine.request import Ints
from nearkin.engine.rounding import BITS, Rounded
from nearkin.engine.settle import settle
from nearkin.engine.shortlists import is_full
from nearkin.engine.simd import tile
from nearkin.engine.simd.lanes import lowest_bit, minimum, splat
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


def _tiles(run: Any) -> Any:
    def tiles(coding: int, codes: Any, probes: Probes, strip: _Strip, at: int) -> None:
        panel, first, sums = (strip.start + at) // PANEL, strip.first, probes.sums
        if strip.height > 1:
            run(codes, panel, probes.codes, probes.starts, first, HEIGHT, sums, at)
        else:
            run(codes, panel, probes.codes, probes.starts, first, 1, sums, at)

    return tiles


_tile = choice(
    {
        EUCLIDEAN: _tiles(tile.sum_products),
        MANHATTAN: _tiles(tile.sum_minima),
        CHEBYSHEV: _tiles(tile.largest_gap),
        HAMMING: _tiles(tile.count_unequal_bytes),
        BITS: _tiles(tile.count_unequal_bits),
    }
)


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
    probe, best = visit.probes.probes[strip.first + i], splat(math.inf, PANEL)
    for at in range(0, strip.stop - strip.start - PANEL + 1, PANEL):
        rows, sums = _panel_at(visit, strip.start + at), load(visit.probes.sums, (i, at), PANEL)
        best = minimum(best, limits(visit, rows, probe, sums)[1])
    preview(visit.collector, probe.slot, best, PANEL)
    aim(visit, probe)


@inline
def _offer_panel(visit: Visit, strip: _Strip, i: int, at: int) -> None:
    """Offer probe i the rows that pass among the strip's PANEL from `at` on."""
    collector, probe = visit.collector, visit.probes.probes[strip.first + i]
    sums, first = visit.probes.sums[i], strip.start + at
    live = passing(visit, _panel_at(visit, first), probe, load(sums, at, PANEL))
    if strip.stop - first < PANEL:
        live &= (1 << (strip.stop - first)) - 1
    while live:
        lane = lowest_bit(live) & -GROUP
        place, group = first + lane, (live >> lane) & ((1 << GROUP) - 1)
        live ^= group << lane
        lowers, uppers = limits(visit, _group_at(visit, place), probe, load(sums, at + lane, GROUP))
        group = screen(collector, probe.slot, place, group)
        offer(collector, probe.slot, lowers, uppers, place, group)
        if is_full(collector.lists, probe.slot):
            settle(collector, probe.slot, probe.slot + 1, False)
            aim(visit, probe)


@inline
def _sweep_strip(visit: Visit, strip: _Strip) -> None:
    probes, sums = visit.probes.probes[strip.first :], visit.probes.sums
    busy = offered = 0  # A bit for each (panel, probe), and one for each probe.
    for step in range((strip.stop - strip.start + PANEL - 1) // PANEL):
        at = step * PANEL
        _tile(visit.scan.coding, visit.scan.codes, visit.probes, strip, at)
        rows = _panel_at(visit, strip.start + at)
        for i in range(strip.height):
            busy |= may_pass(visit, rows, probes[i], load(sums, (i, at), PANEL)) << step * STRIP + i
    for i in range(strip.height):
        if wants_preview(visit.collector, probes[i].slot, PANEL):
            _preview(visit, strip, i)
    while busy:
        step, i = lowest_bit(busy) // STRIP, lowest_bit(busy) % STRIP
        _offer_panel(visit, strip, i, step * PANEL)
        busy, offered = busy & (busy - 1), offered | 1 << i
    while offered:
        probe, offered = probes[lowest_bit(offered)], offered & (offered - 1)
        tighten(visit.collector, probe.slot)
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


@kernel
def sweep(scan: Blocks, collector: Collector, probes: Probes, order: Ints) -> int:
    """Answer the queries numbered in `order`, and count the blocks met: -1 if it `refuses`."""
    if refuses(collector.request, order):
        return -1
    metric, queries, met = collector.metric, collector.request.queries, 0
    for slot in range(len(order)):
        begin(collector, slot, order[slot])
        probes.homes[slot] = leaf_of(scan.nodes, queries[order[slot]])
    # Each query meets its own block first, for a bound that rules out others by their boxes.
    for turn in range(2 * len(scan.blocks)):
        if is_set(collector.stop):
            return met
        at_home, number, active = turn < len(scan.blocks), turn % len(scan.blocks), 0
        visit = Visit(scan, collector, probes, number, scan.blocks[number].unit)
        streak = 0
        for slot in range(len(order)):
            if (probes.homes[slot] == scan.blocks[number].node) != at_home:
                continue
            query, bound = queries[order[slot]], collector.lists.bounds[slot]
            streak += 1
            if bound < math.inf and (streak <= _TRUSTED or streak % _TRUSTED == 0):
                streak *= box_level(metric, scan.boxes, number, query, False) <= bound
            if streak:
                add_probe(visit, query, slot, active)
                active += 1
        if active:
            _sweep_block(visit, active)
        met += active
    settle(collector, 0, len(order), True)
    return met
