"""Queries as one block of the scan sees them: rounded about its centre, and aimed at a bound."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.blocks import Blocks, origin_of
from nearkin.engine.collect import Collector
from nearkin.engine.cuts import DEEPEST
from nearkin.engine.distance import EUCLIDEAN, WIDTH
from nearkin.engine.jit import inline
from nearkin.engine.limits import aim_at
from nearkin.engine.memory import aligned
from nearkin.engine.offsets import GROUP, SQUARE, Offsets, new_offsets, offsets_of
from nearkin.engine.request import Ints, Store
from nearkin.engine.rounding import OFFSET, Rounded, Target, encode
from nearkin.engine.simd.lanes import maximum, splat
from nearkin.engine.simd.memory import load, store
from nearkin.engine.simd.network import deal
from nearkin.engine.simd.tile import (
    HEIGHT,
    LONGEST_QUERY_HALF,
    PANEL,
    QUERY_LEVELS,
    SPAN,
    cancel_offset,
)

STRIP = 8
"""Panels tested before any hit is looked at, which gathers the unpredictable branches."""

_FIELDS = (*Rounded._fields, "reach", "swing")
_PROBE = np.dtype(
    [("origin", "i8"), ("hits", "i8"), *((name, "f4") for name in _FIELDS)], align=True
)


class Probes(NamedTuple):
    """Scratch space for the queries that a block may matter to."""

    probes: NDArray[Any]
    codes: NDArray[np.int32]
    starts: NDArray[np.int32]
    places: NDArray[np.int32]
    scores: NDArray[np.float32]
    """Each probe's `hits`: the rows that have passed its filter, and are yet to be offered."""
    sums: NDArray[np.int32]
    order: Ints
    homes: Ints
    """For each slot, its query and the leaf that this falls in."""
    crowds: Ints
    """For each depth of the cuts, the slots that reach the node there. Last comes a block's."""
    stack: Ints
    stale: NDArray[np.int32]
    numbers: NDArray[np.int32]
    offsets: Offsets
    words: NDArray[np.int32]
    flat_words: NDArray[np.int32]
    starts_in_lanes: NDArray[np.int32]
    facts: NDArray[np.float32]
    """The slots to be rounded, their queries, and what is made of a group of them on the way."""


class Visit(NamedTuple):
    """A batch of queries at one block."""

    scan: Blocks
    collector: Collector
    probes: Probes
    block: Any
    crowd: Ints
    """The slots that reach the block, and then at least HEIGHT that mean nothing."""
    caution: float


def new_probes(slots: int, width: int) -> Probes:
    words = np.empty((-(-width // (2 * WIDTH)) * WIDTH, GROUP), np.int32)
    crowds = np.empty((DEEPEST + 3, slots + HEIGHT), np.int64)
    crowds[-1] = 0
    return Probes(
        np.zeros(slots, _PROBE),
        np.zeros((slots, len(words)), np.int32),
        np.zeros((slots, -(-len(words) // SPAN)), np.int32),
        np.empty((slots, PANEL + 2 * GROUP), np.int32),
        np.empty((slots, PANEL + 2 * GROUP), np.float32),
        aligned((STRIP, HEIGHT * PANEL), np.int32),
        np.empty(slots, np.int64),
        np.empty(slots, np.int64),
        crowds,
        np.empty((DEEPEST + 2, 4), np.int64),
        np.empty(slots, np.int32),
        np.empty(slots, np.int32),
        new_offsets(width),
        words,
        words.ravel(),
        np.empty(GROUP, np.int32),
        np.empty((len(Rounded._fields), GROUP), np.float32),
    )


@inline
def aim(visit: Visit, slot: int) -> None:
    """Bring a probe up to date with its query's bound."""
    norm, probe = visit.collector.metric.filter, visit.probes.probes[slot]
    bound = maximum(visit.collector.lists.bounds[slot], 0.0) * visit.block.unit
    aim_at(
        norm, bound * visit.block.unit if norm == EUCLIDEAN else bound, probe, visit.block.radius
    )


@inline
def _round_group(visit: Visit, queries: Store, first: int, count: int) -> None:
    scan, metric, probes = visit.scan, visit.collector.metric, visit.probes
    origin, words = origin_of(scan, visit.block), probes.words[: scan.codes.shape[1]]
    slots, facts = probes.stale[first : first + count], probes.facts
    offsets_of(metric, queries, first, count, origin, probes.offsets, scan.boxes[0][:0])
    target = Target(words, 0, scan.levels, OFFSET, 0)
    if metric.filter == EUCLIDEAN:
        target = Target(words, 0, min(scan.levels, QUERY_LEVELS), 0, LONGEST_QUERY_HALF)
    rounded = encode(scan.coding, probes.offsets, len(origin.centre), origin.mixes, target)
    for field in range(len(rounded)):
        store(facts, (field, 0), rounded[field])
    for span in range(-(-len(words) // SPAN) if scan.coding == EUCLIDEAN else 0):
        starts = splat(np.int32(0), GROUP)
        for word in range(span * SPAN, min(span * SPAN + SPAN, len(words))):
            starts = cancel_offset(starts, load(words, (word, 0), GROUP))
        store(probes.starts_in_lanes, 0, starts)
        for i in range(count):
            probes.starts[slots[i], span] = probes.starts_in_lanes[i]
    for word in range(0, len(words), WIDTH):  # A tile wants each probe's words side by side.
        square = probes.flat_words[word * GROUP :]
        store(square, 0, deal(load(square, 0, SQUARE), GROUP))
        for i in range(count):
            store(probes.codes, (slots[i], word), load(square, i * WIDTH, WIDTH))
    for i in range(count):
        probe = probes.probes[slots[i]]
        probe.error, probe.norm, probe.size = facts[0, i], facts[1, i], facts[2, i]
        probe.size *= -2.0 if metric.filter == EUCLIDEAN else 1.0


@inline
def make_probes(visit: Visit, active: int) -> None:
    """Round a crowd's queries about the block's origin, unless their last block had the same."""
    collector, probes, points, count = visit.collector, visit.probes, visit.collector.store, 0
    for slot in visit.crowd[:active]:
        probes.stale[count], probes.numbers[count] = slot, collector.lists.slots[slot].query
        count += probes.probes[slot].origin != visit.block.origin
        probes.probes[slot].origin = visit.block.origin
    numbers = probes.numbers[:count]
    queries = Store(points.by_column, 0, collector.request.queries, numbers, points.frames[:0])
    for first in range(0, count, GROUP):
        _round_group(visit, queries, first, min(count - first, GROUP))
    for slot in visit.crowd[:active]:
        aim(visit, slot)
