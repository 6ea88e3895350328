"""Rough running times on one thread, in nanoseconds, fitted to a sweep of shapes and data.

They choose the path and decide what is worth a thread. A wrong guess costs time, never exactness.
"""

from typing import NamedTuple

TRIAL_ROWS = 8192
"""The size of the sample on whose tree a choice is tried."""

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
        return float(visits * (self.rows / sampled) ** (0.3 + 0.7 * share**4))

    def walk(self, wanted: int, visits: float) -> float:
        misses = 1.0 if self.rows * self.width < _CACHED_VALUES else 1.4
        return 30 + 23 * wanted + visits * (15 + 2 * self.width) * misses

    def sweep(self, wanted: int, visits: float) -> float:
        """Blocks are skipped about as far as the tree's nodes are."""
        rows = min(self.rows, 3500 + 450 * visits)
        return 320 + wanted * (56 + 0.6 * self.width) + rows * (self.width + 17) / 400

    def grow(self) -> float:
        return 50_000 + self.rows * (3 + 4.5 * self.width)

    def pack(self) -> float:
        return 100_000 + self.rows * (110 + 2.8 * self.width)

    def unpack(self) -> float:
        """Putting a tree's rows back in their order."""
        return self.rows * (10 + 2 * self.width)
