"""The sweep of a batch of queries over the scan's blocks, which feeds a collector."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.blocks import Blocks, aligned, padded_width
from nearkin.engine.collect import (
    Collector,
    begin,
    offer,
    preview,
    screen,
    tighten,
    twins_needed,
    wants_preview,
)
from nearkin.engine.distance import (
    CHEBYSHEV,
    EUCLIDEAN,
    HAMMING,
    MANHATTAN,
    Floats,
    Row,
    box_level,
    length,
    level,
)
from nearkin.engine.jit import choice, inline, kernel
from nearkin.engine.nodes import TWINS, leaf_of, span
from nearkin.engine.request import Ints
from nearkin.engine.rounding import ETA, OFFSET, Rounded, apart, centred, seen_from_afar, to_bytes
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
    maximum,
    minimum,
    splat,
)
from nearkin.engine.simd.memory import is_set, load
from nearkin.engine.simd.tile import HEIGHT, PANEL, QUERY_LEVELS

_STRIP = 8
"""Panels tested before any hit is looked at, which gathers the unpredictable branches."""
_STRETCH_BYTES = 1 << 18
"""Rows that stay in the second-level cache while all the queries pass over them."""
_GROUP = 16
"""Rows offered together."""

_PROBE = np.dtype(
    [("slot", "i8"), *((name, "f4") for name in (*Rounded._fields, "reach"))], align=True
)


class Probes(NamedTuple):
    """Scratch space for the queries that a block may matter to, rounded about its centre."""

    probes: NDArray[Any]
    """A rounded row matters only if it is within `reach`, plus its own error."""
    codes: NDArray[np.uint8]
    starts: NDArray[np.int32]
    homes: Ints
    """For each slot, the leaf that its query falls in."""
    offsets: Floats
    sums: NDArray[np.int32]


def new_probes(slots: int, width: int) -> Probes:
    return Probes(
        np.empty(slots, _PROBE),
        np.zeros((slots + HEIGHT, padded_width(width)), np.uint8),
        np.zeros(slots + HEIGHT, np.int32),
        np.empty(slots, np.int64),
        aligned((padded_width(width),), np.float64),
        aligned((HEIGHT, _STRIP * PANEL), np.int32),
    )


def _tiles(kind: Any) -> Any:
    def run(
        norm: int, codes: Any, panel: int, probes: Probes, first: int, tall: bool, at: int
    ) -> None:
        if tall:
            kind(codes, panel, probes.codes, probes.starts, first, HEIGHT, probes.sums, at)
        else:
            kind(codes, panel, probes.codes, probes.starts, first, 1, probes.sums, at)

    return run


_tile = choice(
    {
        EUCLIDEAN: _tiles(tile.sum_products),
        MANHATTAN: _tiles(tile.sum_minima),
        CHEBYSHEV: _tiles(tile.largest_gap),
        HAMMING: _tiles(tile.count_mismatches),
    }
)


@inline
def _unit(collector: Collector, block: Any) -> float:
    return 1.0 if collector.metric.filter == HAMMING else float(block.unit)


@inline
def _aim(collector: Collector, block: Any, probe: Any) -> None:
    """Bring a probe's reach up to date with its query's bound."""
    bound = max(collector.lists.bounds[probe.slot], 0.0)
    reach = length(collector.metric.filter, bound, 0.0) * _unit(collector, block)
    probe.reach = (reach + probe.error) * (1.0 + ETA)


@inline
def _add_probe(
    scan: Blocks, collector: Collector, probes: Probes, number: int, slot: int, at: int
) -> None:
    """Round a slot's query about the centre of block `number`, as probe `at`."""
    metric, block, probe = collector.metric, scan.blocks[number], probes.probes[at]
    query = Row(collector.request.queries[collector.lists.slots[slot].query], 0.0, 1.0)
    top = centred(metric, query, scan.centres[number], block.unit, probes.offsets)
    signed = metric.filter == EUCLIDEAN
    levels, offset = (min(scan.levels, QUERY_LEVELS), 0) if signed else (scan.levels, OFFSET)
    rounded, squared, total = to_bytes(
        metric, probes.offsets, top, levels, offset, probes.codes[at]
    )
    if signed:
        probes.starts[at] = -OFFSET * int(total)
        if squared > 4.0 * block.radius * block.radius:
            rounded = seen_from_afar(rounded, squared, block.radius)
    probe.slot = slot
    probe.error, probe.norm, probe.scale, probe.excess = rounded
    _aim(collector, block, probe)


@inline
def _panel(facts: NDArray[np.float32], panel: int) -> Rounded:
    return Rounded(
        load(facts, (panel, 0, 0), PANEL),
        load(facts, (panel, 1, 0), PANEL),
        load(facts, (panel, 2, 0), PANEL),
        load(facts, (panel, 3, 0), PANEL),
    )


@inline
def _passing(collector: Collector, rows: Rounded, probe: Any, sums: Lanes) -> int:
    """The filter: a bit for each row of a panel that may be within the query's bound."""
    norm = collector.metric.filter
    low = apart(norm, cast(sums, np.float32), rows, probe)[0]
    return int(bits(low <= level(norm, rows.error + probe.reach)))


@inline
def _may_pass(collector: Collector, rows: Rounded, probe: Any, sums: Lanes) -> bool:
    """A cheaper test for a whole panel, which pairs its nearest rows with its largest errors."""
    norm, normless = collector.metric.filter, np.float32(-0.0)
    query = Rounded(probe.error, normless, probe.scale, probe.excess)
    low = fold_min(apart(norm, cast(sums, np.float32), rows, query)[0], _GROUP) + probe.norm
    return bool(bits(low <= level(norm, fold_max(rows.error, _GROUP) + probe.reach)))


@inline
def _limits(
    collector: Collector, block: Any, rows: Rounded, probe: Any, sums: Lanes
) -> tuple[Lanes, Lanes]:
    """Lower and upper limits on the rows' filter values."""
    norm = collector.metric.filter
    low, high = apart(norm, cast(sums, np.float32), rows, probe)
    errors, inverse = rows.error + probe.error, 1.0 / _unit(collector, block)
    low = maximum(length(norm, maximum(low, 0.0), 0.0) * (1.0 - ETA) - errors, 0.0)
    high = (length(norm, maximum(high, 0.0), 0.0) + errors) * (1.0 + ETA)
    if collector.metric.periodic != 0:  # Folded coordinates give no upper limit.
        high = high + math.inf
    return level(norm, cast(low, np.float64) * inverse), level(
        norm, cast(high, np.float64) * inverse
    )


@inline
def _preview_strip(
    scan: Blocks, collector: Collector, block: Any, probe: Any, sums: Any, start: int, stop: int
) -> None:
    """With no bound yet, every row would pass. The best row in each lane gives a good one."""
    best = splat(math.inf, PANEL)
    for step in range((stop - start) // PANEL):
        rows = _panel(scan.facts, start // PANEL + step)
        best = minimum(
            best, _limits(collector, block, rows, probe, load(sums, step * PANEL, PANEL))[1]
        )
    preview(collector, probe.slot, best, PANEL)
    _aim(collector, block, probe)


@inline
def _offer_group(
    scan: Blocks, collector: Collector, block: Any, probe: Any, first: int, sums: Lanes, live: int
) -> None:
    """Offer the live rows among _GROUP from place `first`, with limits on their filter values."""
    panel, lane = first // PANEL, first % PANEL
    rows = Rounded(
        load(scan.facts, (panel, 0, lane), _GROUP),
        load(scan.facts, (panel, 1, lane), _GROUP),
        load(scan.facts, (panel, 2, lane), _GROUP),
        load(scan.facts, (panel, 3, lane), _GROUP),
    )
    lowers, uppers = _limits(collector, block, rows, probe, sums)
    live = screen(collector, probe.slot, first, live)
    offer(collector, probe.slot, lowers, uppers, lane_numbers(_GROUP) + first, live)


@inline
def _sweep_strip(
    scan: Blocks,
    collector: Collector,
    probes: Probes,
    block: Any,
    first: int,
    height: int,
    start: int,
    stop: int,
) -> None:
    """Filter the places from `start` to `stop` for `height` probes, and offer what passes."""
    busy, offered, sums = 0, 0, probes.sums
    for step in range((stop - start + PANEL - 1) // PANEL):
        panel = start // PANEL + step
        _tile(collector.metric.filter, scan.codes, panel, probes, first, height > 1, step * PANEL)
        rows = _panel(scan.facts, panel)
        for i in range(height):
            results = load(sums, (i, step * PANEL), PANEL)
            busy |= _may_pass(collector, rows, probes.probes[first + i], results) << (
                step * _STRIP + i
            )
    for i in range(height):
        if wants_preview(collector, probes.probes[first + i].slot, PANEL):
            _preview_strip(scan, collector, block, probes.probes[first + i], sums[i], start, stop)
    while busy:
        step, i = lowest_bit(busy) // _STRIP, lowest_bit(busy) % _STRIP
        busy &= busy - 1
        probe, place = probes.probes[first + i], start + step * PANEL
        live = _passing(
            collector,
            _panel(scan.facts, place // PANEL),
            probe,
            load(sums, (i, step * PANEL), PANEL),
        )
        if stop - place < PANEL:
            live &= (1 << (stop - place)) - 1
        while live:
            lane = lowest_bit(live) & -_GROUP
            group = (live >> lane) & ((1 << _GROUP) - 1)
            live ^= group << lane
            _offer_group(
                scan,
                collector,
                block,
                probe,
                place + lane,
                load(sums, (i, step * PANEL + lane), _GROUP),
                group,
            )
            if is_full(collector.lists, probe.slot):
                settle(collector, probe.slot, False)
                _aim(collector, block, probe)
        offered |= 1 << i
    while offered:
        probe, offered = probes.probes[first + lowest_bit(offered)], offered & (offered - 1)
        tighten(collector, probe.slot)
        _aim(collector, block, probe)


@inline
def _sweep_block(
    scan: Blocks, collector: Collector, probes: Probes, number: int, active: int
) -> None:
    block = scan.blocks[number]
    node = scan.nodes[block.node]
    start, stop = span(node)
    if node.axis == TWINS:
        needed = 0
        for at in range(active):
            needed = max(
                needed, twins_needed(collector, probes.probes[at].slot, start, stop - start)
            )
        stop = start + needed
    stretch = max(_STRETCH_BYTES // (4 * PANEL * (scan.codes.shape[1] + 4)), 1) * PANEL
    for low in range(start, stop, stretch):
        high, first = min(low + stretch, stop), 0
        while first < active:
            height = min(active - first, HEIGHT) if active - first > 2 else 1
            for at in range(low, high, _STRIP * PANEL):
                _sweep_strip(
                    scan,
                    collector,
                    probes,
                    block,
                    first,
                    height,
                    at,
                    min(at + _STRIP * PANEL, high),
                )
            first += height


@kernel
def sweep(scan: Blocks, collector: Collector, probes: Probes, order: Ints, stop: Any) -> int:
    """Answer the queries numbered in `order`, one to a slot, and count the blocks they met."""
    queries, bounds, met = collector.request.queries, collector.lists.bounds, 0
    for slot in range(len(order)):
        begin(collector, slot, order[slot])
        probes.homes[slot] = leaf_of(scan.nodes, queries[order[slot]])
    # Each query meets its own block first, for a bound that rules out others by their boxes.
    for turn in range(2 * len(scan.blocks)):
        if is_set(stop):
            return met
        at_home, active = turn < len(scan.blocks), 0
        number = turn if at_home else turn - len(scan.blocks)
        for slot in range(len(order)):
            if (probes.homes[slot] == scan.blocks[number].node) == at_home:
                query = queries[order[slot]]
                if box_level(collector.metric, scan.boxes, number, query, False) <= bounds[slot]:
                    _add_probe(scan, collector, probes, number, slot, active)
                    active += 1
        if active:
            _sweep_block(scan, collector, probes, number, active)
        met += active
    for slot in range(len(order)):
        settle(collector, slot, True)
    return met
