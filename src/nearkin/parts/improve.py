"""Kernels that add a part's rows to the nearest found so far.

Earlier parts have set tight bounds, so few rows get in. These kernels put each straight into the
answer, which spares the shortlists, the second answer and the merge of a full search.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from nearkin.engine.collect import bound_at
from nearkin.engine.distance import (
    Floats,
    Metric,
    Row,
    box_level,
    exact,
    term,
)
from nearkin.engine.grow import DEEPEST
from nearkin.engine.insertion import Search, clear_from, insert
from nearkin.engine.jit import inline, kernel
from nearkin.engine.nodes import TWINS, span
from nearkin.engine.request import Ints, radius_of
from nearkin.engine.shortlists import MOST_OFFERED
from nearkin.engine.simd.lanes import bits, lowest_bit
from nearkin.engine.simd.memory import prefetch
from nearkin.engine.walk import Tree, leaf_levels

BEGUN = -1
"""In place of the marker for empty slots: the answer holds what earlier parts have found."""


class Rows(NamedTuple):
    """A part's rows, each at a place."""

    metric: Metric
    columns: NDArray[Any]
    """Coordinates by (column, place), with room for a vector to read past the last."""
    numbers: NDArray[np.int32]
    """The row at each place; empty if they are in order."""
    first: int
    table: NDArray[Any]
    """Each row's id; empty if they count up from `first`."""


class _Stamps(NamedTuple):
    removed: NDArray[np.int32]
    version: int


@intrinsic  # type: ignore[untyped-decorator]
def _new_stack(_: Any) -> Any:
    """Room for a node from each level, on the machine's stack: an array would take far longer."""

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        return cgutils.alloca_once(builder, cgutils.intp_t, DEEPEST + 1)

    return types.CPointer(types.intp)(), emit


@inline
def _search_for(distances: Floats, ids: Ints, queries: Floats, radii: Floats, at: int) -> Search:
    return Search(queries[at], radius_of(radii, at), distances[at], ids[at])


@inline
def _begin(search: Search, empty: int) -> bool:
    """Clear the answer, and tell whether the query is finite."""
    clear_from(search, 0, empty)
    zero = 0.0
    for value in search.query:
        zero += value * 0.0
    return zero == 0.0


@inline
def _bound(metric: Metric, search: Search) -> float:
    distance = min(search.radius, search.distances[len(search.distances) - 1])
    return bound_at(metric, distance) if distance < math.inf else math.inf


@inline
def _offer(
    rows: Rows, stamps: _Stamps, search: Search, start: int, stop: int, most: int, bound: float
) -> float:
    """Offer the live rows at these places, or at least the first `most`. Returns the new bound."""
    while start < stop and most > 0:
        levels = leaf_levels(rows.metric, rows.columns, start, search.query)
        near = bits(levels <= bound) & ((1 << min(stop - start, MOST_OFFERED)) - 1)
        while near:
            place, near = start + lowest_bit(near), near & (near - 1)
            row = rows.numbers[place] if len(rows.numbers) else place
            if stamps.version and 0 < stamps.removed[row] <= stamps.version:
                continue
            distance = exact(rows.metric, Row(rows.columns[:, place], 0.0, 1.0), search.query)
            # An empty slot holds infinity and a marker past every id, so any row comes before it.
            id_ = rows.table[row] if len(rows.table) else rows.first + row
            insert(search, len(search.ids), distance, id_)
            bound, most = _bound(rows.metric, search), most - 1
            near &= bits(levels <= bound)
        start += MOST_OFFERED
    return bound


@inline
def _far_side(metric: Metric, tree: Tree, parent: int, query: Floats, bound: float) -> int:
    """The child across the cut from the query, or -1 if it is out of reach."""
    node = tree.nodes[parent]
    gap = query[node.axis] - node.cut
    if metric.periodic == 0 and term(metric.filter, gap * metric.stretch[node.axis], 0.0) > bound:
        return -1
    child = parent + (node.skip if query[node.axis] < node.cut else 1)
    return -1 if box_level(metric, tree.boxes, child, query, False) > bound else int(child)


@kernel
def from_buffer(
    rows: Rows,
    count: int,
    removed: NDArray[np.int32],
    version: int,
    distances: Floats,
    ids: Ints,
    queries: Floats,
    radii: Floats,
) -> None:
    for number in range(len(queries)):
        search = _search_for(distances, ids, queries, radii, number)
        _offer(
            rows, _Stamps(removed, version), search, 0, count, count, _bound(rows.metric, search)
        )


@kernel
def from_tree(
    rows: Rows,
    tree: Tree,
    empty: int,
    removed: NDArray[np.int32],
    version: int,
    distances: Floats,
    ids: Ints,
    queries: Floats,
    radii: Floats,
) -> bool:
    """The tree has boxes. Given a marker, it begins the answer: False if a query is not finite."""
    stack = _new_stack()
    for number in range(len(queries)):
        search = _search_for(distances, ids, queries, radii, number)
        if empty != BEGUN and not _begin(search, empty):
            return False
        depth, bound = 0, _bound(rows.metric, search)
        at = -1 if box_level(rows.metric, tree.boxes, 0, search.query, False) > bound else 0
        while at >= 0:
            while tree.nodes[at].axis >= 0:
                node = tree.nodes[at]
                is_left = search.query[node.axis] < node.cut
                stack[depth], depth = at, depth + 1
                at += 1 if is_left else node.skip
            start, stop = span(tree.nodes[at])
            prefetch(rows.numbers, start)
            most = len(search.ids) if tree.nodes[at].axis == TWINS else stop - start
            bound = _offer(rows, _Stamps(removed, version), search, start, stop, most, bound)
            at = -1
            while depth and at < 0:
                depth -= 1
                at = _far_side(rows.metric, tree, stack[depth], search.query, bound)
    return True
