"""The newest few rows, which wait in a buffer until there are enough to be worth a build."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import Floats, Metric, Row, exact
from nearkin.engine.jit import kernel
from nearkin.parts.built import Built, Recipe
from nearkin.results import Neighbors

if TYPE_CHECKING:
    from nearkin.parts.part import Part


class Buffer:
    """Room for rows as they were given, and for their images in the kernels' space.

    A row that a snapshot shows is never written again, so every snapshot can share the buffer.
    """

    def __init__(self, room: int, first: NDArray[Any], recipe: Recipe) -> None:
        sample = recipe.space.embed(first, "points")[:1]  # No filter will use the metric's scale.
        self.room, self.recipe = room, recipe
        self.metric = recipe.space.metric(sample)
        self.images = np.empty((room, sample.shape[1]))
        self.values = self.images if recipe.space.is_plain else np.empty((room, recipe.width))


class Tail:
    """The first `count` rows of a buffer."""

    __slots__ = ("_built", "buffer", "count", "dtype")

    def __init__(self, buffer: Buffer, count: int, dtype: np.dtype[Any]) -> None:
        self.buffer, self.count, self.dtype = buffer, count, dtype
        self._built: Built | None = None

    def extended(self, values: NDArray[Any], dtype: np.dtype[Any]) -> "Tail":
        buffer, stop = self.buffer, self.count + len(values)
        if buffer.values is not buffer.images:
            buffer.images[self.count : stop] = buffer.recipe.space.embed(values, "points")
        buffer.values[self.count : stop] = values
        return Tail(buffer, stop, dtype)

    def built(self) -> Built:
        """The rows as the engine takes them, for any search that `improve` does not serve."""
        if self._built is None:
            self._built = Built(self.values().astype(self.dtype), self.buffer.recipe, spare=True)
        return self._built

    def arrays(self) -> list[NDArray[Any]]:
        built = [] if self._built is None else self._built.arrays()
        return [self.buffer.images, self.buffer.values, *built]

    def values(self) -> NDArray[Any]:
        values = self.buffer.values[: self.count]
        values.flags.writeable = False
        return values

    def some_values(self, rows: NDArray[Any]) -> NDArray[Any]:
        return self.buffer.values.take(rows, axis=0)

    def improve(self, best: Neighbors, queries: Floats, radii: Floats, part: "Part") -> None:
        """Add these rows to an answer that holds only lower ids, by measuring every one."""
        metric, images, first = self.buffer.metric, self.buffer.images, part.ids[0]
        _measure.given(metric[:3])(
            best, queries, radii, metric, images, first, self.count, part.removed, part.version
        )


@kernel
def _measure(
    best: Neighbors,
    queries: Floats,
    radii: Floats,
    metric: Metric,
    images: Floats,
    first: int,
    count: int,
    removed: NDArray[np.int32],
    version: int,
) -> None:
    k, empty = best.indices.shape[1], first + count
    for query in range(len(queries)):
        near, found = best.distances[query], best.indices[query]
        radius = radii[query if len(radii) > 1 else 0]
        for row in range(count):
            if version and 0 < removed[row] <= version:
                continue
            distance, at = exact(metric, Row(images[row], 0.0, 1.0), queries[query]), k
            while at and distance <= radius and (distance < near[at - 1] or found[at - 1] == empty):
                at -= 1
                if at + 1 < k:
                    near[at + 1], found[at + 1] = near[at], found[at]
                near[at], found[at] = distance, first + row
