"""The one exact distance, and the cheap filter values that stand in for it.

A norm is a per-axis `term` and a way to `combine` terms. A *filter value* is the combined terms
of the stretched gaps, under the metric's filter norm, with no root taken.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.jit import Fixed, choice, inline, kernel
from nearkin.engine.power import is_multiplied, power, root
from nearkin.engine.simd.emit import Lanes
from nearkin.engine.simd.lanes import (
    absolute,
    bits,
    cast,
    fold_max,
    fold_sum,
    maximum,
    minimum,
    muladd,
    splat,
    sqrt,
    where,
)
from nearkin.engine.simd.memory import gather, load, load_first

type Floats = NDArray[np.float64]

MANHATTAN, EUCLIDEAN, CHEBYSHEV, HAMMING, POWER = map(Fixed, range(5))

# What is reported: the norm, its terms with no root taken, or a function of a unit sphere's chord.
PLAIN, ROOTLESS, COSINE, ARC = range(4)

WIDTH = 8
"""Columns summed side by side. It fixes the order of additions, and with it every result's bits."""

MARGIN = 2.0**-20
"""Relative room for rounding in float64 sums of up to 2**20 terms, many times over."""

# A direct sum of powers is trusted in this range: no term that matters has overflowed or vanished.
_SAFE_LOW, _SAFE_HIGH = 1e-180, 1e300


class Metric(NamedTuple):
    """A distance as kernels see it. Before `form`, it is (sum of weight * gap**p) ** (1/p)."""

    norm: Fixed
    filter: Fixed
    """The norm that filters use: `norm` itself, unless that is POWER."""
    periodic: Fixed
    p: float
    form: int
    divisor: float
    """The reported distance is divided by this."""
    is_weighted: int
    weights: Floats
    stretch: Floats
    """Each column's factor in filters: weight**(1/p), times `scale`."""
    periods: Floats
    """Each column's period, or infinity."""
    scale: float
    """A power of two that brings the data's usual gaps near 1, so that their squares exist."""
    under: float
    over: float
    """The exact norm lies between `under` and `over` times the filter norm."""
    slack: float
    """over / under as a factor on filter values."""
    floor: float
    ceiling: float
    """Outside these, filter values or reported distances may underflow or overflow into ties."""


class Row(NamedTuple):
    """A stored row, whose coordinates are (values - shift) * gain."""

    values: NDArray[Any]
    shift: float
    gain: float


def _by_norm(default: Any, **special: Any) -> Any:
    names = {"manhattan": MANHATTAN, "euclidean": EUCLIDEAN, "chebyshev": CHEBYSHEV}
    names |= {"hamming": HAMMING, "power": POWER}
    return choice({norm: special.get(name, default) for name, norm in names.items()})


term = _by_norm(
    lambda norm, gap, p: absolute(gap),
    euclidean=lambda norm, gap, p: gap * gap,
    hamming=lambda norm, gap, p: where(gap == 0.0, 0.0, 1.0),
    power=lambda norm, gap, p: power(absolute(gap), p),
)
combine = _by_norm(lambda norm, a, b: a + b, chebyshev=lambda norm, a, b: maximum(a, b))
fold = _by_norm(lambda norm, lanes: fold_sum(lanes), chebyshev=lambda norm, lanes: fold_max(lanes))

length = _by_norm(
    lambda norm, total, p: total,
    euclidean=lambda norm, total, p: sqrt(total),
    power=lambda norm, total, p: root(total, p),
)
"""The norm that has these combined terms."""

level = _by_norm(lambda norm, length: length, euclidean=lambda norm, length: length * length)
"""The filter value of a filter norm: the inverse of `length`."""

accumulate = _by_norm(
    lambda norm, total, gap: combine(norm, total, term(norm, gap, 0.0)),
    euclidean=lambda norm, total, gap: muladd(gap, gap, total),
)
"""Add an axis to a filter value."""


@inline
def _wrapped(period: Lanes, low: Lanes, high: Lanes, at: Lanes) -> Lanes:
    """The gap to an interval by way of the seam. Whenever it is the shorter, it rounds once."""
    return minimum((period - high) + at, (period - at) + low)


gap_to_point = choice(
    {
        False: lambda periodic, period, point, at: point - at,
        True: lambda periodic, period, point, at: minimum(
            absolute(point - at), _wrapped(period, point, point, at)
        ),
    }
)
gap_to_interval = choice(
    {
        False: lambda periodic, period, low, high, at: maximum(maximum(low - at, at - high), 0.0),
        True: lambda periodic, period, low, high, at: minimum(
            maximum(maximum(low - at, at - high), 0.0), _wrapped(period, low, high, at)
        ),
    }
)


@inline
def gap_to_box(
    metric: Metric, period: Lanes, low: Lanes, high: Lanes, at: Lanes, far: bool
) -> Lanes:
    if far:
        return maximum(at - low, high - at)
    return gap_to_interval(metric.periodic, period, low, high, at)


@inline
def box_level(metric: Metric, boxes: NDArray[Any], box: int, query: Floats, far: bool) -> float:
    """The least filter value of any point in a box or, if `far`, at least the greatest."""
    total = splat(0.0, WIDTH)
    for j in range(0, len(query), WIDTH):
        left = len(query) - j
        low = cast(load_first(boxes, (box, 0, j), WIDTH, left), np.float64)
        high = cast(load_first(boxes, (box, 1, j), WIDTH, left), np.float64)
        at = load_first(query, j, WIDTH, left)
        gap = gap_to_box(metric, load_first(metric.periods, j, WIDTH, left), low, high, at, far)
        total = accumulate(metric.filter, total, gap * load_first(metric.stretch, j, WIDTH, left))
    return float(fold(metric.filter, total))


@inline
def coordinates(row: Row, values: Lanes) -> Lanes:
    return (cast(values, np.float64) - row.shift) * row.gain


@inline
def are_twins(a: Row, b: Row) -> bool:
    for j in range(0, len(a.values), WIDTH):
        left = len(a.values) - j
        own = coordinates(a, load_first(a.values, j, WIDTH, left))
        same = bits(own == coordinates(b, load_first(b.values, j, WIDTH, left)))
        if ~same & ((1 << min(left, WIDTH)) - 1):
            return False
    return True


@inline
def _gap(metric: Metric, row: Row, query: Floats, j: int) -> float:
    point = coordinates(row, row.values[j])
    return float(gap_to_point(metric.periodic, metric.periods[j], point, query[j]))


@inline
def _total(metric: Metric, row: Row, query: Floats, top: float) -> float:
    """Combine the weighted terms or, given `top`, the terms of the stretched gaps over it."""
    norm, total = metric.norm, 0.0
    whole = len(query) & -WIDTH
    if whole:
        totals = splat(0.0, WIDTH)
        for j in range(0, whole, WIDTH):
            points, at = coordinates(row, load(row.values, j, WIDTH)), load(query, j, WIDTH)
            gaps = gap_to_point(metric.periodic, load(metric.periods, j, WIDTH), points, at)
            if top:
                gaps = gaps * (load(metric.stretch, j, WIDTH) / metric.scale) / top
            terms = term(norm, gaps, metric.p)
            if metric.is_weighted and not top:
                terms = terms * load(metric.weights, j, WIDTH)
            totals = combine(norm, totals, terms)
        total = fold(norm, totals)
    for j in range(whole, len(query)):
        gap, weight = _gap(metric, row, query, j), metric.weights[j]
        if top:
            gap, weight = gap * (metric.stretch[j] / metric.scale) / top, 1.0
        total = combine(norm, total, term(norm, gap, metric.p) * weight)
    return total


@inline
def _has_one_zero_vector(row: Row, query: Floats) -> bool:
    own, asked = 0, splat(0.0, WIDTH)
    for j in range(0, len(query), WIDTH):
        asked = asked + absolute(load_first(query, j, WIDTH, len(query) - j))
    while row.gain != 0.0 and own < len(query) and coordinates(row, row.values[own]) == 0.0:
        own += 1
    return bool((row.gain == 0.0 or own == len(query)) != (fold_sum(asked) == 0.0))


@inline
def exact(metric: Metric, row: Row, query: Floats) -> float:
    """The distance that is reported. Every path gets it here, with no fused operations."""
    norm, top, total = metric.norm, 1.0, math.nan
    if norm != POWER or is_multiplied(metric.p):
        total = _total(metric, row, query, 0.0)
    has_powers = (norm == EUCLIDEAN) | (norm == POWER)
    if has_powers and not _SAFE_LOW < total < _SAFE_HIGH:
        top, total = 0.0, 1.0
        for j in range(len(query)):
            top = max(top, abs(_gap(metric, row, query, j)) * (metric.stretch[j] / metric.scale))
        if 0.0 < top < math.inf:
            total = _total(metric, row, query, top)
    if metric.form == PLAIN:
        return top * float(length(norm, total, metric.p))
    if metric.form == ARC:
        return 2.0 * math.asin(min(0.5 * top * math.sqrt(total), 1.0)) / metric.divisor
    if metric.form == COSINE:
        if abs(total - 1.0) < MARGIN and _has_one_zero_vector(row, query):
            return 1.0
        total = min(total, 4.0) if top == 1.0 else total
    return total * top * top / metric.divisor


@inline
def suits_lanes(metric: Metric) -> bool:
    """Whether `exact` adds the terms in turn and then takes at most a square root."""
    return bool(
        len(metric.weights) < WIDTH and metric.form == PLAIN and metric.norm == metric.filter
    )


@inline
def exact_in_lanes(metric: Metric, columns: Any, places: Lanes, query: Floats) -> tuple[Lanes, int]:
    """`exact` for a row in each lane, and a bit for each lane in which it has the same result."""
    norm = metric.filter
    totals = tops = splat(0.0, WIDTH)
    for j in range(len(query)):
        points = cast(gather(columns[j], places), np.float64)
        gaps = gap_to_point(metric.periodic, metric.periods[j], points, query[j])
        totals = combine(norm, totals, term(norm, gaps, 0.0) * metric.weights[j])
        tops = maximum(tops, absolute(gaps))
    is_safe = ((totals > _SAFE_LOW) & (totals < _SAFE_HIGH)) | (tops == 0.0)
    return length(norm, totals, 0.0), bits(is_safe) if norm == EUCLIDEAN else -1


@kernel
def between(metric: Metric, a: Floats, b: Floats) -> float:
    return exact(metric, Row(a, 0.0, 1.0), b)


@inline
def level_at(metric: Metric, distance: float, ratio: float) -> float:
    """The filter value of a row at this distance whose exact norm is `ratio` filter norms."""
    span = distance * metric.divisor
    if metric.form == ARC:
        span = 2.0 * math.sin(0.5 * min(span, math.pi))
    elif metric.form != PLAIN and metric.norm != HAMMING:
        span = math.sqrt(span)
    return float(level(metric.filter, span * metric.scale / ratio))


@inline
def cover(metric: Metric, value: float) -> float:
    """Raise a bound on filter values past the distances that the range of float64 makes equal."""
    return value + metric.floor if value < metric.ceiling else math.inf
