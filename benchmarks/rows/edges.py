"""Shapes at the ends of the range, outside the means. Some are where nearkin is weakest."""

from numpy.random import Generator

from benchmarks.data import Array, draw, heavy_tails, normal, uniform
from benchmarks.rows.wide import F32, within
from benchmarks.search import Search, row


def many_clusters(rng: Generator, rows: int, columns: int) -> Array:
    return rng.choice(100 * normal(rng, 2000, columns), rows) + normal(rng, rows, columns)


ROWS = [
    row(
        "k1000",
        "uniform, 200k x 3; 3k queries, k=1,000",
        lambda: Search(*draw(uniform, 200_000, 3, 3000), k=1000),
    ),
    row(
        "radius-2000",
        "radius, uniform, 300k x 3; 1k queries, about 2,000 hits each",
        lambda: within(*draw(uniform, 300_000, 3, 1000), 2000, "radius"),
    ),
    row(
        "clusters-2000",
        "2,000 tight clusters, 500k x 64, float32; 5k queries, k=10",
        lambda: Search(*draw(many_clusters, 500_000, 64, 5000, F32), k=10),
    ),
    row(
        "few-queries",
        "normal, 200k x 64, float32; 100 queries, k=10",
        lambda: Search(*draw(normal, 200_000, 64, 100, F32), k=10),
    ),
    row(
        "codebook",
        "normal, 256 x 8, float32; 300k queries, k=1",
        lambda: Search(*draw(normal, 256, 8, 300_000, F32), k=1),
    ),
    row(
        "rows-1000",
        "normal, 1k x 128, float32; 200 queries, k=5",
        lambda: Search(*draw(normal, 1000, 128, 200, F32), k=5),
    ),
    row(
        "manhattan-tails",
        "Manhattan, log-normal, 10k x 600, float32; 500 queries, k=10",
        lambda: Search(*draw(heavy_tails, 10_000, 600, 500, F32), k=10, metric="manhattan"),
    ),
    row(
        "columns-8192",
        "normal, 2k x 8,192, float32; 500 queries, k=10",
        lambda: Search(*draw(normal, 2000, 8192, 500, F32), k=10),
    ),
]
