"""Putting a query's candidates in order of (distance, row), with few branches."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import Floats
from nearkin.engine.jit import inline, subroutine
from nearkin.engine.partition import CHUNK, Marks, move_marked_first
from nearkin.engine.request import Ints, pick
from nearkin.engine.simd.emit import Lanes
from nearkin.engine.simd.lanes import (
    bits,
    cast,
    count_bits,
    lane_numbers,
    minimum,
    splat,
    where,
)
from nearkin.engine.simd.memory import load, store

_RUN = 64
"""So many candidates are ranked by comparing all pairs. More are first parted, as in quicksort."""
_LANES = 16
_STEPS = 2**31 // _RUN - 1


class Bench(NamedTuple):
    """Two sides, each with room for the candidates and some more; sorting moves them across."""

    distances: Floats
    rows: NDArray[np.int32]
    keys: NDArray[np.int32]
    ranks: NDArray[np.int32]
    marks: Marks
    stops: Ints
    """Where the parts end that are still to be sorted."""


def new_bench(length: int) -> Bench:
    sides = np.empty((2, length + 2 * CHUNK)), np.empty((2, length + 2 * CHUNK), np.int32)
    keys, ranks = np.empty((2, _RUN), np.int32)
    marks = np.empty(length // CHUNK + 1, np.uint16)
    return Bench(*sides, keys, ranks, marks, np.empty(length, np.int64))


@inline
def precedes(distance: Lanes, row: Lanes, other_distance: Lanes, other_row: Lanes) -> Any:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@inline
def _rank_roughly(bench: Bench, start: int, size: int, top: float) -> None:
    """Rank a run by distances cut to 25 bits; positions in the low bits make the keys distinct."""
    scale = _STEPS / top
    for first in range(0, size, _LANES):
        steps = minimum(load(bench.distances, (0, start + first), _LANES) * scale, _STEPS)
        store(bench.keys, first, cast(steps, np.int32) * _RUN + (lane_numbers(_LANES) + first))
    for first in range(0, size, _LANES):
        keys, ranks = load(bench.keys, first, _LANES), splat(np.int32(0), _LANES)
        for at in range(size):
            ranks = where(keys > bench.keys[at], ranks + 1, ranks)
        store(bench.ranks, first, ranks)


@inline
def _rank_exactly(bench: Bench, start: int, size: int) -> None:
    distances, rows = bench.distances[0], bench.rows[0]
    for first in range(0, size, _LANES):
        own, own_rows = load(distances, start + first, _LANES), load(rows, start + first, _LANES)
        ranks = splat(np.int32(0), _LANES)
        for at in range(start, start + size):
            ranks = where(precedes(distances[at], rows[at], own, own_rows), ranks + 1, ranks)
        store(bench.ranks, first, ranks)


@inline
def _sort_run(bench: Bench, start: int, size: int, top: float) -> None:
    """Rough ranks are three times as quick, and wrong only among ties and near ties."""
    distances, rows = bench.distances[1], bench.rows[1]
    for is_rough in True, False:
        if is_rough:
            _rank_roughly(bench, start, size, top)
        else:
            _rank_exactly(bench, start, size)
        for at in range(size):
            to = start + bench.ranks[at]
            distances[to], rows[to] = bench.distances[0, start + at], bench.rows[0, start + at]
        is_wrong = False
        for at in range(start + 1, start + size):
            is_wrong |= precedes(distances[at], rows[at], distances[at - 1], rows[at - 1])
        if not is_wrong:
            break


@inline
def _pivot(bench: Bench, start: int, size: int) -> int:
    """The middle one of three candidates. None is the least of all, so each side gets one."""
    distances, rows = bench.distances[0], bench.rows[0]
    a, b, c = start + pick(0, 3, size), start + pick(1, 3, size), start + pick(2, 3, size)
    a_b = precedes(distances[a], rows[a], distances[b], rows[b])
    b_c = precedes(distances[b], rows[b], distances[c], rows[c])
    a_c = precedes(distances[a], rows[a], distances[c], rows[c])
    return int(where(a_b == b_c, b, where(a_b == a_c, c, a)))


@subroutine
def _part(bench: Bench, start: int, stop: int) -> int:
    """Move the candidates that precede a pivot to the front, and return where they end."""
    distances, rows, middle = bench.distances[0], bench.rows[0], start
    pivot = _pivot(bench, start, stop - start)
    distance, row = distances[pivot], rows[pivot]
    for at in range(start, stop, CHUNK):
        ahead = precedes(load(distances, at, CHUNK), load(rows, at, CHUNK), distance, row)
        chosen = bits(ahead) & ((1 << min(stop - at, CHUNK)) - 1)
        bench.marks[(at - start) // CHUNK], middle = chosen, middle + count_bits(chosen)
    move_marked_first(distances, start, stop, bench.marks, bench.distances[1, start:])
    move_marked_first(rows, start, stop, bench.marks, bench.rows[1, start:])
    return middle


@inline
def sort(bench: Bench, count: int, wanted: int, top: float) -> int:
    """Sort the `wanted` least of `count` candidates of side 0, and return the side they end on.

    `top` is the largest distance; any other positive number would be slower, but as right.
    """
    if count < 2:
        return 0
    start, stop, waiting = 0, count, 0
    while True:
        while stop - start > _RUN:
            bench.stops[waiting], waiting = stop, waiting + 1
            stop = _part(bench, start, stop)
        _sort_run(bench, start, stop - start, top)
        if not waiting or stop >= wanted:
            return 1
        waiting -= 1
        start, stop = stop, bench.stops[waiting]
