"""One part of an index: fixed rows, their ids, and which of them have been removed."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import Floats
from nearkin.engine.grow import DEEPEST
from nearkin.engine.plan import Planner
from nearkin.engine.request import NO_ROWS
from nearkin.merge import Ids
from nearkin.parts.built import Built
from nearkin.parts.improve import Roster, Rows, from_buffer, from_tree
from nearkin.parts.tail import Tail
from nearkin.results import Neighbors

_MOST_INSERTED = 64
"""With a greater k, putting a tree's rows into the answer one by one could take long."""
_STACK = DEEPEST + 1


@dataclass(slots=True, eq=False)
class Part:
    """Rows in order of id, as one snapshot sees them.

    All versions of a part share `removed`. A removal stamps its rows there with the new version,
    so it copies nothing, and a search of an older version still finds them.
    """

    rows: Built | Tail
    ids: Ids
    removed: NDArray[np.int32]
    """For each row, 0 or the first version that lacks it. Empty until there is a removal."""
    version: int
    """The number of rows removed so far."""
    _from_tree: Callable[..., None] | None = None

    @property
    def size(self) -> int:
        return len(self.ids) - self.version

    @property
    def planner(self) -> Planner:
        return self.rows.built().planner

    def arrays(self) -> list[NDArray[Any]]:
        ids = [] if isinstance(self.ids, range) else [self.ids]
        return [*self.rows.arrays(), *ids, self.removed]

    def improve(self, best: Neighbors, queries: Floats, radii: Floats) -> bool:
        """Add these rows to the answer of earlier parts, unless a full search would be quicker."""
        rows = self.rows
        if isinstance(rows, Tail):
            if len(queries) > 1 and not rows.serves(len(queries)):
                return False
            from_buffer.given(rows.buffer.kinds)(
                rows.buffer.rows,
                self.ids[0],
                rows.count,
                self.removed,
                self.version,
                best,
                queries,
                radii,
            )
        elif rows.is_quick_tree and best[1].shape[1] <= _MOST_INSERTED:
            (self._from_tree or self._bind())(best, queries, radii, np.empty(_STACK, np.int64))
        else:
            return False
        return True

    def _bind(self) -> Callable[..., None]:
        """`from_tree` with this part's arguments, which take as long to gather as a search."""
        tree, ids = self.planner.tree(), self.ids
        first, table = (ids.start, NO_ROWS) if isinstance(ids, range) else (0, ids)
        bound = partial(
            from_tree.given(tree.kinds, table.dtype),
            Rows(tree.metric, tree.store.values, tree.store.rows),
            Roster(first, table, self.removed, self.version),
            tree.structure,
        )
        if from_tree.known(tree.kinds, table.dtype):  # Until then, `given` is a slow stand-in.
            self._from_tree = bound
        return bound

    def live(self) -> NDArray[np.bool_] | slice:
        """What picks the rows that are still there."""
        if not self.version:
            return slice(None)
        stamps = self.removed[: len(self.ids)].copy()  # A writer may be stamping it.
        return np.asarray((stamps == 0) | (stamps > self.version))

    def live_values(self) -> NDArray[Any]:
        values, live = self.rows.values(), self.live()
        return values if isinstance(live, slice) else values.compress(live, axis=0)

    def live_ids(self) -> Ids:
        return as_array(self.ids)[self.live()] if self.version else self.ids

    def row_of(self, id_: int) -> int | None:
        """The row with this id, if it is there. Only the newest version can be asked."""
        ids = self.ids
        row = place_of(id_, ids)
        is_there = 0 <= row < len(ids) and ids[row] == id_
        return row if is_there and not (self.version and self.removed[row]) else None

    def rows_of(self, wanted: NDArray[np.int64]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """As `row_of`, for ids from this part's first to its last: rows, and which are there."""
        if isinstance(self.ids, range):
            rows, is_there = wanted - self.ids.start, np.ones(len(wanted), np.bool_)
        else:
            rows = self.ids.searchsorted(wanted.astype(self.ids.dtype))
            is_there = self.ids[rows] == wanted
        return rows, is_there & (self.removed[rows] == 0) if self.version else is_there

    def detached(self) -> "Part":
        """This version with stamps of its own, and a buffer of its own if it has one."""
        rows, removed = self.rows, self.removed.copy()
        removed[removed > self.version] = 0
        return Part(
            rows.copy() if isinstance(rows, Tail) else rows, self.ids, removed, self.version
        )

    def without(self, rows: Any) -> "Part":
        """The next version, which lacks these rows too. To undo it, clear their stamps."""
        removed, version = self.removed, self.version + len(rows)
        if not self.version:
            room = self.rows.buffer.room if isinstance(self.rows, Tail) else len(self.ids)
            removed = np.zeros(room, np.int32)
        removed[rows] = version
        return Part(self.rows, self.ids, removed, version)


def place_of(id_: int, ids: Ids) -> int:
    """Where an id is, if it is among these."""
    return id_ - ids.start if isinstance(ids, range) else bisect_left(ids.data, id_)


def as_array(ids: Ids) -> NDArray[Any]:
    return np.arange(ids.start, ids.stop) if isinstance(ids, range) else ids


def joined(runs: Sequence[Ids]) -> Ids:
    """Rising ids, in the least memory that holds them."""
    runs = [run for run in runs if len(run)]
    if not runs:
        return range(0)
    first, last = int(runs[0][0]), int(runs[-1][-1])
    if last - first + 1 == sum(map(len, runs)):
        return range(first, last + 1)
    return np.concatenate(list(map(as_array, runs)), dtype=np.int32 if last < 2**31 else np.int64)
