"""Turning what callers pass into checked arrays, with errors that name the cause."""

import math
import numbers
import operator
import sys
from collections.abc import Iterator, Sequence, Set, ValuesView
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

MOST_ROWS = 2_000_000_000
"""Row numbers are 32 bits inside the engine, with room to spare for padding."""
MOST_COLUMNS = 1 << 20
"""The filters' margins for rounding are proven up to here."""

LARGEST = sys.float_info.max

type Names = tuple[str, ...]


def column_names(data: Any) -> Names | None:
    """The column names of a pandas or polars frame, or the labels of a pandas row."""
    if type(data) is np.ndarray:
        return None
    if hasattr(data, "to_numpy") and hasattr(data, "columns"):
        return tuple(map(str, data.columns))
    return tuple(map(str, data.index)) if hasattr(data, "iloc") else None


def as_numbers(data: Any, what: str) -> NDArray[Any]:
    """An array of real numbers in any layout, which may share memory with `data`."""
    if type(data) is np.ndarray and data.dtype.kind in "fiub":
        return data
    if hasattr(data, "toarray"):
        raise TypeError(f"{what} is a sparse matrix; pass a dense one, such as {what}.toarray()")
    if hasattr(data, "to_numpy") and hasattr(data, "columns"):
        _check_frame(data, what)
    if np.ma.is_masked(data):
        data = data.astype(np.float64).filled(np.nan)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"the rows of {what} must all have the same length") from error
    if array.dtype == object and array.ndim == 1 and len(array) and np.ndim(array[0]) == 1:
        return as_numbers(list(array), what)  # A column of vectors.
    if array.dtype == object:
        return _from_objects(array, what)
    if array.dtype.kind not in "biuf":
        kind = {"c": "complex data", "U": "text", "S": "text"}.get(array.dtype.kind, array.dtype)
        raise TypeError(f"{what} must hold real numbers, not {kind}")
    return array


def _check_frame(frame: Any, what: str) -> None:
    for name, dtype in zip(frame.columns, frame.dtypes, strict=True):
        if hasattr(dtype, "is_numeric"):  # polars
            real = dtype.is_numeric() or dtype.to_python() is bool
        else:
            real = dtype.kind in "biuf" or str(dtype) == "object"
        if not real:
            raise TypeError(
                f"column {name!r} of {what} holds {dtype}, not numbers; drop it or encode it"
            )


def _gap_types() -> set[type]:
    pandas = sys.modules.get("pandas")
    return {type(None), *(type(getattr(pandas, name, None)) for name in ("NA", "NaT"))}


def _from_objects(array: NDArray[Any], what: str) -> NDArray[np.float64]:
    """Convert Python numbers. Gaps become NaN, which `check_range` then reports."""
    gaps = _gap_types()
    kinds = set(map(type, array.flat))
    wrong = {kind for kind in kinds - gaps if not issubclass(kind, numbers.Number | np.bool_)}
    if wrong := wrong | (kinds & {complex}):
        place, value = next(item for item in np.ndenumerate(array) if type(item[1]) in wrong)
        raise TypeError(f"{what} must hold real numbers, but {_place(place, None)} is {value!r}")
    if kinds & gaps:
        array = np.where(np.frompyfunc(lambda x: type(x) in gaps, 1, 1)(array), np.nan, array)
    try:
        return array.astype(np.float64)
    except OverflowError as error:
        raise ValueError(f"{what} holds a number too large for float64") from error


def _place(place: Sequence[int], names: Names | None) -> str:
    if len(place) != 2:
        return f"item {place[0]}" if place else "its value"
    return f"row {place[0]}, column {place[1] if names is None else repr(names[place[1]])}"


def as_points(data: Any) -> NDArray[Any]:
    points = as_numbers(data, "points")
    if points.ndim != 2:
        hint = "; for a single column use points.reshape(-1, 1)" if points.ndim == 1 else ""
        raise ValueError(f"points must have shape (rows, columns), not {points.shape}{hint}")
    if 0 in points.shape:
        raise ValueError(f"points must have at least one row and one column, not {points.shape}")
    if points.shape[0] > MOST_ROWS or points.shape[1] > MOST_COLUMNS:
        raise ValueError(
            f"points has shape {points.shape}, but an index holds at most {MOST_ROWS:,} rows and "
            f"{MOST_COLUMNS:,} columns; split the rows among several indexes, or drop columns"
        )
    return points


def as_pair(a: Any, b: Any) -> NDArray[Any]:
    """Two points as the rows of one array."""
    first, second = as_numbers(a, "a"), as_numbers(by_name(b, column_names(a), "b"), "b")
    if first.ndim != 1 or first.shape != second.shape or not first.size:
        raise ValueError(
            f"a and b must be single points of one length, not of shapes {first.shape} and "
            f"{second.shape}; use Index for many points"
        )
    return np.array([first, second])


def as_queries(data: Any, width: int, names: Names | None, what: str = "queries") -> NDArray[Any]:
    """One point or many as rows. Named columns are put in the order of the index's."""
    if type(data) is np.ndarray and data.dtype.kind == "f":
        queries = data
    else:
        queries = as_numbers(by_name(data, names, what), what)
    if queries.ndim == 1:
        queries = queries[None] if len(queries) else queries.reshape(0, width)
    if queries.ndim == 0 and what == "queries":
        raise ValueError(
            f"queries is the single number {queries}; pass a point such as [{queries}, ...] or, "
            f"to ask about every stored row, name the argument: k={queries} or r={queries}"
        )
    if queries.ndim != 2 or queries.shape[1] != width:
        raise ValueError(
            f"{what} has shape {np.shape(data)}, but the index has "
            f"{width} column{'s' * (width > 1)}; "
            f"pass one point of shape ({width},), or an array of shape (rows, {width})"
        )
    return queries


def as_ids(data: Any) -> list[int] | NDArray[np.int64]:
    """One id or a collection of any shape, as distinct ids in rising order."""
    if type(data) is int or isinstance(data, np.integer):
        return [int(data)]
    if isinstance(data, range):
        if data[MOST_ROWS:]:
            raise ValueError(f"{data} holds more ids than an index has rows. Nothing was removed")
        data = list(data) if len(data) == 1 else np.arange(data.start, data.stop, data.step)
    elif isinstance(data, np.ma.MaskedArray):
        data = data.compressed()
    ids = np.asarray(list(data) if isinstance(data, (Iterator, Set, ValuesView)) else data).ravel()
    if ids.dtype == object:
        ids = np.array(ids.tolist())
    if ids.size and ids.dtype.kind not in "iu":
        advice = "; for the rows of a mask, pass index.ids[mask]" if ids.dtype == bool else ""
        raise TypeError(f"ids must be whole numbers of up to 64 bits, not {ids.dtype}{advice}")
    if ids.size == 1:
        return [ids.item()]
    if ids.dtype == np.uint64 and ids.max(initial=0) >= 2**63:
        return [ids.max().item()]  # No row has so high an id, which is all that will be said.
    ids = np.sort(ids.astype(np.int64))  # Ten times as quick as np.unique, which hashes.
    return np.concatenate([ids[:1], ids[1:][ids[1:] != ids[:-1]]])


def by_name(frame: Any, names: Names | None, what: str) -> Any:
    """A frame's columns, or a pandas row's values, in the order of `names`. All else is kept."""
    given = column_names(frame)
    if names is None or given is None or given == names:
        return frame
    missing = [name for name in names if name not in given]
    if missing and any(each == tuple(map(str, range(len(each)))) for each in (given, names)):
        return frame  # Default labels say nothing, so the columns go by position.
    if missing:
        raise ValueError(f"{what} lacks the columns {missing}; it has {list(given)}")
    if len(set(names)) < len(names) or len(set(given)) < len(given):
        raise ValueError(f"repeated column names cannot be matched; order them as {list(names)}")
    order = [given.index(name) for name in names]
    return frame.take(order, axis=frame.ndim - 1) if hasattr(frame, "iloc") else frame[:, order]


def check_range(
    values: NDArray[Any], what: str, largest: float, names: Names | None, first_row: int = 0
) -> None:
    """Refuse NaN, infinity and magnitudes beyond `largest` in rows that start at `first_row`."""
    if values.dtype.kind != "f" and values.itemsize <= 4:
        return
    if values.size <= 32:  # Quicker than two calls to NumPy.
        if sum(map(abs, values.ravel().tolist())) <= largest:
            return
    elif -largest <= values.min().item() and values.max().item() <= largest:
        return
    limit = np.float64(largest) if values.dtype.kind == "f" else int(largest)
    within = (values >= -limit) & (values <= limit)
    for row, column in np.argwhere(~within)[:1].tolist():
        value, place = values[row, column], _place((first_row + row, column), names)
        if np.isfinite(value):
            raise ValueError(
                f"{what} has {value!s} at {place}, but in float64 this metric is exact only up to "
                f"{largest}; rescale the column, or recode it with smaller numbers"
            )
        raise ValueError(
            f"{what} has {'NaN' if math.isnan(value) else 'infinity'} at {place}; "
            "every value must be finite, so fill it in or drop the row"
        )


def as_whole(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool | np.bool_) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return operator.index(value)


def as_jobs(n_jobs: Any) -> int | None:
    if n_jobs is None:
        return None
    if (count := as_whole(n_jobs, "n_jobs", -sys.maxsize)) == 0:
        raise ValueError("n_jobs cannot be 0; give a number of threads, or -1 for every core")
    return count


def as_radii(radius: ArrayLike | None, name: str, count: int) -> NDArray[np.float64]:
    """One radius, or one for each of `count` queries."""
    if radius is None:
        raise TypeError(f"{name} is missing; give one radius, or one for each query")
    if type(radius) is float and radius >= 0:
        return np.array((radius,))
    radii = np.array(as_numbers(radius, name), np.float64, ndmin=1)
    if radii.shape not in ((1,), (count,)):
        raise ValueError(
            f"{name} has shape {radii.shape}; give one radius, or one for each of {count} queries"
        )
    if not (radii >= 0).all():
        raise ValueError(f"{name} must be 0 or more, not {radii[~(radii >= 0)][0]}")
    return radii


def as_mask(mask: ArrayLike, count: int) -> NDArray[np.bool_]:
    flags = np.asarray(mask)
    if flags.dtype != bool:
        raise TypeError(f"mask must hold True or False for each stored row, not {flags.dtype}")
    if flags.shape != (count,):
        raise ValueError(f"mask has shape {flags.shape}; give one flag for each of {count} rows")
    return np.ascontiguousarray(flags)


def as_weights(weights: ArrayLike, count: int) -> NDArray[np.int64]:
    """A whole number for each row, of which any sum fits 64 bits."""
    whole = as_numbers(weights, "weights")
    if whole.dtype.kind == "f":
        raise TypeError(
            f"weights must be whole numbers, whose sums are exact, not {whole.dtype}; "
            "scale and round them, or use spatial.KDTree.count_neighbors"
        )
    if whole.shape != (count,):
        raise ValueError(f"weights has shape {whole.shape}; give one for each of {count} rows")
    if np.abs(whole.astype(np.float64)).sum() >= 2.0**63 * (1 - 1e-9):
        raise ValueError("the weights' magnitudes add up to 2**63 or more; scale them down")
    return whole.astype(np.int64)


def _as_labels(given: Any, name: str, count: int, owners: str) -> NDArray[Any]:
    labels = np.fromiter(given, object) if isinstance(given, list | tuple) else np.asarray(given)
    if labels.shape != (count,):
        raise ValueError(
            f"{name} has shape {labels.shape}; give one label for each of {count} {owners}"
        )
    return labels


def as_groups(
    groups: ArrayLike, count: int, query_groups: ArrayLike | None = None, queries: int = 0
) -> NDArray[np.int64]:
    """A number for each row's label, then each query's. No label makes a group of its own."""
    labels = _as_labels(groups, "groups", count, "rows")
    if query_groups is not None:
        more = _as_labels(query_groups, "query_groups", queries, "queries")
        # NumPy's common type could make unequal labels equal: 1 and "1", or two long integers.
        alike = labels.dtype.kind == more.dtype.kind
        labels = np.concatenate([labels, more], dtype=None if alike else object)
    if labels.dtype.kind in "biu":
        return labels.astype(np.int64)
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True, equal_nan=False)[1].astype(np.int64)
    codes: dict[Any, int] = {}
    gaps = _gap_types()
    return np.array(
        [
            row if type(label) in gaps or label != label else codes.setdefault(label, row)
            for row, label in enumerate(labels)
        ],
        np.int64,
    )
