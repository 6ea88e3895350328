"""Merging the answers of several parts of the data, in order of (distance, id).

A part answers with its own row numbers, and comes with its `Ids`. These must rise with the row
number, so that the part's order is already the right one. A row number past the last is an empty
slot: a distance of infinity does not tell, as a real neighbour may lie there too.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.jit import inline, kernel
from nearkin.results import Hits, Neighbors

type Ids = range | NDArray[np.integer[Any]]
"""The id of each row of a part, in a range of step 1 or an array. An answer that has been merged
before has ``range(empty)``."""

_NO_TABLE = np.empty(0, np.int32)
_ANY_ID = range(2**63 - 1)
_MOST_AT_ONCE = 4
"""Each part moves the hits that came before it, so more parts than this are merged by halves."""


class _Numbering(NamedTuple):
    """`Ids` for a kernel: a table, or else a run from `first`."""

    size: int
    first: int
    table: NDArray[Any]


def no_neighbors(queries: int, k: int, empty: int) -> Neighbors:
    """An answer with every slot empty. The marker `empty` must be greater than every id."""
    return Neighbors(np.full((queries, k), math.inf), np.full((queries, k), empty, np.int64))


def merge_into(best: Neighbors, found: Neighbors, ids: Ids) -> None:
    """Improve a merged answer, in place, with one more part's answer of any width."""
    (distances, rows), (size, first, table) = found, _numbering(ids)
    if len(rows) != len(best[1]):
        raise _uneven(len(rows), len(best[1]))
    _merge_nearest.given(table.dtype)(*best, _plain(distances), _plain(rows), size, first, table)


def renumber(rows: NDArray[np.int64], ids: Ids, empty: int) -> None:
    """Turn the row numbers of a part's own answer into ids, in place, which needs C order."""
    size, first, table = _numbering(ids)
    _renumber.given(table.dtype)(rows.ravel(), empty, size, first, table)


def merge_neighbors(parts: Iterable[tuple[Neighbors, Ids]], k: int, empty: int) -> Neighbors:
    """The k nearest among the answers of one part or more, which are read one at a time.

    >>> left = Neighbors(np.array([[1.0, 4.0]]), np.array([[1, 0]]))
    >>> right = Neighbors(np.array([[1.0]]), np.array([[0]]))
    >>> merge_neighbors([(right, range(2, 3)), (left, range(2))], k=4, empty=3)
    Neighbors(distances=array([[ 1.,  1.,  4., inf]]), indices=array([[1, 2, 0, 3]]))
    """
    best = None
    for found, ids in parts:
        best = best or no_neighbors(len(found.indices), k, empty)
        merge_into(best, found, ids)
    if best is None:
        raise ValueError("expected the answer of at least one part, but got none")
    return best


def merge_hits(parts: Sequence[tuple[Hits, Ids]]) -> Hits:
    """All the hits of one part or more."""
    if len(parts) > _MOST_AT_ONCE:
        half = len(parts) // 2
        parts = [(merge_hits(some), _ANY_ID) for some in (parts[:half], parts[half:])]
    offsets = np.zeros(len(parts[0][0].offsets), np.int64)
    for hits, _ in parts:
        if len(hits.offsets) != len(offsets):
            raise _uneven(len(hits), len(offsets) - 1)
        offsets += hits.offsets
    merged = Neighbors(np.empty(offsets[-1]), np.empty(offsets[-1], np.int64))
    ends = offsets[:-1].copy()
    for hits, ids in parts:
        found = Neighbors(_plain(hits.distances), _plain(hits.indices))
        numbering = _Numbering(*_numbering(ids))
        merge = _merge_hits.given(numbering.table.dtype)
        merge(merged, offsets, ends, found, _plain(hits.offsets), numbering)
    return Hits(offsets, merged.indices, merged.distances)


def _uneven(queries: int, expected: int) -> ValueError:
    return ValueError(f"one part answers {queries:,} queries, and another {expected:,}")


def _plain(array: NDArray[Any]) -> NDArray[Any]:
    """An array that a kernel can take. One that crossed a network may be out of alignment."""
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy()


def _numbering(ids: Ids) -> tuple[int, int, NDArray[Any]]:
    return (
        (len(ids), ids.start, _NO_TABLE) if isinstance(ids, range) else (len(ids), 0, _plain(ids))
    )


@inline
def _id_of(numbering: _Numbering, row: int) -> Any:
    return numbering.table[row] if len(numbering.table) else numbering.first + row


@inline
def _is_before(new: Neighbors, at: int, numbering: _Numbering, old: Neighbors, place: int) -> Any:
    if new.distances[at] != old.distances[place]:
        return new.distances[at] < old.distances[place]
    return _id_of(numbering, new.indices[at]) < old.indices[place]


@inline
def _weave(old: Neighbors, kept: int, new: Neighbors, taken: int, numbering: _Numbering) -> None:
    """Merge the first `taken` of `new` with the first `kept` of `old`, from the back, in `old`."""
    while taken:
        last = kept + taken - 1
        if kept and _is_before(new, taken - 1, numbering, old, kept - 1):
            kept -= 1
            old.distances[last], old.indices[last] = old.distances[kept], old.indices[kept]
        else:
            taken -= 1
            old.distances[last] = new.distances[taken]
            old.indices[last] = _id_of(numbering, new.indices[taken])


@kernel
def _renumber(rows: Any, empty: int, size: int, first: int, table: Any) -> None:
    for at in range(len(rows)):
        rows[at] = _id_of(_Numbering(size, first, table), rows[at]) if rows[at] < size else empty


@kernel
def _merge_nearest(
    best: Any, ids: Any, distances: Any, rows: Any, size: int, first: int, table: Any
) -> None:
    k, numbering = best.shape[1], _Numbering(size, first, table)
    for query in range(len(best)):
        old, new = Neighbors(best[query], ids[query]), Neighbors(distances[query], rows[query])
        # The n-th new neighbour gets in if it comes before the n-th old one from the end.
        taken = 0
        while (
            taken < min(k, rows.shape[1])
            and new.indices[taken] < numbering.size
            and _is_before(new, taken, numbering, old, k - 1 - taken)
        ):
            taken += 1
        _weave(old, k - taken, new, taken, numbering)


@kernel
def _merge_hits(
    merged: Neighbors, starts: Any, ends: Any, found: Neighbors, offsets: Any, numbering: _Numbering
) -> None:
    """Add a part's hits to those of each query so far, which lie from `starts` to `ends`."""
    for query in range(len(ends)):
        start, first = starts[query], offsets[query]
        old = Neighbors(merged.distances[start:], merged.indices[start:])
        new = Neighbors(found.distances[first:], found.indices[first:])
        _weave(old, ends[query] - start, new, offsets[query + 1] - first, numbering)
        ends[query] += offsets[query + 1] - first
