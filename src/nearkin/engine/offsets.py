"""A group of rows as float32 offsets from a centre, turned so that each row has a lane of its own.

Rounding then needs no sum across lanes, and the bytes come out in the order that a tile wants.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import HAMMING, WIDTH, Floats, Metric, coordinates
from nearkin.engine.jit import inline
from nearkin.engine.memory import aligned
from nearkin.engine.power import ROUNDER
from nearkin.engine.request import Store, numbered_row
from nearkin.engine.simd.emit import Lanes
from nearkin.engine.simd.lanes import (
    absolute,
    cast,
    fold_max,
    maximum,
    minimum,
    reinterpret,
    splat,
    where,
)
from nearkin.engine.simd.memory import load, load_first, prefetch, store
from nearkin.engine.simd.network import deal

GROUP = 16
"""Rows that are rounded together, or offered together."""
SQUARE = GROUP * WIDTH

type Offsets = NDArray[np.float32]
"""Flat, by (column, row of the group)."""

SYMBOLS = 256
"""For Hamming, a whole number below this stands for itself. Others get a hash that is not."""
_HASH = 0x1E3779B97F4A7C15
_WIDEST_MIX = 64


class Origin(NamedTuple):
    """Offsets from `centre` are stretched, multiplied by `unit`, and mixed if it `mixes`."""

    centre: Floats
    unit: float
    mixes: bool


def padded_width(width: int) -> int:
    return -(-width // WIDTH) * WIDTH


def new_offsets(width: int) -> Offsets:
    offsets = aligned((padded_width(width) * GROUP,), np.float32)
    offsets[:] = 0  # Junk could hold subnormal numbers, which are slow.
    return offsets


@inline
def folded(metric: Metric, values: Lanes, j: int) -> Lanes:
    """Columns from j on. Folding a circle in half brings no two points further apart."""
    if metric.periodic == 0:
        return values
    return minimum(values, load_first(metric.periods, j, WIDTH, len(metric.periods) - j) - values)


@inline
def offsets_from(metric: Metric, centre: Floats, values: Lanes, j: int) -> Lanes:
    """The stretched offsets of coordinates from column j on.

    A stretch of 0 never meets an infinite gap: weighted rows are held below 1e300.
    """
    left = len(centre) - j
    gaps = folded(metric, values, j) - load_first(centre, j, WIDTH, left)
    return gaps * load_first(metric.stretch, j, WIDTH, left)


@inline
def _symbols(values: Lanes) -> Lanes:
    values = values + 0.0  # The sum turns -0.0 into 0.0.
    is_own = minimum(maximum(values, 0.0), SYMBOLS - 1) + ROUNDER - ROUNDER == values
    hashed = cast(reinterpret(values, np.int64) * _HASH >> 56, np.int32) + (SYMBOLS + SYMBOLS // 2)
    return where(is_own, values, cast(hashed, np.float64))


@inline
def _gather(
    metric: Metric, points: Store, first: int, count: int, origin: Origin, out: Offsets, box: Floats
) -> None:
    """Write each WIDTH columns of the rows as a square, by (row, column), and widen the box."""
    width, ahead = len(origin.centre), min(first + GROUP, len(points.rows) - count)
    for i in range(count):
        prefetch(points.values, (points.rows[ahead + i], 0))
        prefetch(points.frames, (points.rows[ahead + i] if len(points.frames) else 0, 0))
    for j in range(0, width, WIDTH):
        low, high = splat(math.inf, WIDTH), splat(-math.inf, WIDTH)
        for i in range(count):
            prefetch(points.values, (points.rows[ahead + i], min(j + WIDTH, width) - 1))
            row = numbered_row(points, points.rows[first + i])
            values = coordinates(row, load_first(row.values, j, WIDTH, width - j))
            low, high = minimum(low, values), maximum(high, values)
            values = offsets_from(metric, origin.centre, values, j) * origin.unit
            values = _symbols(values) if metric.filter == HAMMING else values
            store(out, j * GROUP + i * WIDTH, cast(values, np.float32))
        if len(box):
            store(box, (0, j), minimum(load(box, (0, j), WIDTH), low))
            store(box, (1, j), maximum(load(box, (1, j), WIDTH), high))


@inline
def offsets_of(
    metric: Metric, points: Store, first: int, count: int, origin: Origin, out: Offsets, box: Floats
) -> None:
    """Fill `out` with the rows at `count` places from `first` on. Any other lanes hold junk.

    Unless it is empty, `box` is widened to take the rows in.
    """
    _gather(metric, points, first, count, origin, out, box)
    for at in range(0, len(out), SQUARE):
        store(out, at, deal(load(out, at, SQUARE), WIDTH))


@inline
def largest(offsets: Offsets) -> Lanes:
    """Each row's largest magnitude."""
    tops = splat(np.float32(0.0), SQUARE)
    for at in range(0, len(offsets), SQUARE):
        tops = maximum(tops, absolute(load(offsets, at, SQUARE)))
    return fold_max(tops, GROUP)


@inline
def mix(offsets: Offsets, width: int) -> None:
    """Rotate the rows by Hadamard transforms, so that a spike is spread over many columns.

    No Euclidean distance changes, but a row with a lower top is rounded in finer steps.
    """
    window = _WIDEST_MIX
    while window > width:
        window //= 2
    size = np.float32(1.0 / math.sqrt(window))
    for j in range(0, width, window):
        own = offsets[min(j, width - window) * GROUP :][: window * GROUP]
        for column in range(window):  # With no scrambled signs, equal values would all be gathered.
            sign = size if _HASH >> (column & 63) & 1 else -size
            store(own, column * GROUP, load(own, column * GROUP, GROUP) * sign)
        apart = GROUP
        while apart < len(own):
            for pair in range(0, len(own) // 2, GROUP):
                at = pair + (pair & -apart)
                a, b = load(own, at, GROUP), load(own, at + apart, GROUP)
                store(own, at, a + b)
                store(own, at + apart, a - b)
            apart *= 2
