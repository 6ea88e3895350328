"""Building the scan: each block of rows is rounded to bytes about its own centre."""

import math
import threading
from bisect import bisect_left, bisect_right
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.cuts import share_out
from nearkin.engine.distance import EUCLIDEAN, HAMMING, WIDTH, Floats, Metric, coordinates
from nearkin.engine.glance import Sample, is_spiky, locate, new_sample
from nearkin.engine.jit import Fixed, inline, kernel
from nearkin.engine.nodes import Nodes, join_boxes
from nearkin.engine.request import Store, fetch_row, numbered_row, sample_of, take
from nearkin.engine.rounding import (
    BITS,
    ETA,
    LEVELS,
    OFFSET,
    Rounded,
    centred,
    encode,
    mixed,
    padded_width,
)
from nearkin.engine.simd.lanes import maximum, minimum
from nearkin.engine.simd.memory import load, load_first, store
from nearkin.engine.simd.tile import PANEL, ROW_OFFSET
from nearkin.engine.threads import Crew

_PLACES = [(name, "i4") for name in ("start", "stop")]
_BLOCK = np.dtype(
    [("unit", "f8"), ("radius", "f8"), *_PLACES, ("twins", "?"), ("mixes", "?")], align=True
)
_LOOKAHEAD_BYTES = 2048
"""Rows are sent for this far ahead."""


class Blocks(NamedTuple):
    coding: Fixed
    nodes: Nodes
    """The cuts. A leaf has the blocks from its `start` to its `stop`; all but one hold twins."""
    hulls: Floats
    """The box around each node."""
    blocks: NDArray[Any]
    """A block's places `start` on a panel's edge. Offsets from its centre are multiplied by `unit`,
    and `mixed` if it `mixes`. No rounded row is longer than `radius`."""
    centres: Floats
    boxes: Floats
    codes: NDArray[np.uint8]
    """By (panel, word, row and byte), as a tile wants them."""
    facts: NDArray[np.float32]
    """By (panel, field of Rounded, row)."""
    levels: int
    """The largest byte: lower in very many columns, so that dot products fit 32 bits."""


class _Share(NamedTuple):
    """One thread's share of the places, and its account of the blocks from number `first` on."""

    start: int
    stop: int
    first: int
    boxes: Floats
    radii: Floats
    offsets: Floats
    codes: NDArray[np.uint8]


@kernel
def _centre(metric: Metric, points: Store, blocks: Any, centres: Floats, sample: Sample) -> None:
    for number in range(len(blocks)):
        block = blocks[number]
        if block.start == block.stop:
            continue
        block.unit = locate(metric, points, points.rows[block.start : block.stop], sample)
        block.mixes = is_spiky(sample)
        for j in range(len(sample.centre)):
            centres[number, j] = sample.centre[j]


@inline
def offsets_in(scan: Blocks, metric: Metric, number: int, row: Any, offsets: Floats) -> float:
    """Write a row's offsets as a block rounds them, and return the largest."""
    block = scan.blocks[number]
    top = centred(metric, row, scan.centres[number], block.unit, offsets)
    if metric.filter == EUCLIDEAN and block.mixes:
        return mixed(offsets[: len(metric.stretch)], top)
    return top


@kernel
def _pack(scan: Blocks, metric: Metric, points: Store, share: _Share) -> None:
    """Round a share of the rows, and find their boxes and radii."""
    ahead = _LOOKAHEAD_BYTES // (points.values.itemsize * points.values.shape[1] + 64) + 1
    for own in range(len(share.radii)):
        block, box, longest = scan.blocks[share.first + own], share.boxes[own], 0.0
        for place in range(max(block.start, share.start), min(block.stop, share.stop)):
            fetch_row(points, min(place + ahead, share.stop - 1))
            row = numbered_row(points, points.rows[place])
            for j in range(0, box.shape[1], WIDTH):
                values = coordinates(row, load_first(row.values, j, WIDTH, len(row.values) - j))
                store(box, (0, j), minimum(load(box, (0, j), WIDTH), values))
                store(box, (1, j), maximum(load(box, (1, j), WIDTH), values))
            top = offsets_in(scan, metric, share.first + own, row, share.offsets)
            offset = ROW_OFFSET if metric.filter == EUCLIDEAN else OFFSET
            rounded = encode(
                scan.coding, metric, share.offsets, top, scan.levels, offset, share.codes
            )[0]
            panel, lane = place // PANEL, place % PANEL
            for word in range(scan.codes.shape[1]):
                store(scan.codes, (panel, word, 4 * lane), load(share.codes, 4 * word, 4))
            for field in range(len(rounded)):
                scan.facts[panel, field, lane] = rounded[field]
            longest = maximum(longest, rounded.norm)
        share.radii[own] = math.sqrt(longest * (1.0 + 2.0 * ETA))


def aligned(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % 64)


def _empty_boxes(count: int, width: int) -> Floats:
    boxes = np.empty((count, 2, padded_width(width)))
    boxes[:, 0], boxes[:, 1] = math.inf, -math.inf
    return boxes


def _lay_out(points: Store, metric: Metric, crew: Crew) -> tuple[Nodes, Any, Floats, Store]:
    """The cuts, the blocks, their centres, and the store with its places filled in."""
    surveyor = metric._replace(norm=EUCLIDEAN, filter=EUCLIDEAN)  # One compiled survey serves all.
    (nodes, twins), rows, stops = share_out(points, surveyor, crew)
    points, width = points._replace(rows=rows), points.values.shape[1]
    blocks = np.zeros(len(stops), _BLOCK)
    blocks["twins"], blocks["stop"] = twins >= 0, stops
    blocks["start"][1:], blocks["unit"] = (stops[:-1] + PANEL - 1) & -PANEL, 1.0
    centres = np.zeros((len(blocks), width))
    if metric.filter != HAMMING:
        centre = _centre.given(points.values.dtype, metric.periodic)
        crew.by_rows(
            lambda run: centre(surveyor, points, blocks[run], centres[run], new_sample(width)),
            len(blocks),
            1000 + 30 * width,
        )
    return nodes, blocks, centres, points


def build_blocks(points: Store, metric: Metric, crew: Crew) -> tuple[Blocks, Store]:
    """The blocks for a row-major store, and that store with its places filled in."""
    nodes, blocks, centres, points = _lay_out(points, metric, crew)
    (count, width), panels = points.values.shape, len(points.rows) // PANEL
    is_binary = metric.filter == HAMMING and np.isin(take(points, sample_of(count)), (0, 1)).all()
    scan = Blocks(
        BITS if is_binary else metric.filter,
        nodes,
        np.empty((len(nodes), 2, padded_width(width))),
        blocks,
        centres,
        _empty_boxes(len(blocks), width),
        aligned((panels, -(-width // (32 if is_binary else 4)), 4 * PANEL), np.uint8),
        aligned((panels, len(Rounded._fields), PANEL), np.float32),
        min(LEVELS, math.isqrt((2**31 - 1) // width)) if metric.filter == EUCLIDEAN else LEVELS,
    )
    # Places with no row are made to look far off, so that they seldom pass the filter.
    far = [[0.0], [1e30], [0.0]] if metric.filter == EUCLIDEAN else [[0.0], [0.0], [1e30]]
    scan.facts[(blocks["stop"] - 1) // PANEL] = far
    starts, radii = blocks["start"].tolist(), blocks["radius"]
    pack, merging = _pack.given(points.values.dtype, metric[:3], scan.coding), threading.Lock()

    def work(run: slice) -> None:
        start, stop = run.start * PANEL, run.stop * PANEL
        own = slice(bisect_right(starts, start) - 1, bisect_left(starts, stop))
        size, padded = own.stop - own.start, padded_width(width)
        scratch = np.empty(size), aligned((padded,), np.float64), np.zeros(padded, np.uint8)
        share = _Share(start, stop, own.start, _empty_boxes(size, width), *scratch)
        pack(scan, metric, points, share)
        with merging:
            np.minimum(scan.boxes[own, 0], share.boxes[:, 0], out=scan.boxes[own, 0])
            np.maximum(scan.boxes[own, 1], share.boxes[:, 1], out=scan.boxes[own, 1])
            np.maximum(radii[own], share.radii, out=radii[own])

    crew.by_rows(work, panels, PANEL * (20 + width / 2))
    is_leaf = nodes["axis"] < 0
    firsts = nodes["start"][is_leaf]
    scan.hulls[is_leaf, 0] = np.minimum.reduceat(scan.boxes[:, 0], firsts)
    scan.hulls[is_leaf, 1] = np.maximum.reduceat(scan.boxes[:, 1], firsts)
    join_boxes.given(scan.hulls.dtype)(nodes, scan.hulls)
    return scan, points
