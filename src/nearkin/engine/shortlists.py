"""Scratch space for queries in progress, and the work on it that needs no distances.

Filter values are held as *keys*: the high half of a float64, which keeps the order, the whole
range and 20 bits of precision.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import Floats
from nearkin.engine.jit import inline, subroutine
from nearkin.engine.simd.emit import Lanes
from nearkin.engine.simd.lanes import (
    bits,
    cast,
    count_bits,
    fold_max,
    fold_min,
    lane_numbers,
    maximum,
    minimum,
    reinterpret,
    shift_in,
    splat,
    where,
)
from nearkin.engine.simd.memory import append, load, load_first, store
from nearkin.engine.simd.network import lower_half, sort_lanes
from nearkin.engine.sort import Bench, new_bench

type Keys = NDArray[np.int32]

INFINITE_KEY = 0x7FF00000
MOST_OFFERED = 32
"""The most lanes in one offer."""

RUNGS = 16
"""The keys on a ladder. For a larger k, the bound comes from a selection now and then."""
_MOST_INSERTED = 6
"""More keys than this are merged by a sorting network rather than inserted one by one."""
_MOST_FOLDED = 6
"""Up to this k, only the least key in each lane is sorted. The ladder seldom loses a good one."""
_LOOSENESS = 16
"""`select` may take one key in this many more than it needs."""
_OCTAVE = 1 << 20
_SHORTEST_LIST, _LONGEST_LIST = 192, 1 << 18
"""With no bound yet, a query takes a whole leaf of the tree, which should not fill its list."""

_NO_LOG = np.empty(0, np.int32)
_SLOT = np.dtype(
    [(name, np.int64) for name in ("query", "start", "wanted", "found", "waiting", "ranked")]
    + [("radius", np.float64)]
)


class Shortlists(NamedTuple):
    """A slot, a bound, a list and a ladder for each query."""

    slots: NDArray[Any]
    """Of the `waiting` rows, the first `ranked` have had their say in the bound."""
    bounds: Floats
    sures: Floats
    """A row matters only if its filter value is at most the bound; up to `sures`, it is a hit."""
    places: NDArray[np.int32]
    lowers: Keys
    uppers: Keys
    """The rows that wait, with the limits on their filter values."""
    ladders: Keys
    """The smallest upper limits so far, sorted."""
    chosen: NDArray[np.int32]
    bench: Bench
    log: NDArray[np.int32]


def list_length(wanted: int) -> int:
    """A long list is settled seldom; a short one gets an exact bound early if limits are loose."""
    return min(max(8 * wanted + 96, _SHORTEST_LIST), _LONGEST_LIST) + MOST_OFFERED + RUNGS


def new_shortlists(slots: int, wanted: int) -> Shortlists:
    length = list_length(wanted)
    places, lowers, uppers = np.empty((3, slots, length), np.int32)
    bounds, sures = np.zeros((2, slots + MOST_OFFERED))
    return Shortlists(
        np.empty(slots, _SLOT),
        bounds,
        sures,
        places,
        lowers,
        uppers,
        np.empty((slots, RUNGS), np.int32),
        np.empty(length, np.int32),
        new_bench(length),
        _NO_LOG,
    )


@inline
def key_of(value: Lanes) -> Lanes:
    return cast(reinterpret(value, np.int64) >> 32, np.int32)


@inline
def is_full(lists: Shortlists, number: int) -> bool:
    return bool(lists.slots[number].waiting > lists.places.shape[1] - RUNGS - MOST_OFFERED)


@inline
def clear_ladder(lists: Shortlists, number: int) -> None:
    store(lists.ladders, (number, 0), splat(np.int32(INFINITE_KEY), RUNGS))


@inline
def _some_keys(keys: Keys, at: int, stop: int) -> Lanes:
    return where(lane_numbers(RUNGS) < stop - at, load(keys, at, RUNGS), INFINITE_KEY)


@inline
def _least_in_lanes(keys: Keys, at: int, stop: int) -> Lanes:
    least = _some_keys(keys, at, stop)
    for first in range(at + RUNGS, stop, RUNGS):
        least = minimum(least, _some_keys(keys, first, stop))
    return least


@inline
def climb(ladder: Keys, k: int, keys: Keys, at: int, stop: int) -> Any:
    """Put some keys on a ladder, and return a key that k of those so far do not exceed."""
    rungs = load(ladder, 0, RUNGS)
    if k == 1:
        store(ladder, 0, minimum(rungs, _least_in_lanes(keys, at, stop)))
        return fold_min(load(ladder, 0, RUNGS))
    while stop - at > _MOST_INSERTED:
        end = stop if k <= _MOST_FOLDED else min(at + RUNGS, stop)
        rungs, at = lower_half(rungs, sort_lanes(_least_in_lanes(keys, at, end))), end
    for each in range(at, stop):
        rungs = minimum(rungs, maximum(shift_in(splat(np.int32(0), RUNGS), rungs), keys[each]))
    store(ladder, 0, rungs)
    return ladder[k - 1]


@subroutine
def select(k: int, keys: Keys, count: int) -> int:
    """A key that k of the first `count` do not exceed, nor many more unless they tie.

    It is found by bisection. Keys are like logarithms, so the first steps down are kept short.
    """
    least, most = splat(np.int32(INFINITE_KEY), RUNGS), splat(np.int32(0), RUNGS)
    for at in range(0, count, RUNGS):
        least = minimum(least, _some_keys(keys, at, count))
        most = maximum(most, load_first(keys, at, RUNGS, count - at))
    low, high = cast(fold_min(least), np.int64) - 1, cast(fold_max(most), np.int64)
    within, step, whole = count, _OCTAVE, count & -RUNGS
    rest = _some_keys(keys, whole, count)
    while within > k + k // _LOOSENESS and high - low > 1:
        middle, step = max((low + high) >> 1, high - step), 2 * step
        below = count_bits(bits(rest <= middle))
        for at in range(0, whole, RUNGS):
            below += count_bits(bits(load(keys, at, RUNGS) <= middle))
        enough = below >= k
        low, high = where(enough, low, middle), where(enough, middle, high)
        within = where(enough, below, within)
    return int(high)


@inline
def sift(lists: Shortlists, number: int, most: int, has_uppers: bool) -> int:
    """Drop the rows that the bound has passed. Of the rest, choose those with keys up to `most`."""
    slot, lowers, places = lists.slots[number], lists.lowers[number], lists.places[number]
    limit, waiting, kept, chosen = key_of(lists.bounds[number]), slot.waiting, 0, 0
    for at in range(0, waiting, RUNGS):
        keys, some = load(lowers, at, RUNGS), load(places, at, RUNGS)
        live = bits(keys <= limit) & ((1 << min(waiting - at, RUNGS)) - 1)
        now = live & bits(keys <= most)
        chosen = append(lists.chosen, chosen, some, now)
        if most != INFINITE_KEY:
            if has_uppers:
                append(
                    lists.uppers,
                    (number, kept),
                    load(lists.uppers, (number, at), RUNGS),
                    live ^ now,
                )
            append(lowers, kept, keys, live ^ now)
            kept = append(places, kept, some, live ^ now)
    slot.waiting = slot.ranked = kept
    return chosen
