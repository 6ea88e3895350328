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

    def visits(self, wanted: float, closeness: float = 1.0) -> float:
        """The nodes that a query visits. The rows' `closeness` tells the dimensions filled."""
        filled = min(self.width, 1.2 + 42 * min(closeness, 1.0))
        spread = 0.27 * (wanted + 10) ** 0.5 * 1.55**filled
        return float(min(3 + wanted / 8 + spread, 1 + self.rows / _ROWS_A_NODE))

    def walk(self, wanted: float, visits: float, queries: int = 1, counts: bool = False) -> float:
        """Queries share the cost of missing the cache, if there are enough to share leaves."""
        is_large = self.rows * self.width > _CACHED_VALUES
        misses = 1 + 2.3 * is_large / (1 + 2.2 * queries * visits / self.rows)
        return (40 if counts else 65 + 14 * wanted) + visits * 3.6 * self.width * misses

    def sweep(self, wanted: float, visits: float, counts: bool = False) -> float:
        """Blocks are skipped about as far as the tree's nodes are."""
        rows = min(self.rows, 2900 + 125 * visits)
        found = 105 + 5 * wanted if counts else 260 + wanted * (30 + 0.33 * self.width)
        return found + 2.3 * self.width + rows * (self.width + 52) / 460

    def direct(self, wanted: int, is_euclidean: bool = True, ties: float = 0.0) -> float:
        """Any `ties` take a second pass over the rows."""
        steps = self.width * (1.0 if is_euclidean else 1.4) * (1 + min(ties, 1.0))
        measuring = wanted * (5.5 + self.width / 8) + ties * (18 + self.width / 8)
        return 25 + 0.7 * self.width + measuring + self.rows * (steps + 0.55 * wanted + 1.7) / 65

    def lay_out(self) -> float:
        """What a direct search does once in each call."""
        return self.rows * (7.5 + self.width / 6)

    def grow(self) -> float:
        return 11_000 + self.rows * 1.6 * self.width * math.sqrt(math.log2(1 + self.rows / 64))

    def pack(self) -> float:
        return 35_000 + self.rows * (28 + 1.8 * self.width)

    def sort(self) -> float:
        """Putting a scan's rows in order of length."""
        return self.rows * (10 + 0.65 * self.width)

    def saved_by_sort(self, k: int) -> float:
        """A search in a radius has its bound from the start, and gains nothing."""
        return 0.08 * self.sweep(k, self.rows) if k else 0.0

    def unpack(self) -> float:
        """Putting a tree's rows back in their order."""
        return self.rows * (10 + 2 * self.width)
