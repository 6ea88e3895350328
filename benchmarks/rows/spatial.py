"""KDTree's methods against SciPy's. Where Python objects are most of the work, the aim is 1.2x."""

import numpy as np

from benchmarks.data import draw, uniform
from benchmarks.harness import Contest, Row
from benchmarks.methods import METHODS


def row(name: str, size: int, hits: int, suffix: str = "") -> Row:
    """A tree, as many other points, and a radius that holds about `hits` rows."""

    def make() -> Contest:
        r = (hits / size / (4 / 3 * np.pi)) ** (1 / 3)
        return method.contest(*draw(uniform, size, 3, size), r)

    method = METHODS[name]
    title = f"{method.title}; uniform, {size // 1000}k x 3" + f", about {hits} hits each" * (
        hits > 0
    )
    return Row(f"kdtree-{name}{suffix}", title, make, 1.2 if method.makes_objects else 2)


ROWS = [
    row("query", 200_000, 0),
    row("ball-point", 100_000, 20),
    row("ball-length", 200_000, 50),
    row("ball-tree", 100_000, 20),
    row("pairs-array", 200_000, 20),
    row("pairs-set", 100_000, 10),
    row("count", 100_000, 200),
    row("count", 30_000, 5000, "-far"),
    row("count-weighted", 100_000, 10, "-near"),
    row("count-weighted", 30_000, 5000, "-far"),
    row("count-bins", 50_000, 200),
    row("count-bins-weighted", 50_000, 100),
    row("count-bins-weighted", 20_000, 3000, "-far"),
    row("count-fine", 50_000, 200),
    row("query-one", 10_000, 0),
    row("ball-one", 10_000, 10),
    row("sparse-coo", 100_000, 20),
    row("sparse-dok", 100_000, 5),
]
