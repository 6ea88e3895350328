"""The scan's inner work: a few probes pass over a strip of rows, and are offered those near."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.engine.collect import offer, preview, screen, tighten, wants_preview
from nearkin.engine.distance import CHEBYSHEV, EUCLIDEAN, HAMMING, MANHATTAN
from nearkin.engine.jit import choice, inline
from nearkin.engine.limits import cutoff, limits, score
from nearkin.engine.offsets import GROUP
from nearkin.engine.probes import STRIP, Visit, aim
from nearkin.engine.request import NEAREST
from nearkin.engine.rounding import BITS, FINE, Rounded
from nearkin.engine.settle import settle
from nearkin.engine.shortlists import is_full
from nearkin.engine.simd import tile
from nearkin.engine.simd.emit import Lanes
from nearkin.engine.simd.lanes import (
    bits,
    cast,
    fold_max,
    fold_min,
    lane_numbers,
    lowest_bit,
    splat,
    where,
)
from nearkin.engine.simd.memory import append, gather, load, load_first
from nearkin.engine.simd.target import AVX512, REGISTER
from nearkin.engine.simd.tile import HEIGHT, PANEL


class Strip(NamedTuple):
    """Up to STRIP panels, from place `start` to `stop`, and `height` probes from `first` on."""

    start: int
    stop: int
    first: int
    height: int


_MOST_HITS = 29
"""Hits wait for so many, about two offers, or for 3k. More would leave the bound stale."""

_TESTED = REGISTER // 4

_TILES = {
    EUCLIDEAN: tile.sum_products,
    MANHATTAN: tile.sum_minima,
    CHEBYSHEV: tile.largest_gap,
    HAMMING: tile.count_unequal_bytes,
    FINE: tile.sum_fine_products,
    BITS: tile.count_unequal_bits,
}


@inline
def _panel_at(visit: Visit, place: int) -> Rounded:
    facts = visit.scan.facts
    error, norm = load(facts, (0, place), PANEL), load(facts, (1, place), PANEL)
    return Rounded(error, norm, load(facts, (2, place), PANEL))


@inline
def _scores(visit: Visit, rows: Rounded, probe: Any, sums: Any, i: int) -> Lanes:
    """A panel's scores for a strip's probe i."""
    own = cast(load(sums, i * PANEL, PANEL), np.float32)
    return score(visit.collector.metric.filter, own, rows, probe)


@inline
def _limits(visit: Visit, scores: Lanes, rows: Rounded, probe: Any) -> tuple[Lanes, Lanes]:
    """Limits on filter values, in the collector's units."""
    metric, step = visit.collector.metric, 1.0 / visit.block.unit
    low, high = limits(metric.filter, scores, rows, probe, visit.caution)
    if metric.periodic != 0:  # Folded coordinates give no upper limit.
        high = high + math.inf
    again = step if metric.filter == EUCLIDEAN else 1.0
    return cast(low, np.float64) * step * again, cast(high, np.float64) * step * again


@inline
def _preview(visit: Visit, strip: Strip, i: int) -> None:
    """With no bound yet, every row would pass. The best row in each lane gives a good one."""
    slot = visit.crowd[strip.first + i]
    probe, least = visit.probes.probes[slot], splat(np.float32(math.inf), PANEL)
    error = norm = size = least
    for step in range((strip.stop - strip.start) // PANEL):
        rows = _panel_at(visit, strip.start + step * PANEL)
        scores = _scores(visit, rows, probe, visit.probes.sums[step], i)
        wins = scores < least
        least, error = where(wins, scores, least), where(wins, rows.error, error)
        norm, size = where(wins, rows.norm, norm), where(wins, rows.size, size)
    uppers = _limits(visit, least, Rounded(error, norm, size), probe)[1]
    preview(visit.collector, slot, uppers, PANEL)


@inline
def offer_hits(visit: Visit, slot: int) -> None:
    """Hand a probe's hits to the collector."""
    collector, probes, facts = visit.collector, visit.probes, visit.scan.facts
    probe = probes.probes[slot]
    for first in range(0, probe.hits, GROUP):
        count = min(probe.hits - first, GROUP)
        places = load_first(probes.places, (slot, first), GROUP, count)
        rows = Rounded(gather(facts[0], places), gather(facts[1], places), gather(facts[2], places))
        scores = load_first(probes.scores, (slot, first), GROUP, count)
        lowers, uppers = _limits(visit, scores, rows, probe)
        live = bits(lowers <= collector.lists.bounds[slot]) & ((1 << count) - 1)
        offer(collector, slot, lowers, uppers, places, live)
        if is_full(collector.lists, slot):
            settle(collector, slot, slot + 1, False)
    probe.hits = 0


@inline
def _note_hits(visit: Visit, strip: Strip, i: int, step: int) -> None:
    """Add the rows that pass in one panel to a probe's hits. Offers cost less for many at once."""
    collector, probes, slot = visit.collector, visit.probes, visit.crowd[strip.first + i]
    probe, first = probes.probes[slot], strip.start + step * PANEL
    rows, places = _panel_at(visit, first), lane_numbers(PANEL) + first
    scores = _scores(visit, rows, probe, probes.sums[step], i)
    live = bits(scores <= cutoff(collector.metric.filter, rows.error, probe))
    if strip.stop - first < PANEL:
        live &= (1 << (strip.stop - first)) - 1
    live = screen(collector, slot, first, places, live)
    append(probes.scores, (slot, probe.hits), scores, live)
    probe.hits = append(probes.places, (slot, probe.hits), places, live)
    request = collector.request
    if probe.hits >= (min(3 * request.k, _MOST_HITS) if request.mode == NEAREST else _MOST_HITS):
        offer_hits(visit, slot)
        tighten(collector, slot, False)
        aim(visit, slot)


@inline
def _matters(visit: Visit, rows: Rounded, slots: Any, sums: Any, i: int) -> Any:
    """Bit i, if a panel may matter to that probe. Least scores are paired with largest errors."""
    probe = visit.probes.probes[slots[i]]
    least = fold_min(_scores(visit, rows, probe, sums, i), _TESTED)
    most = cutoff(visit.collector.metric.filter, fold_max(rows.error, _TESTED), probe)
    return (bits(least <= most) != 0) << i


def _tests(count: int) -> Any:
    """`_matters` for so many probes. With no loop, AVX-512 keeps the sums in its registers."""

    def in_turn(visit: Visit, rows: Rounded, slots: Any, sums: Any) -> Any:
        busy = 0
        for i in range(count):
            busy |= _matters(visit, rows, slots, sums, i)
        return busy

    if count == 1 or not AVX512:
        return inline(in_turn)
    earlier = _tests(count - 1)
    return inline(
        lambda visit, rows, slots, sums: (
            earlier(visit, rows, slots, sums) | _matters(visit, rows, slots, sums, count - 1)
        )
    )


def _panels(height: int) -> Any:
    """Run a tile of this height on a strip's panel, and test its sums."""
    tests = _tests(height)

    def using(run: Any) -> Any:
        def panel(coding: int, visit: Visit, strip: Strip, step: int) -> Any:
            probes, number = visit.probes, strip.start // PANEL + step
            sums, slots = probes.sums[step], visit.crowd[strip.first :]
            run(visit.scan.codes, number, probes.codes, probes.starts, slots, height, sums)
            return tests(visit, _panel_at(visit, number * PANEL), slots, sums)

        return panel

    return choice({coding: using(run) for coding, run in _TILES.items()})


_tall_panel, _flat_panel = _panels(HEIGHT), _panels(1)


@inline
def sweep_strip(visit: Visit, strip: Strip, is_first: bool) -> None:
    slots = visit.crowd[strip.first :]
    busy = 0  # A bit for each (panel, probe).
    for step in range((strip.stop - strip.start + PANEL - 1) // PANEL):
        if strip.height > 1:
            some = _tall_panel(visit.scan.coding, visit, strip, step) & ((1 << strip.height) - 1)
        else:
            some = _flat_panel(visit.scan.coding, visit, strip, step)
        busy |= some << step * STRIP
    if is_first and strip.stop - strip.start >= PANEL:
        for i in range(strip.height):
            if wants_preview(visit.collector, slots[i], PANEL):
                _preview(visit, strip, i)
        for i in range(strip.height):
            aim(visit, slots[i])
    while busy:
        _note_hits(visit, strip, lowest_bit(busy) % STRIP, lowest_bit(busy) // STRIP)
        busy &= busy - 1
