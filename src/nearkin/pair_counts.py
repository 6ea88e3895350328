"""Counting the pairs of two sets of points by distance, for `KDTree.count_neighbors`.

A bin that holds many pairs is the difference of two counts, which list no pair. The pairs of the
inner bins are listed, since one search serves them all.
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.jit import kernel
from nearkin.index import Index
from nearkin.learn.searches import index_of

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]

_PAIRS_HELD = 1 << 20  # Pairs listed at a time, which bounds the memory.
_SAMPLE = 64  # Points that show how full each bin is.
_LONG_LIST = 3000  # In a list so long, sorting has doubled the cost of a hit.
_CALL = 5000  # What a search costs before its first point, in listed hits.
_SLACK = 2.0**-41  # The share of a weight that rounding may lose.
_ONES: Floats = np.empty(0)
_TINIEST = -1074  # Every float is a whole multiple of this power of two.


def pairs_by_bin(
    index: Index, own: Floats | None, points: Floats, weights: Floats | None, edges: Floats
) -> NDArray[Any]:
    """The pairs of a stored row and a point in each bin, each counting as `own * weights`.

    `edges` rise from 0 or more, and are the bins' upper ends. None stands for weights of 1.
    """
    if own is None:
        listed = _bins_to_list(index, points, edges, weighed=False)
        return _totals(index, None, points, weights, edges, listed)
    # Counts add whole numbers, so weights go in as multiples of a unit. What rounding leaves over
    # matters only for the few smallest, which get another round with a finer unit.
    totals, slack = np.zeros(len(edges)), np.abs(own) * _SLACK
    finite = np.isfinite(own).all()
    while finite and (listed := _bins_to_list(index, points, edges, weighed=True)) < len(edges):
        unit = _unit(own)
        whole = np.rint(own / unit)
        totals += unit * _totals(index, whole.astype(np.int64), points, weights, edges, listed)
        own = own - whole * unit
        if not (rough := np.abs(own) > slack).any():
            return totals
        index, own, slack = index_of(index, rough), own[rough], slack[rough]
    totals += _totals(index, own, points, weights, edges, len(edges))
    return totals


def _unit(weights: Floats) -> float:
    """A power of two in which the weights' magnitudes add up to less than 2**62."""
    sizes = np.abs(weights)
    power = math.frexp(sizes.max())[1]
    return math.ldexp(1, max(power + math.frexp(np.ldexp(sizes, -power).sum())[1] - 62, _TINIEST))


def _totals(
    index: Index, own: Any, points: Floats, weights: Floats | None, edges: Floats, listed: int
) -> NDArray[Any]:
    """List the pairs of the first `listed` bins and count the rest, for which `own` is whole."""
    totals = np.zeros(len(edges), np.int64 if own is weights is None else np.float64)
    if listed:
        stored = _ONES if own is None else own.astype(np.float64)
        for run in _parts(index, points, edges[listed - 1]):
            hits = index.query_radius(points[run], edges[listed - 1])
            sums = np.zeros(listed)
            asking = _ONES if weights is None else weights[run]
            _add_hits(hits.offsets, hits.indices, hits.distances, edges, stored, asking, sums)
            totals[:listed] += sums.astype(totals.dtype)
    if listed == len(edges):
        return totals
    outer = edges[max(listed - 1, 0) :]
    step = max(_PAIRS_HELD // len(outer) // points.shape[1], 1)
    for run in (slice(start, start + step) for start in range(0, len(points), step)):
        shells = _counts(index, points[run], outer, own)
        shells[1:] -= shells[:-1]
        if weights is not None:  # A point with no pair here adds 0, even if its weight is infinite.
            shells = np.multiply(shells, weights[run], np.zeros(shells.shape), where=shells != 0)
        totals[listed:] += shells[listed > 0 :].sum(axis=1, dtype=totals.dtype)
    return totals


def _counts(index: Index, points: Floats, edges: Floats, own: Ints | None = None) -> NDArray[Any]:
    """A row of counts for each edge. In one search, they share its preparations and its reads."""
    if len(edges) == 1:
        return index.count(points, edges, weights=own)[None]
    every = np.tile(points, (len(edges), 1))
    return index.count(every, edges.repeat(len(points)), weights=own).reshape(len(edges), -1)


@kernel
def _add_hits(
    offsets: Ints,
    rows: Ints,
    distances: Floats,
    edges: Floats,
    own: Floats,
    weights: Floats,
    sums: Floats,
) -> None:
    """Each point's hits come nearest first, so one walk along the edges sorts them into bins."""
    for point in range(len(offsets) - 1):
        at, weight = 0, weights[point] if len(weights) else 1.0
        for hit in range(offsets[point], offsets[point + 1]):
            while distances[hit] > edges[at]:
                at += 1
            sums[at] += weight * own[rows[hit]] if len(own) else weight


def _bins_to_list(index: Index, points: Floats, edges: Floats, weighed: bool) -> int:
    """How many inner bins are best listed, going by a sample of the points."""
    if len(edges) <= 2:  # Listing takes two searches.
        return 0
    # The trial costs half a count of all the points, unless that would leave it under four.
    sample = points[:: max(len(points) // _SAMPLE + 1, min(2 * len(edges), len(points) // 4))]
    hits, columns = _counts(index, sample, edges).mean(axis=1), points.shape[1]
    # The unit of cost is a listed hit. A count reads only the surface of its ball.
    count = 3 * columns + 0.8 * hits ** (1 - 1 / columns)
    listing = hits * (1 + hits / _LONG_LIST) + 2 * count
    counting = count[::-1].cumsum()[::-1] + (_CALL + weighed * len(index)) / len(points)
    return int((np.append(0, listing) + np.append(counting, 0)).argmin())


def _parts(index: Index, points: Floats, radius: float) -> list[slice]:
    """Runs of points with about _PAIRS_HELD hits each."""
    if len(points) * len(index) <= _PAIRS_HELD:
        return [slice(None)]
    ends = index.count(points, radius).cumsum()
    cuts = ends.searchsorted(np.arange(0, ends[-1], _PAIRS_HELD), side="right")
    return [slice(*run) for run in pairwise(sorted({*cuts.tolist(), len(points)}))]
