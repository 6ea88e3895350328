"""Powers and roots from basic arithmetic: unlike libm's, vectorised and the same anywhere."""

import math

import numpy as np

from nearkin.engine.jit import inline
from nearkin.engine.simd.emit import Lanes
from nearkin.engine.simd.lanes import cast, maximum, minimum, reinterpret, where

_LN2 = 0.6931471805599453
_SMALLEST_NORMAL = 2.0**-1022
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
ROUNDER = 1.5 * 2.0**52
"""Adding this rounds a number to a whole one, which then sits in the low bits of the sum."""

# Taylor coefficients, highest first, enough for a truncation error below 2**-56.
_ATANH = tuple(2 / (_LN2 * (2 * n + 1)) for n in reversed(range(11)))
_EXP = tuple(1 / math.factorial(n) for n in reversed(range(14)))

MOST_MULTIPLIED = 64
"""Whole powers up to this are multiplied out, so that ties among whole numbers stay exact."""


@inline
def _polynomial(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    total = x * 0.0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@inline
def _log2(x: Lanes) -> Lanes:
    word = reinterpret(x, np.int64)
    exponent = (word - _ROOT_HALF_BITS) >> 52
    mantissa = reinterpret(word - (exponent << 52), np.float64)  # within a factor √2 of 1
    z = (mantissa - 1.0) / (mantissa + 1.0)
    return cast(exponent, np.float64) + z * _polynomial(z * z, _ATANH)


@inline
def _exp2(x: Lanes) -> Lanes:
    """2**x, which is 0 from about -1023 down and infinite from about 1024 up."""
    x = minimum(maximum(x, -1023.0), 1024.0)
    shifted = x + ROUNDER
    whole = reinterpret((reinterpret(shifted, np.int64) + 1023) << 52, np.float64)
    return whole * _polynomial((x - (shifted - ROUNDER)) * _LN2, _EXP)


@inline
def is_multiplied(p: float) -> bool:
    return p <= MOST_MULTIPLIED and p == int(p)


@inline
def power(x: Lanes, p: float) -> Lanes:
    """x**p for x >= 0."""
    if not is_multiplied(p):
        return where(x < _SMALLEST_NORMAL, 0.0, _exp2(_log2(x) * p))
    result, left = x, int(p) - 1
    while left:
        if left & 1:
            result = result * x
        x, left = x * x, left >> 1
    return result


@inline
def root(x: float, p: float) -> float:
    """x**(1/p) for a normal x > 0."""
    guess: float = _exp2(_log2(x) / p)
    if is_multiplied(p):  # One step of Newton's method recovers the digits lost in the logarithm.
        reached = power(guess, p)
        guess -= guess * ((reached - x) / (p * reached))
    return guess
