"""Putting a query's candidates in order of (distance, row), with few branches."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import Floats
from nearkin.engine.jit import inline
from nearkin.engine.simd.lanes import cast, minimum, splat, where, where_bits
from nearkin.engine.simd.memory import load, store

_RUN = 256
"""Candidates ranked by comparing all pairs, which costs more than merging in longer runs."""
_LANES = 16
_STEPS = 2**31 // _RUN - 1


class Bench(NamedTuple):
    """Two sides, each with room for the candidates and a vector more; a pass moves them across."""

    distances: Floats
    rows: NDArray[np.int32]
    keys: NDArray[np.int32]
    ranks: NDArray[np.int32]


def new_bench(length: int) -> Bench:
    sides = np.empty((2, length + _LANES)), np.empty((2, length + _LANES), np.int32)
    return Bench(*sides, np.empty(_RUN, np.int32), np.empty(_RUN, np.int32))


@inline
def precedes(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@inline
def _rank_roughly(bench: Bench, start: int, size: int, top: float) -> None:
    """Rank a run by distances cut to 23 bits; positions in the low bits make the keys distinct."""
    scale = _STEPS / top
    for first in range(0, size, _LANES):
        # Filled lane by lane: a vector load would wait for all the scalar stores before it.
        keys = splat(np.int32(0), _LANES)
        for at in range(first, min(first + _LANES, size)):
            steps = cast(minimum(bench.distances[0, start + at] * scale, _STEPS), np.int64)
            keys = where_bits(~(1 << (at - first)), keys, steps * _RUN + at)
        store(bench.keys, first, keys)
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
            is_after = (own > distances[at]) | ((own == distances[at]) & (own_rows > rows[at]))
            ranks = where(is_after, ranks + 1, ranks)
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
def _merge_runs(bench: Bench, side: int, count: int, run: int) -> None:
    distances, rows = bench.distances[side], bench.rows[side]
    for start in range(0, count, 2 * run):
        middle, stop = min(start + run, count), min(start + 2 * run, count)
        left, right = start, middle
        for to in range(start, stop):
            ahead = precedes(distances[right], rows[right], distances[left], rows[left])
            from_right = (left == middle) | ((right < stop) & ahead)
            taken = where(from_right, right, left)
            bench.distances[1 - side, to], bench.rows[1 - side, to] = distances[taken], rows[taken]
            left, right = left + 1 - from_right, right + from_right


@inline
def sort(bench: Bench, count: int, top: float) -> int:
    """Sort the first `count` candidates of side 0, and return the side where they end up.

    `top` is the largest distance; any other positive number would be slower, but as right.
    """
    if count < 2:
        return 0
    for start in range(0, count, _RUN):
        _sort_run(bench, start, min(_RUN, count - start), top)
    side, run = 1, _RUN
    while run < count:
        _merge_runs(bench, side, count, run)
        side, run = 1 - side, 2 * run
    return side
