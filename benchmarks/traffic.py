"""The bytes that a sharded search moves for each query: python -m benchmarks.traffic.

It reads the loopback interface's counter, which sees every message between client, scheduler and
workers. Nothing else should use that interface meanwhile.
"""

import dask.array as da
import numpy as np
import psutil

from benchmarks.rows.distributed import local_cluster
from nearkin.distributed import ShardedIndex

ROWS, WIDTH, QUERIES, K = 100_000, 128, 9000, 10
WORKERS = (2, 3, 4, 6)


def sent() -> int:
    counters = psutil.net_io_counters(pernic=True)
    return next(counters[name].bytes_sent for name in counters if name.startswith("lo"))


def bytes_a_query(workers: int) -> float:
    points = da.random.default_rng(0).random((ROWS, WIDTH), np.float32, chunks=(5000, -1))
    queries = np.random.default_rng(1).random((QUERIES, WIDTH), np.float32)
    with local_cluster(workers) as client, client.as_current():
        index = ShardedIndex(points, shards=2 * workers)
        index.query(queries, K)
        before = sent()
        index.query(queries, K)
        return (sent() - before) / QUERIES


def main() -> None:
    print(f"a query has {4 * WIDTH} bytes, and its answer {16 * K}")
    measured = [bytes_a_query(workers) for workers in WORKERS]
    for workers, moved in zip(WORKERS, measured, strict=True):
        print(f"{workers} workers: {moved:,.0f} bytes a query")
    slope, base = np.polyfit(WORKERS, measured, 1)
    print(f"fit: {base:,.0f} + {slope:,.0f} a worker; estimate for 100: {base + 100 * slope:,.0f}")


if __name__ == "__main__":
    main()
