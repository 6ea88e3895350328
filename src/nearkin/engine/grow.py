"""Building a kd-tree, tuned or textbook, by partitioning its columns in place."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import Floats
from nearkin.engine.jit import inline, kernel
from nearkin.engine.nodes import LEAF, NODE, TWINS, Nodes, join_boxes, span
from nearkin.engine.partition import (
    CHUNK,
    SAMPLED,
    Column,
    Marks,
    extent,
    mark,
    median,
    moments,
    move_marked_first,
)
from nearkin.engine.threads import Crew

# The tuned tree cuts near the mean of a sample. The textbook trees cut at the median, whose row
# stays in the node, in the middle of the subtree's places.
TUNED, CYCLE, VARIANCE = range(3)

_FREE_DEPTH = 64
"""Below this depth every cut makes equal halves, which bounds the depth whatever the data."""
DEEPEST = _FREE_DEPTH + 32

_LOPSIDED = 8
"""A cut is lopsided if one side gets less than one part in this many."""
_VALUES_A_PIECE = 1 << 22
"""The largest subtree that one call builds, so that Ctrl-C need not wait."""
_VALUES_ALONE = 1 << 16
"""A subtree this small is not worth sharing among threads."""


class Plot(NamedTuple):
    """The rows being arranged, and how."""

    columns: NDArray[Any]
    rows: NDArray[np.int32]
    stretch: Floats
    rule: int
    leaf_size: int


class _Run(NamedTuple):
    start: int
    stop: int
    depth: int


class _Scratch(NamedTuple):
    marks: Marks
    values: Column
    rows: NDArray[np.int32]
    stack: NDArray[np.int64]


@inline
def _choose_axis(plot: Plot, run: _Run) -> tuple[int, float]:
    """The axis to cut and its mean, or TWINS."""
    if plot.rule == CYCLE:
        return run.depth % len(plot.columns), 0.0
    size = run.stop - run.start
    stride = max(size >> (3 if size < 4096 else 6), SAMPLED) if plot.rule == TUNED else SAMPLED
    axis, centre, widest = TWINS, 0.0, 0.0
    for j in range(len(plot.columns)):
        mean, variance = moments(plot.columns[j], run.start, run.stop, stride, plot.stretch[j])
        if variance > widest:
            axis, centre, widest = j, mean, variance
    if axis == TWINS:  # The sample may have missed the rows that differ.
        for j in range(len(plot.columns)):
            low, high = extent(plot.columns[j], run.start, run.stop)
            if low < high and plot.stretch[j] > 0.0:
                return j, high
    return (axis if plot.rule == TUNED else max(axis, 0)), centre


@inline
def _mark_left(plot: Plot, run: _Run, axis: int, mean: float, marks: Marks) -> tuple[float, int]:
    """Choose the cut, and mark and count the rows that go to its left."""
    column, size = plot.columns[axis], run.stop - run.start
    free = plot.rule == TUNED and run.depth < _FREE_DEPTH
    if free:
        left = mark(column, run.start, run.stop, mean, 0, marks)
        if min(left, size - left) * _LOPSIDED >= size:
            return mean, left
    cut = median(column, run.start, run.stop)
    below = mark(column, run.start, run.stop, cut, 0, marks)
    quota = size // 2 - below
    if free:  # Keep equal values together, so that twins meet.
        through = mark(column, run.start, run.stop, cut, size, marks)
        quota = 0 if below >= size - through else size
    return cut, mark(column, run.start, run.stop, cut, quota, marks)


@inline
def _move(plot: Plot, start: int, stop: int, scratch: _Scratch) -> None:
    for j in range(len(plot.columns)):
        move_marked_first(plot.columns[j], start, stop, scratch.marks, scratch.values)
    move_marked_first(plot.rows, start, stop, scratch.marks, scratch.rows)


@inline
def _split(plot: Plot, run: _Run, node: Any, scratch: _Scratch) -> int:
    """Cut a node, and return the place where its left side ends."""
    node.axis, mean = _choose_axis(plot, run)
    if node.axis == TWINS:
        return run.stop
    node.cut, left = _mark_left(plot, run, node.axis, mean, scratch.marks)
    for start in run.start, run.start + left:
        _move(plot, start, run.stop, scratch)
        if plot.rule == TUNED or start > run.start:
            break
        # The median is now the right side's first row at the cut: bring it to the front.
        mark(plot.columns[node.axis], start + left, run.stop, node.cut, 1, scratch.marks)
    return run.start + left


@kernel
def _grow(plot: Plot, root: _Run, largest_leaf: int, nodes: Nodes, scratch: _Scratch) -> int:
    """Write a subtree's nodes in preorder, and count them."""
    run, stack, waiting, count = root, scratch.stack, 0, 0
    while True:
        node = nodes[count]
        node.cut, node.axis, node.skip, node.start, node.stop = 0.0, LEAF, 0, run.start, run.stop
        count += 1
        middle = run.stop
        if run.stop - run.start > largest_leaf:
            middle = _split(plot, run, node, scratch)
        right = middle + (plot.rule != TUNED)
        if right < run.stop:
            stack[waiting, 0], stack[waiting, 1], stack[waiting, 2] = count - 1, right, run.depth
            waiting += 1
        if middle < run.stop:
            run = _Run(run.start, middle, run.depth + 1)
        elif waiting:
            waiting -= 1
            parent = nodes[stack[waiting, 0]]
            parent.skip = count - stack[waiting, 0]
            run = _Run(stack[waiting, 1], span(parent)[1], stack[waiting, 2] + 1)
        else:
            return count


def _grown(plot: Plot, run: _Run, whole: bool) -> Nodes:
    """The nodes of a whole subtree, or only its root and two stand-ins for the sides."""
    size, dtype = run.stop - run.start, plot.columns.dtype
    nodes = np.empty(2 * size if whole else 3, NODE)
    scratch = _Scratch(
        np.empty(size // CHUNK + 1, np.uint16),
        np.empty(size + CHUNK, dtype),
        np.empty(size + CHUNK, np.int32),
        np.empty((DEEPEST, 3), np.int64),
    )
    count = _grow.given(dtype)(plot, run, plot.leaf_size if whole else size - 1, nodes, scratch)
    nodes.resize(count, refcheck=False)
    return nodes


def grow(plot: Plot, count: int, crew: Crew) -> Nodes:
    """Arrange the first `count` places into a tree. Large nodes are cut singly, level by level."""
    width, root = len(plot.columns) + 1, _Run(0, count, 0)
    if count * width <= _VALUES_ALONE:
        return _grown(plot, root, whole=True)
    threads = crew.size_for(math.inf)
    piece = min(_VALUES_A_PIECE // width, count // threads * 4 // 3 if threads > 1 else count)
    piece = max(piece, plot.leaf_size, _VALUES_ALONE // width, 2)
    grown: dict[_Run, Nodes] = {}

    def work(run: _Run) -> None:
        grown[run] = _grown(plot, run, whole=run.stop - run.start <= piece)

    def children(run: _Run) -> list[_Run]:
        left_to_grow = grown[run][1:].tolist() if run.stop - run.start > piece else []
        return [_Run(start, stop, run.depth + 1) for *_, start, stop in left_to_grow]

    def joined(run: _Run) -> list[Nodes]:
        if not (sides := children(run)):
            return [grown[run]]
        left, right = map(joined, sides)
        grown[run]["skip"][0] = 1 + sum(map(len, left))
        return [grown[run][:1], *left, *right]

    level = [root]
    while level:
        crew.map(work, level, nanoseconds=2 * width * sum(run.stop - run.start for run in level))
        level = [child for run in level for child in children(run)]
    parts = joined(root)
    return parts[0] if len(parts) == 1 else np.concatenate([p.view("u1") for p in parts]).view(NODE)


@kernel
def _fit_leaves(columns: NDArray[Any], nodes: Nodes, boxes: NDArray[Any]) -> None:
    for at in range(len(nodes)):
        start, stop = span(nodes[at])
        if nodes[at].axis >= 0:
            continue
        is_point = True
        for j in range(len(columns)):
            boxes[at, 0, j], boxes[at, 1, j] = extent(columns[j], start, stop)
            is_point &= boxes[at, 0, j] == boxes[at, 1, j]
        if is_point:  # Twins that were too few to need a cut.
            nodes[at].axis = TWINS


def fit_boxes(columns: NDArray[Any], nodes: Nodes, crew: Crew) -> NDArray[Any]:
    """Each node's least and greatest value in every column. It also marks small leaves of twins."""
    boxes = np.empty((len(nodes), 2, len(columns)), columns.dtype)
    fit = _fit_leaves.given(columns.dtype)
    crew.by_rows(lambda run: fit(columns, nodes[run], boxes[run]), len(nodes), 8.0 * len(columns))
    join_boxes.given(columns.dtype)(nodes, boxes)
    return boxes
