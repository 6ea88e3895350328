"""Building the scan: each block of rows is rounded to bytes about its own centre."""

import math
import threading
from bisect import bisect_left, bisect_right
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.cuts import Cuts, share_out
from nearkin.engine.distance import EUCLIDEAN, HAMMING, MANHATTAN, Floats, Metric
from nearkin.engine.glance import (
    Sample,
    best_grid,
    core_of,
    is_spiky,
    locate,
    new_sample,
    surveyor_of,
)
from nearkin.engine.jit import Fixed, inline, kernel
from nearkin.engine.lengths import sort_by_length, worth_sorting
from nearkin.engine.memory import aligned
from nearkin.engine.nodes import Nodes, join_boxes, span
from nearkin.engine.offsets import GROUP, Offsets, Origin, new_offsets, offsets_of, padded_width
from nearkin.engine.request import Store, sample_of, take
from nearkin.engine.rounding import (
    BITS,
    FINE,
    LEVELS,
    OFFSET,
    TINY,
    Rounded,
    Target,
    encode,
    words_for,
)
from nearkin.engine.simd.lanes import fold_max, lane_numbers, maximum, splat, where
from nearkin.engine.simd.memory import store_first
from nearkin.engine.simd.tile import IN_HALVES, LONGEST_ROW_HALF, PANEL, ROW_OFFSET
from nearkin.engine.threads import Crew

_PLACES = [(name, "i4") for name in ("start", "stop", "origin")]
_BLOCK = np.dtype(
    [("unit", "f8"), ("radius", "f8"), ("core", "f8"), *_PLACES, ("twins", "?"), ("mixes", "?")],
    align=True,
)
_FEWEST_MIXED, _FEWEST_FINE = 16, 768 if IN_HALVES else 1024
"""Columns."""
_CROWDED = 2.1 if IN_HALVES else 1.0
"""Where tiles sum in halves, bytes are coarser, and FINE codes pay sooner."""
_SHARED = 0.25
"""A centre may move by the root of this, relative to its block's `core`."""


class Blocks(NamedTuple):
    coding: Fixed
    nodes: Nodes
    """The cuts. A leaf has the blocks from its `start` to its `stop`; all but one hold twins."""
    hulls: Floats
    """The box around each node, if there are several."""
    blocks: NDArray[Any]
    """A block's places `start` on a panel's edge. Its `unit` and `mixes` are an Origin's. For the
    Euclidean filter, `radius` is the root of the largest `norm` among its rows."""
    centres: Floats
    boxes: Floats
    codes: NDArray[np.int32]
    """By (panel, word, row), as a tile wants them."""
    facts: NDArray[np.float32]
    """By (field of Rounded, place)."""
    levels: int
    """The largest byte: lower in very many columns, so that dot products fit 32 bits."""


class _Share(NamedTuple):
    """One thread's share of the places, and its account of the blocks from number `first` on."""

    start: int
    stop: int
    first: int
    boxes: Floats
    radii: Floats
    offsets: Offsets


@kernel
def _centre(
    metric: Metric, points: Store, blocks: Any, centres: Floats, sample: Sample, norm: int
) -> None:
    for number in range(len(blocks)):
        block = blocks[number]
        if block.start == block.stop:
            continue
        block.unit = locate(metric, points, points.rows[block.start : block.stop], sample)
        if norm == MANHATTAN:
            block.unit = best_grid(sample, block.unit)
        elif norm == EUCLIDEAN and len(sample.centre) >= _FEWEST_MIXED:
            block.mixes = is_spiky(sample)
        block.core = core_of(sample)
        for j in range(len(sample.centre)):
            centres[number, j] = sample.centre[j]


@inline
def origin_of(scan: Blocks, block: Any) -> Origin:
    return Origin(scan.centres[block.origin], block.unit, block.mixes)


@kernel
def _pack(scan: Blocks, metric: Metric, points: Store, share: _Share) -> None:
    """Round a share of the rows, and find their boxes and radii."""
    offset, width = ROW_OFFSET if metric.filter == EUCLIDEAN else OFFSET, len(metric.stretch)
    for own in range(len(share.radii)):
        start, stop = span(scan.blocks[share.first + own])
        origin = origin_of(scan, scan.blocks[share.first + own])
        longest = splat(np.float32(0.0), GROUP)
        for place in range(max(start, share.start), min(stop, share.stop), GROUP):
            count = min(stop - place, GROUP)
            offsets_of(metric, points, place, count, origin, share.offsets, share.boxes[own])
            codes = scan.codes[place // PANEL]
            target = Target(codes, place % PANEL, scan.levels, offset, LONGEST_ROW_HALF)
            rounded = encode(scan.coding, share.offsets, width, origin.mixes, target)
            for field in range(len(rounded)):
                store_first(scan.facts, (field, place), rounded[field], count)
            longest = maximum(longest, where(lane_numbers(GROUP) < count, rounded.norm, 0.0))
        # Places with no row are made to look far off, so that they seldom pass the filter.
        for place in range(stop, (stop + PANEL - 1) & -PANEL if stop <= share.stop else 0):
            scan.facts[0, place] = scan.facts[1, place] = scan.facts[2, place] = 0.0
            scan.facts[1 if metric.filter == EUCLIDEAN else 2, place] = 1e30
        share.radii[own] = math.sqrt(fold_max(longest)) + TINY


def _empty_boxes(count: int, width: int) -> Floats:
    boxes = np.empty((count, 2, padded_width(width)))
    boxes[:, 0], boxes[:, 1] = math.inf, -math.inf
    return boxes


def _share_origin(blocks: Any, centres: Floats, metric: Metric) -> None:
    """Blocks with about the same centre share one, about which a query is rounded only once."""
    with np.errstate(all="ignore"):
        common = np.average(centres, axis=0, weights=blocks["stop"] - blocks["start"])
        apart = np.square((centres - common) * metric.stretch).sum(axis=1)
        near = np.flatnonzero(apart < _SHARED * blocks["core"])
    if len(near) > 1:
        centres[near[0]] = common
        for field in "origin", "unit", "mixes":
            blocks[field][near] = blocks[field][near[0]]


def _coding_for(points: Store, metric: Metric, closeness: float) -> Fixed:
    if metric.filter == HAMMING and np.isin(take(points, sample_of(points.size)), (0, 1)).all():
        return BITS
    if metric.filter == EUCLIDEAN and len(metric.stretch) >= _FEWEST_FINE:
        # The more alike the distances, the more rows bytes leave in doubt. This is a fit to that.
        is_crowded = 3 * math.log(points.size / 25) * (1 - closeness) < _CROWDED
        return FINE if is_crowded else EUCLIDEAN
    return metric.filter


def _lay_out(points: Store, metric: Metric, cuts: Cuts, crew: Crew) -> tuple[Any, Floats, Store]:
    """The blocks, their centres, and the store with its places filled in."""
    surveyor, (rows, stops) = surveyor_of(metric), share_out(points, cuts, crew)
    points, width = points._replace(rows=rows), points.values.shape[1]
    blocks = np.zeros(len(stops), _BLOCK)
    blocks["stop"], blocks["unit"] = stops, 1.0
    if len(blocks) > 1:
        blocks["start"][1:], blocks["twins"] = (stops[:-1] + PANEL - 1) & -PANEL, cuts.twins >= 0
    centres = np.zeros((len(blocks), width))
    if metric.filter != HAMMING:
        centre, norm = _centre.given(points.values.dtype, metric.periodic), int(metric.filter)

        def work(run: slice) -> None:
            centre(surveyor, points, blocks[run], centres[run], new_sample(width), norm)

        crew.by_rows(work, len(blocks), 1000 + 30 * width)
    blocks["origin"] = np.arange(len(blocks))
    if metric.filter == EUCLIDEAN and len(blocks) > 1:
        _share_origin(blocks, centres, metric)
    return blocks, centres, points


def _wrap(scan: Blocks) -> None:
    """Put a hull around each node's blocks."""
    is_leaf = scan.nodes["axis"] < 0
    firsts = scan.nodes["start"][is_leaf]
    scan.hulls[is_leaf, 0] = np.minimum.reduceat(scan.boxes[:, 0], firsts)
    scan.hulls[is_leaf, 1] = np.maximum.reduceat(scan.boxes[:, 1], firsts)
    join_boxes.given(scan.hulls.dtype)(scan.nodes, scan.hulls)


def build_blocks(
    points: Store, metric: Metric, cuts: Cuts, closeness: float, crew: Crew, sorts: bool
) -> tuple[Blocks, Store]:
    """The blocks for a row-major store, and that store with its places filled in."""
    nodes, (blocks, centres, points) = cuts.nodes, _lay_out(points, metric, cuts, crew)
    if sorts:
        sort_by_length(points, metric, worth_sorting(blocks, metric), centres, crew)
    width, panels = points.values.shape[1], len(points.rows) // PANEL
    coding = _coding_for(points, metric, closeness)
    scan = Blocks(
        coding,
        nodes,
        np.empty((len(nodes), 2, padded_width(width))),
        blocks,
        centres,
        _empty_boxes(len(blocks), width),
        aligned((panels, words_for(coding, width), PANEL), np.int32),
        aligned((len(Rounded._fields), panels * PANEL), np.float32),
        min(LEVELS, math.isqrt((2**31 - 1) // width)) if metric.filter == EUCLIDEAN else LEVELS,
    )
    starts, radii = blocks["start"].tolist(), blocks["radius"]
    pack, merging = _pack.given(points.values.dtype, metric[:3], scan.coding), threading.Lock()

    def work(run: slice) -> None:
        start, stop = run.start * PANEL, run.stop * PANEL
        own = slice(bisect_right(starts, start) - 1, bisect_left(starts, stop))
        size = own.stop - own.start
        scratch = _empty_boxes(size, width), np.empty(size), new_offsets(width)
        share = _Share(start, stop, own.start, *scratch)
        pack(scan, metric, points, share)
        with merging:
            np.minimum(scan.boxes[own, 0], share.boxes[:, 0], out=scan.boxes[own, 0])
            np.maximum(scan.boxes[own, 1], share.boxes[:, 1], out=scan.boxes[own, 1])
            np.maximum(radii[own], share.radii, out=radii[own])

    crew.by_rows(work, panels, PANEL * (6 + width / 4))
    if len(nodes) > 1:
        _wrap(scan)
    return scan, points
