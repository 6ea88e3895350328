"""The rows of an index at one moment, and the next snapshot that each change gives.

This is the logarithmic method: each part is several times the size of the next, so there are few
parts, and a row is built into a larger one only a few times for each size that it passes through.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin import inputs, stored
from nearkin.engine.request import NO_ROWS
from nearkin.merge import Ids
from nearkin.parts.built import FEW_COLUMNS, Built, Recipe
from nearkin.parts.part import Part, joined
from nearkin.parts.tail import Buffer, Tail

_RATIO = 10
"""A part is this many times the next. More makes fewer parts to search, but more rebuilding."""
_TAIL_VALUES, _TAIL_ROWS = 12_000, 1024
"""The most in a buffer. Every query reads all the values, at about 0.1 ns each."""
_FEWEST_IN_A_TAIL = 8
"""Rows are built at once unless a buffer has room for so many additions like theirs."""
_FLOAT64 = np.dtype(np.float64)


@dataclass(slots=True, eq=False)
class Snapshot:
    """It never changes, but is not frozen: that would double the time to make one."""

    recipe: Recipe
    dtype: np.dtype[Any]
    """The type in which the points are given back."""
    parts: tuple[Part, ...]
    """In order of id. The first is Built, and only the last can be a Tail."""
    size: int
    next_id: int
    last_fitted: float
    """The metric was fitted to the rows up to this id, so a change among them makes it stale."""
    is_stale: bool = False

    @property
    def is_compact(self) -> bool:
        """Whether the rows are held as a new index would hold them."""
        parts = self.parts
        return not parts or (len(parts) == 1 and not parts[0].version and not self.is_stale)

    @property
    def is_plain(self) -> bool:
        """Whether there is one part, whose row numbers are the ids."""
        return self.size == self.next_id and len(self.parts) == 1

    @property
    def tail(self) -> Tail | None:
        rows = self.parts[-1].rows if self.parts else None
        return rows if isinstance(rows, Tail) else None

    def values(self) -> NDArray[Any]:
        """The points in order of id. They may be the index's own, and then cannot be written to."""
        runs = [part.live_values() for part in self.parts]
        if len(runs) == 1:
            return runs[0].astype(self.dtype, copy=False)
        return _stacked([np.empty((0, self.recipe.width), self.dtype), *runs], self.dtype)

    def ids(self) -> Ids:
        return joined([part.live_ids() for part in self.parts])

    def compacted(self) -> "Snapshot":
        """The same rows in one part, with the metric fitted to them."""
        if self.is_compact:
            return self
        if not self.is_stale or not self.size:
            return replace(self, parts=_rebuilt(self.parts, self.recipe, self.dtype))
        recipe = self.recipe.unfitted()
        rows = Built(self.values(), recipe, fit=True, spare=True)
        return fitted(recipe, self.dtype, rows, self.ids(), self.next_id)

    def detached(self) -> "Snapshot":
        """The same rows, sharing nothing that a change writes to."""
        return replace(self, parts=tuple(part.detached() for part in self.parts))

    def sealed(self) -> "Snapshot":
        """The same rows, with none in a tail."""
        return replace(self, parts=_sealed(self.parts, self.recipe, self.dtype))

    def gathered(self) -> "Snapshot":
        """The same rows, with all the later parts in one."""
        later = _rebuilt(self.parts[1:], _for_later(self.recipe), self.dtype)
        return replace(self, parts=self.parts[:1] + later)

    def with_rows(self, points: NDArray[Any]) -> "Snapshot":
        """The snapshot that has these rows too, under the next ids."""
        size, next_id = self.size + len(points), self.next_id + len(points)
        if size > inputs.MOST_ROWS:
            raise ValueError(
                f"{len(points):,} more rows would make {size:,}, but an index holds at most "
                f"{inputs.MOST_ROWS:,}; split the rows among several indexes"
            )
        recipe, space = self.recipe, self.recipe.space
        # A build checks again, but it would name a fault by its row among the older ones.
        inputs.check_range(points, "points", space.largest_of(points), recipe.columns)
        dtype = _widened(self.dtype, points)
        parts = self._buffering(points, dtype)
        if parts is None:
            if space.moves(points):  # The map may refuse them.
                stored.embedded(points, space, "points", recipe.columns, 0, recipe.n_jobs)
            parts = _sealed(self.parts, recipe, dtype, (points, range(self.next_id, next_id)))
        is_stale = self.is_stale or self.next_id <= self.last_fitted
        return Snapshot(recipe, dtype, parts, size, next_id, self.last_fitted, is_stale)

    def _buffering(self, points: NDArray[Any], dtype: np.dtype[Any]) -> tuple[Part, ...] | None:
        """The parts with these points in the tail, if they fit there."""
        parts, count = self.parts, len(points)
        if parts and isinstance(tail := (last := parts[-1]).rows, Tail):
            parts, removed, version, bound = parts[:-1], last.removed, last.version, last.bound
        elif parts and _FEWEST_IN_A_TAIL * count <= (room := self._room()):
            buffer = Buffer(room, parts[0].planner.metric, self.recipe)
            tail, removed, version, bound = Tail(buffer, 0, dtype), NO_ROWS, 0, None
        else:
            return None
        if tail.count + count > tail.buffer.room:
            return None
        ids = range(self.next_id - tail.count, self.next_id + count)
        return (*parts, Part(tail.extended(points, dtype), ids, removed, version, bound))

    def _room(self) -> int:
        width = self.recipe.width
        affordable = _spare_share(width) * self.size * max(self.dtype.itemsize, 4) / 8
        return 2 * _FEWEST_IN_A_TAIL + min(_TAIL_VALUES // width, _TAIL_ROWS, int(affordable))

    def locate(self, ids: Sequence[int] | NDArray[np.int64]) -> dict[int, Any]:
        """For distinct rising ids, their rows in each part that has some, by the part's place."""
        if len(ids) == 1:
            for place, part in enumerate(self.parts):
                if (row := part.row_of(ids[0])) is not None:
                    return {place: [row]}
            raise self._unknown(ids[0])
        ids = np.asarray(ids)
        found, is_known = {}, np.zeros(len(ids), np.bool_)
        for place, part in enumerate(self.parts):
            run = slice(ids.searchsorted(part.ids[0]), ids.searchsorted(part.ids[-1], "right"))
            if run.start < run.stop:
                found[place], is_known[run] = part.rows_of(ids[run])
        if not is_known.all():
            raise self._unknown(ids[is_known.argmin()])
        return found

    def without(self, located: dict[int, Any], lowest_id: int) -> "Snapshot":
        """The snapshot that lacks these rows. If it is not put to use, they must be restored."""
        recipe, dtype, size = self.recipe, self.dtype, self.size
        parts: list[Part] = []
        is_purged = False
        for place, part in enumerate(self.parts):
            if (rows := located.get(place)) is not None:
                part, size = part.without(rows), size - len(rows)
                is_sparse = part.version > _spare_share(recipe.width) * len(part.ids)
                if is_sparse and isinstance(part.rows, Built):
                    parts += _rebuilt([part], recipe, dtype)
                    is_purged = True
                    continue
            parts.append(part)
        # The tail's room suited the index as it was, and the parts before it may now be gone.
        kept = _sealed(tuple(parts), recipe, dtype) if is_purged and self.tail else tuple(parts)
        is_stale = self.is_stale or lowest_id <= self.last_fitted
        return Snapshot(recipe, dtype, kept, size, self.next_id, self.last_fitted, is_stale)

    def restore(self, located: dict[int, Any]) -> None:
        """Clear the stamps that `without` left on the rows of this snapshot."""
        for place, rows in located.items():
            if self.parts[place].version:
                self.parts[place].removed[rows] = 0

    def _unknown(self, id_: int) -> ValueError:
        if 0 <= id_ < self.next_id:
            cause = "it has been removed already"
        else:
            cause = f"the ids given so far run from 0 to {self.next_id - 1}"
        return ValueError(f"there is no row with id {id_}: {cause}. Nothing was removed")


def fitted(recipe: Recipe, dtype: np.dtype[Any], rows: Built, ids: Ids, next_id: int) -> Snapshot:
    """A snapshot of one part, to which the recipe's metric has just been fitted."""
    read = recipe.space.rows_fitted
    last = -1 if not read else int(ids[int(read) - 1]) if read <= len(ids) else math.inf
    return Snapshot(recipe, dtype, (Part(rows, ids, NO_ROWS, 0),), len(ids), next_id, last)


def _spare_share(width: int) -> float:
    """The share of the points' memory that removed rows may take, and that a buffer may.

    It keeps an index within twice the memory of a new one. An id and a stamp add 8 bytes to each
    row, which in a single column is nearly all of that allowance.
    """
    return 1 / 8 if width > 1 else 1 / 32


def _sealed(
    parts: tuple[Part, ...], recipe: Recipe, dtype: np.dtype[Any], *more: tuple[NDArray[Any], Ids]
) -> tuple[Part, ...]:
    """The parts with the tail and any more rows built into one, along with all not far larger."""
    kept, count = len(parts), sum(len(ids) for _, ids in more)
    for part in reversed(parts):
        if isinstance(part.rows, Built) and part.size >= _RATIO * count:
            break
        kept, count = kept - 1, count + part.size
    recipe = _for_later(recipe) if kept else recipe
    return parts[:kept] + _rebuilt(parts[kept:], recipe, dtype, *more)


def _for_later(recipe: Recipe) -> Recipe:
    is_tree = recipe.algorithm == "auto" and recipe.width <= FEW_COLUMNS
    return replace(recipe, algorithm="kd_tree") if is_tree else recipe


def _rebuilt(
    parts: Sequence[Part], recipe: Recipe, dtype: np.dtype[Any], *more: tuple[NDArray[Any], Ids]
) -> tuple[Part, ...]:
    """One part of all the live rows and any more, unless there are none."""
    runs = [(part.live_values(), part.live_ids()) for part in parts if part.size] + list(more)
    if not runs:
        return ()
    values, ids = zip(*runs, strict=True)
    points = _stacked(values, dtype)
    del runs, values  # These copies need not outlast the build.
    return (Part(Built(points, recipe, spare=True), joined(ids), NO_ROWS, 0),)


def _stacked(runs: Sequence[NDArray[Any]], dtype: np.dtype[Any]) -> NDArray[Any]:
    out = np.empty((sum(map(len, runs)), runs[0].shape[1]), dtype)
    return np.concatenate(runs, out=out, casting="unsafe")


def _widened(dtype: np.dtype[Any], points: NDArray[Any]) -> np.dtype[Any]:
    """A type that holds these points exactly, and all that `dtype` does: if it can, `dtype`."""
    if dtype is _FLOAT64:
        return dtype
    own = stored.own_dtype(points)
    if own == dtype:
        return dtype
    # A long integer type is stored as float64 anyway, and exact only within that type's limit.
    if own.kind != "f" or dtype.kind == "f" or dtype.itemsize < 8:
        with np.errstate(over="ignore", invalid="ignore"):
            if np.array_equal(points.astype(dtype), points):
                return dtype
    return np.promote_types(dtype, own)
