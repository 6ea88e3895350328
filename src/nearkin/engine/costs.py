"""Rough running times on one thread, in nanoseconds, fitted to a sweep of shapes and data.

They choose the path and decide what is worth a thread. A wrong guess costs time, never exactness.
"""

from typing import NamedTuple

_ROWS_A_NODE = 11
_ROWS_A_BLOCK = 2900
_CACHED_VALUES = 1 << 18


class Shape(NamedTuple):
    rows: int
    width: int

    def visits(self, wanted: int) -> float:
        """The nodes that a query visits if the rows fill every dimension."""
        spread = (wanted + 10) ** 0.5 * 1.55 ** min(self.width, 64)
        return float(min(15 + wanted / 4 + spread, 1 + self.rows / _ROWS_A_NODE))

    def visits_from(self, visits: float, sampled: int) -> float:
        """The nodes visited among all rows, given those visited in the tree of a sample."""
        return float(visits * (self.rows / sampled) ** (0.15 + 0.85 * min(visits / 700, 1.0)))

    def walk(self, wanted: int, visits: float) -> float:
        misses = 1.0 if self.rows * self.width < _CACHED_VALUES else 1.5
        return 45 * wanted + visits * (8 + 1.8 * self.width) * misses

    def sweep(self, wanted: int, visits: float) -> float:
        """Blocks are skipped about as far as the tree's nodes are."""
        rows = min(self.rows, _ROWS_A_BLOCK * (1 + visits / 60))
        boxes = self.rows / _ROWS_A_BLOCK * (8 + self.width / 4)
        return 500 + wanted * (110 + self.width) + boxes + rows * (self.width + 28) / 400

    def grow(self) -> float:
        return 100_000 + self.rows * (8 + 6 * self.width)

    def pack(self) -> float:
        return 250_000 + self.rows * (100 + self.width)

    def unpack(self) -> float:
        """Putting a tree's rows back in their order."""
        return self.rows * (10 + 2 * self.width)
