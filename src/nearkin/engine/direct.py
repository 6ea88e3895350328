"""The direct search of a small table: a query in each lane meets every row, in float32.

A *key* is a filter value with the row's number in its lowest bits. Each lane keeps its least keys
on a ladder, so nothing is done query by query until the few rows on it are measured.
docs/architecture.md has the proof of the limit.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.collect import Collector, is_barred, refuses
from nearkin.engine.distance import (
    HAMMING,
    WIDTH,
    Metric,
    Row,
    accumulate,
    are_twins,
    coordinates,
    exact,
    length,
    level,
)
from nearkin.engine.glance import Sample, locate, new_sample
from nearkin.engine.insertion import Search, clear_from, insert
from nearkin.engine.jit import inline, kernel
from nearkin.engine.memory import aligned
from nearkin.engine.offsets import Origin, offsets_from, padded_width
from nearkin.engine.request import Ints, Store, numbered_row, radius_of
from nearkin.engine.rounding import TINY, WILD
from nearkin.engine.simd.emit import Lanes
from nearkin.engine.simd.lanes import (
    bits,
    cast,
    fold_sum,
    lane_numbers,
    lowest_bit,
    maximum,
    minimum,
    reinterpret,
    splat,
    where,
)
from nearkin.engine.simd.memory import is_set, load, load_first, store
from nearkin.engine.simd.target import AVX512

LANES = 32 if AVX512 else 16
_STEP = 4
"""Rows that are compared at once: their sums fill eight registers."""

MOST_ROWS = 1 << 13
"""Beyond this, a row's number would leave a key too little of its value."""
MOST_VALUES = 1 << 18
"""The rows must stay in the second-level cache."""
_MOST_WANTED = 62

_SEEN = np.dtype([(name, "i4") for name in ("code", "row", "copies")])
_LAST_KEY = 0x7FFFFFFF
"""Above every real key. Its low bits name a place past the table's end."""
_LARGEST_GAP = 1e307
"""A row further than this from the centre may have overflowed float64 on the way to its offsets."""
_ROUNDING = 2.0**-22
"""Four times the relative error of one float32 operation."""


class Table(NamedTuple):
    """Scratch space: the rows that are allowed, and a group of queries."""

    offsets: NDArray[np.float32]
    numbers: NDArray[np.int32]
    labels: NDArray[np.int32]
    """A query skips the rows that have its label: its own row's number, or its group."""
    seen: NDArray[Any]
    sample: Sample
    by_lane: NDArray[np.float32]
    by_column: NDArray[np.float32]
    """The queries' offsets, both ways round."""
    lanes: NDArray[np.int32]
    """By (_LABEL, _LIMIT or _FILLED; lane)."""
    ladder: NDArray[np.int32]


_LABEL, _LIMIT, _FILLED = range(3)


class _Pass(NamedTuple):
    """What all the groups of one call share."""

    collector: Collector
    table: Table
    origin: Origin
    size: int
    low_bits: int
    """The part of a key that holds the row's place in the table."""
    has_labels: bool


def serves(metric: Metric, k: int) -> bool:
    """Whether float32 filter values follow the distances closely, and a ladder can hold k."""
    is_tight = metric.slack == 1.0 and metric.filter != HAMMING and not metric.periodic
    return is_tight and 0 < k <= _MOST_WANTED


def new_table(slots: int, width: int) -> Table:
    offsets = np.empty(min(MOST_ROWS * width, MOST_VALUES) + _STEP * width + WIDTH, np.float32)
    numbers, labels = np.empty((2, MOST_ROWS + _STEP), np.int32)
    return Table(
        offsets,
        numbers,
        labels,
        np.empty(MOST_ROWS, _SEEN),
        new_sample(width),
        np.zeros((LANES, padded_width(width)), np.float32),
        aligned((width, LANES), np.float32),
        aligned((3, LANES), np.int32),
        aligned((_MOST_WANTED + 2, LANES), np.int32),
    )


@inline
def _write_offsets(metric: Metric, origin: Origin, row: Row, out: Any, at: int) -> Lanes:
    """Write a row's offsets, and return them mixed down to one vector."""
    width, mixed = len(origin.centre), splat(np.int32(0), WIDTH)
    for j in range(0, width, WIDTH):
        values = coordinates(row, load_first(row.values, j, WIDTH, width - j))
        offsets = cast(offsets_from(metric, origin.centre, values, j) * origin.unit, np.float32)
        store(out, at + j, offsets)
        mixed = mixed * 3 + reinterpret(offsets, np.int32)
    return mixed


@inline
def _earlier_twins(points: Store, seen: Any, row: int, mixed: Lanes) -> int:
    """Enter a row in a hash table, and count the identical rows that the table remembers."""
    mixed = (mixed + (mixed >> 16)) * (lane_numbers(WIDTH) * 0x2545F492 + 0x1E3779B9)
    code = cast(fold_sum(mixed), np.int64)
    entry = seen[code >> 16 & len(seen) - 1]
    is_met = entry.code == code and entry.copies > 0
    if is_met and are_twins(numbered_row(points, entry.row), numbered_row(points, row)):
        entry.copies += 1
    else:
        entry.code, entry.row, entry.copies = code, row, 1
    return int(entry.copies) - 1


@inline
def _lay_out(collector: Collector, table: Table) -> _Pass:
    """Fill the table with the rows that are allowed. Of identical rows, the first few will do."""
    metric, points, request = collector.metric, collector.store, collector.request
    origin = Origin(table.sample.centre, locate(metric, points, points.rows, table.sample), False)
    size, width, low_bits = 0, len(origin.centre), _STEP - 1
    while low_bits < len(points.rows):
        low_bits += low_bits + 1
    seen = table.seen[: low_bits // 2 + 1]
    for at in range(len(seen)):
        seen[at].copies = 0
    enough = len(points.rows) if len(request.groups) else request.k + (request.first_row >= 0)
    for place in range(len(points.rows)):
        row = points.rows[place]
        if is_barred(request.allowed, row):
            continue
        at = size * width
        mixed = _write_offsets(metric, origin, numbered_row(points, row), table.offsets, at)
        table.numbers[size] = row
        table.labels[size] = request.groups[place] if len(request.groups) else row
        if _earlier_twins(points, seen, row, mixed) < enough:
            size += 1
    for at in range(size * width, (size + _STEP) * width):
        table.offsets[at] = math.inf
    has_labels = request.first_row >= 0 or len(request.groups) > 0
    return _Pass(collector, table, origin, size, low_bits, has_labels)


@inline
def _take_in(run: _Pass, group: Ints) -> Lanes:
    """Give each query a lane, and return the lengths of their offsets."""
    metric, request, table = run.collector.metric, run.collector.request, run.table
    for lane in range(len(group)):
        query, groups = group[lane], request.groups
        row = Row(request.queries[query], 0.0, 1.0)
        _write_offsets(metric, run.origin, row, table.by_lane[lane], 0)
        own = len(run.collector.store.rows) + query
        table.lanes[_LABEL, lane] = groups[own] if len(groups) else request.first_row + query
    levels = splat(np.float32(0.0), LANES)
    for j in range(len(table.by_column)):
        column = load(table.by_lane[:, j], 0, LANES)
        store(table.by_column, (j, 0), column)
        levels = accumulate(metric.filter, levels, column)
    return length(metric.filter, levels, 0.0)


@inline
def _keys_of(run: _Pass, levels: Lanes, place: int) -> Lanes:
    keys = reinterpret(levels, np.int32) & ~run.low_bits | place
    if run.has_labels:
        is_own = load(run.table.lanes, (_LABEL, 0), LANES) == run.table.labels[place]
        return where(is_own, _LAST_KEY, keys)
    return keys


@inline
def _compare(run: _Pass, first: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The keys of _STEP rows from place `first` on."""
    norm, table, width = run.collector.metric.filter, run.table, len(run.table.by_column)
    rows = table.offsets[first * width :]
    a = b = c = d = splat(np.float32(0.0), LANES)
    for j in range(width):
        at = load(table.by_column, (j, 0), LANES)
        a = accumulate(norm, a, at - rows[j])
        b = accumulate(norm, b, at - rows[j + width])
        c = accumulate(norm, c, at - rows[j + 2 * width])
        d = accumulate(norm, d, at - rows[j + 3 * width])
    a, b = _keys_of(run, a, first), _keys_of(run, b, first + 1)
    return a, b, _keys_of(run, c, first + 2), _keys_of(run, d, first + 3)


@inline
def _exchange(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    return minimum(a, b), maximum(a, b)


@inline
def _insert_pair(ladder: Any, low: Lanes, high: Lanes) -> Lanes:
    """Merge two keys, in order, into each lane's ladder. Return its last rung."""
    above = next_above = last = splat(np.int32(-_LAST_KEY), LANES)
    for rung in range(len(ladder)):
        held = load(ladder, (rung, 0), LANES)
        last = minimum(held, minimum(maximum(above, low), maximum(next_above, high)))
        store(ladder, (rung, 0), last)
        above, next_above = held, above
    return last


@inline
def _climb(run: _Pass, ladder: Any) -> None:
    """Fill the ladder with each lane's least keys, in order."""
    for rung in range(len(ladder)):
        store(ladder, (rung, 0), splat(np.int32(_LAST_KEY), LANES))
    for first in range(0, run.size, _STEP):
        a, b, c, d = _compare(run, first)
        (a, b), (c, d) = _exchange(a, b), _exchange(c, d)
        (a, c), (b, d) = _exchange(a, c), _exchange(b, d)
        b, c = _exchange(b, c)
        last = _insert_pair(ladder, a, b)
        # Once a ladder has good keys, it seldom takes three of the four; with two rungs, never.
        if len(ladder) > 2 and bits(c < last):
            _insert_pair(ladder, c, d)


@inline
def _limits(run: _Pass, kth: Lanes, lengths: Lanes) -> Lanes:
    """The greatest key of any row that can be as near as k rows with keys up to `kth`."""
    metric, norm, unit = run.collector.metric, run.collector.metric.filter, run.origin.unit
    error = lengths * _ROUNDING + TINY
    reach = length(norm, reinterpret(kth | run.low_bits, np.float32), 0.0) + error
    room = 1.0 + (len(run.origin.centre) + 8) * _ROUNDING
    floor, ceiling = length(norm, metric.floor, 0.0), length(norm, metric.ceiling, 0.0)
    ceiling = min(ceiling, _LARGEST_GAP * min(metric.scale, 1.0))
    reach = (reach * (metric.over / metric.under) + error + floor * unit) * room
    limits = reinterpret(level(norm, reach), np.int32) | run.low_bits
    return where(reach + lengths < min(ceiling * unit, WILD), limits, _LAST_KEY)


@inline
def _search_for(collector: Collector, query: int) -> Search:
    request = collector.request
    own = slice(query * request.k, (query + 1) * request.k)
    radius = radius_of(request.radii, query)
    return Search(request.queries[query], radius, request.distances[own], request.indices[own])


@inline
def _admit(run: _Pass, search: Search, filled: int, key: int) -> int:
    if key & run.low_bits >= run.size:
        return filled
    row = run.table.numbers[key & run.low_bits]
    distance = exact(run.collector.metric, numbered_row(run.collector.store, row), search.query)
    return insert(search, filled, distance, row)


@inline
def _break_ties(run: _Pass, group: Ints, crowded: int) -> int:
    """Meet the rows again for the lanes with more in reach than a ladder holds, and count those."""
    table, measured = run.table, 0
    for first in range(0, run.size, _STEP):
        for keys in _compare(run, first):
            near = crowded & bits(keys <= load(table.lanes, (_LIMIT, 0), LANES))
            if near:  # The ladder has served its purpose, and lends a rung.
                store(table.ladder, (0, 0), keys)
            while near:
                lane, near, measured = lowest_bit(near), near & (near - 1), measured + 1
                search, key = _search_for(run.collector, group[lane]), table.ladder[0, lane]
                table.lanes[_FILLED, lane] = _admit(run, search, table.lanes[_FILLED, lane], key)
    return measured


@inline
def _answer(run: _Pass, group: Ints) -> int:
    collector, table, k = run.collector, run.table, run.collector.request.k
    # With spare rungs, a ladder seldom fills with rows that float32 cannot tell apart.
    lengths, ladder = _take_in(run, group), table.ladder[: k + min(k, 2)]
    _climb(run, ladder)
    limits = _limits(run, load(ladder, (k - 1, 0), LANES), lengths)
    store(table.lanes, (_LIMIT, 0), limits)
    crowded = bits(load(ladder, (len(ladder) - 1, 0), LANES) <= limits) & ((1 << len(group)) - 1)
    for lane in range(len(group)):
        search, filled, rung = _search_for(collector, group[lane]), 0, 0
        while not crowded >> lane & 1 and ladder[rung, lane] <= table.lanes[_LIMIT, lane]:
            filled, rung = _admit(run, search, filled, ladder[rung, lane]), rung + 1
        table.lanes[_FILLED, lane] = filled
        clear_from(search, filled, collector.store.size)
    return _break_ties(run, group, crowded) if crowded else 0


@kernel
def direct(_: tuple[()], collector: Collector, table: Table, order: Ints) -> int:
    """Answer the queries numbered in `order`, and count the ties measured: -1 if it `refuses`."""
    if refuses(collector.request, order):
        return -1
    run, ties = _lay_out(collector, table), 0
    for first in range(0, len(order), LANES):
        if is_set(collector.stop):
            break
        ties += _answer(run, order[first : first + LANES])
    return ties
