"""The scan's inner work: a few probes pass over a strip of rows, and are offered those near."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.engine.collect import (
    offer,
    preview,
    screen,
    tighten,
    wants_preview,
)
from nearkin.engine.distance import CHEBYSHEV, EUCLIDEAN, HAMMING, MANHATTAN
from nearkin.engine.jit import choice, inline
from nearkin.engine.probes import (
    GROUP,
    STRIP,
    Visit,
    aim,
    between_rounded,
    limits,
    may_pass,
    passing,
)
from nearkin.engine.rounding import BITS, Rounded
from nearkin.engine.settle import settle
from nearkin.engine.shortlists import is_full
from nearkin.engine.simd import tile
from nearkin.engine.simd.lanes import lowest_bit, minimum, splat, where
from nearkin.engine.simd.memory import load
from nearkin.engine.simd.tile import HEIGHT, PANEL


class Strip(NamedTuple):
    """Up to STRIP panels, from place `start` to `stop`, and `height` probes from `first` on."""

    start: int
    stop: int
    first: int
    height: int


_TILES = {
    EUCLIDEAN: tile.sum_products,
    MANHATTAN: tile.sum_minima,
    CHEBYSHEV: tile.largest_gap,
    HAMMING: tile.count_unequal_bytes,
    BITS: tile.count_unequal_bits,
}


def _rows(count: int) -> Any:
    def rows(visit: Visit, place: int) -> Rounded:
        facts, lane = visit.scan.facts[place // PANEL], place % PANEL
        error, norm = load(facts, (0, lane), count), load(facts, (1, lane), count)
        return Rounded(error, norm, load(facts, (2, lane), count))

    return inline(rows)


_panel_at, _group_at = _rows(PANEL), _rows(GROUP)


@inline
def _preview(visit: Visit, strip: Strip, i: int) -> None:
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
def _offer_panel(visit: Visit, strip: Strip, i: int, at: int) -> None:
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


def _tests(count: int) -> Any:
    """A bit for each of so many probes that `may_pass`. With no loop, sums stay in registers."""
    if not count:
        return inline(lambda visit, rows, probes, sums: 0)
    earlier, i = _tests(count - 1), count - 1

    def tests(visit: Visit, rows: Rounded, probes: Any, sums: Any) -> Any:
        busy = earlier(visit, rows, probes, sums)
        return busy | may_pass(visit, rows, probes[i], load(sums, i * PANEL, PANEL)) << i

    return inline(tests)


def _panels(height: int) -> Any:
    """Run a tile of this height on a strip's panel, and test its sums."""
    tests = _tests(height)

    def using(run: Any) -> Any:
        def panel(coding: int, visit: Visit, strip: Strip, step: int) -> Any:
            probes, number = visit.probes, strip.start // PANEL + step
            sums, first, own = probes.sums[step], strip.first, probes.probes[strip.first :]
            run(visit.scan.codes, number, probes.codes, probes.starts, first, height, sums)
            return tests(visit, _panel_at(visit, number * PANEL), own, sums)

        return panel

    return choice({coding: using(run) for coding, run in _TILES.items()})


_tall_panel, _flat_panel = _panels(HEIGHT), _panels(1)


@inline
def sweep_strip(visit: Visit, strip: Strip) -> None:
    probes = visit.probes.probes[strip.first :]
    busy = offered = 0  # A bit for each (panel, probe), and one for each probe.
    for step in range((strip.stop - strip.start + PANEL - 1) // PANEL):
        if strip.height > 1:
            some = _tall_panel(visit.scan.coding, visit, strip, step) & ((1 << strip.height) - 1)
        else:
            some = _flat_panel(visit.scan.coding, visit, strip, step)
        busy |= some << step * STRIP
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
