"""How large shards and blocks of queries may be, given the workers and their memory."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.system import CPU_COUNT
from dask.utils import parse_bytes
from distributed import Client

from nearkin import inputs
from nearkin.distributed.graph import even
from nearkin.engine.memory import available

_SHARDS_IN_MEMORY = 8
"""A build holds the rows as read, as joined and as indexed, and some metrics add an image."""
_LARGEST_SHARD = 1 << 30
"""Larger shards save no time in a scan, and take longer to make again when a worker is lost."""
_LARGEST_SMALL = 1 << 28
"""Points up to this size are kept as they were read, and may be indexed whole on every worker."""
_LARGEST_BLOCK = 1 << 26
"""Of queries and their answer, on a cluster: what one message carries, and one failure loses."""
_FEWEST_IN_BLOCK = 64
"""Fewer queries than this are not worth a task of their own."""
_MANY_QUERIES = 10_000
_LEAST_MEMORY = 10_000
"""A smaller number was meant in another unit, and would make a shard of every few rows."""


def bytes_a_row(rows: Any) -> int:
    """About what a row takes in an index, or as a query."""
    return int(max(rows.dtype.itemsize, 4) * rows.shape[1] + 24)


@dataclass(frozen=True)
class Room:
    """Where the work runs: on a cluster's workers or, with no client, in this process."""

    client: Client | None
    workers: list[str]
    threads: int
    """Of one worker."""
    shard_bytes: int

    @classmethod
    def current(cls, memory: int | str | None) -> Self:
        if memory is not None:
            memory = _as_bytes(memory)
        client = getattr(get_scheduler(), "__self__", None)
        if not isinstance(client, Client):
            return cls(None, [], CPU_COUNT, (memory or available()) // _SHARDS_IN_MEMORY + 1)
        workers = client.scheduler_info(n_workers=-1)["workers"]
        if not workers:
            raise RuntimeError(
                "the cluster has no workers to hold the shards; call client.wait_for_workers(n)"
            )
        least = min(worker["memory_limit"] or math.inf for worker in workers.values())
        threads = max(worker["nthreads"] for worker in workers.values())
        share = (memory or least) / _SHARDS_IN_MEMORY / threads  # Each thread may be building.
        return cls(client, sorted(workers), threads, math.ceil(min(share, _LARGEST_SHARD)))

    def can_keep(self, points: da.Array) -> bool:
        """Whether built shards stay in memory. A cluster spills what it has no room for."""
        return self.client is not None or len(points) * bytes_a_row(points) <= self.shard_bytes

    def is_small(self, points: da.Array) -> bool:
        return len(points) * bytes_a_row(points) <= min(self.shard_bytes, _LARGEST_SMALL)

    def shards(self, points: da.Array, wanted: Any) -> list[int]:
        """The number of rows in each shard: as the caller wants, or else as few as will do."""
        total = len(points)
        most = min(max(self.shard_bytes // bytes_a_row(points), 1), inputs.MOST_ROWS)
        if np.ndim(wanted):
            sizes = [inputs.as_whole(size, "the size of a shard", 0) for size in wanted]
            if sum(sizes) != total:
                raise ValueError(f"shards add up to {sum(sizes)} rows, but there are {total}")
        elif wanted is not None:
            sizes = even(total, min(inputs.as_whole(wanted, "shards"), total))
        elif self.can_keep(points):
            sizes = even(total, _parts(total, most, max(len(self.workers), 1)))
        else:
            sizes = _whole_chunks(points.chunks[0], most)
        return [size for size in sizes if size]

    def prefers_copies(self, points: da.Array, queries: int, each: int) -> bool:
        """Whether a worker is better sent all the points than the queries, of `each` bytes."""
        smaller = self.is_small(points) and len(points) * bytes_a_row(points) <= queries * each
        return smaller and queries >= _MANY_QUERIES and len(self.workers) > 1

    def blocks(self, queries: int, each: int, sharers: int) -> list[int]:
        """The number of queries in each block, where `sharers` workers divide them up."""
        if self.client is None:  # Every thread may read a block, while one at a time is searched.
            size, at_once = 2 * self.shard_bytes // self.threads, 1
        else:  # A merge holds the answers of several workers.
            size = min(self.shard_bytes // 4, _LARGEST_BLOCK)
            at_once = min(sharers * self.threads, queries // _FEWEST_IN_BLOCK or 1)
        return even(queries, _parts(queries, max(size // each, _FEWEST_IN_BLOCK), at_once))


def _as_bytes(memory: Any) -> int:
    with suppress(TypeError, ValueError, OverflowError):
        if (
            size := parse_bytes(memory if isinstance(memory, str) else int(memory))
        ) >= _LEAST_MEMORY:
            return int(size)
    raise ValueError(
        f"memory is {memory!r}; give {_LEAST_MEMORY:,} bytes or more, or a size such as '4 GB'"
    )


def _parts(total: int, most: int, multiple: int) -> int:
    """The least multiple that cuts `total` into parts of at most `most`."""
    return multiple * max(-(-total // (most * multiple)), 1)


def _whole_chunks(chunks: tuple[int, ...], most: int) -> list[int]:
    """Shards for points that are read again and again. Cutting a chunk would read it twice."""
    sizes = [0]
    for chunk in chunks:
        if sizes[-1] + chunk <= most:
            sizes[-1] += chunk
        else:
            sizes += even(chunk, _parts(chunk, most, 1))
    return sizes
