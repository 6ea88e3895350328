"""Rounding a row to bytes about its block's centre, and what the bytes prove about distances.

For the Euclidean filter each row has a scale of its own. The other filters compare bytes directly,
so a block has one grid, and what lies beyond the grid is cut off and measured as `excess`.
docs/architecture.md derives the limits.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import (
    CHEBYSHEV,
    EUCLIDEAN,
    HAMMING,
    MANHATTAN,
    WIDTH,
    Floats,
    Metric,
    Row,
    accumulate,
    coordinates,
    fold,
    length,
)
from nearkin.engine.jit import choice, inline
from nearkin.engine.power import ROUNDER
from nearkin.engine.simd.emit import Lanes
from nearkin.engine.simd.lanes import (
    absolute,
    cast,
    fold_max,
    fold_sum,
    maximum,
    minimum,
    muladd,
    reinterpret,
    splat,
)
from nearkin.engine.simd.memory import load, load_padded, store

LEVELS = 127
OFFSET = 128
"""Added to a signed byte to make it unsigned."""

ETA = 2.0**-19
"""Relative room for the dozen float32 roundings between the bytes and a limit."""
_TINY = 2.0**-40
_WILD = 2.0**40
"""Offsets beyond this would overflow float32 when squared. Such a row is never filtered out."""


class Rounded(NamedTuple):
    """What is known of one rounded row, or of a vector of them, in its block's units."""

    error: Lanes
    """At least the distance from the row to its rounded self."""
    norm: Lanes
    """Euclidean: a little under the squared length. Manhattan: the sum of the unsigned bytes."""
    scale: Lanes
    """Euclidean: the value of one step of its bytes."""
    excess: Lanes
    """Euclidean: room to add for an upper limit. Others: the length of what was cut off."""


@inline
def centred(metric: Metric, row: Row, centre: Floats, unit: float, offsets: Floats) -> float:
    """Write a row's offsets from the centre, padded with zeros, and return the largest."""
    top = splat(0.0, WIDTH)
    for j in range(0, len(centre), WIDTH):
        values = coordinates(row, load_padded(row.values, j, WIDTH))
        if metric.periodic != 0:  # Folding a circle in half brings no two points further apart.
            period = load_padded(metric.periods, j, WIDTH)
            values = minimum(values, period - values)
        values = (values - load_padded(centre, j, WIDTH)) * load_padded(metric.stretch, j, WIDTH)
        store(offsets, j, values * unit)
        top = maximum(top, absolute(values * unit))
    return float(fold_max(top))


@inline
def to_bytes(
    metric: Metric, offsets: Floats, top: float, levels: int, offset: int, codes: NDArray[np.uint8]
) -> tuple[Rounded, float, float]:
    """Round offsets into `codes`. Also return their squared length, and the sum of signed bytes."""
    norm = metric.filter
    scale = max(top, _TINY) / levels if norm == EUCLIDEAN else 1.0
    inverse = 1.0 / scale
    errors = excesses = sums = squares = lengths = splat(0.0, WIDTH)
    for j in range(0, len(offsets), WIDTH):
        steps = kept = load(offsets, j, WIDTH) * inverse
        if norm != EUCLIDEAN:
            kept = minimum(maximum(steps, -levels), levels)
            excesses = accumulate(norm, excesses, steps - kept)
        shifted = kept + ROUNDER
        whole = shifted - ROUNDER
        store(codes, j, cast(reinterpret(shifted, np.int64) + offset, np.uint8))
        errors, sums = accumulate(norm, errors, kept - whole), sums + whole
        squares, lengths = muladd(whole, whole, squares), muladd(steps, steps, lengths)
    if norm == HAMMING:  # Bytes that differ prove that values differ, whatever was lost.
        return Rounded(0.0, 0.0, 0.0, 0.0), 0.0, 0.0
    if not top < _WILD:
        return Rounded(math.inf, 0.0, 0.0, 0.0), 0.0, 0.0
    error, total = length(norm, fold(norm, errors), 0.0) * scale * (1.0 + ETA), fold_sum(sums)
    if norm == EUCLIDEAN:
        squared = fold_sum(squares) * scale * scale
        rounded = Rounded(
            error + (1.0 + top) * _TINY, squared * (1.0 - ETA), scale, 3 * ETA * squared
        )
        return rounded, fold_sum(lengths) * scale * scale, total
    excess = fold(norm, excesses)
    unsigned = total + OFFSET * ((len(metric.stretch) + 3) & -4) if norm == MANHATTAN else 0.0
    return Rounded(error + ETA * (excess + unsigned + OFFSET), unsigned, 1.0, excess), 0.0, total


@inline
def seen_from_afar(query: Rounded, squared: float, radius: float) -> Rounded:
    """A tighter account of a Euclidean query that lies far outside a block of this radius.

    With the query's true squared length in place of the rounded one, its rounding error shifts a
    squared distance by at most 2 * error * radius, however far away it is.
    """
    doubt = 2.0 * query.error * radius * (1.0 + ETA) + 2.0 * ETA * squared
    return Rounded(math.sqrt(squared) * _TINY, squared - doubt, query.scale, 2.0 * doubt)


def _euclidean(norm: int, sums: Lanes, rows: Rounded, query: Any) -> tuple[Lanes, Lanes]:
    low = muladd(sums * rows.scale, -2.0 * query.scale, rows.norm + query.norm)
    return low, low + rows.excess + query.excess


def _manhattan(norm: int, sums: Lanes, rows: Rounded, query: Any) -> tuple[Lanes, Lanes]:
    kept = muladd(sums, -2.0, rows.norm + query.norm)  # |a - b| = a + b - 2 min(a, b)
    return kept + absolute(rows.excess - query.excess), kept + rows.excess + query.excess


def _chebyshev(norm: int, sums: Lanes, rows: Rounded, query: Any) -> tuple[Lanes, Lanes]:
    return maximum(sums, absolute(rows.excess - query.excess)), sums + rows.excess + query.excess


def _hamming(norm: int, sums: Lanes, rows: Rounded, query: Any) -> tuple[Lanes, Lanes]:
    return sums, sums + math.inf


apart = choice(
    {EUCLIDEAN: _euclidean, MANHATTAN: _manhattan, CHEBYSHEV: _chebyshev, HAMMING: _hamming}
)
"""From a tile's sums, limits on the filter values between rounded rows and a rounded query."""
