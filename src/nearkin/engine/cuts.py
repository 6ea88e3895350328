"""Sharing the scan's rows among compact blocks: cut a sample, then send each row down the cuts."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import Floats, Metric, are_twins, coordinates
from nearkin.engine.glance import (
    SURVEYED,
    Rows,
    Sample,
    choose_cut,
    closeness,
    locate,
    new_sample,
)
from nearkin.engine.jit import inline, kernel, subroutine
from nearkin.engine.nodes import LEAF, NODE, Nodes, put, sort_by_cell
from nearkin.engine.partition import CHUNK, Marks, mark, move_marked_first
from nearkin.engine.request import Store, numbered_row, pick
from nearkin.engine.simd.tile import PANEL
from nearkin.engine.threads import Crew

_CLUMPED, _THIN = 0.04, 0.3
_CLUMPED_ROWS, _THIN_ROWS, _MOST_ROWS = 256, 3000, 16384
"""The largest block, by the `closeness` of its rows.

Each block costs a query one rounding. Cuts repay that where they part clumps or twins, which bytes
could not tell apart, and where few dimensions are filled, so that boxes rule blocks out.
"""
DEEPEST = 48
"""At this depth a large block stays whole, so that the build takes a bounded number of passes."""
_COMMON, _MANY_TWINS, _VERY_COMMON = 4, 2000, 8
"""Twins with so many in a survey are set apart: among so many rows, or among any number."""
_FILLED = 0.45
"""If no rows are closer than this, they fill over 20 dimensions, and are best left in one block."""
_REPAYING = 1300
"""Queries repay the cuts once they number about this many times the rows' closeness."""
_CACHED_BYTES = 1 << 18
"""Rows go down the cuts in batches that stay in the second-level cache."""
_SAMPLED = 40
"""The sample has this many times the square root of the rows. Fewer would make larger blocks."""
_NO_TWIN = np.full(1, -1, np.int32)


class Cuts(NamedTuple):
    """A tree whose leaves have the blocks numbered from their `start` to their `stop`."""

    nodes: Nodes
    twins: Rows
    """For each block, a row that all its rows equal. A leaf's first block has -1, and the rest."""


class _Scratch(NamedTuple):
    rows: Rows
    spare: Rows
    values: Floats
    marks: Marks
    stack: NDArray[np.int64]
    """The runs of `rows` that wait their turn."""


def _new_scratch(size: int) -> _Scratch:
    rows, spare = np.empty((2, size + CHUNK), np.int32)
    marks, stack = np.empty(size // CHUNK + 1, np.uint16), np.empty((DEEPEST + 2, 4), np.int64)
    return _Scratch(rows, spare, np.empty(size + CHUNK), marks, stack)


@subroutine
def _part(points: Store, scratch: _Scratch, start: int, stop: int, node: Any, twin: int) -> int:
    """Move the rows beyond a node's cut, or else a row's twins, to the end; return their start."""
    rows, values, axis = scratch.rows[start:stop], scratch.values, node.axis
    if twin >= 0:
        for i in range(len(rows)):
            values[i] = are_twins(numbered_row(points, rows[i]), numbered_row(points, twin))
    else:
        for i in range(len(rows)):
            row = numbered_row(points, rows[i])
            values[i] = coordinates(row, row.values[axis])
    kept = mark(values, 0, len(rows), 0.5 if twin >= 0 else node.cut, 0, scratch.marks)
    move_marked_first(scratch.rows, start, stop, scratch.marks, scratch.spare)
    return start + kept


@inline
def _plan(metric: Metric, points: Store, rows: Rows, size: int, sample: Sample, node: Any) -> Any:
    """Give a node a cut, if some rows that stand for `size` need one. Return a common twin or -1,
    and their closeness.
    """
    node.axis = LEAF
    # The places that pad a block would outweigh very narrow rows.
    is_small = size <= _CLUMPED_ROWS * (1 + (len(sample.centre) <= 4))
    if len(rows) < SURVEYED or (is_small and size < points.size):
        return -1, 1.0
    locate(metric, points, rows, sample)
    near, commonest, twins = closeness(metric, sample, True)
    if twins >= (_COMMON if size > _MANY_TWINS else _VERY_COMMON):
        return int(rows[pick(commonest, SURVEYED, len(rows))]), 0.0
    if (near < _CLUMPED and not is_small) or size > (_THIN_ROWS if near < _THIN else _MOST_ROWS):
        choose_cut(sample, node)
    return -1, near


@kernel
def _cut(metric: Metric, points: Store, cuts: Cuts, scratch: _Scratch, sample: Sample) -> Any:
    """Write the nodes in preorder. Count them and the twins, and give the least closeness."""
    (nodes, twins), stack, sampled = cuts, scratch.stack, len(scratch.rows) - CHUNK
    for i in range(sampled):
        scratch.rows[i] = pick(i, sampled, points.size)
    put(stack[0], 0, sampled, -1, 0)
    waiting, count, used, least = 1, 0, 0, 1.0
    while waiting:
        waiting -= 1
        start, stop, right_of, depth = stack[waiting]
        node, middle = nodes[count], stop
        node.cut, node.skip = 0.0, 0
        if right_of >= 0:
            nodes[right_of].skip = count - right_of
        while depth < DEEPEST:
            size, depth = (stop - start) * points.size // sampled, depth + 1
            twin, near = _plan(metric, points, scratch.rows[start:stop], size, sample, node)
            least = min(least, near)
            if twin >= 0 or node.axis != LEAF:
                middle = _part(points, scratch, start, stop, node, twin)
            if twin < 0:
                break
            twins[used], used, stop = twin, used + 1, middle
        if start < middle < stop:
            put(stack[waiting], middle, stop, count, depth)
            put(stack[waiting + 1], start, middle, -1, depth)
            waiting += 2
        else:
            node.axis, node.start, node.stop = LEAF, count, count + 1
        count += 1
    return count, used, least


@kernel
def _descend(points: Store, cuts: Cuts, first: int, found: Rows, scratch: _Scratch) -> None:
    """Find the block of each row from number `first` on, as many at a time as fit the scratch."""
    (nodes, twins), stack, step = cuts, scratch.stack, len(scratch.rows) - CHUNK
    for done in range(0, len(found), step):
        count, waiting = min(step, len(found) - done), 1
        for i in range(count):
            scratch.rows[i] = first + done + i
        put(stack[0], 0, count, 0, 0)
        while waiting:
            waiting -= 1
            start, stop, at, _ = stack[waiting]
            node = nodes[at]
            if node.axis != LEAF:
                middle = _part(points, scratch, start, stop, node, -1)
                put(stack[waiting], middle, stop, at + node.skip, 0)
                waiting += middle < stop
                put(stack[waiting], start, middle, at + 1, 0)
                waiting += start < middle
                continue
            for block in range(node.stop - 1, node.start - 1, -1):
                middle = start
                if block > node.start:
                    middle = _part(points, scratch, start, stop, node, twins[block])
                for number in scratch.rows[middle:stop]:
                    found[number - first] = block
                stop = middle


def uncut() -> Cuts:
    """One block for all the rows."""
    return Cuts(np.array([(0.0, LEAF, 0, 0, 1)], NODE), _NO_TWIN)


def can_wait(cuts: Cuts, closeness: float, queries: float) -> bool:
    """Whether so few queries are done sooner without these cuts. Clumps and twins need theirs."""
    return len(cuts.nodes) > 1 and closeness >= max(queries / _REPAYING, _CLUMPED)


def plan_cuts(points: Store, metric: Metric) -> tuple[Cuts, float]:
    """The cuts, and the least `closeness` that a glance found: 1 if there are too few rows."""
    size, dtype = min(int(_SAMPLED * math.sqrt(points.size)), points.size), points.values.dtype
    cuts = Cuts(np.empty(2 * size, NODE), np.empty(size, np.int32))
    scratch = _new_scratch(size), new_sample(len(metric.stretch))
    count, used, near = _cut.given(dtype, metric.periodic)(metric, points, cuts, *scratch)
    nodes, twins = cuts.nodes, cuts.twins[:used]
    nodes.resize(count, refcheck=False)
    if near >= _FILLED or (count == 1 and not used):
        return uncut(), near
    # So far each leaf has just the block with its own number, so a descent finds a twin's leaf.
    homes = np.empty(used, np.int32)
    for at, twin in enumerate(twins.tolist()):
        _descend.given(dtype)(points, Cuts(nodes, twins), twin, homes[at : at + 1], _new_scratch(1))
    leaves = np.flatnonzero(nodes["axis"] == LEAF)
    sizes = np.bincount(owners := np.concatenate([leaves, homes]), minlength=count)
    nodes["stop"] = stops = sizes.cumsum()
    nodes["start"] = stops - sizes
    twins = np.concatenate([np.full(len(leaves), -1, np.int32), twins])
    return Cuts(nodes, twins[owners.argsort(kind="stable")]), near


def share_out(points: Store, cuts: Cuts, crew: Crew) -> tuple[Rows, Rows]:
    """The row at each place, and where each block ends; each starts on a panel's edge."""
    if (blocks := len(cuts.twins)) == 1:
        rows = np.arange((points.size + PANEL - 1) & -PANEL, dtype=np.int32)
        rows[points.size :] = 0
        return rows, np.array([points.size], np.int32)
    found = np.empty(points.size, np.int32)
    at_once = max(_CACHED_BYTES // min(points.values[0].nbytes, 512), 16 * blocks)

    def work(run: slice) -> None:
        scratch = _new_scratch(min(at_once, run.stop - run.start))
        _descend.given(points.values.dtype)(points, cuts, run.start, found[run], scratch)

    crew.by_rows(work, points.size, 4 + math.log2(blocks))
    stops = np.zeros(1 << blocks.bit_length(), np.int32)
    rows = np.zeros(points.size + blocks * PANEL, np.int32)
    sort_by_cell.given(rows.dtype)(found, stops, rows, PANEL)
    return rows[: stops[-1]], stops[:blocks]
