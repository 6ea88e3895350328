"""Scratch space for queries in progress, and the work on it that needs no distances.

Filter values are held as *keys*: the high half of a float64, which keeps the order, the whole
range and 20 bits of precision.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import Floats
from nearkin.engine.jit import inline
from nearkin.engine.simd.emit import Lanes
from nearkin.engine.simd.lanes import (
    bits,
    cast,
    fold_min,
    lane_numbers,
    maximum,
    minimum,
    reinterpret,
    shift_in,
    splat,
    where,
)
from nearkin.engine.simd.memory import append, load, store
from nearkin.engine.simd.network import lower_half, sort_lanes, upper_half
from nearkin.engine.sort import Bench, new_bench

Keys = NDArray[np.int32]

INFINITE_KEY = 0x7FF00000
MOST_OFFERED = 32
"""The most lanes in one offer."""

_RUNG = 16
_MOST_INSERTED = 6
"""More keys than this are merged by a sorting network rather than inserted one by one."""
_MOST_FOLDED = 6
"""Up to this k, only the least key in each lane is sorted. The ladder seldom loses a good one."""
_TALLEST_LADDER = 512
"""Each key costs k/16 steps to put on a ladder. For a larger k, only distances lower the bound."""
_LONGEST_LIST = 1 << 18

_NO_LOG = np.empty(0, np.int32)
_SLOT = np.dtype(
    [(name, np.int64) for name in ("query", "start", "wanted", "found", "waiting", "ranked")]
    + [(name, np.float64) for name in ("radius", "sure")]
)


class Shortlists(NamedTuple):
    """A slot, a bound, a list and a ladder for each query."""

    slots: NDArray[Any]
    """Of the `waiting` rows, the first `ranked` have been shown to the ladder. A row whose filter
    value is below `sure` is within the radius."""
    bounds: Floats
    """A row matters only if its filter value is at most this."""
    places: NDArray[np.int32]
    lowers: Keys
    uppers: Keys
    """The rows that wait, with the limits on their filter values."""
    ladders: Keys
    """The smallest upper limits so far, sorted. The last ladder is spare."""
    chosen: NDArray[np.int32]
    bench: Bench
    log: NDArray[np.int32]


def list_length(wanted: int) -> int:
    """A long list is settled seldom; a short one gets an exact bound early if limits are loose."""
    return min(8 * wanted + 96, _LONGEST_LIST) + MOST_OFFERED + _RUNG


def new_shortlists(slots: int, wanted: int, ranking: bool) -> Shortlists:
    length = list_length(wanted)
    rungs = wanted // _RUNG + 1 if ranking and wanted <= _TALLEST_LADDER else 0
    places, lowers, uppers = np.empty((3, slots, length), np.int32)
    return Shortlists(
        np.empty(slots, _SLOT),
        np.zeros(slots + MOST_OFFERED),
        places,
        lowers,
        uppers,
        np.empty((slots + 1, rungs * _RUNG), np.int32),
        np.empty(length, np.int32),
        new_bench(length),
        _NO_LOG,
    )


@inline
def key_of(value: Lanes) -> Lanes:
    return cast(reinterpret(value, np.int64) >> 32, np.int32)


@inline
def is_full(lists: Shortlists, number: int) -> bool:
    return bool(lists.slots[number].waiting > lists.places.shape[1] - _RUNG - MOST_OFFERED)


@inline
def clear_ladder(ladder: Keys) -> None:
    for rung in range(0, len(ladder), _RUNG):
        store(ladder, rung, splat(np.int32(INFINITE_KEY), _RUNG))


@inline
def _some_keys(keys: Keys, at: int, stop: int) -> Lanes:
    return where(lane_numbers(_RUNG) < stop - at, load(keys, at, _RUNG), INFINITE_KEY)


@inline
def _least_in_lanes(keys: Keys, at: int, stop: int) -> Lanes:
    least = _some_keys(keys, at, stop)
    for first in range(at + _RUNG, stop, _RUNG):
        least = minimum(least, _some_keys(keys, first, stop))
    return least


@inline
def climb(ladder: Keys, k: int, keys: Keys, at: int, stop: int) -> Any:
    """Put some keys on a ladder, and return a key that k of those so far do not exceed."""
    bottom = splat(np.int32(0), _RUNG)
    if k <= _RUNG:
        rung = load(ladder, 0, _RUNG)
        if k == 1:
            store(ladder, 0, minimum(rung, _least_in_lanes(keys, at, stop)))
            return fold_min(load(ladder, 0, _RUNG))
        while stop - at > _MOST_INSERTED:
            end = stop if k <= _MOST_FOLDED else min(at + _RUNG, stop)
            rung, at = lower_half(rung, sort_lanes(_least_in_lanes(keys, at, end))), end
        for each in range(at, stop):
            rung = minimum(rung, maximum(shift_in(bottom, rung), keys[each]))
        store(ladder, 0, rung)
        return ladder[k - 1]
    while at < stop:
        # A rung keeps the smallest of itself and of what the rung below it cannot keep.
        if stop - at > _MOST_INSERTED:
            fresh, below = sort_lanes(_some_keys(keys, at, stop)), bottom
            for step in range(0, k, _RUNG):
                rung = load(ladder, step, _RUNG)
                store(ladder, step, lower_half(rung, upper_half(below, fresh)))
                below = rung
            at += _RUNG
        else:
            below, key = bottom, keys[at]
            for step in range(0, k, _RUNG):
                rung = load(ladder, step, _RUNG)
                store(ladder, step, minimum(rung, maximum(shift_in(below, rung), key)))
                below = rung
            at += 1
    return ladder[k - 1]


@inline
def kth_smallest(lists: Shortlists, k: int, keys: Keys, count: int) -> Any:
    spare = lists.ladders[len(lists.slots)]
    clear_ladder(spare)
    return climb(spare, k, keys, 0, count)


@inline
def sift(lists: Shortlists, number: int, most: int) -> int:
    """Drop the rows that the bound has passed. Of the rest, choose those with keys up to `most`."""
    slot, lowers, places = lists.slots[number], lists.lowers[number], lists.places[number]
    limit, waiting, kept, chosen = key_of(lists.bounds[number]), slot.waiting, 0, 0
    for at in range(0, waiting, _RUNG):
        keys, some = load(lowers, at, _RUNG), load(places, at, _RUNG)
        live = bits(keys <= limit) & ((1 << min(waiting - at, _RUNG)) - 1)
        now = live & bits(keys <= most)
        chosen = append(lists.chosen, chosen, some, now)
        if live != now:
            append(lowers, kept, keys, live ^ now)
            kept = append(places, kept, some, live ^ now)
    slot.waiting = slot.ranked = kept
    return chosen
