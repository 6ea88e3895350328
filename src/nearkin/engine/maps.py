"""Maps of rows into Euclidean space. Unlike BLAS, they round a row the same way in any batch."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import WIDTH, Floats
from nearkin.engine.jit import kernel
from nearkin.engine.simd.lanes import absolute, cast, fold_max, fold_sum, maximum, splat, where
from nearkin.engine.simd.memory import load_first, store_first

_SMALLEST = 1e-300
"""A row with no larger value is a zero vector: the gain that it needs would overflow."""
_ABREAST = 32
"""Sums in progress: enough that no addition waits for the last."""


@kernel
def fit_frames(values: NDArray[Any], weights: Floats, centred: bool, frames: Floats) -> None:
    """Find the shift and gain that put each row on the unit sphere; a zero vector gets no gain."""
    width, total_weight, origin = len(weights), 0.0, 0
    for j in range(width):
        total_weight += weights[j]
        origin = j if weights[j] > weights[origin] else origin
    for i in range(len(values)):
        row, shift = values[i], 0.0
        if centred:  # Summed about one of its own values, a constant row has an exact mean.
            shift, sums = np.float64(row[origin]), splat(0.0, WIDTH)
            for j in range(0, width, WIDTH):
                offsets = cast(load_first(row, j, WIDTH, width - j), np.float64) - shift
                sums = sums + offsets * (load_first(weights, j, WIDTH, width - j) / total_weight)
            shift += fold_sum(sums)
        gain = 1.0
        for _ in range(2):  # The second pass is for rows whose squares overflow or vanish.
            squares = tops = splat(0.0, WIDTH)
            for j in range(0, width, WIDTH):
                weight = load_first(weights, j, WIDTH, width - j)
                offsets = (cast(load_first(row, j, WIDTH, width - j), np.float64) - shift) * gain
                offsets = where(weight > 0.0, offsets, 0.0)
                squares = squares + offsets * offsets * weight
                tops = maximum(tops, absolute(offsets))
            top = fold_max(tops)
            if 1e-50 < top < 1e50:
                gain /= math.sqrt(fold_sum(squares))
                break
            gain = gain / top if top > _SMALLEST else 0.0
        frames[i, 0], frames[i, 1] = shift, gain


@kernel
def to_sphere(angles: Floats, radians: float, out: Floats) -> None:
    """Turn latitude and longitude, in units of `radians`, into points of the unit sphere."""
    for i in range(len(angles)):
        latitude, longitude = angles[i, 0] * radians, angles[i, 1] * radians
        across = math.cos(latitude)
        out[i, 0], out[i, 1] = across * math.cos(longitude), across * math.sin(longitude)
        out[i, 2] = math.sin(latitude)


@kernel
def transform(values: Floats, centre: Floats, matrix: Floats, out: Floats) -> None:
    """Write (values - centre) @ matrix."""
    width = out.shape[1]
    for i in range(len(values)):
        for at in range(0, width, _ABREAST):
            totals = splat(0.0, _ABREAST)
            for j in range(len(matrix)):
                factors = load_first(matrix, (j, at), _ABREAST, width - at)
                totals = totals + factors * (values[i, j] - centre[j])
            store_first(out, (i, at), totals, width - at)
