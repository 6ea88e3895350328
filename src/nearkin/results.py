"""What searches return."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Neighbors(NamedTuple):
    """Distances and row numbers, in order of (distance, row)."""

    distances: NDArray[np.float64]
    indices: NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Hits:
    """The rows within a radius of each query, as flat arrays.

    Query ``i`` owns the slice ``offsets[i]:offsets[i + 1]`` of ``indices`` and ``distances``,
    nearest first. ``hits[i]`` gives that slice of both.
    """

    offsets: NDArray[np.int64]
    indices: NDArray[np.int64]
    distances: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, query: int) -> Neighbors:
        query = operator.index(query)
        if not -len(self) <= query < len(self):
            raise IndexError(f"there is no query {query}: these are the hits of {len(self)}")
        query %= len(self)
        own = slice(self.offsets[query], self.offsets[query + 1])
        return Neighbors(self.distances[own], self.indices[own])

    def __iter__(self) -> Iterator[Neighbors]:
        return (self[query] for query in range(len(self)))


class Nearest(NamedTuple):
    """The stored row nearest to one point, and the work that it took to find."""

    point: NDArray[Any]
    index: int  # type: ignore[assignment]
    distance: float
    nodes_visited: int


class Node(NamedTuple):
    """One node of a kd-tree."""

    depth: int
    axis: int | None
    """The column that the node cuts; None for a leaf."""
    cut: float | None
    """Rows on the left are at most this along the axis, and rows on the right at least."""
    point: NDArray[Any] | None
    """The node's own point, if it holds exactly one."""
    indices: NDArray[np.int64]
    """The rows that the node itself holds: a leaf's bucket, or a textbook node's median."""
    left: int | None
    """The place of the left child in the preorder list."""
    right: int | None
