"""Rounding a row to bytes about its block's centre, and what the bytes prove about distances.

For the Euclidean filter each row has a scale of its own. Manhattan and Chebyshev compare bytes
directly, so a block has one grid, and what lies beyond it is cut off. Hamming needs only symbols.
docs/architecture.md derives the limits.
"""

import math
from typing import Any, NamedTuple

import numpy as np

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
from nearkin.engine.jit import Fixed, choice, inline
from nearkin.engine.power import ROUNDER
from nearkin.engine.simd.emit import Lanes
from nearkin.engine.simd.lanes import (
    absolute,
    bits,
    cast,
    count_bits,
    fold_max,
    fold_sum,
    maximum,
    minimum,
    muladd,
    reinterpret,
    splat,
    where,
)
from nearkin.engine.simd.memory import load, load_first, store
from nearkin.engine.simd.network import rotate

BITS = Fixed(-1)
"""Rows are coded to suit their filter norm, or in this way: for Hamming distance on 0s and 1s."""

LEVELS = 127
OFFSET = 128
"""Added to a signed byte to make it unsigned."""

ETA = 2.0**-19
"""Relative room for the dozen float32 roundings between the bytes and a limit."""
_MIXER = 0x1E3779B97F4A7C15
_TINY = 2.0**-36
_WILD = 2.0**40
"""Offsets beyond this would overflow float32 when squared. Such a row is never filtered out."""


class Rounded(NamedTuple):
    """What is known of one rounded row, or of a vector of them, in its block's units."""

    error: Lanes
    """At least the distance from the row to its rounded self."""
    norm: Lanes
    """Euclidean: a little under the squared length. Manhattan: the sum of the unsigned bytes."""
    size: Lanes
    """Euclidean: the value of one step of its bytes. Hamming: how many of its values share their
    codes with others. Otherwise: the length of what was cut off."""


def padded_width(width: int) -> int:
    return -(-width // WIDTH) * WIDTH


@inline
def folded(metric: Metric, values: Lanes, j: int) -> Lanes:
    """Columns from j on. Folding a circle in half brings no two points further apart."""
    if metric.periodic == 0:
        return values
    return minimum(values, load_first(metric.periods, j, WIDTH, len(metric.periods) - j) - values)


@inline
def centred(metric: Metric, row: Row, centre: Floats, unit: float, offsets: Floats) -> float:
    """Write a row's offsets from the centre, padded with zeros, and return the largest."""
    top = splat(0.0, WIDTH)
    for j in range(0, len(centre), WIDTH):
        left = len(centre) - j
        values = coordinates(row, load_first(row.values, j, WIDTH, left))
        gaps = folded(metric, values, j) - load_first(centre, j, WIDTH, left)
        values = gaps * load_first(metric.stretch, j, WIDTH, left)
        store(offsets, j, values * unit)
        top = maximum(top, absolute(values * unit))
    return float(fold_max(top))


def _mixer(window: int) -> Any:
    def mix(offsets: Floats) -> float:
        for j in range(0, len(offsets), window):
            at = min(j, len(offsets) - window)
            store(offsets, at, rotate(load(offsets, at, window)))
        top = splat(0.0, WIDTH)
        for j in range(0, len(offsets), WIDTH):
            top = maximum(top, absolute(load_first(offsets, j, WIDTH, len(offsets) - j)))
        return float(fold_max(top))

    return inline(mix)


_mix_wide, _mix_narrow = _mixer(64), _mixer(16)


@inline
def mixed(offsets: Floats, top: float) -> float:
    """Rotate offsets so that a spike is spread over many columns, and return the new largest.

    No Euclidean distance changes, but a row with a lower top is rounded in finer steps.
    """
    if len(offsets) < 16 or not top < _WILD:
        return top
    return float(_mix_wide(offsets) if len(offsets) >= 64 else _mix_narrow(offsets))


def _to_bytes(
    norm: int, metric: Metric, offsets: Floats, top: float, levels: int, offset: int, codes: Any
) -> tuple[Rounded, float, float]:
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
    if not top < _WILD:
        return Rounded(math.inf, 0.0, 0.0), 0.0, 0.0
    error, total = length(norm, fold(norm, errors), 0.0) * scale * (1.0 + ETA), fold_sum(sums)
    if norm == EUCLIDEAN:
        squared = fold_sum(squares) * scale * scale
        rounded = Rounded(error + (1.0 + top) * _TINY, squared * (1.0 - ETA), scale)
        return rounded, fold_sum(lengths) * scale * scale, total
    excess = fold(norm, excesses)
    unsigned = total + OFFSET * ((len(metric.stretch) + 3) & -4) if norm == MANHATTAN else 0.0
    return Rounded(error + ETA * (excess + unsigned + OFFSET), unsigned, excess), 0.0, total


def _to_symbols(
    coding: int, metric: Metric, values: Floats, top: float, levels: int, offset: int, codes: Any
) -> tuple[Rounded, float, float]:
    """Small whole numbers are their own codes. Other values get a hash, or the bit 1."""
    shared = 0
    for j in range(0, len(values), WIDTH):
        value = load(values, j, WIDTH) + 0.0  # The sum turns -0.0 into 0.0.
        shifted = minimum(maximum(value, 0.0), 1.0 if coding == BITS else 255.0) + ROUNDER
        is_own = shifted - ROUNDER == value
        shared += WIDTH - count_bits(bits(is_own))
        if coding == BITS:
            codes[j // WIDTH] = ~bits(value == 0.0)
        else:
            hashed = reinterpret(value, np.int64) * _MIXER >> 56
            store(codes, j, cast(where(is_own, reinterpret(shifted, np.int64), hashed), np.uint8))
    return Rounded(0.0, 0.0, float(shared)), 0.0, 0.0


encode = choice(
    dict.fromkeys((EUCLIDEAN, MANHATTAN, CHEBYSHEV), _to_bytes)
    | dict.fromkeys((HAMMING, BITS), _to_symbols)
)
"""Write the codes of some offsets. For the Euclidean filter, also return the offsets' squared
length and the sum of the signed bytes."""


@inline
def seen_from_afar(query: Rounded, squared: float, radius: float) -> tuple[Rounded, float]:
    """A tighter account of a Euclidean query that lies far outside a block of this radius.

    With the query's true squared length in place of the rounded one, its rounding error shifts a
    squared distance by at most 2 * error * radius, however far away it is. The second result is
    what an upper limit must add.
    """
    doubt = 2.0 * query.error * radius * (1.0 + ETA) + 2.0 * ETA * squared
    return Rounded(math.sqrt(squared) * _TINY, squared - doubt, query.size), 2.0 * doubt


def _euclidean(norm: int, sums: Lanes, rows: Rounded, query: Any) -> tuple[Lanes, Lanes]:
    low = muladd(sums * (rows.size * -2.0), query.size, rows.norm + query.norm)
    return low, muladd(rows.norm, 4.0 * ETA, low)


def _manhattan(norm: int, sums: Lanes, rows: Rounded, query: Any) -> tuple[Lanes, Lanes]:
    kept = muladd(sums, -2.0, rows.norm + query.norm)  # |a - b| = a + b - 2 min(a, b)
    return kept + absolute(rows.size - query.size), kept + rows.size + query.size


def _chebyshev(norm: int, sums: Lanes, rows: Rounded, query: Any) -> tuple[Lanes, Lanes]:
    return maximum(sums, absolute(rows.size - query.size)), sums + rows.size + query.size


def _hamming(norm: int, sums: Lanes, rows: Rounded, query: Any) -> tuple[Lanes, Lanes]:
    return sums, sums + rows.size + query.size


apart = choice(
    {EUCLIDEAN: _euclidean, MANHATTAN: _manhattan, CHEBYSHEV: _chebyshev, HAMMING: _hamming}
)
"""From a tile's sums, limits on the filter values between rounded rows and a rounded query."""
