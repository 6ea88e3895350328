"""Fitting a filter to a metric: which norm stands in for it, how loosely, and at what scale."""

import math
import sys
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import (
    ARC,
    CHEBYSHEV,
    EUCLIDEAN,
    HAMMING,
    MANHATTAN,
    PLAIN,
    POWER,
    Floats,
    Metric,
)
from nearkin.engine.jit import Fixed, kernel
from nearkin.engine.simd.lanes import (
    absolute,
    fold_max,
    fold_min,
    fold_sum,
    maximum,
    minimum,
    muladd,
    where,
)
from nearkin.engine.simd.memory import load_first, store_first

_NORMS = {0.0: HAMMING, 1.0: MANHATTAN, 2.0: EUCLIDEAN, math.inf: CHEBYSHEV}
_MOST_EUCLIDEAN = 6.0
"""Above this p, the largest gap says more about the distance than the Euclidean norm does."""
_WIDEST_STRETCH = 1e100
_WIDEST_SQUARED = 1e60
"""Where sampled gaps differ by more than this factor, the squares of others may not exist."""
_ORDINARY = 1e50
_LANES = 32
_LOG_LARGEST = math.log(sys.float_info.max) - 1


@kernel
def _magnitudes(values: NDArray[Any], copy: NDArray[Any]) -> tuple[float, float]:
    top = zeros = load_first(values, 0, _LANES, 0)
    least = top + math.inf
    for at in range(0, len(values), _LANES):
        some = load_first(values, at, _LANES, len(values) - at)
        if len(copy):
            store_first(copy, at, some, len(values) - at)
        sizes = absolute(some)
        least, top = minimum(least, where(sizes > 0.0, sizes, math.inf)), maximum(top, sizes)
        zeros = muladd(sizes, 0.0, zeros)
    return fold_min(least), fold_max(top) + fold_sum(zeros)


def magnitudes(values: NDArray[Any], copy: NDArray[Any] | None = None) -> tuple[float, float]:
    """The least magnitude above 0 and the greatest, which is NaN unless all values are finite.

    On the way, the values go into `copy`: an array like them, in C order.
    """
    if copy is not None and not values.flags.c_contiguous:
        copy[...], values, copy = values, copy, None
    flat = values.ravel("K")
    flat = flat if flat.flags.aligned else flat.copy()
    found: tuple[float, float] = _magnitudes.given(flat.dtype)(
        flat, flat[:0] if copy is None else copy.ravel()
    )
    return found


def is_ordinary(least: float, top: float) -> bool:
    """Whether the gaps between values of these magnitudes can be squared with no scale."""
    return least > 1 / _ORDINARY and top < _ORDINARY


@lru_cache(8)
def ordinary_metric(p: float, form: int, divisor: float, width: int) -> Metric:
    """The Metric for `is_ordinary` rows, with no weights or periods."""
    return new_metric(p, form, divisor, None, None, np.ones((1, width)))


def new_metric(
    p: float,
    form: int,
    divisor: float,
    weights: Floats | None,
    periods: Floats | None,
    sample: Floats,
) -> Metric:
    """The Metric for an exponent (0 for Hamming), with a scale to suit a sample of the rows."""
    width = sample.shape[1]
    stand_in = p if p in _NORMS else 1.0 if p < 2 else 2.0 if p <= _MOST_EUCLIDEAN else math.inf
    if weights is None:
        weights = stretch = np.ones(width)
    else:
        stretch = _stretch(weights, p)
        weights = stretch if p == math.inf else weights
    if p == 0:
        scale, floor, ceiling = 1.0, 0.0, math.inf
        under, over = float(weights[weights > 0].min()), float(weights.max())
    else:
        scale, can_square = _scale(sample, stretch)
        stand_in = 1.0 if stand_in == 2 and not can_square else stand_in
        # Between norms, the ratio lies between its values on an axis and on the diagonal.
        diagonal = math.exp(min(math.log(width) * (1 / p - 1 / stand_in), _LOG_LARGEST))
        under, over = min(diagonal, 1.0), max(diagonal, 1.0)
        least, most = (1e-300, 1e307) if form in (PLAIN, ARC) else (1e-150, 1e153)
        floor = max(_level(stand_in, least * scale / under), sys.float_info.min)
        ceiling = _level(stand_in, most * scale / over)
    return Metric(
        norm=_NORMS.get(p, POWER),
        filter=_NORMS[stand_in],
        periodic=Fixed(periods is not None),
        p=p,
        form=form,
        divisor=divisor,
        is_weighted=int((weights != 1).any()),
        weights=weights,
        stretch=stretch * scale,
        periods=np.full(width, math.inf) if periods is None else periods,
        scale=scale,
        under=under,
        over=over,
        slack=_level(stand_in, over / under),
        floor=floor,
        ceiling=ceiling,
    )


def with_zero_vectors(metric: Metric) -> Metric:
    """A cosine metric that allows for zero vectors, which lie at a chord of 1 but count as √2."""
    return metric._replace(over=metric.over * math.sqrt(2), slack=metric.slack * 2)


def _level(p: float, length: float) -> float:
    return length * length if p == 2 else length


def _stretch(weights: Floats, p: float) -> Floats:
    if p in (0, math.inf):
        return (weights > 0).astype(np.float64)
    used = np.log(weights[weights > 0])
    if np.abs(used).max() / p > math.log(_WIDEST_STRETCH) + 1:
        raise ValueError(f"with p={p}, w**(1/p) must lie within a factor {_WIDEST_STRETCH} of 1")
    return np.array([weight ** (1 / p) for weight in weights.tolist()])


def _scale(sample: Floats, stretch: Floats) -> tuple[float, bool]:
    """A power of two that brings the usual gap near 1, and whether the gaps can then be squared.

    Any answer is safe; a good one is quick.
    """
    halves = sample * (stretch * (0.5 / stretch.max()))
    gaps = sorted(filter(None, np.abs(halves[1:] - halves[:-1]).max(axis=1).tolist()))
    if len(gaps) > 8 and gaps[-3] / _WIDEST_SQUARED > gaps[2]:
        return 1.0, False
    usual = gaps[len(gaps) // 2] if gaps else float(np.abs(halves).max())
    exponent = math.frexp(usual)[1] + math.frexp(stretch.max())[1]
    return math.ldexp(1.0, -max(-600, min(exponent, 600))), True
