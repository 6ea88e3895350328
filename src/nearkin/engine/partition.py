"""Vector passes over a run of one column: its spread, its median, and a stable partition."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.jit import inline
from nearkin.engine.simd.emit import Lanes
from nearkin.engine.simd.lanes import (
    bits,
    cast,
    count_bits,
    fold_max,
    fold_min,
    fold_sum,
    lane_numbers,
    maximum,
    minimum,
    muladd,
    reinterpret,
    splat,
    where,
)
from nearkin.engine.simd.memory import append, load, store, store_first

type Column = NDArray[Any]
type Marks = NDArray[np.uint16]

CHUNK = 16
"""Rows for each word of marks. Passes read this far past a run, and never write there."""
SAMPLED = 8
"""Rows read side by side."""


@inline
def _values(column: Column, at: int, stop: int, filler: float) -> Lanes:
    inside = lane_numbers(SAMPLED) < stop - at
    return where(inside, cast(load(column, at, SAMPLED), np.float64), filler)


@inline
def moments(column: Column, start: int, stop: int, stride: int, unit: float) -> tuple[float, float]:
    """The mean and the variance (in `unit`s) of SAMPLED rows in every `stride`."""
    origin, count = np.float64(column[start]), 0
    sums = squares = splat(0.0, SAMPLED)
    for at in range(start, stop, stride):
        offsets = _values(column, at, stop, origin) - origin
        sums, squares = sums + offsets, muladd(offsets * unit, offsets * unit, squares)
        count += min(stop - at, SAMPLED)
    mean = fold_sum(sums) / count
    return origin + mean, fold_sum(squares) / count - (mean * unit) * (mean * unit)


@inline
def extent(column: Column, start: int, stop: int) -> tuple[float, float]:
    """The least and the greatest value."""
    first = np.float64(column[start])
    low = high = splat(first, SAMPLED)
    for at in range(start, stop, SAMPLED):
        values = _values(column, at, stop, first)
        low, high = minimum(low, values), maximum(high, values)
    return fold_min(low), fold_max(high)


@inline
def _ordinal(word: int) -> int:
    """Turn the bits of a float into an integer of the same order, or back."""
    return word ^ ((word >> 63) & 0x7FFFFFFFFFFFFFFF)


@inline
def median(column: Column, start: int, stop: int) -> float:
    """The value at position n // 2 in sorted order. Bisection moves nothing and has no bad case."""
    low, high = extent(column, start, stop)
    while low < high:
        ends = _ordinal(reinterpret(low, np.int64)), _ordinal(reinterpret(high, np.int64))
        middle = reinterpret(_ordinal((ends[0] >> 1) + (ends[1] >> 1)), np.float64)
        middle = middle if low < middle < high else low
        count, below, above = 0, splat(low, SAMPLED), splat(high, SAMPLED)
        for at in range(start, stop, SAMPLED):
            values = _values(column, at, stop, math.inf)
            left = values <= middle
            count += count_bits(bits(left))
            below = maximum(below, where(left, values, low))
            above = minimum(above, where(left, high, values))
        if count > (stop - start) // 2:
            high = fold_max(below)
        else:
            low = fold_min(above)
    return low


@inline
def mark(column: Column, start: int, stop: int, cut: float, quota: int, marks: Marks) -> int:
    """Mark and count the rows below `cut`, along with the first `quota` rows that equal it."""
    count = 0
    for at in range(start, stop, CHUNK):
        values, inside = cast(load(column, at, CHUNK), np.float64), (1 << min(stop - at, CHUNK)) - 1
        chosen = bits(values < cut) & inside
        if quota:
            equal = bits(values == cut) & inside
            while quota and equal:
                chosen |= equal & -equal
                equal, quota = equal & (equal - 1), quota - 1
        marks[(at - start) >> 4] = chosen
        count += count_bits(chosen)
    return count


@inline
def move_marked_first(column: Column, start: int, stop: int, marks: Marks, spare: Column) -> None:
    """Partition a run in place, keeping the order on each side."""
    chunks = (stop - start) >> 4
    # A whole vector stored for the last, short chunk could overrun, so all of it goes by `spare`.
    tail, tail_marks = load(column, start + chunks * CHUNK, CHUNK), 0
    tail_rows = (1 << (stop - start - chunks * CHUNK)) - 1
    if tail_rows:
        tail_marks = marks[chunks]
    left, aside = start, append(spare, 0, tail, tail_marks)
    for chunk in range(chunks):
        values = load(column, start + chunk * CHUNK, CHUNK)
        left = append(column, left, values, marks[chunk])
        aside = append(spare, aside, values, ~marks[chunk])
    aside = append(spare, aside, tail, tail_rows ^ tail_marks)
    whole = aside & -CHUNK
    for at in range(0, whole, CHUNK):
        store(column, left + at, load(spare, at, CHUNK))
    store_first(column, left + whole, load(spare, whole, CHUNK), aside - whole)
