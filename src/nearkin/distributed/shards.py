"""Building the shards where they are to stay, and passing blocks of queries over them.

The shards of one worker form a *lane*. A block of queries goes down every lane, where each shard
improves the answer of the one before, and the lanes' answers are then merged in a tree. Lanes and
merges keep the order of the rows.
"""

import sys
import zlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, cycle
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

import dask
import dask.array as da
import numpy as np
from dask.task_spec import List, Task, TaskRef
from dask.utils import SerializableLock
from distributed import wait
from numpy.typing import NDArray

from nearkin.distributed.graph import Graph, as_array, even, joined, runs
from nearkin.distributed.metric import shared_options
from nearkin.distributed.placement import Anchor
from nearkin.distributed.room import Room, bytes_a_row
from nearkin.distributed.sources import Points, Rows, changed, numbered_from
from nearkin.inputs import Names

_MERGED_AT_ONCE = 8
"""No task holds the answers of more lanes than this."""
_BYTES_A_NEIGHBOUR = 16
_WITNESSES = 256
"""So many rows of a shard stand for all, when a later read of its source is compared with it."""


@dataclass(frozen=True)
class Shard:
    """Whatever was built from some rows, such as an Index."""

    ids: range
    content: Any
    witnesses: dict[int, int]
    """The checksums of a few rows of the points, by id."""

    def __sizeof__(self) -> int:
        return sys.getsizeof(self.content)

    @property
    def checksum(self) -> int:
        return hash(tuple(self.witnesses.values()))

    def check(self, points: NDArray[Any], first: int) -> None:
        """Refuse rows that have been read again, from number `first` on, if they have changed."""
        for row, checksum in self.witnesses.items():
            if 0 <= row - first < len(points) and _checksum(points[row - first]) != checksum:
                raise changed("points")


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
            content = self.make(points, *rest, **self.options)
        some = ids[:: -(-len(ids) // _WITNESSES)]
        return Shard(ids, content, {row: _checksum(points[row - ids.start]) for row in some})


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
        if room.client:
            room.client.register_plugin(Anchor())
        self.sizes = room.shards(points, shards)
        self._columns = source.for_shards(self.sizes), *others
        self._is_free = shards is None
        # A worker gives each task one thread. Locally, tasks take turns with all of them.
        self._turn = nullcontext() if room.client else SerializableLock()
        if room.client and options.get("n_jobs") is None:
            options["n_jobs"] = 1
        lanes = runs(even(len(self.sizes), min(len(room.workers), len(self.sizes)) or 1))
        if room.is_small(points):
            self._columns = self._kept(lanes)
            self.points = self._columns[0]
        options |= shared_options(self._columns[0], names, self.sizes, room.client, options)
        self._builder = _Builder(make, options, names)
        self._checksums: dict[range, int] = {}
        if not room.can_keep(points):
            self._lanes = [[_Unread(self._builder, run, self._columns) for run in runs(self.sizes)]]
        else:
            self._lanes = self._copies if len(self.sizes) == 1 else self._build(self.sizes, lanes)
            self._finish()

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

        graph, checksums = Graph(), self._checksums
        of_blocks = _shares(graph, for_queries or {}, blocks)
        of_shards = zip(runs(sizes), _shares(graph, for_rows or {}, sizes), strict=True)
        known = cycle(
            (checksums.get(range(at.start, at.stop)), Task(None, dict, **it))
            for at, it in of_shards
        )
        stages = [self._stages([List(it, *next(known)) for it in lane], sizes) for lane in lanes]
        results, parts = [], zip(runs(blocks), graph.cut(queries, blocks), strict=True)
        for number, (run, rows) in enumerate(parts):
            answers = []
            for lane in stages if sharers == 1 else [stages[number % sharers]]:
                answer = None
                for stage in lane:
                    step = self._turn, job, stage, run.start, rows, self.names, answer
                    answer = graph.call("search", _search, *step, **of_blocks[number])
                answers.append(answer)
            while len(answers) > 1:
                groups = runs(even(len(answers), -(-len(answers) // _MERGED_AT_ONCE)))
                answers = [graph.call("merge", job.merge, List(*answers[some])) for some in groups]
            results += answers
        return Answers(graph, results, blocks)

    def deliver(self, queries: Rows, *results: da.Array) -> tuple[Any, ...]:
        """Lazy results for lazy queries, and for others their values."""
        return results if isinstance(queries, da.Array) else self.compute(*results)

    def compute(self, *results: da.Array) -> tuple[Any, ...]:
        # Queries travel in the graph, so that they outlive any worker; Dask need not warn of that.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
            return dask.compute(*results, scheduler=self.room.client or "sync")  # type: ignore[no-any-return]

    @cached_property
    def _copies(self) -> list[list[Any]]:
        """A lane on each worker, whose one shard has all the rows."""
        return self._build([len(self.points)], [slice(0, 1)] * (len(self.room.workers) or 1))

    def _stages(self, lane: list[Any], sizes: list[int]) -> list[List]:
        """A lane's shards, with small ones together: a task costs the scheduler milliseconds."""
        at_once = max(self.room.shard_bytes // (max(sizes) * bytes_a_row(self.points)), 1)
        return [List(*lane[at : at + at_once]) for at in range(0, len(lane), at_once)]

    def _kept(self, lanes: list[slice]) -> tuple[da.Array, ...]:
        """The columns, read once and held beside their shards."""
        graph, columns = Graph(), dask.optimize(*self._columns)
        pieces = zip(*(graph.pieces(column, self.sizes) for column in columns), strict=True)
        tasks = [[graph.call("keep", _owned, part) for part in shard] for shard in pieces]
        held = self._run(graph, [list(chain(*tasks[lane])) for lane in lanes])
        parts = list(chain(*held))
        return tuple(
            as_array(parts[number :: len(columns)], self.sizes, column.dtype, *column.shape[1:])
            for number, column in enumerate(columns)
        )

    def _build(self, sizes: list[int], lanes: list[slice]) -> list[list[Any]]:
        graph = Graph()
        pieces = [graph.pieces(column, sizes) for column in dask.optimize(*self._columns)]
        shards = list(zip(runs(sizes), *pieces, strict=True))
        tasks = [[graph.call("build", self._builder, *it) for it in shards[lane]] for lane in lanes]
        return self._run(graph, tasks)

    def _run(self, graph: Graph, lanes: list[list[TaskRef]]) -> list[list[Any]]:
        """Each lane's results, or futures on its worker, which Dask makes again if it is lost."""
        if (client := self.room.client) is None:
            return [list(dask.compute(*graph.delayed(lanes[0]), scheduler="threads"))]
        homes = {
            task.key: worker
            for lane, worker in zip(lanes, self.room.workers, strict=False)
            for task in lane
        }
        futures = iter(client.compute(graph.placed(homes), optimize_graph=False))
        return [[next(futures) for _ in lane] for lane in lanes]

    def _finish(self) -> None:
        """Wait for the builds, and note their checksums or raise the error of the first."""
        if client := self.room.client:
            futures = client.map(attrgetter("ids", "checksum"), list(chain(*self._lanes)))
            with client.as_current():
                wait(futures)
            for future in futures:
                if future.status != "finished":
                    future.result()
            self._checksums = dict(client.gather(futures))


def _checksum(row: NDArray[Any]) -> int:
    return zlib.crc32(np.asarray(row, np.float64).tobytes())


def _owned(pieces: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """The pieces as an array that no change to a file reaches."""
    return joined(pieces) if len(pieces) > 1 else pieces[0].copy()


def _shares(graph: Graph, arrays: dict[str, Rows], sizes: list[int]) -> list[dict[str, TaskRef]]:
    parts = {name: graph.cut(array, sizes) for name, array in arrays.items()}
    return [{name: parts[name][number] for name in parts} for number in range(len(sizes))]


def _search(
    turn: AbstractContextManager[Any],
    job: Job,
    stage: Sequence[tuple[Shard | _Unread, int | None, dict[str, Any]]],
    first: int,
    queries: NDArray[Any],
    names: Names | None,
    answer: Any,
    **for_queries: Any,
) -> Any:
    """Improve an answer with some shards. Each has its first checksum, and arrays for its rows."""
    with turn:
        for each, checksum, for_rows in stage:
            shard = each.build() if isinstance(each, _Unread) else each
            if checksum not in (None, shard.checksum):
                raise changed("points")
            with numbered_from(first, names):
                answer = job.search(shard, Block(first, queries), answer, **for_queries, **for_rows)
            del shard  # Before the next is built.
    return answer
