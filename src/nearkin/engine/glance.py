"""Guesses about some rows of the scan, from a few of them and unmoved by a few wild ones.

Any guess is safe: a bad one costs only time.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import EUCLIDEAN, WIDTH, Floats, Metric, coordinates
from nearkin.engine.jit import inline, kernel, subroutine
from nearkin.engine.offsets import folded, offsets_from, padded_width
from nearkin.engine.power import ROUNDER
from nearkin.engine.request import Store, numbered_row, pick, sample_of
from nearkin.engine.rounding import LEVELS
from nearkin.engine.simd.emit import Lanes
from nearkin.engine.simd.lanes import (
    absolute,
    fold_max,
    fold_sum,
    maximum,
    minimum,
    muladd,
    reinterpret,
    splat,
)
from nearkin.engine.simd.memory import load, load_first, prefetch, store

type Rows = NDArray[np.int32]

SURVEYED = 27
"""Rows that are looked at: three rounds of medians of three."""

_NEAR = 2
"""The rank, from 0, of the row whose nearest neighbour counts: one close pair proves little."""
_GRIDS = 16
"""Grids tried: each is about √2 times as fine as the last."""
_SPIKY = 3.0
"""Mixing must promise to cut the squared rounding error by this factor to be worth its time."""


class Sample(NamedTuple):
    """Scratch space for one survey."""

    values: Floats
    offsets: Floats
    """The coordinates of each row, and their stretched offsets from the centre."""
    centre: Floats
    spreads: Floats
    figures: Floats
    """Three lists with a number for each row."""


def new_sample(width: int) -> Sample:
    values, offsets = np.empty((2, SURVEYED, padded := padded_width(width)))
    return Sample(values, offsets, np.empty(width), np.empty(padded), np.empty((3, SURVEYED)))


@subroutine
def _put_in_order(figures: Floats) -> None:
    for at in range(1, len(figures)):
        figure = figures[at]
        for to in range(at):  # An insertion with no branch to guess.
            figures[to], figure = minimum(figures[to], figure), maximum(figures[to], figure)
        figures[at] = figure


@inline
def _median(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return maximum(minimum(a, b), minimum(maximum(a, b), c))


@inline
def locate(metric: Metric, points: Store, rows: Rows, sample: Sample) -> float:
    """Fill in a sample of the rows, and return the unit that fits most of them into bytes."""
    width, medians, tops = len(sample.centre), sample.offsets, sample.figures[0]
    for i in range(SURVEYED):
        prefetch(points.values, (rows[pick(i, SURVEYED, len(rows))], 0))
    for i in range(SURVEYED):
        row = numbered_row(points, rows[pick(i, SURVEYED, len(rows))])
        for j in range(0, width, WIDTH):
            values = coordinates(row, load_first(row.values, j, WIDTH, width - j))
            store(sample.values, (i, j), values)
            store(medians, (i, j), folded(metric, values, j))
    for third in SURVEYED // 3, SURVEYED // 9, 1:
        for i in range(third):
            for j in range(0, width, WIDTH):
                a, b = load(medians, (i, j), WIDTH), load(medians, (i + third, j), WIDTH)
                store(medians, (i, j), _median(a, b, load(medians, (i + 2 * third, j), WIDTH)))
    for j in range(width):
        sample.centre[j] = medians[0, j]
    for i in range(SURVEYED):
        top = splat(0.0, WIDTH)
        for j in range(0, width, WIDTH):
            offsets = offsets_from(metric, sample.centre, load(sample.values, (i, j), WIDTH), j)
            store(sample.offsets, (i, j), offsets)
            top = maximum(top, absolute(offsets))
        tops[i] = sample.figures[1, i] = fold_max(top)
    _put_in_order(tops)
    usual = 1.5 * tops[SURVEYED * 3 // 4] or tops[SURVEYED - 1] or 1.0
    return float(min(max(LEVELS / usual, 2.0**-900), 2.0**900))


@inline
def _loss(sample: Sample, unit: float) -> float:
    """How loose a Manhattan filter on this grid would be, from rounding and from cutting off.

    A pair of rows loses the lesser of their excesses, so each row is paired with the last.
    """
    loss = last = 0.0
    for i in range(SURVEYED):
        errors = excesses = splat(0.0, WIDTH)
        for j in range(0, sample.offsets.shape[1], WIDTH):
            steps = absolute(load(sample.offsets, (i, j), WIDTH)) * unit
            kept = minimum(steps, LEVELS)
            errors = errors + absolute(kept - (kept + ROUNDER - ROUNDER))
            excesses = excesses + (steps - kept)
        excess = fold_sum(excesses)
        loss, last = loss + fold_sum(errors) + min(excess, last), excess
    return loss / unit


@inline
def best_grid(sample: Sample, unit: float) -> float:
    """The unit, from about this one up, that suits Manhattan. Round ones keep integers exact."""
    best, least = unit, math.inf
    unit = reinterpret(reinterpret(unit, np.int64) >> 52 << 52, np.float64)
    for step in range(_GRIDS):
        loss = _loss(sample, unit)
        if loss < least:
            best, least = unit, loss
        elif loss > 3 * least and step > 2:
            break
        unit = unit * 4 / 3 if step % 2 else unit * 1.5
    return best


@inline
def is_spiky(sample: Sample) -> bool:
    """Whether most rows have a few values so large that the others would round badly.

    It reads the rows' largest offsets where `locate` has just left them.
    """
    votes = 0
    for i in range(SURVEYED):
        step = LEVELS / sample.figures[1, i]
        errors = squares = splat(0.0, WIDTH)
        for j in range(0, sample.offsets.shape[1], WIDTH):
            steps = load(sample.offsets, (i, j), WIDTH) * step
            errors, squares = errors + minimum(steps * steps, 1 / 12), muladd(steps, steps, squares)
        # Mixed values are about normal, so the largest is about three times the usual one.
        votes += fold_sum(errors) > _SPIKY * fold_sum(squares) * (3 / LEVELS) ** 2 / 12
    return 2 * votes > SURVEYED


@inline
def core_of(sample: Sample) -> float:
    """A squared length that few of the sample's offsets fall short of."""
    squares = sample.figures[0]
    for i in range(SURVEYED):
        total = splat(0.0, WIDTH)
        for j in range(0, sample.offsets.shape[1], WIDTH):
            offsets = load(sample.offsets, (i, j), WIDTH)
            total = muladd(offsets, offsets, total)
        squares[i] = fold_sum(total)
    _put_in_order(squares)
    return float(squares[_NEAR])


@inline
def closeness(metric: Metric, sample: Sample, with_twins: bool) -> tuple[float, int, int]:
    """How near some rows lie to another, relative to the sample's width: 0 if it has none.

    Then the row with the most twins, and their number.
    """
    nearest, far, furthest = sample.figures[0], sample.figures[1], sample.figures[2]
    for i in range(SURVEYED):
        nearest[i], far[i], furthest[i] = math.inf, 0.0, 0.0
    commonest = most = 0
    for i in range(SURVEYED):
        twins = 1
        for other in range(i):
            total = splat(0.0, WIDTH)
            for j in range(0, len(metric.stretch), WIDTH):
                gaps = load(sample.values, (i, j), WIDTH) - load(sample.values, (other, j), WIDTH)
                stretch = load_first(metric.stretch, j, WIDTH, len(metric.stretch) - j)
                total = muladd(absolute(gaps), stretch, total)
            apart = fold_sum(total)
            twins += apart == 0.0
            for each in i, other:
                nearest[each] = minimum(nearest[each], apart)
                far[each] = maximum(far[each], minimum(furthest[each], apart))
                furthest[each] = maximum(furthest[each], apart)
        if twins > most:
            commonest, most = i, twins
    _put_in_order(nearest)
    _put_in_order(far)
    rank, width = _NEAR, far[SURVEYED // 2]
    while not with_twins and rank < SURVEYED - 1 and nearest[rank - _NEAR] == 0.0:
        rank += 1
    return nearest[rank] / width if 0.0 < width < math.inf else 0.0, commonest, most


@inline
def choose_cut(sample: Sample, node: Any) -> None:
    """Cut the widest axis at a wide gap near the middle."""
    spreads, ordered = sample.spreads, sample.figures[0]
    for j in range(0, len(spreads), WIDTH):
        total = splat(0.0, WIDTH)
        for i in range(SURVEYED):
            total = total + absolute(load(sample.offsets, (i, j), WIDTH))
        store(spreads, j, total)
    node.axis, widest = 0, 0.0
    for j in range(len(sample.centre)):
        if spreads[j] > widest:
            node.axis, widest = j, spreads[j]
    for i in range(SURVEYED):
        ordered[i] = sample.values[i, node.axis]
    _put_in_order(ordered)
    usual, best = ordered[SURVEYED * 3 // 4] - ordered[SURVEYED // 4] or math.inf, 0.0
    for left in range(1, SURVEYED):
        gap = ordered[left] - ordered[left - 1]
        merit = min(gap, usual) * (left * (SURVEYED - left))
        if merit > best:
            node.cut, best = ordered[left] - gap / 2, merit


@kernel
def _closeness_apart(metric: Metric, points: Store, rows: Rows, sample: Sample) -> float:
    locate(metric, points, rows, sample)
    return closeness(metric, sample, False)[0]


def surveyor_of(metric: Metric) -> Metric:
    """Glances take no notice of the norm, so one compiled kernel serves all."""
    return metric._replace(norm=EUCLIDEAN, filter=EUCLIDEAN)


def closeness_of(points: Store, metric: Metric) -> float:
    """The `closeness` of a row-major store, twins aside."""
    rows, sample = (
        sample_of(points.size, SURVEYED).astype(np.int32),
        new_sample(len(metric.stretch)),
    )
    find = _closeness_apart.given(points.values.dtype, metric.periodic)
    return float(find(surveyor_of(metric), points, rows, sample))
