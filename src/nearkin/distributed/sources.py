"""Turning what callers pass into arrays of known size, without reading all of it into one place."""

import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.delayed import Delayed
from numpy.typing import NDArray

from nearkin import inputs
from nearkin.distributed.graph import Graph, Sizes, runs
from nearkin.inputs import Names

type Rows = da.Array | NDArray[Any]
"""An array in memory, or a Dask array whose chunks are runs of whole rows, of known sizes."""

_CHUNK = "16 MiB"
"""Of an array that comes with no chunks: small enough to make up shards of any size."""


@contextmanager
def numbered_from(first: int, names: Names | None = None) -> Iterator[None]:
    """Make an error about a cell of some rows name its place among all of them."""

    def place(found: re.Match[str]) -> str:
        column = repr(names[int(found[2])]) if names and found[2].isdecimal() else found[2]
        return f"row {first + int(found[1])}, column {column}"

    try:
        yield
    except (TypeError, ValueError) as error:
        error.args = (re.sub(r"row (\d+), column (\d+|')", place, str(error), count=1),)
        raise


def changed(what: str) -> ValueError:
    return ValueError(
        f"{what} gave other rows when it was read again: its source has changed, or has no fixed "
        "order, as after a shuffle; call persist() on it, or write it to a file that stays as it is"
    )


class Points(NamedTuple):
    array: da.Array
    names: Names | None
    file: "_File | None"

    def for_shards(self, sizes: Sizes) -> da.Array:
        """The array. A file is mapped a shard at a time, which spares joining its chunks."""
        if self.file is None:
            return self.array
        return da.from_array(self.file, (tuple(sizes), -1), name=False)


def as_points(data: Any) -> Points:
    if isinstance(data, str | PathLike):
        raise TypeError(
            f"points is the path {str(data)!r}; open it with dask.dataframe.read_parquet, "
            "dask.array.from_zarr or numpy.load(..., mmap_mode='r')"
        )
    is_lazy = _is_lazy(data, "points")
    names = tuple(map(str, data.columns)) if hasattr(data, "columns") else None
    file = None
    if isinstance(data, np.memmap) and data.filename and data.mode != "c" and data.ndim == 2:
        data = da.from_array(file := _File.behind(data), (_CHUNK, -1), name=False)
    elif hasattr(data, "chunks") and not is_lazy:  # Zarr or HDF5
        data = da.from_array(data, name=False)
    if dask.is_dask_collection(data):
        points = _lazy(data, partial(_numbers, None, "points"), "points")
    else:
        points = da.from_array(inputs.as_points(data), (_CHUNK, -1), name=False)
    inputs.as_points(_stand_in(points[: inputs.MOST_ROWS] if points.ndim else points))
    return Points(points, names, file)


def as_queries(data: Any, width: int, names: Names | None) -> Rows:
    if not _is_lazy(data, "queries"):
        return inputs.as_queries(data, width, names)
    queries = _lazy(data, partial(_numbers, names, "queries"), "queries")
    shape = inputs.as_queries(_stand_in(queries), width, None).shape
    return queries if queries.ndim == 2 else queries.rechunk(-1).reshape(shape)


def as_column(data: Any, what: str, count: int, check: Callable[[Any, int], NDArray[Any]]) -> Rows:
    """A value for each of `count` rows. Of a Dask collection, only shape and type are checked."""
    if not _is_lazy(data, what) or data.ndim == 0:
        data = data.compute() if dask.is_dask_collection(data) else data
        return check(data, count).copy()  # A lazy result must not see later changes.
    column = _lazy(data, np.asarray, what)
    if column.shape == (count,):
        check(np.zeros(1, column.dtype), 1)
    else:
        check(_stand_in(column), count)
    return column


def as_k(k: Any, name: str, rows: int) -> int:
    if (count := inputs.as_whole(k, name)) > rows:
        raise ValueError(f"{name} is {k}, but a query has only {rows} rows to find; ask for fewer")
    return count


def _stand_in(array: da.Array) -> NDArray[Any]:
    """An array of the same shape and type that takes no memory."""
    return np.broadcast_to(np.zeros((), array.dtype), array.shape)


def _numbers(names: Names | None, what: str, part: Any) -> NDArray[Any]:
    return inputs.as_numbers(inputs.by_name(part, names, what) if part.ndim == 2 else part, what)


def _is_lazy(data: Any, what: str) -> bool:
    is_lazy: bool = dask.is_dask_collection(data)
    if is_lazy and (isinstance(data, Delayed) or not hasattr(data, "ndim")):
        raise TypeError(
            f"{what} is a {type(data).__name__}; make it a Dask array or frame, as "
            "dask.array.from_delayed and Bag.to_dataframe do"
        )
    return is_lazy


def _lazy(data: Any, convert: Callable[[Any], NDArray[Any]], what: str) -> da.Array:
    if hasattr(data, "iloc") or hasattr(data, "to_dask_array"):
        return _from_partitions(data.to_delayed(), convert, what)
    array = da.asanyarray(data)
    if array.ndim == 2 and array.numblocks[1] == 1 and np.isnan(array.shape[0]):
        return _from_partitions(list(array.to_delayed().ravel()), convert, what)
    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    return array.rechunk({1: -1}, method="tasks") if array.ndim == 2 else array


def _from_partitions(
    partitions: list[Any], convert: Callable[[Any], NDArray[Any]], what: str
) -> da.Array:
    """A frame as an array. Only its values tell its length, and for some columns type and width."""
    graph = Graph()
    parts = [graph.use(partition) for partition in partitions]
    looks = [graph.call("measure", _measure, convert, part) for part in parts]
    sizes, heads, checksums = zip(*dask.compute(*graph.delayed(looks)), strict=True)
    for run, head in zip(runs(sizes), heads, strict=True):
        if isinstance(head, Exception):
            with numbered_from(run.start):
                raise head
    filled = [number for number, size in enumerate(sizes) if size] or [0]
    if len(widths := {heads[number].shape[1:] for number in filled}) > 1:
        raise ValueError(f"the rows must all have the same length, but have {sorted(widths)}")
    dtype = np.result_type(*{heads[number].dtype for number in filled})
    blocks = [
        graph.call("convert", _cast, convert, parts[number], dtype, checksums[number], what)
        for number in filled
    ]
    return graph.array(blocks, [sizes[number] for number in filled], dtype, *widths.pop())


def _measure(convert: Callable[[Any], NDArray[Any]], part: Any) -> tuple[int, Any, int]:
    """A partition's length, none of its rows and a checksum. A fault's row is not yet known."""
    try:
        values = convert(part)
    except (TypeError, ValueError) as error:
        return len(part), error.with_traceback(None), 0
    return len(part), values[:0].copy(), _checksum(values)


def _cast(
    convert: Callable[[Any], NDArray[Any]], part: Any, dtype: Any, checksum: int, what: str
) -> NDArray[Any]:
    if _checksum(values := np.asarray(convert(part), order="C")) != checksum:
        raise changed(what)
    return values.astype(dtype, copy=False)


def _checksum(values: NDArray[Any]) -> int:
    if values.dtype.kind not in "biuf":
        values = pd.util.hash_array(values.astype(object, copy=False).ravel())
    return zlib.crc32(np.ascontiguousarray(values).data)


@dataclass(frozen=True)
class _File:
    """A memory-mapped array that each task maps for itself. Dask would copy all of a np.memmap."""

    path: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    ndim = 2

    @classmethod
    def behind(cls, view: np.memmap[Any, Any]) -> "_File":
        whole = view
        while isinstance(whole.base, np.memmap):  # A slice reports the offset of the whole.
            whole = whole.base
        offset = whole.offset + view.ctypes.data - whole.ctypes.data
        return cls(str(view.filename), offset, view.shape, view.strides, view.dtype)

    def __getitem__(self, where: Any) -> NDArray[Any]:
        file = np.memmap(self.path, mode="r")
        return np.ndarray(self.shape, self.dtype, file, self.offset, self.strides)[where]  # type: ignore[no-any-return]
