"""The newest snapshot of an index: changing it, and compacting it when searches would gain."""

import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.costs import USUAL_HITS, Shape
from nearkin.parts.snapshot import Snapshot

_BLAMED_ON_REMOVED = 1 / 8
"""The share of a part's search time that counts as lost to its removed rows. The true share is
mostly less, but nears 1 where queries fall in the hole that the rows left."""
_LONGEST_BUILT_TAIL = 256
"""Most kinds of search build the tail after each addition, so they seal one longer than this."""
_LEAST_REBUILD = 100_000
"""Nanoseconds."""
_LATER_PART = 0.25
"""The share of its usual time that a part takes when an earlier one has set the limits."""


class Ledger:
    """Readers take `now` with no lock. Writers take turns, and each swaps it whole.

    Compacting is a choice between renting and buying. The time that searches lose to extra parts
    and removed rows is added up, and once it would have paid for a rebuild, they get one.
    The later parts alone are far cheaper to join, so they are joined sooner. All are also joined
    after half as many changes as rows, which have cost several times as much.
    """

    def __init__(self, now: Snapshot) -> None:
        self.now = now
        self.untimed = 0
        """How many more queries may pass before a small search is weighed and charged."""
        self._writing = threading.Lock()
        self._lost_to_parts = self._lost_to_removed = 0.0
        self._changes = 0
        self._price = 0.0
        """A rebuild takes at least this long. It is worked out again when the losses pass it."""

    def fork(self) -> "Ledger":
        """A ledger that starts as this one stands, and then changes on its own."""
        twin = Ledger(self.now.detached())
        twin._lost_to_parts, twin._lost_to_removed = self._lost_to_parts, self._lost_to_removed
        twin._changes, twin._price = self._changes, self._price
        return twin

    def add(self, points: NDArray[Any]) -> NDArray[np.int64]:
        with self._writing:
            first = self.now.next_id
            ids = np.arange(first, first + len(points), dtype=np.int64)
            if len(points):
                self.now = self.now.with_rows(points)
                self._changes += len(points)
                # Compacting would not have helped for long: each addition makes a part again.
                self._lost_to_parts = 0.0
        return ids

    def remove(self, ids: Sequence[int] | NDArray[np.int64]) -> None:
        """Take out the rows with these distinct, rising ids."""
        with self._writing:
            before = self.now
            if located := before.locate(ids):
                self._price = 0.0
                try:
                    self.now = before.without(located, ids[0])
                    self._changes += len(ids)
                finally:
                    if self.now is before:
                        before.restore(located)

    def compact(self) -> Snapshot:
        """The rows in a single part."""
        if (now := self.now).is_compact:
            return now
        return self._try(Snapshot.compacted, now).compacted()

    def ready(self, queries: int, k: int) -> Snapshot:
        """The snapshot for a search of so many queries. One within a radius has k = 0."""
        now = self.now
        if now.is_compact:
            return now
        if now.is_stale:
            return self.compact()
        now = self.weigh(_foreseen(now, queries, k) if queries > 1 else 0.0, now)
        if (tail := now.tail) and tail.count > _LONGEST_BUILT_TAIL:
            return self._try(Snapshot.sealed, now)
        return now

    def weigh(self, foreseen: float, now: Snapshot) -> Snapshot:
        """This snapshot or, if losing so many more nanoseconds tips the scale, a joined one."""
        lost = foreseen + self._lost_to_parts + self._lost_to_removed
        if 2 * self._changes > now.size:
            lost = sys.float_info.max
        if lost > self._price and not now.is_compact:
            self._price = _rebuild_time(now)
            if lost > self._price:
                return self._try(Snapshot.compacted, now)
        lost = foreseen + self._lost_to_parts
        if lost > _LEAST_REBUILD and len(now.parts) > 2 and lost > _rebuild_time(now, 1):
            return self._try(Snapshot.gathered, now)
        return now

    def charge(self, now: Snapshot, in_first: float, in_others: float) -> None:
        """Note the nanoseconds that a search spent in the first part, and in all the others."""
        if len(now.parts) > 1:
            self._lost_to_parts += in_others
        if now.parts[0].version:
            self._lost_to_removed += _BLAMED_ON_REMOVED * in_first

    def _try(self, recast: Callable[[Snapshot], Snapshot], now: Snapshot) -> Snapshot:
        """Recast this snapshot, unless a writer is at work or has replaced it: no search waits."""
        if not self._writing.acquire(blocking=False):
            return now
        try:
            if self.now is now:
                with suppress(MemoryError):  # The parts as they are can answer too.
                    self.now = now = recast(now)
                if recast is Snapshot.compacted:
                    self._lost_to_parts, self._lost_to_removed, self._changes = 0.0, 0.0, 0
            return now
        finally:
            self._writing.release()


def _foreseen(now: Snapshot, queries: int, k: int) -> float:
    """The nanoseconds by which a batch would be slower than in a new index."""
    each, wanted = 0.0, min(k or USUAL_HITS, now.size)
    for place, part in enumerate(now.parts):
        shape = Shape(len(part.ids), now.recipe.width)
        visits = shape.visits(wanted)
        time = min(shape.walk(wanted, visits), shape.sweep(wanted, visits))
        each += time * (_LATER_PART if place else _BLAMED_ON_REMOVED * bool(part.version))
    return queries * each


def _rebuild_time(now: Snapshot, start: int = 0) -> float:
    """The nanoseconds to join the parts from this place on."""
    shape = Shape(now.size - sum(part.size for part in now.parts[:start]), now.recipe.width)
    is_scanned = now.parts[start].planner.algorithm == "brute"
    return shape.pack() if is_scanned else shape.unpack() + shape.grow()
