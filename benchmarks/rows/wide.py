"""Other sizes, distributions, metrics and kinds of search."""

from typing import Any

import numpy as np

from benchmarks import data
from benchmarks.data import Array, correlated, draw, normal, split, uniform
from benchmarks.peers import Kind
from benchmarks.search import Search, radius, row

F32 = np.float32


def within(points: Array, queries: Array, hits: float, kind: Kind, k: int = 1) -> Search:
    return Search(points, queries, k, radius(points, queries, hits), kind)


def masked(points: Array, queries: Array) -> Search:
    return Search(points, queries, 10, mask=np.random.default_rng(1).random(len(points)) < 0.01)


def grouped(rows: int, columns: int) -> Search:
    """Four noisy measurements of each subject, so that a row's own group is its nearest."""
    rng = np.random.default_rng(0)
    groups = rng.permutation(rows) // 4
    points = uniform(rng, rows // 4, columns)[groups] + 0.002 * normal(rng, rows, columns)
    return Search(points, None, 5, groups=groups)


def scaled(metric: str, option: str, points: Array, queries: Array) -> Search:
    values: dict[str, Any] = {
        "w": 1 / np.arange(1, points.shape[1] + 1),
        "V": points.var(axis=0, dtype=float),
        "VI": np.linalg.inv(np.cov(points.T)),
    }
    return Search(points, queries, 10, metric=metric, options={option: values[option]})


SHAPES = [
    row(
        "k100-few",
        "uniform, 500k x 3; 30k queries, k=100",
        lambda: Search(*draw(uniform, 500_000, 3, 30_000), k=100),
    ),
    row(
        "k200-many",
        "normal, 50k x 128, float32; 2k queries, k=200",
        lambda: Search(*draw(normal, 50_000, 128, 2000, F32), k=200),
    ),
    row(
        "uniform-10",
        "uniform, 200k x 10; 5k queries, k=10",
        lambda: Search(*draw(uniform, 200_000, 10, 5000), k=10),
    ),
    row(
        "correlated-24",
        "correlated, 100k x 24; 4k queries, k=10",
        lambda: Search(*draw(correlated, 100_000, 24, 4000), k=10),
    ),
    row(
        "low-rank",
        "4 factors in 100k x 64, float32; 10k queries, k=10",
        lambda: Search(*draw(data.low_rank, 100_000, 64, 10_000, F32), k=10),
    ),
    row(
        "clusters",
        "tight, distant clusters, 100k x 64, float32; 4k queries, k=10",
        lambda: Search(*draw(data.clusters, 100_000, 64, 4000, F32), k=10),
    ),
    row(
        "heavy-tails",
        "log-normal, 100k x 64, float32; 3k queries, k=10",
        lambda: Search(*draw(data.heavy_tails, 100_000, 64, 3000, F32), k=10),
    ),
    row(
        "half-identical",
        "half the rows identical, 400k x 3; 100k uniform queries, k=10",
        lambda: Search(
            draw(data.half_identical, 400_000, 3, 0)[0], draw(uniform, 0, 3, 100_000, seed=1)[1], 10
        ),
    ),
    row(
        "whole-numbers",
        "whole numbers 0 to 4, 200k x 8, int64; 20k queries, k=10",
        lambda: Search(*draw(data.whole_numbers, 200_000, 8, 20_000, np.int64), k=10),
    ),
    row(
        "uint8",
        "Fashion-MNIST pixels, 30k x 784, uint8; 2k queries, k=5",
        lambda: Search(*split(data.fashion_pixels(), 30_000, 2000), k=5),
    ),
    row(
        "rows-10m",
        "uniform, 10M x 3, float32; 300k queries, k=5",
        lambda: Search(*draw(uniform, 10_000_000, 3, 300_000, F32), k=5),
    ),
    row(
        "rows-10k",
        "normal, 10k x 4; 10k queries, k=5",
        lambda: Search(*draw(normal, 10_000, 4, 10_000), k=5),
    ),
    row(
        "single-256",
        "normal, 20k x 256, float32; 300 calls of one query, k=10",
        lambda: Search(*draw(normal, 20_000, 256, 300, F32), k=10, single=True),
    ),
]

METRICS = [
    row(
        "manhattan-few",
        "Manhattan, uniform, 300k x 4; 50k queries, k=10",
        lambda: Search(*draw(uniform, 300_000, 4, 50_000), k=10, metric="manhattan"),
    ),
    row(
        "chebyshev-few",
        "Chebyshev, uniform, 300k x 4; 50k queries, k=10",
        lambda: Search(*draw(uniform, 300_000, 4, 50_000), k=10, metric="chebyshev"),
    ),
    row(
        "chebyshev-many",
        "Chebyshev, normal, 30k x 64, float32; 1k queries, k=10",
        lambda: Search(*draw(normal, 30_000, 64, 1000, F32), k=10, metric="chebyshev"),
    ),
    row(
        "p3-few",
        "p=3, uniform, 300k x 4; 20k queries, k=10",
        lambda: Search(*draw(uniform, 300_000, 4, 20_000), k=10, options={"p": 3}),
    ),
    row(
        "p3-many",
        "p=3, normal, 10k x 32, float32; 500 queries, k=10",
        lambda: Search(*draw(normal, 10_000, 32, 500, F32), k=10, options={"p": 3}),
    ),
    row(
        "sqeuclidean",
        "squared Euclidean, normal, 50k x 48, float32; 4k queries, k=10",
        lambda: Search(*draw(normal, 50_000, 48, 4000, F32), k=10, metric="sqeuclidean"),
    ),
    row(
        "cosine",
        "cosine, MiniLM tokens, 25k x 384, float32; 3k queries, k=10",
        lambda: Search(*split(data.minilm(), 25_000, 3000), k=10, metric="cosine"),
    ),
    row(
        "correlation",
        "correlation, normal, 50k x 96, float32; 4k queries, k=10",
        lambda: Search(*draw(normal, 50_000, 96, 4000, F32), k=10, metric="correlation"),
    ),
    row(
        "weighted",
        "weighted columns, flights, 297k x 8; 30k queries, k=10",
        lambda: scaled("minkowski", "w", *split(data.flights(), 297_000, 30_000)),
    ),
    row(
        "seuclidean",
        "standardised Euclidean, correlated, 200k x 5; 50k queries, k=10",
        lambda: scaled("seuclidean", "V", *draw(correlated, 200_000, 5, 50_000)),
    ),
    row(
        "mahalanobis",
        "Mahalanobis, correlated, 50k x 32; 4k queries, k=10",
        lambda: scaled("mahalanobis", "VI", *draw(correlated, 50_000, 32, 4000)),
    ),
    row(
        "hamming",
        "Hamming, 5 categories, 50k x 32, uint8; 2k queries, k=10",
        lambda: Search(*draw(data.whole_numbers, 50_000, 32, 2000, np.uint8), 10, metric="hamming"),
    ),
    row(
        "hamming-bits",
        "Hamming, bits, 50k x 256, uint8; 2k queries, k=10",
        lambda: Search(*draw(data.bits, 50_000, 256, 2000, np.uint8), k=10, metric="hamming"),
    ),
    row(
        "great-circle",
        "great circle, cities, 235k x 2; 200k queries, k=1",
        lambda: Search(*data.towns(200_000), k=1, metric="great_circle"),
    ),
    row(
        "haversine",
        "haversine, cities, 235k x 2; 100k queries, k=10",
        lambda: Search(*map(np.radians, data.towns(100_000)), k=10, metric="haversine"),
    ),
    row(
        "periodic",
        "periodic box, uniform, 500k x 3; 100k queries, k=10",
        lambda: Search(*draw(uniform, 500_000, 3, 100_000), k=10, options={"boxsize": 1.0}),
    ),
]

KINDS = [
    row(
        "radius-few",
        "radius, uniform, 500k x 3; 100k queries, about 30 hits each",
        lambda: within(*draw(uniform, 500_000, 3, 100_000), 30, "radius"),
    ),
    row(
        "radius-many",
        "radius, normal, 50k x 128, float32; 3k queries, about 30 hits each",
        lambda: within(*draw(normal, 50_000, 128, 3000, F32), 30, "radius"),
    ),
    row(
        "count-few",
        "count, uniform, 500k x 3; 50k queries, about 200 hits each",
        lambda: within(*draw(uniform, 500_000, 3, 50_000), 200, "count"),
    ),
    row(
        "count-many",
        "count, normal, 50k x 128, float32; 3k queries, about 200 hits each",
        lambda: within(*draw(normal, 50_000, 128, 3000, F32), 200, "count"),
    ),
    row(
        "self-few",
        "self-query, noisy torus, 300k x 3; k=10",
        lambda: Search(draw(data.torus, 300_000, 3, 0)[0], None, k=10),
    ),
    row(
        "self-many",
        "self-query, MiniLM tokens, 10k x 384, float32; k=10",
        lambda: Search(data.minilm()[:10_000], None, k=10),
    ),
    row(
        "max-distance",
        "max_distance holding about 3 rows, uniform, 500k x 3; 200k queries, k=10",
        lambda: within(*draw(uniform, 500_000, 3, 200_000), 3, "nearest", k=10),
    ),
    row(
        "mask-few",
        "1% mask, uniform, 500k x 3; 200k queries, k=10",
        lambda: masked(*draw(uniform, 500_000, 3, 200_000)),
    ),
    row(
        "mask-many",
        "1% mask, normal, 200k x 64, float32; 50k queries, k=10",
        lambda: masked(*draw(normal, 200_000, 64, 50_000, F32)),
    ),
    row(
        "groups",
        "self-query skipping groups of 4, uniform, 200k x 3; k=5",
        lambda: grouped(200_000, 3),
    ),
]

ROWS = SHAPES + METRICS + KINDS
