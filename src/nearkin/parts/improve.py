"""Kernels that add a later part's rows to the nearest found so far.

Earlier parts have set tight bounds, so few rows get in. These kernels put each straight into the
answer, which spares the shortlists, the second answer and the merge of a full search.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.collect import bound_at
from nearkin.engine.distance import (
    Floats,
    Metric,
    Row,
    box_level,
    exact,
)
from nearkin.engine.jit import inline, kernel
from nearkin.engine.nodes import TWINS, span
from nearkin.engine.request import Ints
from nearkin.engine.shortlists import MOST_OFFERED
from nearkin.engine.simd.lanes import bits, lowest_bit
from nearkin.engine.walk import Tree, leaf_levels
from nearkin.results import Neighbors


class Rows(NamedTuple):
    """A part's rows, each at a place."""

    metric: Metric
    columns: NDArray[Any]
    """Coordinates by (column, place), with room for a vector to read past the last."""
    numbers: NDArray[np.int32]
    """The row at each place; empty if they are in order."""


class Roster(NamedTuple):
    """Each row's id, from a table or else counted from the first, and the part's stamps."""

    first: int
    table: NDArray[Any]
    removed: NDArray[np.int32]
    version: int


class _Search(NamedTuple):
    """One query, and its answer so far."""

    query: Floats
    radius: float
    distances: Floats
    ids: Ints


@inline
def _search_for(best: Neighbors, queries: Floats, radii: Floats, number: int) -> _Search:
    radius = radii[number if len(radii) > 1 else 0]
    return _Search(queries[number], radius, best.distances[number], best.indices[number])


@inline
def _bound(metric: Metric, search: _Search) -> float:
    distance = min(search.radius, search.distances[len(search.distances) - 1])
    return bound_at(metric, distance) if distance < math.inf else math.inf


@inline
def _insert(search: _Search, distance: float, id_: int) -> None:
    """An empty slot holds infinity and a marker past every id, so any row comes before it."""
    distances, ids, at = search.distances, search.ids, len(search.ids)
    while at and (distance, id_) < (distances[at - 1], ids[at - 1]):
        at -= 1
        if at + 1 < len(ids):
            distances[at + 1], ids[at + 1] = distances[at], ids[at]
        distances[at], ids[at] = distance, id_


@inline
def _offer(rows: Rows, roster: Roster, search: _Search, start: int, stop: int, most: int) -> float:
    """Offer the live rows at these places, or at least the first `most`. Returns the new bound."""
    bound = _bound(rows.metric, search)
    while start < stop and most > 0:
        near = bits(leaf_levels(rows.metric, rows.columns, start, search.query) <= bound)
        near &= (1 << min(stop - start, MOST_OFFERED)) - 1
        while near:
            place, near = start + lowest_bit(near), near & (near - 1)
            row = rows.numbers[place] if len(rows.numbers) else place
            if roster.version and 0 < roster.removed[row] <= roster.version:
                continue
            distance = exact(rows.metric, Row(rows.columns[:, place], 0.0, 1.0), search.query)
            if distance <= search.radius:
                id_ = roster.table[row] if len(roster.table) else roster.first + row
                _insert(search, distance, id_)
            bound, most = _bound(rows.metric, search), most - 1
        start += MOST_OFFERED
    return bound


@kernel
def from_buffer(
    rows: Rows,
    first: int,
    count: int,
    removed: NDArray[np.int32],
    version: int,
    best: Neighbors,
    queries: Floats,
    radii: Floats,
) -> None:
    roster = Roster(first, rows.numbers, removed, version)
    for number in range(len(queries)):
        _offer(rows, roster, _search_for(best, queries, radii, number), 0, count, count)


@kernel
def from_tree(
    rows: Rows,
    roster: Roster,
    tree: Tree,
    best: Neighbors,
    queries: Floats,
    radii: Floats,
    stack: Ints,
) -> None:
    """The tree has boxes, and the stack has room for its depth."""
    for number in range(len(queries)):
        search = _search_for(best, queries, radii, number)
        stack[0], depth, bound = 0, 1, _bound(rows.metric, search)
        while depth:
            depth -= 1
            at = stack[depth]
            if box_level(rows.metric, tree.boxes, at, search.query, False) > bound:
                continue
            while tree.nodes[at].axis >= 0:
                node = tree.nodes[at]
                is_left = search.query[node.axis] < node.cut
                stack[depth], depth = at + (node.skip if is_left else 1), depth + 1
                at += 1 if is_left else node.skip
            start, stop = span(tree.nodes[at])
            most = len(search.ids) if tree.nodes[at].axis == TWINS else stop - start
            bound = _offer(rows, roster, search, start, stop, most)
