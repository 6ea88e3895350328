"""The nodes of a tree of cuts, and putting queries in the order of its leaves."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import Floats
from nearkin.engine.jit import inline, kernel
from nearkin.engine.threads import Crew

type Nodes = NDArray[Any]

NODE = np.dtype([("cut", "f8"), ("axis", "i4"), ("skip", "i4"), ("start", "i4"), ("stop", "i4")])
"""Nodes lie in preorder: the left child comes next, and the right one `skip` places on (0 if there
is none). A node's subtree owns the places from `start` to `stop`."""

# What a leaf has in place of an axis. The rows of TWINS are identical, and in row order.
LEAF, TWINS = -1, -2

_FORK = np.dtype([("cut", "f8"), ("axis", "i4"), ("node", "i4")])
_ABREAST = 64
"""Queries that descend together, so that their waits for memory overlap."""
_QUERIES_A_CELL = 4
"""Queries are sorted until about this many share a cell."""


@inline
def span(node: Any) -> tuple[Any, Any]:
    return np.int64(node.start), np.int64(node.stop)


@inline
def put(entry: Any, a: int, b: int, c: int, d: int) -> None:
    """Fill an entry of a stack."""
    entry[0], entry[1], entry[2], entry[3] = a, b, c, d


@inline
def leaf_of(nodes: Nodes, query: Floats) -> int:
    at = 0
    while nodes[at].axis >= 0:
        at += 1 if query[nodes[at].axis] < nodes[at].cut else nodes[at].skip
    return at


@kernel
def join_boxes(nodes: Nodes, boxes: NDArray[Any]) -> None:
    """Given the leaves' boxes, put one around each inner node's children."""
    for at in range(len(nodes) - 1, -1, -1):
        left, right = boxes[min(at + 1, len(nodes) - 1)], boxes[at + nodes[at].skip]
        for j in range(boxes.shape[2] if nodes[at].axis >= 0 else 0):
            boxes[at, 0, j] = min(left[0, j], right[0, j])
            boxes[at, 1, j] = max(left[1, j], right[1, j])


@kernel
def _copy_top(nodes: Nodes, forks: NDArray[Any]) -> None:
    """Lay out the top of a tree as a heap, where fork i leads to forks 2i and 2i + 1."""
    forks[1].node = 0
    for at in range(1, len(forks)):
        fork = forks[at]
        node = nodes[fork.node]
        fork.cut, fork.axis = node.cut, max(node.axis, 0)
        if 2 * at < len(forks):
            forks[2 * at].node = fork.node + (node.axis >= 0)
            forks[2 * at + 1].node = fork.node + node.skip


@kernel
def _find_cells(forks: NDArray[Any], queries: Floats, cells: NDArray[np.int32]) -> None:
    for start in range(0, len(cells), _ABREAST):
        stop, level = min(start + _ABREAST, len(cells)), 1
        while level < len(forks):
            level *= 2
            for i in range(start, stop):
                fork = forks[cells[i]]
                cells[i] = 2 * cells[i] + (queries[i, fork.axis] >= fork.cut)


@kernel
def sort_by_cell(
    cells: NDArray[np.int32], starts: NDArray[np.int32], order: Any, edge: int
) -> None:
    """A counting sort, with each cell starting at a multiple of `edge`.

    `starts` has a power of two of zeros, and is left with where each cell ends.
    """
    last, total = len(starts) - 1, 0
    for cell in cells:
        starts[cell & last] += 1
    for cell in range(len(starts)):
        starts[cell], total = total, (total + starts[cell] + edge - 1) & -edge
    for i in range(len(cells)):
        order[starts[cells[i] & last]] = i
        starts[cells[i] & last] += 1


def in_tree_order(nodes: Nodes, queries: Floats, crew: Crew) -> NDArray[np.int64]:
    """The numbers of the queries, with those that read the same rows side by side."""
    count = len(queries)
    depth = max(min(count // _QUERIES_A_CELL, 2 * len(nodes)), 1).bit_length()
    forks, cells = np.empty(1 << depth, _FORK), np.ones(count, np.int32)
    _copy_top.given()(nodes, forks)
    find = _find_cells.given()
    crew.by_rows(lambda run: find(forks, queries[run], cells[run]), count, 0.7 * depth)
    order = np.empty(count, np.int64)
    sort_by_cell.given(order.dtype)(cells, np.zeros(len(forks), np.int32), order, 1)
    return order
