"""Rough running times on one thread, in nanoseconds, fitted to a sweep of shapes and data.

They choose the path and decide what is worth a thread. A wrong guess costs time, never exactness.
"""

import math
from typing import NamedTuple

USUAL_HITS = 32
"""Stands in for k while the number of hits is not known."""

_ROWS_A_NODE = 40
_CACHED_VALUES = 1 << 18


class Shape(NamedTuple):
    rows: int
    width: int

    def visits(self, wanted: int, closeness: float = 1.0) -> float:
        """The nodes that a query visits. The rows' `closeness` tells the dimensions filled."""
        filled = min(self.width, 2 + 42 * min(closeness, 1.0))
        spread = 0.36 * (wanted + 10) ** 0.5 * 1.55**filled
        return float(min(6 + wanted / 10 + spread, 1 + self.rows / _ROWS_A_NODE))

    def walk(self, wanted: int, visits: float, queries: int = 1) -> float:
        """Queries share the cost of missing the cache, if there are enough to share leaves."""
        is_large = self.rows * self.width > _CACHED_VALUES
        misses = 1 + is_large / (1 + 1.2 * queries * visits / self.rows)
        return 25 + 29 * wanted + visits * (10 + 2.5 * self.width) * misses

    def sweep(self, wanted: int, visits: float) -> float:
        """Blocks are skipped about as far as the tree's nodes are."""
        rows = min(self.rows, 1000 + 170 * visits)
        return 560 + wanted * (45 + 0.65 * self.width) + rows * (self.width + 32) / 400

    def grow(self) -> float:
        levels = math.log2(1 + self.rows / 64)
        return 30_000 + self.rows * (4.7 + 1.3 * self.width * math.sqrt(levels))

    def pack(self) -> float:
        return 270_000 + self.rows * (22 + 1.5 * self.width)

    def unpack(self) -> float:
        """Putting a tree's rows back in their order."""
        return self.rows * (10 + 2 * self.width)
