"""What a search is given: the stored points, and a batch of queries with room for the answers."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import Floats, Row
from nearkin.engine.jit import Fixed, choice, inline
from nearkin.engine.simd.memory import prefetch

type Ints = NDArray[np.int64]

NEAREST = 0
"""The k nearest rows within the radius."""
WITHIN = 1
"""All the rows within the radius, whose number is known."""
COUNT = 2
"""The number of rows within the radius."""
LIST = 3
"""That number, and a log of the rows' places for as long as the log has room."""
PAIRS = 4
"""As LIST, where the queries are the rows in a tree's order and only later places count."""

_MOST_FETCHED = 4096
"""Bytes of a row that are sent for. The processor fetches the rest as it is read."""

NO_INTS = np.empty(0, np.int64)
NO_FLOATS = np.empty(0)
NO_FRAMES = np.empty((0, 2))
NO_LIMIT = np.array([math.inf])
NO_ROWS = np.empty(0, np.int32)
BY_ROW, BY_COLUMN = Fixed(False), Fixed(True)


class Store(NamedTuple):
    """An index's points. Paths know a row by its *place* in their own order."""

    by_column: Fixed
    """Whether `values` is indexed by (column, place), rather than by (row number, column)."""
    size: int
    values: NDArray[Any]
    rows: NDArray[np.int32]
    """The row number at each place."""
    frames: Floats
    """Each row's shift and gain; empty if there are none."""


class Allowed(NamedTuple):
    """The rows that may be neighbours."""

    flags: NDArray[np.bool_]
    """One for each row; empty if all are allowed."""
    removed: NDArray[np.int32]
    """The version at which each row was removed, or 0; empty if none was."""
    version: int
    """Removals after this version are ignored, so they may be made during the search."""


ALL_ALLOWED = Allowed(np.empty(0, np.bool_), NO_ROWS, 0)


class Request(NamedTuple):
    mode: int
    k: int
    queries: Floats
    radii: Floats
    """One for all queries, or one each."""
    allowed: Allowed
    first_row: int
    """In a self-query, the row number (for PAIRS, the place) of the first query; otherwise -1."""
    groups: Ints
    """The group at each place, then that of each query, which skips its own. It may be empty."""
    offsets: Ints
    """For WITHIN, where each query's hits start, and end. For a COUNT in which rows have weights,
    the sum of the weights before each place."""
    distances: Floats
    indices: Ints
    """The answers, flat. From COUNT on, the modes put their counts here."""


@inline
def radius_of(radii: Floats, query: int) -> float:
    return float(radii[query if len(radii) > 1 else 0])


def plain_request(queries: Floats, k: int) -> Request:
    found = np.empty(len(queries) * k), np.empty(len(queries) * k, np.int64)
    return Request(NEAREST, k, queries, NO_LIMIT, ALL_ALLOWED, -1, NO_INTS, NO_INTS, *found)


def row_store(values: NDArray[Any], frames: Floats = NO_FRAMES) -> Store:
    """Points as they are given: by row, and in no order yet."""
    return Store(BY_ROW, len(values), values, NO_ROWS, frames)


def subset(points: Store, numbers: NDArray[Any]) -> Store:
    """Some rows of a row-major store, numbered afresh."""
    frames = points.frames[numbers] if len(points.frames) else NO_FRAMES
    return row_store(points.values.take(numbers, axis=0), frames)


def take(points: Store, rows: Ints | slice, column: int | None = None) -> Floats:
    """The coordinates of some rows of a row-major store, in every column or in one."""
    values = points.values[rows] if column is None else points.values[:, column][rows][:, None]
    if len(points.frames):
        return np.asarray((values - points.frames[rows, :1]) * points.frames[rows, 1:])
    return values.astype(np.float64)


_STEPS = np.arange(1 << 13) * 0.6180339887498949 % 1.0


def sample_of(count: int, size: int = 32) -> Ints:
    """Some of `count` positions. Golden-ratio steps spread evenly, and match no period in data."""
    return np.arange(count) if count <= size else (_STEPS[:size] * count).astype(np.int64)


@inline
def pick(i: int, count: int, total: int) -> int:
    """The i-th of `count` positions: one in each equal share, at a step that matches no period."""
    start, stop = i * total // count, (i + 1) * total // count
    return start + ((i * 0x9E3779B9 & 0xFFFFFFFF) * (stop - start) >> 32)


@inline
def numbered_row(points: Store, number: int) -> Row:
    if len(points.frames):
        return Row(points.values[number], points.frames[number, 0], points.frames[number, 1])
    return Row(points.values[number], 0.0, 1.0)


@inline
def fetch_row(points: Store, number: int) -> None:
    """Send for a row of a row-major store."""
    width = min(points.values.shape[1], _MOST_FETCHED // points.values.itemsize)
    for j in range(0, width, 64 // points.values.itemsize):
        prefetch(points.values, (number, j))
    prefetch(points.values, (number, width - 1))
    if len(points.frames):
        prefetch(points.frames, (number, 0))


row_at = choice(
    {
        True: lambda by_column, points, place: Row(points.values[:, place], 0.0, 1.0),
        False: lambda by_column, points, place: numbered_row(points, points.rows[place]),
    }
)
