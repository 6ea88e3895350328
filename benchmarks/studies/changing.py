"""An index that changes: its cost as it grows, and its state after as many changes as rows."""

from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

import nearkin
from benchmarks import report
from benchmarks.data import Array
from benchmarks.rows.changes import Calls, flannrust, ours

SIZES = 1000, 10_000, 100_000, 1_000_000
WORN = [
    (100_000, 3, 10_000, False),
    (100_000, 3, 1000, True),
    (50_000, 16, 2000, False),
    (50_000, 128, 1000, False),
]
"""Rows, columns, the number of single queries (a batch has ten times as many), and whether there
are queries between the changes too."""


def seconds(work: Callable[[], Any]) -> float:
    start = perf_counter()
    work()
    return perf_counter() - start


def doubling(build: Callable[[Array], Calls], size: int) -> str:
    """Half the rows are added one by one, so the time covers the rebuilds of every part."""
    points, queries = np.random.default_rng(0).random((2, size, 1, 3))
    add, _, query = build(points[: size // 2, 0])

    def grow() -> None:
        for row in range(size // 2, size):
            add(points[row])
            query(queries[row], 1)

    return f"{seconds(grow) / (size // 2) * 1e6:.1f} µs"


def worn(points: Array, more: Array, is_asked: bool) -> nearkin.Index:
    """An index whose rows have been replaced at random, one at a time, perhaps between queries."""
    index, live = nearkin.Index(points), list(range(len(points)))
    places = np.random.default_rng(0).integers(len(live), size=len(more)).tolist()
    for place, row in zip(places, more, strict=True):
        index.remove(live[place])
        live[place] = index.add(row)[0]
        if is_asked:
            index.query(row, 10)
    return index


def wear(rows: int, columns: int, count: int, is_asked: bool) -> list[str]:
    def compare(job: Callable[[nearkin.Index], Any]) -> list[str]:
        changed = worn(points, more, is_asked)
        new = nearkin.Index(changed.points)
        job(new)
        least = min(seconds(partial(job, new)) for _ in range(3))
        memory = changed.nbytes
        first, *later = (seconds(partial(job, changed)) for _ in range(4))
        ratios = max(memory, changed.nbytes) / new.nbytes, first / least, min(later) / least
        return [f"{ratio:.2f}x" for ratio in ratios]

    points, more = np.random.default_rng(0).random((2, rows, columns), np.float32)
    many = np.random.default_rng(1).random((10 * count, columns), np.float32)
    few = list(many[:count, None])
    singly = compare(lambda index: [index.query(query, 10) for query in few])
    batch = compare(lambda index: index.query(many, 10))
    return [
        f"{rows:,} x {columns}" + ", asked meanwhile" * is_asked,
        f"{count:,}",
        *singly,
        *batch[1:],
    ]


def measure() -> str:
    doubling(ours, SIZES[1])  # These two load the kernels.
    wear(20_000, 3, 1000, True)
    peer = partial(flannrust, 32, 1)
    growth = [[f"{size:,}", doubling(ours, size), doubling(peer, size)] for size in SIZES]
    headings = ["points", "n:", "memory:", "n calls:", "again:", "a batch of 10n:", "again:"]
    return "\n\n".join(
        [
            "Adding one row and asking one query (uniform, 3 columns, k=1): the mean time while "
            "an index doubles to each size, rebuilds included.",
            report.table(["rows:", "nearkin:", "flannrust:"], growth),
            "An index after as many random removals and additions as it has rows, against a new "
            "one of the same rows (uniform, float32, k=10). The first times include any rebuild "
            "that the queries set off; each 'again' is the best of three more.",
            report.table(headings, [wear(*sizes) for sizes in WORN]),
        ]
    )
