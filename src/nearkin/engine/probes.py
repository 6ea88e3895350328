"""A query as one block of the scan sees it, and the filter that it applies to rounded rows."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.blocks import Blocks, aligned, offsets_in
from nearkin.engine.collect import Collector
from nearkin.engine.cuts import DEEPEST
from nearkin.engine.distance import EUCLIDEAN, Floats, Row, length, level
from nearkin.engine.jit import inline
from nearkin.engine.request import Ints
from nearkin.engine.rounding import (
    ETA,
    OFFSET,
    Rounded,
    apart,
    encode,
    padded_width,
    seen_from_afar,
)
from nearkin.engine.simd.emit import Lanes
from nearkin.engine.simd.lanes import bits, cast, fold_max, fold_min, maximum
from nearkin.engine.simd.tile import HEIGHT, PANEL, QUERY_LEVELS, ROW_OFFSET

STRIP = 8
"""Panels tested before any hit is looked at, which gathers the unpredictable branches."""
GROUP = 16
"""Rows offered together."""

_FIELDS = (*Rounded._fields, "doubt", "reach")
_PROBE = np.dtype([("slot", "i8"), *((name, "f4") for name in _FIELDS)], align=True)


class Probes(NamedTuple):
    """Scratch space for the queries that a block may matter to, rounded about its centre."""

    probes: NDArray[Any]
    """A rounded row matters only if it is within `reach`, plus its own error. An upper limit on
    a filter value needs `doubt` added."""
    codes: NDArray[np.uint8]
    starts: NDArray[np.int32]
    homes: Ints
    """For each slot, the leaf that its query falls in."""
    crowds: NDArray[np.int16]
    """For each depth of the cuts, the slots that reach the node there."""
    stack: Ints
    offsets: Floats
    sums: NDArray[np.int32]


class Visit(NamedTuple):
    """A batch of queries at one block."""

    scan: Blocks
    collector: Collector
    probes: Probes
    number: int
    unit: float


def new_probes(slots: int, width: int) -> Probes:
    return Probes(
        np.zeros(slots + HEIGHT, _PROBE),
        np.zeros((slots + HEIGHT, padded_width(width)), np.uint8),
        np.zeros(slots + HEIGHT, np.int32),
        np.empty(slots, np.int64),
        np.empty((DEEPEST + 3, slots), np.int16),
        np.empty((DEEPEST + 2, 4), np.int64),
        aligned((padded_width(width),), np.float64),
        aligned((STRIP, HEIGHT * PANEL), np.int32),
    )


@inline
def aim(visit: Visit, probe: Any) -> None:
    """Bring a probe's reach up to date with its query's bound."""
    bound = maximum(visit.collector.lists.bounds[probe.slot], 0.0)
    reach = length(visit.collector.metric.filter, bound, 0.0) * visit.unit
    probe.reach = (reach + probe.error) * (1.0 + ETA)


@inline
def add_probe(visit: Visit, query: Floats, slot: int, at: int) -> None:
    """Round a slot's query about the block's centre, as probe `at`."""
    scan, metric, probes = visit.scan, visit.collector.metric, visit.probes
    signed = metric.filter == EUCLIDEAN
    levels, offset = (min(scan.levels, QUERY_LEVELS), 0) if signed else (scan.levels, OFFSET)
    offsets, codes, doubt = probes.offsets, probes.codes[at], 0.0
    top = offsets_in(scan, metric, visit.number, Row(query, 0.0, 1.0), offsets)
    rounded, squared, total = encode(scan.coding, metric, offsets, top, levels, offset, codes)
    if signed:
        probes.starts[at], radius = -ROW_OFFSET * int(total), scan.blocks[visit.number].radius
        doubt = 4.0 * ETA * rounded.norm
        if squared > 4.0 * radius * radius:
            rounded, doubt = seen_from_afar(rounded, squared, radius)
    probe = probes.probes[at]
    probe.slot, probe.doubt = slot, doubt
    probe.error, probe.norm, probe.size = rounded
    aim(visit, probe)


@inline
def between_rounded(visit: Visit, rows: Rounded, probe: Any, sums: Lanes) -> Any:
    """From a tile's sums, limits on the filter values between rounded rows and a probe."""
    return apart(visit.collector.metric.filter, cast(sums, np.float32), rows, probe)


@inline
def passing(visit: Visit, rows: Rounded, probe: Any, sums: Lanes) -> int:
    """The filter: a bit for each row that may be within the query's bound."""
    low = between_rounded(visit, rows, probe, sums)[0]
    return int(bits(low <= level(visit.collector.metric.filter, rows.error + probe.reach)))


@inline
def may_pass(visit: Visit, rows: Rounded, probe: Any, sums: Lanes) -> bool:
    """A cheaper test for a whole panel, which pairs its nearest rows with its largest errors."""
    norm = visit.collector.metric.filter
    query = Rounded(probe.error, np.float32(-0.0), probe.size)  # Its norm is added once, below.
    low = fold_min(between_rounded(visit, rows, query, sums)[0], GROUP) + probe.norm
    return bool(bits(low <= level(norm, fold_max(rows.error, GROUP) + probe.reach)))


@inline
def limits(visit: Visit, probe: Any, low: Lanes, high: Lanes, error: Lanes) -> tuple[Lanes, Lanes]:
    """Widen limits `between_rounded` rows of this error into limits on their filter values."""
    norm, errors, step = visit.collector.metric.filter, error + probe.error, 1.0 / visit.unit
    low = maximum(length(norm, maximum(low, 0.0), 0.0) * (1.0 - ETA) - errors, 0.0)
    high = (length(norm, maximum(high + probe.doubt, 0.0), 0.0) + errors) * (1.0 + ETA)
    if visit.collector.metric.periodic != 0:  # Folded coordinates give no upper limit.
        high = high + math.inf
    return level(norm, cast(low, np.float64) * step), level(norm, cast(high, np.float64) * step)
