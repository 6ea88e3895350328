"""The nodes of a tree of cuts, and how queries find their leaves in it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import Floats
from nearkin.engine.jit import inline, kernel
from nearkin.engine.simd.lanes import where

Nodes = NDArray[Any]

NODE = np.dtype(
    [("cut", "f8"), ("axis", "i4"), ("skip", "u4"), ("start", "u4"), ("stop", "u4")], align=True
)
"""Nodes lie in preorder: the left child comes next, and the right one `skip` places on (0 if there
is none). A node's subtree owns the places from `start` to `stop`."""

# What a leaf has in place of an axis. The rows of TWINS are identical, and in row order.
LEAF, TWINS = -1, -2

_ABREAST = 64
"""Queries that descend together, so that their cache misses overlap."""


@inline
def step_down(nodes: Nodes, at: int, query: Floats) -> int:
    """The child on the query's side of the cut; a leaf stays where it is."""
    node = nodes[at]
    right = query[max(node.axis, 0)] >= node.cut
    return int(at + where(right, np.int64(node.skip), node.axis >= 0))


@kernel
def tag_with_leaves(nodes: Nodes, queries: Floats, first: int, tags: NDArray[np.int64]) -> None:
    """Tag queries from `first` on with (leaf << 32) + query: sorted, the tags are in tree order."""
    for start in range(0, len(tags), _ABREAST):
        stop, moving = min(start + _ABREAST, len(tags)), True
        while moving:
            moving = False
            for i in range(start, stop):
                at = step_down(nodes, tags[i], queries[first + i])
                moving |= at != tags[i]
                tags[i] = at
        for i in range(start, stop):
            tags[i] = (tags[i] << 32) + first + i
