"""Searches of a changed index that are so small that the calls are most of their cost.

Each gives None if a part will not take the job at once. `search` then does it.
"""

import math
from itertools import accumulate
from time import perf_counter_ns
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin import stored
from nearkin.engine.costs import USUAL_HITS
from nearkin.engine.distance import Floats
from nearkin.engine.lane import RADIUS, Lane
from nearkin.engine.request import ALL_ALLOWED, NO_LIMIT, Ints
from nearkin.merge import merge_into, renumber
from nearkin.parts.ledger import Ledger
from nearkin.parts.part import MOST_INSERTED, Part
from nearkin.parts.snapshot import Snapshot
from nearkin.results import Neighbors

_MOST_AT_ONCE = 512
"""Hardly a part would take more queries than this at once, so they are not made ready for it."""
_FEW_HITS = 64
"""Among several parts, fewer hits than this are found quickest as the nearest rows in range."""
_MOST_BEGUN = 32
"""For about so many neighbours, the lighter call of `improve` wins in the first part too."""
_TIMED_EVERY = 17
"""The clock and the ledger would slow every query, so one in so many stands for the rest."""
_NO_FLAGS = ALL_ALLOWED.flags

# One query is so quick that even looking these up would show.
_empty, _INT64, _new = np.empty, np.dtype(np.int64), tuple.__new__


def nearest(
    ledger: Ledger, queries: NDArray[Any], is_ready: bool, k: int, radii: Floats
) -> Neighbors | None:
    count, now = len(queries), ledger.now
    ledger.untimed = untimed = ledger.untimed - count
    if untimed < 0:
        ledger.untimed, now = _TIMED_EVERY - 1, ledger.weigh(0.0, now)
    if k > now.size or now.is_stale or (count > 1 and not _is_small(now, count)):
        return None
    if not is_ready:
        queries = stored.made_ready(queries, now.recipe.space, now.recipe.columns)
    started, first = untimed < 0 and perf_counter_ns(), now.parts[0]
    if k * (count + 1) <= _MOST_BEGUN and (first.bound or first.improves(count, k)):
        distances, ids = found = _empty((count, k)), _empty((count, k), _INT64)
        begin = first.bound or first.bind()
        if not begin(now.next_id, first.removed, first.version, distances, ids, queries, radii):
            return None
    elif in_lane := _in_lane(first, queries, k, radii):
        distances, ids = found = in_lane
        own = first.ids
        if radii is not NO_LIMIT or type(own) is not range or own.start or k > first.size:
            renumber(ids, own, now.next_id)
    else:
        return None
    best, in_first = _new(Neighbors, found), untimed < 0 and perf_counter_ns()
    is_slight = count == 1 and k <= MOST_INSERTED
    for part in now.parts[1:]:
        if (is_slight and part.bound) or part.improves(count, k):
            part.improve(distances, ids, queries, radii)
        elif in_lane := _in_lane(part, queries, k, tightened(radii, best)):
            merge_into(best, _new(Neighbors, in_lane), part.ids)
        else:
            return None
    if untimed < 0:
        calls = max(_TIMED_EVERY / count, 1)
        ledger.charge(now, calls * (in_first - started), calls * (perf_counter_ns() - in_first))
    return best


def within(
    ledger: Ledger, queries: NDArray[Any], is_ready: bool, radii: Floats
) -> tuple[Ints, Ints, Floats] | None:
    """The hits' offsets, ids and distances."""
    if (now := ledger.now).is_compact:
        lane, queries = _radius_lane(now, queries, is_ready)
        if found := lane.within(queries, radii) if lane else None:
            renumber(found[1], now.parts[0].ids, now.next_id)
        return found
    if not (few := _few_hits(ledger, queries, is_ready, radii)):
        return None
    (distances, ids), counts = few
    is_hit = distances < math.inf
    return np.array([0, *accumulate(counts)], np.int64), ids[is_hit], distances[is_hit]


def count(ledger: Ledger, queries: NDArray[Any], is_ready: bool, radii: Floats) -> Ints | None:
    if (now := ledger.now).is_compact:
        lane, queries = _radius_lane(now, queries, is_ready)
        return lane.count(queries, radii) if lane else None
    few = _few_hits(ledger, queries, is_ready, radii)
    return few and np.array(few[1], np.int64)


def _radius_lane(
    now: Snapshot, queries: NDArray[Any], is_ready: bool
) -> tuple[Lane | None, Floats]:
    lane = now.parts[0].planner.lane(len(queries), RADIUS) if now.parts else None
    if lane and not is_ready:
        queries = stored.made_ready(queries, now.recipe.space, now.recipe.columns)
    return lane, queries


def _few_hits(
    ledger: Ledger, queries: NDArray[Any], is_ready: bool, radii: Floats
) -> tuple[Neighbors, list[int]] | None:
    """Each query's hits followed by an empty slot or more, and their number."""
    now = ledger.now
    # A planner that may yet change path gives no lane for a k far past what it planned for.
    is_fixed = now.size and now.parts[0].rows.built().is_quick_tree
    k = min(_FEW_HITS if is_fixed else USUAL_HITS, now.size)
    # Within a finite radius, only an empty slot holds infinity.
    if not k or len(queries) > _MOST_AT_ONCE or math.inf in radii.tolist():
        return None
    if not (best := nearest(ledger, queries, is_ready, k, radii)):
        return None
    counts = [best[0][row].searchsorted(math.inf) for row in range(len(queries))]
    return None if k in counts else (best, counts)


def _in_lane(part: Part, queries: Floats, k: int, radii: Floats) -> tuple[Floats, Ints] | None:
    lane = part.rows.built().planner.lane(len(queries), k)
    allowed: Any = _NO_FLAGS, part.removed, part.version
    return lane.nearest(queries, radii, allowed) if lane else None


def _is_small(now: Snapshot, queries: int) -> bool:
    return queries <= _MOST_AT_ONCE and (now.tail is None or now.tail.serves(queries))


def tightened(radii: Floats, best: Neighbors) -> NDArray[np.float64]:
    """No row beyond the k-th neighbour so far can matter."""
    kth = best[0][:, -1]
    return kth.copy() if radii is NO_LIMIT else np.minimum(kth, radii)
