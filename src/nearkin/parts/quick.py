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
from nearkin.parts.part import Part
from nearkin.parts.snapshot import Snapshot
from nearkin.results import Neighbors

_MOST_AT_ONCE = 512
"""Hardly a part would take more queries than this at once, so they are not made ready for it."""
_FEW_HITS = 64
"""Among several parts, fewer hits than this are found quickest as the nearest rows in range."""
_NO_FLAGS = ALL_ALLOWED.flags


def nearest(
    ledger: Ledger, queries: NDArray[Any], is_ready: bool, k: int, radii: Floats
) -> Neighbors | None:
    count, now = len(queries), ledger.weigh(0.0, ledger.now)
    if k > now.size or now.is_stale or (count > 1 and not _is_small(now, count)):
        return None
    if not is_ready:
        queries = stored.made_ready(queries, now.recipe.space, now.recipe.columns)
    started, first = perf_counter_ns(), now.parts[0]
    if not (best := _in_lane(first, queries, k, radii)):
        return None
    ids = first.ids
    if radii is not NO_LIMIT or type(ids) is not range or ids.start or k > first.size:
        renumber(best[1], ids, now.next_id)
    in_first = perf_counter_ns()
    for part in now.parts[1:]:
        if not part.improve(best, queries, radii):
            if not (found := _in_lane(part, queries, k, tightened(radii, best))):
                return None
            merge_into(best, found, part.ids)
    ledger.charge(now, in_first - started, perf_counter_ns() - in_first)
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


def _in_lane(part: Part, queries: Floats, k: int, radii: Floats) -> Neighbors | None:
    lane = part.rows.built().planner.lane(len(queries), k)
    allowed: Any = _NO_FLAGS, part.removed, part.version
    found = lane and lane.nearest(queries, radii, allowed)
    return tuple.__new__(Neighbors, found) if found else None


def _is_small(now: Snapshot, queries: int) -> bool:
    return queries <= _MOST_AT_ONCE and (now.tail is None or now.tail.serves(queries))


def tightened(radii: Floats, best: Neighbors) -> NDArray[np.float64]:
    """No row beyond the k-th neighbour so far can matter."""
    kth = best[0][:, -1]
    return kth.copy() if radii is NO_LIMIT else np.minimum(kth, radii)
