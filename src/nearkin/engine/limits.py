"""What the bytes prove about distances, in a block's units. docs/architecture.md has the proofs.

A tile's sums give each row a *score*. With the query's `norm` added, it is about the filter value.
A Euclidean query comes with its `size` multiplied by -2.
"""

from typing import Any

from nearkin.engine.distance import CHEBYSHEV, EUCLIDEAN, HAMMING, MANHATTAN
from nearkin.engine.jit import choice
from nearkin.engine.rounding import ETA, Rounded
from nearkin.engine.simd.emit import Lanes
from nearkin.engine.simd.lanes import absolute, maximum, minimum, muladd, sqrt


def _by_filter(euclidean: Any, other: Any) -> Any:
    return choice({EUCLIDEAN: euclidean} | dict.fromkeys((MANHATTAN, CHEBYSHEV, HAMMING), other))


score = choice(
    {
        EUCLIDEAN: lambda norm, sums, rows, query: muladd(sums * rows.size, query.size, rows.norm),
        # |a - b| = a + b - 2 min(a, b)
        MANHATTAN: lambda norm, sums, rows, query: (
            muladd(sums, -2.0, rows.norm) + absolute(rows.size - query.size)
        ),
        CHEBYSHEV: lambda norm, sums, rows, query: maximum(sums, absolute(rows.size - query.size)),
        HAMMING: lambda norm, sums, rows, query: sums,
    }
)


def _euclidean_limits(
    norm: int, scores: Lanes, rows: Rounded, query: Any, caution: float
) -> tuple[Lanes, Lanes]:
    low = scores + query.norm  # The norms are low by ETA, and must now be high by as much.
    high = maximum(muladd(rows.norm + query.norm, 3.0 * ETA, low), 0.0)
    doubt = rows.error * muladd(sqrt(minimum(high, query.norm)), 2.0, query.error)
    doubt = muladd(muladd(sqrt(minimum(high, rows.norm)), 2.0, rows.error), query.error, doubt)
    return maximum(low - doubt, 0.0), muladd(doubt, caution, high)


def _other_limits(
    norm: int, scores: Lanes, rows: Rounded, query: Any, caution: float
) -> tuple[Lanes, Lanes]:
    low, doubt = scores + query.norm, rows.error + query.error
    unknown = minimum(rows.size, query.size) * 2.0 if norm == MANHATTAN else rows.size + query.size
    return maximum(low * (1.0 - ETA) - doubt, 0.0), (low + unknown + doubt * caution) * (1.0 + ETA)


limits = _by_filter(_euclidean_limits, _other_limits)
"""A lower and an upper limit on the filter values of rows with these scores.

With a `caution` below 1, the upper one has only that share of its room for rounding, and may fail.
"""


def _euclidean_aim(norm: int, bound: float, query: Any, radius: float) -> None:
    apart = sqrt(bound) + query.error
    query.reach = (bound + 2.0 * query.error * min(apart, radius)) * (1.0 + ETA) - query.norm
    query.swing = min(apart, sqrt(query.norm)) + 2.0 * query.error


def _other_aim(norm: int, bound: float, query: Any, radius: float) -> None:
    query.reach = (bound + query.error) * (1.0 + ETA) - query.norm


aim_at = _by_filter(_euclidean_aim, _other_aim)
"""Fit a query's `reach` and `swing` to a bound, among rows that are no longer than `radius`."""

cutoff = _by_filter(
    lambda norm, errors, query: muladd(errors + errors, errors + query.swing, query.reach),
    lambda norm, errors, query: errors + query.reach,
)
"""A row with this error and a higher score is beyond the bound at which the query is aimed."""
