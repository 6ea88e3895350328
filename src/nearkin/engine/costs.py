"""Rough running times on one thread, in nanoseconds, fitted to a sweep of shapes and data.

They choose the path and decide what is worth a thread. A wrong guess costs time, never exactness.
"""

import math
from typing import NamedTuple

TRIAL_ROWS = 8192
"""The size of the sample on whose tree a choice is tried."""
USUAL_HITS = 32
"""Stands in for k while the number of hits is not known."""

_ROWS_A_NODE = 40
_CACHED_VALUES = 1 << 18


class Shape(NamedTuple):
    rows: int
    width: int

    def visits(self, wanted: int) -> float:
        """The nodes that a query visits if the rows fill every dimension."""
        spread = 0.4 * (wanted + 10) ** 0.5 * 1.55 ** min(self.width, 64)
        return float(min(12 + wanted / 10 + spread, 1 + self.rows / _ROWS_A_NODE))

    def visits_from(self, visits: float, sampled: int) -> float:
        """The nodes visited among all rows: the more of a sample's, the faster they grow."""
        share = min(visits * _ROWS_A_NODE / sampled, 1.0)
        return float(visits * (self.rows / sampled) ** (0.36 + 0.64 * share**2.5))

    def walk(self, wanted: int, visits: float) -> float:
        misses = 1.0 if self.rows * self.width < _CACHED_VALUES else 1.35
        return 30 + 27 * wanted + visits * (10 + 2.6 * self.width) * misses

    def sweep(self, wanted: int, visits: float) -> float:
        """Blocks are skipped about as far as the tree's nodes are."""
        rows = min(self.rows, 3600 + 325 * visits)
        return 200 + wanted * (55 + 0.4 * self.width) + rows * (self.width + 35) / 400

    def grow(self) -> float:
        levels = math.log2(1 + self.rows / 64)
        return float(15_000 + 0.15 * self.rows * self.width * levels**1.5)

    def pack(self) -> float:
        return 130_000 + self.rows * (42 + 1.1 * self.width)

    def unpack(self) -> float:
        """Putting a tree's rows back in their order."""
        return self.rows * (10 + 2 * self.width)
