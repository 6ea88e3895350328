"""ShardedIndex: an Index for each shard of the points, with the answers of a single one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import dask
import dask.array as da
import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin import inputs
from nearkin.distributed import sources
from nearkin.distributed.shards import Answers, Block, Job, Shard, Shards
from nearkin.distributed.sources import Rows
from nearkin.engine import memory as free_memory
from nearkin.engine.costs import USUAL_HITS
from nearkin.index import Algorithm, Index
from nearkin.merge import merge_hits, merge_neighbors
from nearkin.results import Hits, Neighbors

_MOST_WEIGHT = 2.0**63 * (1 - 1e-9)


class ShardedIndex:
    """Exact nearest-neighbour search over points that Dask holds in shards.

    Answers equal those of one `Index` of all the points, to the bit. Queries in memory give NumPy
    results. A Dask collection of queries, and a self-query, give Dask arrays.

    The shards go to the workers of the current `distributed.Client`. With none, they stay in this
    process if they fit, and are otherwise read again, one at a time, for each search.

    Parameters
    ----------
    points
        A Dask array or frame, a Zarr array, a `numpy.memmap`, or anything that `Index` takes.
    shards
        How many shards to make, or the number of rows in each. By default there are as few as
        workers and memory allow, and small points are copied to each worker for many queries.
    memory
        What one process may use, in bytes or as in "2 GB"; it sizes shards and blocks of queries.
        By default, a worker's limit, or with no cluster the memory that is free.
    n_jobs
        Threads for each task: by default 1 on a cluster, and otherwise every usable core.
    metric, p, algorithm, leaf_size, w, V, VI, boxsize
        As for `Index`.
    """

    def __init__(
        self,
        points: Any,
        metric: str = "minkowski",
        p: float = 2,
        *,
        shards: int | Sequence[int] | None = None,
        memory: int | str | None = None,
        algorithm: Algorithm = "auto",
        leaf_size: int | None = None,
        n_jobs: int | None = None,
        w: ArrayLike | None = None,
        V: ArrayLike | None = None,
        VI: ArrayLike | None = None,
        boxsize: ArrayLike | None = None,
    ) -> None:
        source = sources.as_points(points)
        self.columns = source.names
        """The column names, if the points came as a frame."""
        self._shards = Shards(
            lambda rows, **options: ready(Index(rows, **options), rows),
            source,
            shards=shards,
            memory=memory,
            metric=metric,
            p=p,
            algorithm=algorithm,
            leaf_size=leaf_size,
            n_jobs=n_jobs,
            w=w,
            V=V,
            VI=VI,
            boxsize=boxsize,
        )
        self.points = self._shards.points
        """The points, as a Dask array."""

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        count = len(self.shards)
        return (
            f"<ShardedIndex of {len(self):,} x {self.shape[1]:,} {self.points.dtype}, "
            f"in {count:,} shard{'s' * (count > 1)}>"
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), int(self.points.shape[1])

    @property
    def shards(self) -> tuple[int, ...]:
        """The number of rows in each shard."""
        return tuple(self._shards.sizes)

    def query(
        self,
        queries: Any = None,
        k: int = 1,
        *,
        max_distance: Any = math.inf,
        mask: Any = None,
        groups: Any = None,
        query_groups: Any = None,
    ) -> Neighbors:
        """As `Index.query`. Any argument with a value for each row or query may be lazy."""
        k = sources.as_k(k, "k", len(self) - (queries is None))
        job, barred = partial(_Nearest, k=k), (mask, groups, query_groups)
        rows, answers = self._ask(job, k, queries, max_distance, "max_distance", barred)
        if not isinstance(rows, da.Array):
            what = f"{k:,} neighbours for each of {len(rows):,} queries"
            free_memory.require(32 * len(rows) * k, what, "pass the queries as a Dask array")
        distances = answers.array(attrgetter("distances"), np.float64, k)
        indices = answers.array(attrgetter("indices"), np.int64, k)
        return Neighbors(*self._shards.deliver(rows, distances, indices))

    def query_radius(
        self,
        queries: Any = None,
        r: Any = None,
        *,
        mask: Any = None,
        groups: Any = None,
        query_groups: Any = None,
    ) -> Hits:
        """As `Index.query_radius`. Lazy hits are three Dask arrays: `dask.compute` takes them."""
        barred = mask, groups, query_groups
        rows, answers = self._ask(_Within, USUAL_HITS, queries, r, "r", barred)
        counts, indices, distances = self._shards.deliver(
            rows,
            answers.array(lambda hits: np.diff(hits.offsets), np.int64),
            answers.array(attrgetter("indices"), np.int64, ragged=True),
            answers.array(attrgetter("distances"), np.float64, ragged=True),
        )
        return Hits(np.concatenate([np.zeros(1, np.int64), counts]).cumsum(0), indices, distances)

    def count(
        self,
        queries: Any = None,
        r: Any = None,
        *,
        mask: Any = None,
        groups: Any = None,
        query_groups: Any = None,
        weights: Any = None,
    ) -> Any:
        """As `Index.count`."""
        barred, weighing = (mask, groups, query_groups), {}
        if weights is not None:
            weighing["weights"] = whole = sources.as_column(
                weights, "weights", len(self), inputs.as_weights
            )
            if isinstance(whole, da.Array) and abs(whole.astype(float)).sum() >= _MOST_WEIGHT:
                raise ValueError("the weights' magnitudes add up to 2**63 or more; scale them down")
        rows, answers = self._ask(_Count, 1, queries, r, "r", barred, **weighing)
        return self._shards.deliver(rows, answers.array(np.asarray, np.int64))[0]

    def _ask(
        self, kind: Any, k: int, queries: Any, radius: Any, name: str, barred: Any, **for_rows: Rows
    ) -> tuple[Rows, Answers]:
        mask, groups, query_groups = barred
        if (query_groups is not None) != (groups is not None and queries is not None):
            raise ValueError("give query_groups exactly when you give both queries and groups")
        rows: Rows = self.points
        if queries is not None:
            rows = sources.as_queries(queries, self.shape[1], self.columns)
        for_queries = {}
        radii = sources.as_column(
            radius, name, len(rows), lambda it, n: inputs.as_radii(it, name, n)
        )
        if radii.size == 1:
            radius = float(inputs.as_radii(np.asarray(radii), name, 1)[0])
        else:
            radius, for_queries["radii"] = math.inf, radii
        if mask is not None:
            for_rows["mask"] = sources.as_column(mask, "mask", len(self), inputs.as_mask)
        if groups is not None:
            codes = _group_codes(groups, len(self), query_groups, len(rows))
            for_rows["groups"], for_queries["query_groups"] = codes
        job: Job = kind(len(self), radius, queries is None)
        return rows, self._shards.search(job, rows, k, for_queries, for_rows)


def _group_codes(groups: Any, rows: int, query_groups: Any, queries: int) -> tuple[Rows, Rows]:
    """A number for each row's group and for each query's, which in a self-query is a row's."""
    given = [groups] if query_groups is None else [groups, query_groups]
    if all(map(_is_whole, given)):  # These mean the same in every shard as they are.
        both = [
            sources.as_column(labels, "groups", count, inputs.as_groups)
            for labels, count in zip(given, (rows, queries), strict=False)
        ]
        return both[0], both[-1]
    groups, query_groups = dask.compute(groups, query_groups, traverse=False)
    codes = inputs.as_groups(groups, rows, query_groups, queries)
    return codes[:rows], codes[len(codes) - queries :]


def _is_whole(labels: Any) -> bool:
    dtype = getattr(labels, "dtype", None)
    return isinstance(dtype, np.dtype) and dtype.kind in "bi"


def ready(index: Index, rows: NDArray[Any]) -> Index:
    """Build now the scan that an index puts off, or each thread of a worker would build its own."""
    if index.algorithm == "brute":
        index.query(rows[:1])
    return index


@dataclass(frozen=True)
class _Question:
    total: int
    radius: float
    """For the queries that have none of their own."""
    is_self_query: bool

    def own_rows(self, shard: Shard, block: Block) -> range:
        """The ids of the queries that are rows of this shard, which they must still equal."""
        stop = block.first + len(block.queries) if self.is_self_query else 0
        if own := range(max(block.first, shard.ids.start), min(stop, shard.ids.stop)):
            shard.check(block.queries, block.first)
        return own

    def leaving_out(self, shard: Shard, block: Block, given: dict[str, Any]) -> dict[str, Any]:
        """The arguments for a search, where each row is its own group unless it has another."""
        if not self.own_rows(shard, block) or "groups" in given:
            return given
        return given | {
            "groups": np.arange(shard.ids.start, shard.ids.stop),
            "query_groups": np.arange(block.first, block.first + len(block.queries)),
        }


@dataclass(frozen=True)
class _Nearest(_Question):
    k: int

    def search(self, shard: Shard, block: Block, earlier: Any, /, **given: Any) -> Neighbors:
        bound, parts = given.pop("radii", self.radius), []
        if earlier is not None:
            bound = np.minimum(bound, earlier.distances[:, -1])
            parts = [(earlier, range(self.total))]
        k, given = min(self.k, len(shard.ids)), self.leaving_out(shard, block, given)
        found: Neighbors = shard.content.query(block.queries, k, max_distance=bound, **given)
        if len(shard.ids) == self.total:
            return found
        return merge_neighbors([*parts, (found, shard.ids)], self.k, self.total)

    def merge(self, answers: Sequence[Neighbors], /) -> Neighbors:
        return merge_neighbors([(it, range(self.total)) for it in answers], self.k, self.total)


class _Within(_Question):
    def search(self, shard: Shard, block: Block, earlier: Any, /, **given: Any) -> Hits:
        radii = given.pop("radii", self.radius)
        found: Hits = shard.content.query_radius(
            block.queries, radii, **self.leaving_out(shard, block, given)
        )
        if earlier is None:
            np.add(found.indices, shard.ids.start, out=found.indices)
            return found
        return merge_hits([(earlier, range(self.total)), (found, shard.ids)])

    def merge(self, answers: Sequence[Hits], /) -> Hits:
        return merge_hits([(it, range(self.total)) for it in answers])


class _Count(_Question):
    def search(self, shard: Shard, block: Block, earlier: Any, /, **given: Any) -> Any:
        radii = given.pop("radii", self.radius)
        counts, ids = (
            shard.content.count(block.queries, radii, **given),
            self.own_rows(shard, block),
        )
        if "groups" not in given:
            # A row is always in its own range. Groups would keep the tree from counting by boxes.
            own = np.arange(ids.start, ids.stop)
            factors = (
                given[it][own - shard.ids.start] for it in ("mask", "weights") if it in given
            )
            counts[own - block.first] -= math.prod(each.astype(np.int64) for each in factors)
        return counts if earlier is None else counts + earlier

    def merge(self, answers: Sequence[Any], /) -> Any:
        return sum(answers)
