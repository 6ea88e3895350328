"""The k nearest rows on common shapes of data."""

import numpy as np

from benchmarks import data
from benchmarks.data import draw, normal, split, torus, uniform
from benchmarks.search import Search, row

ROWS = [
    row(
        "uniform-k1",
        "uniform, 1M x 3; 500k queries, k=1",
        lambda: Search(*draw(uniform, 1_000_000, 3, 500_000), k=1),
    ),
    row(
        "uniform-k10",
        "uniform, 1M x 3; 300k queries, k=10",
        lambda: Search(*draw(uniform, 1_000_000, 3, 300_000), k=10),
    ),
    row(
        "torus",
        "noisy torus, 1M x 3, float32; 300k queries, k=8",
        lambda: Search(*draw(torus, 1_000_000, 3, 300_000, np.float32), k=8),
    ),
    row(
        "cities",
        "cities as a plane, 235k x 2; 100k queries, k=1",
        lambda: Search(*data.towns(100_000), k=1),
    ),
    row(
        "flights",
        "flights, 297k x 8; 30k queries, k=10",
        lambda: Search(*split(data.flights(), 297_000, 30_000), k=10),
    ),
    row(
        "normal-16",
        "normal, 50k x 16, float32; 10k queries, k=10",
        lambda: Search(*draw(normal, 50_000, 16, 10_000, np.float32), k=10),
    ),
    row(
        "normal-128",
        "normal, 100k x 128, float32; 4k queries, k=10",
        lambda: Search(*draw(normal, 100_000, 128, 4000, np.float32), k=10),
    ),
    row(
        "minilm",
        "MiniLM tokens, 25k x 384, float32; 5k queries, k=10",
        lambda: Search(*split(data.minilm(), 25_000, 5000), k=10),
    ),
    row(
        "fashion",
        "Fashion-MNIST, 60k x 784, float32; 10k queries, k=5",
        lambda: Search(*split(data.fashion(), 60_000, 10_000), k=5),
    ),
    row(
        "fashion-manhattan",
        "Fashion-MNIST, Manhattan, 60k x 784, float32; 2k queries, k=5",
        lambda: Search(*split(data.fashion(), 60_000, 2000), k=5, metric="manhattan"),
    ),
]
