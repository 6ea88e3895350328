"""Ten times the rows, and ten times the queries: time and peak memory, with k=10."""

import tracemalloc

import numpy as np

from benchmarks import harness, report
from benchmarks.harness import Entrant, duration
from benchmarks.search import Search

# For each path: its columns, then rows and queries, from which each grows tenfold twice.
PATHS = {
    "tree: uniform, 3 columns": ("kd_tree", 3, 100_000, 100_000),
    "scan: uniform, 32 columns": ("brute", 32, 100_000, 1000),
}


def peak_bytes(entrant: Entrant) -> int:
    """Kernels allocate nothing, so Python's tracing sees all the memory."""
    tracemalloc.start()
    try:
        entrant.query(entrant.build(), None)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def measure() -> str:
    lines = []
    for title, (algorithm, columns, rows, queries) in PATHS.items():
        rng = np.random.default_rng(0)
        points, asked = (rng.random((100 * size, columns), np.float32) for size in (rows, queries))
        for more_rows, more_queries in (1, 1), (10, 1), (100, 1), (1, 10), (1, 100):
            search = Search(points[: more_rows * rows], asked[: more_queries * queries], k=10)
            entrant = search.ours(algorithm=algorithm)
            # The oracle would take minutes on the larger sizes; it sees each path's first.
            times = (harness.time_ours if title else harness.best_times)(entrant)
            size = len(search.queries)
            lines.append(
                [
                    title,
                    f"{len(search.points):,}",
                    f"{size:,}",
                    duration(times.query),
                    duration(times.total),
                    megabytes(peak_bytes(entrant)),
                    megabytes(search.points.nbytes + 16 * search.k * size),
                ]
            )
            title = ""
    headings = ["path", "rows:", "queries:", "query:", "build + query:", "peak:", "least:"]
    return (
        "The points are float32. The peak is what a build and its queries allocate; the least is "
        "one copy of the points, and the answer. A scan's time must grow with rows x queries, and "
        "a tree's with queries x log(rows), though more steeply once it outgrows the caches.\n\n"
        + report.table(headings, lines)
    )
