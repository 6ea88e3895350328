"""Building the shards where they are to stay, and passing blocks of queries over them.

The shards of one worker form a *lane*. A block of queries goes down every lane, where each shard
improves the answer of the one before, and the lanes' answers are then merged in a tree. Lanes and
merges keep the order of the rows.
"""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import dask
import dask.array as da
import numpy as np
from dask.task_spec import List, TaskRef
from dask.utils import SerializableLock
from distributed import wait
from numpy.typing import NDArray

from nearkin.distributed.graph import Graph, even, joined, runs
from nearkin.distributed.metric import shared_options
from nearkin.distributed.room import Room, bytes_a_row
from nearkin.distributed.sources import Points, Rows, numbered_from
from nearkin.inputs import Names

_MERGED_AT_ONCE = 8
"""No task holds the answers of more lanes than this."""
_BYTES_A_NEIGHBOUR = 16


@dataclass(frozen=True)
class Shard:
    """Whatever was built from some rows, such as an Index."""

    ids: range
    content: Any

    def __sizeof__(self) -> int:
        return sys.getsizeof(self.content)


class Block(NamedTuple):
    """Some of the queries."""

    first: int
    queries: NDArray[Any]


class Job(Protocol):
    """One kind of search."""

    def search(self, shard: Shard, block: Block, earlier: Any, /, *args: Any, **given: Any) -> Any:
        """The answer among this shard and those before it; `earlier` is theirs, or None."""

    def merge(self, answers: Sequence[Any], /) -> Any: ...


@dataclass(frozen=True)
class Answers:
    """The tasks that answer each block of queries."""

    graph: Graph
    blocks: list[TaskRef]
    sizes: list[int]

    def array(
        self, pick: Callable[[Any], Any], dtype: Any, *width: int, ragged: bool = False
    ) -> da.Array:
        """What `pick` makes of each answer, with a row for each query unless `ragged`."""
        picked = [self.graph.call("pick", pick, block) for block in self.blocks]
        sizes = [np.nan] * len(picked) if ragged else self.sizes
        return self.graph.array(picked, sizes, dtype, *width)


@dataclass(frozen=True)
class _Builder:
    make: Callable[..., Any]
    options: dict[str, Any]
    names: Names | None

    def __call__(self, run: slice, *columns: Sequence[NDArray[Any]]) -> Shard:
        """A shard, from the pieces of its points and of anything else that its rows have."""
        points, *rest = map(joined, columns)
        ids = range(run.start, run.stop)
        if len(points) != len(ids):
            raise ValueError(
                f"the chunks promised {len(ids)} rows from row {ids.start} on, but hold "
                f"{len(points)}; correct the chunks, and keep the data as it is while it is in use"
            )
        with numbered_from(run.start, self.names):
            return Shard(ids, self.make(points, *rest, **self.options))


@dataclass(frozen=True)
class _Unread:
    """A shard that the task which searches it reads, builds and drops.

    Were it a task's input, the local scheduler's idle threads would read every shard ahead.
    """

    builder: _Builder
    run: slice
    columns: tuple[da.Array, ...]

    def build(self) -> Shard:
        # Further threads would each keep the memory that they read into.
        parts = dask.compute(*(column[self.run] for column in self.columns), scheduler="sync")
        return self.builder(self.run, *([part] for part in parts))


class Shards:
    """The results of `make(points, *others, **options)` for runs of the rows."""

    def __init__(
        self,
        make: Callable[..., Any],
        source: Points,
        *others: da.Array,
        shards: int | Sequence[int] | None,
        memory: int | str | None,
        **options: Any,
    ) -> None:
        self.points, self.names = points, names = source.array, source.names
        self.room = room = Room.current(memory)
        self.sizes = room.shards(points, shards)
        self._columns = source.for_shards(self.sizes), *others
        self._is_free = shards is None
        # A worker gives each task one thread. Locally, tasks take turns with all of them.
        self._turn = nullcontext() if room.client else SerializableLock()
        if room.client and options.get("n_jobs") is None:
            options["n_jobs"] = 1
        options |= shared_options(self._columns[0], names, self.sizes, room.client, options)
        self._builder = _Builder(make, options, names)
        if not room.can_keep(points):
            self._lanes = [[_Unread(self._builder, run, self._columns) for run in runs(self.sizes)]]
        elif len(self.sizes) == 1:
            self._lanes = self._finished(self._copies)
        else:
            shards_each = even(len(self.sizes), min(len(room.workers), len(self.sizes)) or 1)
            self._lanes = self._finished(self._build(self.sizes, runs(shards_each)))

    def search(
        self,
        job: Job,
        queries: Rows,
        neighbours: int,
        for_queries: dict[str, Rows] | None = None,
        for_rows: dict[str, Rows] | None = None,
    ) -> Answers:
        """Plan a search. The job gets, by name, its share of each array for queries or for rows."""
        each = bytes_a_row(queries) + _BYTES_A_NEIGHBOUR * neighbours
        lanes, sizes = self._lanes, self.sizes
        if self._is_free and self.room.prefers_copies(self.points, len(queries), each):
            lanes, sizes = self._copies, [len(self.points)]
        # Lanes that each have all the rows share out the blocks; others each see every block.
        sharers = len(lanes) if len(sizes) == 1 else 1
        blocks = self.room.blocks(len(queries), each, sharers)

        graph = Graph()
        of_shards = _shares(graph, for_rows or {}, sizes)
        of_blocks = _shares(graph, for_queries or {}, blocks)
        results, parts = [], zip(runs(blocks), graph.cut(queries, blocks), strict=True)
        for number, (run, rows) in enumerate(parts):
            answers, shares = [], iter(of_shards)
            for lane in lanes if sharers == 1 else [lanes[number % sharers]]:
                answer = None
                for shard in lane:
                    step = self._turn, job, shard, run.start, rows, self.names, answer
                    answer = graph.call("search", _step, *step, **of_blocks[number], **next(shares))
                answers.append(answer)
            while len(answers) > 1:
                groups = runs(even(len(answers), -(-len(answers) // _MERGED_AT_ONCE)))
                answers = [graph.call("merge", job.merge, List(*answers[some])) for some in groups]
            results += answers
        return Answers(graph, results, blocks)

    def deliver(self, queries: Rows, *results: da.Array) -> tuple[Any, ...]:
        """Lazy results for lazy queries, and for others their values."""
        if isinstance(queries, da.Array):
            return results
        # Queries travel in the graph, so that they outlive any worker; Dask need not warn of that.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
            return dask.compute(*results, scheduler=self.room.client or "sync")  # type: ignore[no-any-return]

    @cached_property
    def _copies(self) -> list[list[Any]]:
        """A lane on each worker, whose one shard has all the rows."""
        return self._build([len(self.points)], [slice(0, 1)] * (len(self.room.workers) or 1))

    def _build(self, sizes: list[int], lanes: list[slice]) -> list[list[Any]]:
        """Build each lane's shards as tasks, which Dask can run again if it loses their worker."""
        graph, client = Graph(), self.room.client
        pieces = [graph.pieces(column, sizes) for column in dask.optimize(*self._columns)]
        shards = list(zip(runs(sizes), *pieces, strict=True))
        tasks = [[graph.call("build", self._builder, *it) for it in shards[lane]] for lane in lanes]
        if client is None:
            return [list(dask.compute(*graph.delayed(tasks[0]), scheduler="threads"))]
        homes = {
            task.key: worker
            for lane, worker in zip(tasks, self.room.workers, strict=False)
            for task in lane
        }
        futures = iter(client.compute(graph.placed(homes), optimize_graph=False))
        return [[next(futures) for _ in lane] for lane in tasks]

    def _finished(self, lanes: list[list[Any]]) -> list[list[Any]]:
        """Wait for the builds, and raise the error of the first that failed."""
        if self.room.client:
            futures = [future for lane in lanes for future in lane]
            with self.room.client.as_current():
                wait(futures)
            for future in futures:
                if future.status in ("error", "cancelled"):  # Any other would fetch the shard.
                    future.result()
        return lanes


def _shares(graph: Graph, arrays: dict[str, Rows], sizes: list[int]) -> list[dict[str, TaskRef]]:
    parts = {name: graph.cut(array, sizes) for name, array in arrays.items()}
    return [{name: parts[name][number] for name in parts} for number in range(len(sizes))]


def _step(
    turn: AbstractContextManager[Any],
    job: Job,
    shard: Shard | _Unread,
    first: int,
    queries: NDArray[Any],
    names: Names | None,
    earlier: Any,
    **given: Any,
) -> Any:
    with turn:
        built = shard.build() if isinstance(shard, _Unread) else shard
        with numbered_from(first, names):
            return job.search(built, Block(first, queries), earlier, **given)
