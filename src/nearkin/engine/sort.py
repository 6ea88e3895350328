"""Putting a query's candidates in order of (distance, row), with few branches."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import Floats
from nearkin.engine.jit import inline
from nearkin.engine.simd.lanes import bits, count_bits, where
from nearkin.engine.simd.memory import load

RUN = 16
"""Candidates ranked by comparing all pairs, which costs more than merging in longer runs."""


class Bench(NamedTuple):
    """Two sides, each with room for the candidates and RUN more; a pass moves them across."""

    distances: Floats
    rows: NDArray[np.int32]


@inline
def precedes(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@inline
def _rank_runs(bench: Bench, count: int) -> None:
    for start in range(0, count, RUN):
        size = min(RUN, count - start)
        distances, rows = load(bench.distances, (0, start), RUN), load(bench.rows, (0, start), RUN)
        for at in range(start, start + size):
            distance, row = bench.distances[0, at], bench.rows[0, at]
            ahead = bits(precedes(distances, rows, distance, row)) & ((1 << size) - 1)
            to = start + count_bits(ahead)
            bench.distances[1, to], bench.rows[1, to] = distance, row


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
def sort(bench: Bench, count: int) -> int:
    """Sort the first `count` candidates of side 0, and return the side where they end up."""
    if count < 2:
        return 0
    _rank_runs(bench, count)
    side, run = 1, RUN
    while run < count:
        _merge_runs(bench, side, count, run)
        side, run = 1 - side, 2 * run
    return side
