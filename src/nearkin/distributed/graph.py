"""Writing Dask graphs: tasks, runs of an array's rows as their inputs, and arrays of results."""

import bisect
import itertools
import operator
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.core import reverse_dict, toposort
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.optimization import cull
from dask.task_spec import Alias, DataNode, List, Task, TaskRef
from dask.utils import ensure_dict
from numpy.typing import NDArray

type Sizes = Sequence[int]


def even(total: int, parts: int) -> list[int]:
    """Sizes that add up to `total`, as near equal as can be."""
    return [total // parts + (part < total % parts) for part in range(parts)]


def runs(sizes: Sizes) -> list[slice]:
    ends = itertools.accumulate(sizes)
    return [slice(end - size, end) for end, size in zip(ends, sizes, strict=True)]


def joined(pieces: Sequence[NDArray[Any]]) -> NDArray[Any]:
    if len(pieces) == 1:
        return pieces[0]
    return (np.ma if any(map(np.ma.is_masked, pieces)) else np).concatenate(pieces)  # type: ignore[no-any-return]


def as_array(
    blocks: Sequence[Any], sizes: Sequence[float], dtype: Any, *width: int, needs: Any = ()
) -> da.Array:
    """Blocks of rows as one array. Each is an array, a future, or a task of `needs`."""
    name, rest = f"nearkin-{uuid.uuid4().hex}", (0,) * len(width)
    keys = [(name, number, *rest) for number in range(len(blocks))]
    layer = {
        key: Alias(key, block.key) if needs else block
        for key, block in zip(keys, blocks, strict=True)
    }
    graph = HighLevelGraph.from_collections(name, layer, needs)
    chunks = (tuple(sizes), *((each,) for each in width))
    return da.Array(graph, name, chunks, meta=np.empty((0, *rest), dtype))


class Graph:
    """Tasks, kept in one layer: `dask.delayed` would make a layer of each, and hash its data."""

    def __init__(self) -> None:
        self._token = uuid.uuid4().hex
        self._tasks: dict[Any, Any] = {}
        self._inputs: list[Any] = []

    def call(self, label: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> TaskRef:
        """Add a task, which the dashboard shows under `label`."""
        key = self._key(label)
        self._tasks[key] = Task(key, function, *args, **kwargs)
        return TaskRef(key)

    def use(self, value: Delayed) -> TaskRef:
        self._inputs.append(value)
        return TaskRef(value.key)

    def pieces(self, array: da.Array, sizes: Sizes) -> list[List]:
        """For each run of rows, the chunks or parts of chunks that make it up."""
        self._inputs.append(array)
        chunks = runs(array.chunks[0])
        ends = [chunk.stop for chunk in chunks]

        def piece(number: int, run: slice) -> TaskRef:
            chunk, whole = chunks[number], TaskRef((array.name, number, 0)[: array.ndim + 1])
            if run.start <= chunk.start and chunk.stop <= run.stop:
                return whole
            part = slice(max(run.start - chunk.start, 0), run.stop - chunk.start)
            return self.call("slice", operator.getitem, whole, part)

        def touched(run: slice) -> range:
            last = bisect.bisect_left(ends, run.stop)
            return range(min(bisect.bisect_right(ends, run.start), last), last + 1)

        return [List(*(piece(number, run) for number in touched(run))) for run in runs(sizes)]

    def cut(self, values: da.Array | NDArray[Any], sizes: Sizes) -> list[TaskRef]:
        """Each run of rows as one array."""
        if isinstance(values, da.Array):
            return [self.call("join", joined, pieces) for pieces in self.pieces(values, sizes)]
        parts = []
        for run in runs(sizes):
            key = self._key("rows")
            self._tasks[key] = DataNode(key, values[run])
            parts.append(TaskRef(key))
        return parts

    def delayed(self, results: Sequence[TaskRef]) -> list[Delayed]:
        name = f"nearkin-{uuid.uuid4().hex}"
        graph = HighLevelGraph.from_collections(name, dict(self._tasks), self._inputs)
        return [Delayed(result.key, graph, layer=name) for result in results]

    def placed(self, homes: dict[Any, str]) -> list[Delayed]:
        """The results with these keys, each to be made on its worker while that one lives.

        A task that serves one worker alone runs there too, so that rows are read where they stay.
        """
        keys, name = list(homes), f"nearkin-{uuid.uuid4().hex}"
        tasks, needs = cull(ensure_dict(self.delayed([TaskRef(keys[0])])[0].dask), keys)
        users, homes = reverse_dict(needs), dict(homes)
        for key in reversed(toposort(tasks, needs)):
            if len(served := {homes.get(user) for user in users[key]}) == 1 and None not in served:
                homes[key] = served.pop()  # type: ignore[assignment]
        with dask.annotate(workers=homes.get, allow_other_workers=True):
            graph = HighLevelGraph.from_collections(name, tasks)
        return [Delayed(key, graph, layer=name) for key in keys]

    def array(
        self, blocks: Sequence[TaskRef], sizes: Sequence[float], dtype: Any, *width: int
    ) -> da.Array:
        """Results as the blocks of rows of one array; NaN stands for a size that is not known."""
        return as_array(blocks, sizes, dtype, *width, needs=self.delayed(blocks[:1]))

    def _key(self, label: str) -> tuple[str, int]:
        return f"nearkin_{label}-{self._token}", len(self._tasks)
