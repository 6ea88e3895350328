"""One part of an index: fixed rows, their ids, and which of them have been removed."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import Floats
from nearkin.engine.plan import Planner
from nearkin.engine.request import NO_ROWS, Ints
from nearkin.merge import Ids
from nearkin.parts.built import Built
from nearkin.parts.improve import BEGUN, Rows, from_buffer, from_tree
from nearkin.parts.tail import Tail

MOST_INSERTED = 64
"""With a greater k, putting a tree's rows into the answer one by one could take long."""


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
    bound: Callable[..., bool] | None = None
    """The kernel behind `improve`, given the arguments that all versions of the part share."""

    @property
    def size(self) -> int:
        return len(self.ids) - self.version

    @property
    def planner(self) -> Planner:
        return self.rows.built().planner

    def arrays(self) -> list[NDArray[Any]]:
        ids = [] if isinstance(self.ids, range) else [self.ids]
        return [*self.rows.arrays(), *ids, self.removed]

    def built(self) -> "Part":
        """This part, with its rows built if they are in a buffer."""
        rows = self.rows.built()
        return self if rows is self.rows else Part(rows, self.ids, self.removed, self.version)

    def improves(self, queries: int, k: int) -> bool:
        """Whether `improve` can serve, and would be quicker than a full search."""
        if isinstance(rows := self.rows, Tail):
            return queries == 1 or rows.serves(queries)
        return rows.is_quick_tree and k <= MOST_INSERTED

    def improve(self, distances: Floats, ids: Ints, queries: Floats, radii: Floats) -> None:
        """Add these rows to the answer of earlier parts."""
        extent = BEGUN if type(self.rows) is Built else len(self.ids)
        kernel = self.bound or self.bind()
        kernel(extent, self.removed, self.version, distances, ids, queries, radii)

    def bind(self) -> Callable[..., bool]:
        """Gathering these arguments takes as long as a search."""
        ids, fixed = self.ids, list[Any]()
        numbering = (ids.start, NO_ROWS) if isinstance(ids, range) else (0, ids)
        if isinstance(self.rows, Tail):
            metric, columns = self.rows.buffer.metric, self.rows.buffer.columns
            kernel, fixed = from_buffer, [Rows(metric, columns, NO_ROWS, *numbering)]
        else:
            tree = self.planner.tree()
            metric, columns = tree.metric, tree.store.values
            kernel = from_tree
            fixed = [Rows(metric, columns, tree.store.rows, *numbering), tree.structure]
        kinds = metric[:3], columns.dtype, numbering[1].dtype
        bound = partial(kernel.given(*kinds), *fixed)
        if kernel.known(*kinds):  # Until then, `given` is a slow stand-in.
            self.bound = bound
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
        return Part(self.rows, self.ids, removed, version, self.bound)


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
