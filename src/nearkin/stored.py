"""Checking the caller's rows, and bringing them into the form that the engine takes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import Floats, Metric
from nearkin.engine.gauge import is_ordinary, magnitudes, with_zero_vectors
from nearkin.engine.request import Store, row_store, sample_of, take
from nearkin.engine.threads import INLINE_NANOSECONDS, Crew
from nearkin.inputs import Names, check_range
from nearkin.metrics import Space

_ARRAY, _FLOAT64 = np.ndarray, np.dtype(np.float64)
_FLOATS = _FLOAT64, np.dtype(np.float32)


def _exact_in(points: NDArray[Any], dtype: Any) -> bool:
    """Whether a float type holds every one of these whole numbers."""
    limit = 2 ** (np.finfo(dtype).nmant + 1)
    return bool(-limit <= points.min() and points.max() <= limit)


def stored_dtype(points: NDArray[Any]) -> np.dtype[Any]:
    """Kernels are compiled for each stored type, so rare types share one that holds them."""
    if points.dtype in _FLOATS:
        return points.dtype
    kind, size = points.dtype.kind, points.dtype.itemsize
    if size == 1:
        return np.dtype(np.int8 if kind == "i" else np.uint8)
    if size > 4:
        return np.dtype(np.float64)
    fits = kind == "f" or size == 2 or _exact_in(points, np.float32)
    return np.dtype(np.float32 if fits else f"{kind}4")


def own_dtype(points: NDArray[Any]) -> np.dtype[Any]:
    """The type in which the points are given back: their own, unless storing rounds them."""
    if points.dtype in _FLOATS:
        return points.dtype
    dtype = points.dtype.newbyteorder("=")
    is_long_integer = dtype.kind in "iu" and dtype.itemsize == 8
    if dtype.itemsize > 8 or (is_long_integer and not _exact_in(points, np.float64)):
        return np.dtype(np.float64)
    return dtype


def _screen(
    rows: NDArray[Any], space: Space, what: str, names: Names | None, first: int, copy: Any = None
) -> bool:
    """Refuse rows that cannot be used, and say whether their magnitudes are ordinary.

    On the way they go into `copy`, an array of their stored type.
    """
    largest = space.largest_of(rows)
    if rows.dtype not in _FLOATS:
        check_range(rows, what, largest, names, first)
        if copy is not None:
            copy[...] = rows
        return rows.dtype.kind != "f"
    least, top = magnitudes(rows, copy)
    if not top <= largest:
        check_range(rows, what, largest, names, first)
    return is_ordinary(least, top)


def checked(
    points: NDArray[Any], space: Space, names: Names | None, copy: bool, crew: Crew
) -> tuple[NDArray[Any], bool]:
    """The points in their stored type, once all are known to be usable, and if they are ordinary.

    Without `copy`, they may be the caller's own array, in any layout.
    """
    dtype = stored_dtype(points)
    values = np.empty(points.shape, dtype) if copy or dtype != points.dtype else points

    def admit(run: slice) -> bool:
        copy = None if values is points else values[run]
        return _screen(points[run], space, "points", names, run.start, copy)

    each = (0.015 if values is points else 0.06) * dtype.itemsize * points.shape[1]
    return values, all(crew.by_rows(admit, len(points), each))


def as_store(values: NDArray[Any], space: Space, crew: Crew) -> Store:
    """The rows that the engine searches: these values, or their images under the metric's map."""
    count, width = values.shape
    if space.has_frames:
        frames = crew.by_rows(lambda run: space.frames(values[run]), count, 20 + 0.2 * width)
        return row_store(values, np.concatenate(frames))
    if not space.moves(values):
        return row_store(values)
    return row_store(embedded(values, space, "points", None, 0, crew.n_jobs))


def embedded(
    rows: NDArray[Any], space: Space, what: str, names: Names | None, first: int, n_jobs: int | None
) -> Floats:
    """Rows from number `first` on, checked, as float64 coordinates in the kernels' space."""
    if len(rows) * (each := space.nanoseconds) <= INLINE_NANOSECONDS:
        _screen(rows, space, what, names, first)
        return space.embed(rows, what, first)
    as_given = (
        space.is_plain
        and rows.dtype == np.float64
        and rows.flags.c_contiguous
        and rows.flags.aligned
    )
    images = rows if as_given else np.empty((len(rows), space.embed(rows[:0], what).shape[1]))

    def embed(run: slice) -> None:
        _screen(some := rows[run], space, what, names, first + run.start)
        if not as_given:
            images[run] = some if space.is_plain else space.embed(some, what, first + run.start)

    Crew(n_jobs).by_rows(embed, len(rows), each)
    return images


def is_ready(queries: Any, space: Space, width: int) -> bool:
    """Whether a `Lane`, which itself notices NaN and infinity, takes these as they are."""
    return (
        type(queries) is _ARRAY
        and space.is_plain
        and queries.dtype is _FLOAT64
        and queries.ndim == 2
        and queries.shape[1] == width
        and queries.flags.carray
    )


def made_ready(rows: NDArray[Any], space: Space, names: Names | None) -> Floats:
    """A few queries for a `Lane`."""
    if space.is_plain and rows.dtype in _FLOATS:
        return rows.astype(_FLOAT64, "C")
    return embedded(rows, space, "queries", names, 0, 1)


def metric_for(store: Store, space: Space, ordinary: bool) -> Metric:
    if ordinary and not space.options:
        metric = space.ordinary_metric(store.values.shape[1])
    else:
        metric = space.metric(take(store, sample_of(store.size)))
    has_zeros = space.has_frames and not store.frames[:, 1].all()
    return with_zero_vectors(metric) if has_zeros else metric
