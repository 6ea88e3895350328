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
    muladd,
    reinterpret,
    repeat,
    splat,
    sqrt,
    where,
)
from nearkin.engine.simd.memory import load, store
from nearkin.engine.simd.tile import IN_HALVES, SPAN

BITS = Fixed(-1)
"""Rows are coded to suit their filter norm, or in this way: for Hamming distance on 0s and 1s."""
FINE = Fixed(-2)
"""Or in 16 bits, for the Euclidean filter. That takes twice as long, but leaves few survivors."""

LEVELS = 127
OFFSET = 128
"""Added to a signed byte to make it unsigned."""

_FINE_LENGTH = 32000
"""The steps in a FINE row's length, so that its values fit 16 bits and its dot products 32."""

ETA = 2.0**-17
"""Relative room for all the float32 roundings between a row and a limit."""
TINY = 2.0**-36
WILD = 2.0**40
"""Offsets beyond this would overflow float32 when squared. Such a row is never filtered out."""
_ROUNDER = 1.5 * 2.0**23
"""Adding this rounds a float32 to a whole number, which then sits in the low bits of the sum."""
_WORD, _WORD_PAIR = 4 * GROUP, 2 * GROUP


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
    longest: int
    """The greatest length that `_longest_half` may have in bytes, where tiles sum in halves."""


@inline
def _store_word(target: Target, word: int, numbers: Lanes) -> None:
    """Write the low bytes of four columns."""
    columns = lane_numbers(_WORD) / GROUP
    store(target.codes, (word, target.first), fold_sum((numbers & 255) << columns * 8, GROUP))


@inline
def _store_fine(target: Target, word: int, numbers: Lanes) -> None:
    """Write the low 16 bits of four columns, in two words."""
    columns = lane_numbers(_WORD) / GROUP
    pairs = fold_sum((numbers & 0xFFFF) << (columns >> 1) * 16, _WORD_PAIR)
    first = lane_numbers(_WORD_PAIR) < GROUP
    store(target.codes, (word, target.first), fold_sum(where(first, pairs, 0), GROUP))
    store(target.codes, (word + 1, target.first), fold_sum(where(first, 0, pairs), GROUP))


@inline
def _add(totals: Lanes, terms: Lanes) -> Lanes:
    """Add a word's terms to each row's total, in float64, so that errors do not grow with width."""
    return totals + cast(fold_sum(terms, GROUP), np.float64)


@inline
def _unless_wild(top: Lanes, error: Lanes, norm: Lanes, size: Lanes) -> Rounded:
    """Errors get a margin, since the limits multiply them by roots of slightly low norms."""
    is_tame = top < WILD
    return Rounded(
        where(is_tame, cast(error * (1.0 + 2.0 * ETA), np.float32), math.inf),
        where(is_tame, cast(norm, np.float32), 0.0),
        where(is_tame, cast(size, np.float32), 0.0),
    )


@inline
def _to_scale(coding: int, offsets: Offsets, top: Lanes, inverse: Lanes, target: Target) -> Any:
    """Round rows whose `inverse` steps are given, and whose largest offsets are `top`."""
    errors = leans = squares = splat(0.0, GROUP)
    for word in range(len(target.codes) // (2 if coding == FINE else 1)):
        steps = load(offsets, word * _WORD, _WORD) * repeat(inverse, _WORD)
        shifted = steps + _ROUNDER
        whole = shifted - _ROUNDER
        if coding == FINE:
            _store_fine(target, 2 * word, reinterpret(shifted, np.int32))
        else:
            _store_word(target, word, reinterpret(shifted, np.int32) + target.offset)
        errors = _add(errors, (steps - whole) * (steps - whole))
        leans, squares = _add(leans, (steps - whole) * whole), _add(squares, whole * whole)
    step, fit = 1.0 / cast(inverse, np.float64), leans / maximum(squares, 1.0)
    norm = (squares + leans * 2.0 + errors) * step * step
    # The step that fits best takes away the part of a row's error that lies along its rounded self.
    errors, size = errors * (1.0 + ETA) - leans * fit, (fit + 1.0) * step
    error = sqrt(errors) * step + sqrt(norm) * (ETA / 4) + TINY  # And what float32 has lost.
    return _unless_wild(top, error, norm * (1.0 - ETA), size)


@inline
def _longest_half(offsets: Offsets) -> Lanes:
    """Each row's greatest length over the first or the last two columns of a span's words."""
    most = splat(np.float32(0.0), GROUP)
    for start in range(0, len(offsets), SPAN * _WORD):
        first = last = splat(np.float32(0.0), _WORD_PAIR)
        for at in range(start, min(start + SPAN * _WORD, len(offsets)), _WORD):
            a, b = load(offsets, at, _WORD_PAIR), load(offsets, at + _WORD_PAIR, _WORD_PAIR)
            first, last = muladd(a, a, first), muladd(b, b, last)
        most = maximum(most, maximum(fold_sum(first, GROUP), fold_sum(last, GROUP)))
    return sqrt(most)


def _to_bytes(coding: int, offsets: Offsets, width: int, mixes: bool, target: Target) -> Any:
    top = unmixed = largest(offsets)
    if mixes:  # Mixing could overflow a wild row into NaN, so that is judged before.
        mix(offsets, width)
        top = largest(offsets)
    inverse = splat(np.float32(target.levels), GROUP) / maximum(top, TINY)
    if IN_HALVES:
        length = maximum(_longest_half(offsets), TINY)
        inverse = minimum(splat(np.float32(target.longest), GROUP) / length, inverse)
    return _to_scale(coding, offsets, unmixed, inverse, target)


def _to_fine(coding: int, offsets: Offsets, width: int, mixes: bool, target: Target) -> Any:
    squares = splat(0.0, GROUP)
    for at in range(0, len(offsets), _WORD):
        squares = _add(squares, load(offsets, at, _WORD) * load(offsets, at, _WORD))
    lengths = cast(sqrt(squares), np.float32)
    inverse = splat(np.float32(_FINE_LENGTH), GROUP) / maximum(lengths, TINY)
    return _to_scale(coding, offsets, lengths, inverse, target)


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
    return _unless_wild(largest(offsets), error, unsigned, excess)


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
    return Rounded(none, none, cast(shared, np.float32))


encode = choice(
    {EUCLIDEAN: _to_bytes, FINE: _to_fine}
    | dict.fromkeys((MANHATTAN, CHEBYSHEV), _to_grid)
    | dict.fromkeys((HAMMING, BITS), _to_symbols)
)
"""Write the codes of some offsets. Return what is known of them as Rounded."""


def words_for(coding: int, width: int) -> int:
    """The 32-bit words that hold a row's codes."""
    return -(-width // 32) if coding == BITS else -(-width // 4) * (2 if coding == FINE else 1)
