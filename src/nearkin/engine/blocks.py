"""Building the scan: rows are cut into compact blocks, and rounded to bytes about each centre."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import EUCLIDEAN, HAMMING, WIDTH, Floats, Metric, coordinates
from nearkin.engine.jit import Fixed, kernel
from nearkin.engine.nodes import LEAF, NODE, TWINS, Nodes
from nearkin.engine.request import Ints, Store, fetch_row, numbered_row, sample_of, take
from nearkin.engine.rounding import BITS, ETA, LEVELS, OFFSET, Rounded, centred, encode
from nearkin.engine.simd.lanes import maximum, minimum
from nearkin.engine.simd.memory import load, load_first, store
from nearkin.engine.simd.tile import PANEL
from nearkin.engine.threads import Crew, spans

_BLOCK_SIZES = (0.04, 256), (0.3, 3000), (math.inf, 16384)
"""The largest block, by how near some sampled rows lie to another, relative to the block's width.

Each block costs a query one rounding. Cuts repay that where they part clumps or twins, which bytes
could not tell apart, and where few dimensions are filled, so that boxes rule blocks out.
"""
_DEEPEST = 48
"""At this depth a large block stays whole, so that the build takes a bounded number of passes."""
_COMMON, _MANY_TWINS = 4, 2000
"""Twins with so many in a sample, among so many rows, are set apart. Others are left to cuts."""
_COMPARED = 1 << 20

_BLOCK = np.dtype([("node", "i8"), ("unit", "f8"), ("radius", "f8")])


class Blocks(NamedTuple):
    coding: Fixed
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


class _Survey(NamedTuple):
    """Guesses about some rows, from a sample and unmoved by a few wild ones. Any guess is safe."""

    centre: Floats
    unit: float
    largest_block: int
    axis: int
    cut: float


def _survey(points: Store, metric: Metric, rows: Ints) -> _Survey:
    sample = take(points, rows[sample_of(len(rows))])
    ordered, size = np.sort(sample.T), len(sample)
    # Cut the widest axis at a wide gap near the middle.
    axis = int(
        np.argmax(np.abs(ordered - ordered[:, size // 2, None]).sum(axis=1) * metric.stretch)
    )
    gaps, left = np.diff(ordered[axis], prepend=ordered[axis, 0]), np.arange(size)
    usual = ordered[axis, size * 3 // 4] - ordered[axis, size // 4] or math.inf
    at = np.argmax(np.minimum(gaps, usual) * left * (size - left))
    cut = ordered[axis, at] - gaps[at] / 2
    if metric.periodic:
        sample = np.minimum(sample, metric.periods - sample)
        ordered = np.sort(sample.T)
    offsets = (sample - ordered[:, size // 2]) * metric.stretch
    tops = np.sort(np.abs(offsets).max(axis=1))
    unit = min(max(LEVELS / (1.5 * tops[size * 3 // 4] or tops[-1] or 1.0), 2.0**-900), 2.0**900)
    products = (offsets * unit) @ (offsets * unit).T
    squares = np.sort(products.diagonal() + products.diagonal()[:, None] - 2 * products)
    nearest, furthest = np.sort(squares[:, [min(1, size - 1), -1 - size // 16]].T)
    closeness = math.sqrt(max(nearest[size // 16] / furthest[size // 2], 0.0))
    largest = next((most for below, most in _BLOCK_SIZES if closeness < below), _BLOCK_SIZES[0][1])
    return _Survey(ordered[:, size // 2].copy(), unit, largest, axis, cut)


def _twins(points: Store, rows: Ints) -> NDArray[np.bool_] | None:
    """Which of the rows equal the commonest one of a sample, if that is common."""
    sample = rows[sample_of(len(rows))]
    keys = list(map(bytes, points.values[sample]))
    commonest = max(keys, key=keys.count)
    if keys.count(commonest) < _COMMON:
        return None
    twin, runs = (
        points.values[sample[keys.index(commonest)]],
        spans(len(rows), _COMPARED // len(commonest)),
    )
    return np.concatenate([(points.values[rows[run]] == twin).all(axis=1) for run in runs])


def _cut(points: Store, metric: Metric, rows: Ints, depth: int) -> Iterator[tuple[_Survey, Ints]]:
    """Yield a subtree's nodes in preorder, each with its own rows, which stay in their order.

    Cuts only guide a query to its first block, so twins can be set apart with no cut to match.
    """
    node = _survey(points, metric, rows)
    if len(rows) <= node.largest_block or depth == _DEEPEST:
        yield node._replace(axis=LEAF), rows
        return
    right = take(points, rows, node.axis)[:, 0] >= node.cut
    is_stuck = right.all() or not right.any()
    if (is_stuck or len(rows) > _MANY_TWINS) and (twins := _twins(points, rows)) is not None:
        if twins.all():
            yield node._replace(axis=TWINS), rows
            return
        node, right = node._replace(cut=math.inf), twins
    elif is_stuck:
        yield node._replace(axis=LEAF), rows
        return
    yield node, rows[:0]
    yield from _cut(points, metric, rows.compress(~right), depth + 1)
    yield from _cut(points, metric, rows.compress(right), depth + 1)


@kernel
def _pack(
    scan: Blocks, metric: Metric, points: Store, number: int, offsets: Floats, codes: Any
) -> None:
    """Round a block's rows, and find its box and radius."""
    block, box = scan.blocks[number], scan.boxes[number]
    node, longest = scan.nodes[block.node], 0.0
    for place in range(node.start, node.stop):
        fetch_row(points, min(place + 2, node.stop - 1))
        row = numbered_row(points, points.rows[place])
        for j in range(0, box.shape[1], WIDTH):
            values = coordinates(row, load_first(row.values, j, WIDTH, len(row.values) - j))
            store(box, (0, j), minimum(load(box, (0, j), WIDTH), values))
            store(box, (1, j), maximum(load(box, (1, j), WIDTH), values))
        top = centred(metric, row, scan.centres[number], block.unit, offsets)
        rounded = encode(scan.coding, metric, offsets, top, scan.levels, OFFSET, codes)[0]
        panel, lane = place // PANEL, place % PANEL
        for word in range(scan.codes.shape[1]):
            store(scan.codes, (panel, word, 4 * lane), load(codes, 4 * word, 4))
        for field in range(len(rounded)):
            scan.facts[panel, field, lane] = rounded[field]
        longest = max(longest, rounded.norm * (1.0 + 2.0 * ETA))
    block.radius = math.sqrt(longest)


def aligned(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return np.ndarray(shape, dtype, raw, start)


def padded_width(width: int) -> int:
    return -(-width // WIDTH) * WIDTH


def build_blocks(points: Store, metric: Metric, crew: Crew) -> tuple[Blocks, Store]:
    """The blocks for a row-major store, and that store with its places filled in."""
    count, width = points.values.shape
    padded = padded_width(width)
    with np.errstate(all="ignore"):
        cuts = list(_cut(points, metric, np.arange(count), 0))
    nodes, place = np.zeros(len(cuts), NODE), 0
    unfinished: list[int] = []
    for at, (node, rows) in enumerate(cuts):
        if at and cuts[at - 1][0].axis < 0:  # What follows a leaf is a right child.
            parent = unfinished.pop()
            nodes["skip"][parent] = at - parent
        if node.axis >= 0:
            unfinished.append(at)
        nodes[at] = node.cut, node.axis, 0, place, place + len(rows)
        place += -(-len(rows) // PANEL) * PANEL
    leaves = np.flatnonzero(nodes["axis"] < 0)
    is_hamming = metric.filter == HAMMING
    is_binary = is_hamming and np.isin(take(points, sample_of(count)), (0, 1)).all()
    scan = Blocks(
        BITS if is_binary else metric.filter,
        nodes,
        np.zeros(len(leaves), _BLOCK),
        np.empty((len(leaves), width)),
        np.full((len(leaves), 2, padded), [[math.inf], [-math.inf]]),
        aligned((place // PANEL, -(-width // (32 if is_binary else 4)), 4 * PANEL), np.uint8),
        aligned((place // PANEL, len(Rounded._fields), PANEL), np.float32),
        min(LEVELS, math.isqrt((2**31 - 1) // width)) if metric.filter == EUCLIDEAN else LEVELS,
    )
    points = points._replace(rows=np.zeros(place, np.int32))

    def work(number: int) -> None:
        node, (survey, rows) = nodes[leaves[number]], cuts[leaves[number]]
        points.rows[node["start"] : node["stop"]] = rows
        scan.centres[number] = 0.0 if is_hamming else survey.centre
        scan.blocks[number] = leaves[number], 1.0 if is_hamming else survey.unit, 0.0
        # Places with no row are made to look far off, so that they seldom pass the filter.
        scan.facts[(node["stop"] - 1) // PANEL, 1 if metric.filter == EUCLIDEAN else 2] = 1e30
        _pack(scan, metric, points, number, np.empty(padded), np.zeros(padded, np.uint8))

    crew.map(work, range(len(leaves)), nanoseconds=count * (30 + width / 2))
    return scan, points
