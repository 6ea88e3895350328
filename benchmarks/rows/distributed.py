"""ShardedIndex against one Index on the same cores. Aims: 1.3x its time in a scan, 2x in a tree."""

import logging
import tempfile
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, wait

import nearkin
from benchmarks import data
from benchmarks.harness import Contest, Entrant, Row
from benchmarks.machine import THREADS
from benchmarks.search import Search
from nearkin.distributed import ShardedIndex

AIM = 0.77


def local_cluster(workers: int) -> Client:
    """Worker processes of one thread each, which nothing outside this machine can reach."""
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    quiet = {"silence_logs": logging.CRITICAL}  # A heartbeat cut short by closing is no news.
    return Client(n_workers=workers, threads_per_worker=1, set_as_default=False, **local, **quiet)


def contest(
    draw: Callable[[], Any], k: int, workers: int, lazy: bool = False, **options: Any
) -> Contest:
    """Both sides index a memory-mapped file. Lazy queries and their answer stay on the workers."""
    stack, search = ExitStack(), Search(*draw(), k=k)
    path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "points.npy"
    np.save(path, search.points)
    scheduler = stack.enter_context(local_cluster(workers)) if workers else "threads"

    def build() -> ShardedIndex:
        with dask.config.set(scheduler=scheduler):
            return ShardedIndex(np.load(path, mmap_mode="r"), **options)

    def single() -> list[Entrant]:
        query = search.ours().query
        return [Entrant("Index", query, lambda: nearkin.Index(np.load(path, mmap_mode="r")))]

    ours = replace(search.ours(), build=build)
    if lazy:
        queries = scheduler.persist(
            da.from_delayed(
                scheduler.scatter(search.queries), search.queries.shape, search.queries.dtype
            ).rechunk((250_000, -1))
        )

        def query(index: ShardedIndex, _: None) -> Any:
            with scheduler.as_current():
                wait(answer := dask.persist(*index.query(queries, k)))
            return answer

        def check(answer: Any) -> bool:
            return search.is_exact(dask.compute(*answer, scheduler=scheduler))

        ours = replace(ours, query=query, check=check)
    weakref.finalize(ours, stack.close)  # Idle workers would disturb the rows that follow.
    return Contest(ours, single)


SCAN = partial(data.draw, data.normal, 1_000_000, 128, 8000, "float32")
TREE = partial(data.draw, data.uniform, 1_000_000, 3, 3_000_000)

ROWS = [
    Row(
        "dask-scan",
        "a worker for each core: normal, 1M x 128, float32; 8k queries, k=10",
        partial(contest, SCAN, 10, THREADS),
        AIM,
    ),
    Row(
        "dask-reread",
        'no cluster, memory="256 MB", so each search reads and builds the shards: the same',
        partial(contest, SCAN, 10, 0, memory="256 MB"),
        AIM,
    ),
    Row(
        "dask-copies",
        "the index copied to each worker: uniform, 1M x 3; 3M lazy queries, k=10",
        partial(contest, TREE, 10, THREADS, lazy=True),
        target=0.5,
    ),
]
