"""Rounding a group of rows to bytes.

For the Euclidean filter each row has a step of its own. Manhattan and Chebyshev compare bytes
directly, so a block has one grid, and what lies beyond it is cut off. Hamming needs only symbols.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import CHEBYSHEV, EUCLIDEAN, HAMMING, MANHATTAN
from nearkin.engine.jit import Fixed, choice, inline
from nearkin.engine.offsets import GROUP, SYMBOLS, Offsets, largest, mix
from nearkin.engine.simd.emit import Lanes
from nearkin.engine.simd.lanes import (
    absolute,
    cast,
    fold_max,
    fold_sum,
    lane_numbers,
    maximum,
    minimum,
    reinterpret,
    repeat,
    splat,
    sqrt,
    where,
)
from nearkin.engine.simd.memory import load, store

BITS = Fixed(-1)
"""Rows are coded to suit their filter norm, or in this way: for Hamming distance on 0s and 1s."""

LEVELS = 127
OFFSET = 128
"""Added to a signed byte to make it unsigned."""

ETA = 2.0**-17
"""Relative room for all the float32 roundings between a row and a limit."""
TINY = 2.0**-36
_WILD = 2.0**40
"""Offsets beyond this would overflow float32 when squared. Such a row is never filtered out."""
_ROUNDER = 1.5 * 2.0**23
"""Adding this rounds a float32 to a whole number, which then sits in the low bits of the sum."""
_WORD = 4 * GROUP


class Rounded(NamedTuple):
    """What is known of one rounded row, or of a vector of them, in its block's units."""

    error: Lanes
    """At least the distance from the row to its rounded self."""
    norm: Lanes
    """Euclidean: a little under the squared length. Manhattan: the sum of the unsigned bytes."""
    size: Lanes
    """Euclidean: the value of one step of its bytes. Hamming: how many of its values share their
    codes with others. Otherwise: the length of what was cut off."""


class Target(NamedTuple):
    """Where a group's codes go: by (word, row), from row `first` on."""

    codes: NDArray[np.int32]
    first: int
    levels: int
    """Bytes run from -levels to levels, before `offset` is added."""
    offset: int


@inline
def _store_word(target: Target, word: int, numbers: Lanes) -> None:
    """Write the low bytes of four columns."""
    columns = lane_numbers(_WORD) / GROUP
    store(target.codes, (word, target.first), fold_sum((numbers & 255) << columns * 8, GROUP))


@inline
def _add(totals: Lanes, terms: Lanes) -> Lanes:
    """Add a word's terms to each row's total, in float64, so that errors do not grow with width."""
    return totals + cast(fold_sum(terms, GROUP), np.float64)


@inline
def _unless_wild(top: Lanes, error: Lanes, norm: Lanes, size: Lanes) -> Rounded:
    """Errors get a margin, since the limits multiply them by roots of slightly low norms."""
    is_tame = top < _WILD
    return Rounded(
        where(is_tame, cast(error * (1.0 + 2.0 * ETA), np.float32), math.inf),
        where(is_tame, cast(norm, np.float32), 0.0),
        where(is_tame, cast(size, np.float32), 0.0),
    )


def _to_scale(_: int, offsets: Offsets, width: int, mixes: bool, target: Target) -> Any:
    top = unmixed = largest(offsets)
    if mixes:
        mix(offsets, width)
        top = largest(offsets)
    inverse = splat(np.float32(target.levels), GROUP) / maximum(top, TINY)
    errors = products = squares = sums = splat(0.0, GROUP)
    for word in range(len(target.codes)):
        steps = load(offsets, word * _WORD, _WORD) * repeat(inverse, _WORD)
        shifted = steps + _ROUNDER
        whole = shifted - _ROUNDER
        _store_word(target, word, reinterpret(shifted, np.int32) + target.offset)
        errors, sums = _add(errors, (steps - whole) * (steps - whole)), _add(sums, whole)
        products, squares = _add(products, steps * whole), _add(squares, whole * whole)
    # With the step that fits best, a row's error is at right angles to its rounded self.
    step = 1.0 / cast(inverse, np.float64)
    norm = (products * 2.0 - squares + errors) * step * step
    error = sqrt(errors) * step + sqrt(norm) * (ETA / 4) + TINY  # And what float32 has lost.
    size = products / maximum(squares, 1.0) * step
    return _unless_wild(unmixed, error, norm * (1.0 - ETA), size), cast(sums, np.int32)


def _to_grid(norm: int, offsets: Offsets, width: int, mixes: bool, target: Target) -> Any:
    errors = excess = sums = splat(0.0, GROUP)
    for word in range(len(target.codes)):
        steps = load(offsets, word * _WORD, _WORD)
        kept = minimum(maximum(steps, -target.levels), target.levels)
        shifted = kept + _ROUNDER
        whole = shifted - _ROUNDER
        _store_word(target, word, reinterpret(shifted, np.int32) + target.offset)
        errors = _include(norm, errors, absolute(kept - whole))
        excess, sums = _include(norm, excess, absolute(steps - kept)), _add(sums, whole)
    middle = OFFSET * (4 * len(target.codes) if norm == MANHATTAN else 1)
    unsigned = (sums + middle) * (1.0 if norm == MANHATTAN else 0.0)
    error = errors + (excess + 2 * middle) * ETA  # No sum of bytes passes twice the middle.
    return _unless_wild(largest(offsets), error, unsigned, excess), splat(np.int32(0), GROUP)


_include = choice(
    {
        MANHATTAN: lambda norm, totals, terms: _add(totals, terms),
        CHEBYSHEV: lambda norm, totals, terms: maximum(
            totals, cast(fold_max(terms, GROUP), np.float64)
        ),
    }
)


def _to_symbols(coding: int, offsets: Offsets, width: int, mixes: bool, target: Target) -> Any:
    """A symbol's code is its low byte, or one bit that is set unless it is 0."""
    each, most = (32, 1) if coding == BITS else (4, SYMBOLS - 1)
    shared = zeros = splat(np.int32(0), GROUP)
    for word in range(len(target.codes)):
        codes = zeros
        for j in range(min(each, width - word * each)):
            symbols = cast(load(offsets, (word * each + j) * GROUP, GROUP), np.int32)
            shared = where(symbols > most, shared + 1, shared)
            own = minimum(symbols, 1) if coding == BITS else symbols & 255
            codes = codes | own << j * (32 // each)
        store(target.codes, (word, target.first), codes)
    none = cast(zeros, np.float32)
    return Rounded(none, none, cast(shared, np.float32)), zeros


encode = choice(
    {EUCLIDEAN: _to_scale}
    | dict.fromkeys((MANHATTAN, CHEBYSHEV), _to_grid)
    | dict.fromkeys((HAMMING, BITS), _to_symbols)
)
"""Write the codes of some offsets. For the Euclidean filter, also sum each row's signed bytes."""
