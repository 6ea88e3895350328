"""The newest few rows, which wait in a buffer until there are enough to be worth a build."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.collect import bound_at
from nearkin.engine.distance import Floats, Metric, Row, accumulate, exact, gap_to_point
from nearkin.engine.jit import inline, kernel
from nearkin.engine.simd.lanes import bits, lowest_bit, splat
from nearkin.engine.simd.memory import load
from nearkin.parts.built import Built, Recipe
from nearkin.results import Neighbors

if TYPE_CHECKING:
    from nearkin.parts.part import Part

_LANES = 32

# Rough costs. Building a row takes as long as reading it for so many queries; a build and a
# search take so long to start, and so does each query here, counted in values read.
_QUERIES_A_BUILD, _VALUES_A_CALL, _VALUES_A_QUERY = 48, 400_000, 200


class Buffer:
    """Room for rows as they were given, and for their images in the kernels' space, by column.

    A row that a snapshot shows is never written again, so every snapshot can share the buffer.
    """

    def __init__(self, room: int, metric: Metric, recipe: Recipe) -> None:
        self.room, self.metric, self.recipe = room, metric, recipe
        # Vectors read past the last row. An odd stride keeps the columns in different cache sets.
        self.columns = np.zeros((len(metric.stretch), -(-room // _LANES) * _LANES + 8))
        self.is_mapped = not recipe.space.is_plain
        self.values = np.empty((room, recipe.width)) if self.is_mapped else self.columns.T
        self.kinds = metric[:3]


class Tail:
    """The first `count` rows of a buffer."""

    __slots__ = ("_built", "buffer", "count", "dtype")

    def __init__(self, buffer: Buffer, count: int, dtype: np.dtype[Any]) -> None:
        self.buffer, self.count, self.dtype = buffer, count, dtype
        self._built: Built | None = None

    def extended(self, values: NDArray[Any], dtype: np.dtype[Any]) -> "Tail":
        buffer, stop = self.buffer, self.count + len(values)
        if buffer.is_mapped:
            buffer.columns[:, self.count : stop] = buffer.recipe.space.embed(values, "points").T
        buffer.values[self.count : stop] = values
        return Tail(buffer, stop, dtype)

    def copy(self) -> "Tail":
        old, count = self.buffer, self.count
        buffer = Buffer(old.room, old.metric, old.recipe)
        buffer.columns[:, :count] = old.columns[:, :count]
        if buffer.is_mapped:
            buffer.values[:count] = old.values[:count]
        return Tail(buffer, count, self.dtype)

    def built(self) -> Built:
        """The rows as the engine takes them, for any search that `improve` does not serve."""
        if self._built is None:
            self._built = Built(self.values(), self.buffer.recipe, spare=True)
        return self._built

    def arrays(self) -> list[NDArray[Any]]:
        buffer, built = self.buffer, [] if self._built is None else self._built.arrays()
        return [buffer.columns, *[buffer.values] * buffer.is_mapped, *built]

    def values(self) -> NDArray[Any]:
        return self.buffer.values[: self.count].astype(self.dtype, "C")

    def some_values(self, rows: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(self.buffer.values[rows])

    def serves(self, queries: int) -> bool:
        """Whether `improve` would be quicker for so many queries than a build and a search."""
        values = self.count * len(self.buffer.columns)
        return (queries - _QUERIES_A_BUILD) * (values + _VALUES_A_QUERY) < _VALUES_A_CALL

    def improve(self, best: Neighbors, queries: Floats, radii: Floats, part: "Part") -> None:
        """Add these rows to an answer that holds only lower ids."""
        buffer = self.buffer
        _improve.given(buffer.kinds)(
            best,
            queries,
            radii,
            buffer.metric,
            buffer.columns,
            part.ids[0],
            self.count,
            part.removed,
            part.version,
        )


@inline
def _within(metric: Metric, columns: Floats, first: int, query: Floats, bound: float) -> int:
    """A bit for each row from `first` on whose filter value is within the bound."""
    levels = splat(0.0, _LANES)
    for j in range(len(columns)):
        points = load(columns, (j, first), _LANES)
        gaps = gap_to_point(metric.periodic, metric.periods[j], points, query[j])
        levels = accumulate(metric.filter, levels, gaps * metric.stretch[j])
    return int(bits(levels <= bound))


@kernel
def _improve(
    best: Neighbors,
    queries: Floats,
    radii: Floats,
    metric: Metric,
    columns: Floats,
    first_id: int,
    count: int,
    removed: NDArray[np.int32],
    version: int,
) -> None:
    k, empty = best.indices.shape[1], first_id + count
    for number in range(len(queries)):
        query, near, found = queries[number], best.distances[number], best.indices[number]
        radius = radii[number if len(radii) > 1 else 0]
        bound = _bound(metric, min(radius, near[k - 1]))
        for first in range(0, count, _LANES):
            live = _within(metric, columns, first, query, bound)
            live &= (1 << min(count - first, _LANES)) - 1
            while live:
                row, live = first + lowest_bit(live), live & (live - 1)
                if version and 0 < removed[row] <= version:
                    continue
                distance, at = exact(metric, Row(columns[:, row], 0.0, 1.0), query), k
                while (
                    at
                    and distance <= radius
                    and (distance < near[at - 1] or found[at - 1] == empty)
                ):
                    at -= 1
                    if at + 1 < k:
                        near[at + 1], found[at + 1] = near[at], found[at]
                    near[at], found[at] = distance, first_id + row
                bound = _bound(metric, min(radius, near[k - 1]))


@inline
def _bound(metric: Metric, distance: float) -> float:
    return bound_at(metric, distance) if distance < math.inf else math.inf
