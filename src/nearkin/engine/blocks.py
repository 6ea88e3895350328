"""Building the scan: rows are cut into compact blocks, and rounded to bytes about each centre."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.collect import Ints, Store, numbered_row
from nearkin.engine.distance import EUCLIDEAN, WIDTH, Floats, Metric, coordinates
from nearkin.engine.jit import kernel
from nearkin.engine.nodes import LEAF, NODE, TWINS, Nodes
from nearkin.engine.rounding import LEVELS, OFFSET, Rounded, centred, to_bytes
from nearkin.engine.simd.lanes import maximum, minimum
from nearkin.engine.simd.memory import load, load_padded, prefetch, store, store_first
from nearkin.engine.simd.tile import PANEL
from nearkin.engine.threads import Crew, spans

BLOCK_SIZE = 4096
"""Larger blocks are cut. Smaller ones are skipped more often, but each costs every query a rounding."""
_SMALLEST_CUT = 256
"""A smaller block is cut all the same, down to this size, while it falls into distinct clumps."""
_CLUMPED = 1000.0
_SAMPLE = 32
_FREE_DEPTH = 48
"""Below this depth a large block stays whole, so that the build takes a bounded number of passes."""

_BLOCK = np.dtype([("node", "i8"), ("unit", "f8"), ("radius", "f8")])


class Blocks(NamedTuple):
    nodes: Nodes
    """The cuts. A leaf is a block; its places start on a panel's edge."""
    blocks: NDArray[Any]
    """Offsets from the centre are multiplied by `unit`; no rounded row is longer than `radius`."""
    centres: Floats
    boxes: Floats
    codes: NDArray[np.uint8]
    """By (panel, word, row and byte), as a tile wants them."""
    facts: NDArray[np.float32]
    """By (panel, field of Rounded, row)."""
    levels: int
    """The largest byte: lower in very many columns, so that dot products fit 32 bits."""


def take(points: Store, rows: Ints | slice, column: int | None = None) -> Floats:
    """The coordinates of some rows of a row-major store, in every column or in one."""
    values = points.values[rows] if column is None else points.values[:, column][rows][:, None]
    if len(points.frames):
        return np.asarray((values - points.frames[rows, :1]) * points.frames[rows, 1:])
    return values.astype(np.float64)


def sample_of(count: int, size: int = _SAMPLE) -> Ints:
    """Some of `count` positions. Golden-ratio steps spread evenly, and match no period in data."""
    if count <= size:
        return np.arange(count)
    return (np.arange(size) * 0.6180339887498949 % 1.0 * count).astype(np.int64)


def _choose_cut(sample: Floats, stretch: Floats) -> tuple[int, float, bool]:
    """The cut that best separates a sample along its widest axis, and whether it parts clumps."""
    ordered = np.sort(sample, axis=0)
    edge = len(sample) // 8
    axis = int(np.argmax((ordered[-1 - edge] - ordered[edge]) * stretch))
    gaps = np.diff(ordered[:, axis])
    left = np.arange(1, len(sample))
    at = int(np.argmax(gaps * left * left[::-1]))
    steps = np.sort(
        np.abs(sample[np.argsort(sample[:, axis])][1:] - sample[np.argsort(sample[:, axis])][:-1])
        @ stretch
    )
    clumped = steps[-1] > 8 * steps[len(steps) // 4]
    return axis, ordered[at + 1, axis] - gaps[at] / 2, clumped


def _first_difference(points: Store, metric: Metric, rows: Ints) -> tuple[int, float] | None:
    """A cut between two of the rows, unless all are twins."""
    first = take(points, rows[:1])[0]
    for span in spans(len(rows), (1 << 16) // len(first)):
        values = take(points, rows[span])
        differs = (values != first) & (metric.stretch > 0)
        if differs.any():
            axis = int(np.argmax(differs.sum(axis=0)))
            return axis, max(first[axis], values[np.argmax(differs[:, axis]), axis])
    return None


def _cut(
    points: Store, metric: Metric, rows: Ints, depth: int
) -> Iterator[tuple[int, float, Ints]]:
    """Yield (axis, cut, rows) for a subtree's nodes in preorder; rows stay in their order."""
    axis = LEAF
    if len(rows) > _SMALLEST_CUT and depth < _FREE_DEPTH:
        axis, cut, clumped = _choose_cut(take(points, rows[sample_of(len(rows))]), metric.stretch)
        if len(rows) <= BLOCK_SIZE and not clumped:
            axis = LEAF
    if axis != LEAF:
        left = take(points, rows, axis)[:, 0] < cut
        if left.all() or not left.any():
            axis, cut = _first_difference(points, metric, rows) or (TWINS, 0.0)
            left = take(points, rows, max(axis, 0))[:, 0] < cut
    if axis < 0:
        yield axis, 0.0, rows
        return
    yield axis, cut, rows[:0]
    yield from _cut(points, metric, rows[left], depth + 1)
    yield from _cut(points, metric, rows[~left], depth + 1)


def _frame(points: Store, metric: Metric, rows: Ints) -> tuple[Floats, float]:
    """A block's centre and unit, from a sample and unmoved by a few wild rows."""
    sample = take(points, rows[sample_of(len(rows))])
    if metric.periodic:
        sample = np.minimum(sample, metric.periods - sample)
    centre = np.sort(sample, axis=0)[len(sample) // 2]
    tops = np.sort((np.abs(sample - centre) * metric.stretch).max(axis=1))
    reach = 1.5 * tops[len(tops) * 3 // 4] or tops[-1] or 1.0
    return centre, float(np.clip(LEVELS / reach, 2.0**-900, 2.0**900))


@kernel
def _pack(
    scan: Blocks, metric: Metric, points: Store, number: int, offsets: Floats, codes: Any
) -> None:
    """Round a block's rows, and find its box and radius."""
    block, box = scan.blocks[number], scan.boxes[number]
    node, longest, width = scan.nodes[block.node], 0.0, box.shape[1]
    for place in range(node.start, node.stop):
        prefetch(points.values, (points.rows[min(place + 8, node.stop - 1)], 0))
        row = numbered_row(points, points.rows[place])
        for j in range(0, width, WIDTH):
            values = coordinates(row, load_padded(row.values, j, WIDTH))
            store_first(box, (0, j), minimum(load_padded(box, (0, j), WIDTH), values), width - j)
            store_first(box, (1, j), maximum(load_padded(box, (1, j), WIDTH), values), width - j)
        top = centred(metric, row, scan.centres[number], block.unit, offsets)
        rounded = to_bytes(metric, offsets, top, scan.levels, OFFSET, codes)[0]
        panel, lane = place // PANEL, place % PANEL
        for word in range(scan.codes.shape[1]):
            store(scan.codes, (panel, word, 4 * lane), load(codes, 4 * word, 4))
        for field in range(len(rounded)):
            scan.facts[panel, field, lane] = rounded[field]
        longest = max(longest, rounded.norm + rounded.excess)
    block.radius = math.sqrt(longest)


def aligned(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def padded_width(width: int) -> int:
    return -(-width // WIDTH) * WIDTH


def build_blocks(points: Store, metric: Metric, crew: Crew) -> tuple[Blocks, Store]:
    """The blocks for a row-major store, and that store with its places filled in."""
    count, width = points.values.shape
    with np.errstate(all="ignore"):  # Cuts, centres and units are guesses: any value is safe.
        cuts = list(_cut(points, metric, np.arange(count), 0))
    nodes, unfinished, place = np.zeros(len(cuts), NODE), [], 0
    for at, (axis, cut, rows) in enumerate(cuts):
        if at and cuts[at - 1][0] < 0:  # What follows a leaf is a right child.
            parent = unfinished.pop()
            nodes["skip"][parent] = at - parent
        if axis >= 0:
            unfinished.append(at)
        nodes[at] = cut, axis, 0, place, place + len(rows)
        place += -(-len(rows) // PANEL) * PANEL
    leaves = np.flatnonzero(nodes["axis"] < 0)
    scan = Blocks(
        nodes,
        np.zeros(len(leaves), _BLOCK),
        np.empty((len(leaves), width)),
        np.full((len(leaves), 2, width), [[math.inf], [-math.inf]]),
        aligned((place // PANEL, -(-width // 4), 4 * PANEL), np.uint8),
        aligned((place // PANEL, len(Rounded._fields), PANEL), np.float32),
        min(LEVELS, math.isqrt((2**31 - 1) // width)) if metric.filter == EUCLIDEAN else LEVELS,
    )
    points = points._replace(rows=np.zeros(place, np.int32))

    def work(number: int) -> None:
        node, rows = nodes[leaves[number]], cuts[leaves[number]][2]
        points.rows[node["start"] : node["stop"]] = rows
        with np.errstate(all="ignore"):
            scan.centres[number], unit = _frame(points, metric, rows)
        scan.blocks[number] = leaves[number], unit, 0.0
        scan.facts[(node["stop"] - 1) // PANEL] = [[0.0], [1e30], [0.0], [1e30]]  # no row: far off
        padded = padded_width(width)
        _pack(scan, metric, points, number, np.empty(padded), np.empty(padded, np.uint8))

    crew.map(work, range(len(leaves)), nanoseconds=count * (30 + width / 2))
    return scan, points
