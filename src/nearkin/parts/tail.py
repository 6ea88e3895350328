"""The newest few rows, which wait in a buffer until there are enough to be worth a build."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import Metric
from nearkin.engine.shortlists import MOST_OFFERED
from nearkin.parts.built import Built, Recipe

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
        places = -(-room // MOST_OFFERED) * MOST_OFFERED + 8
        self.columns = np.zeros((len(metric.stretch), places))
        self.is_mapped = not recipe.space.is_plain
        self.values = np.empty((room, recipe.width)) if self.is_mapped else self.columns.T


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
        """The rows as the engine takes them, for any search but that of the buffer."""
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
        """Whether reading the buffer for so many queries is quicker than a build and a search."""
        values = self.count * len(self.buffer.columns)
        return (queries - _QUERIES_A_BUILD) * (values + _VALUES_A_QUERY) < _VALUES_A_CALL
