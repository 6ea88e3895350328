"""The promise as assertions that any index and any queries must pass."""

import math
from contextlib import contextmanager
from unittest import mock

import numpy as np

import nearkin
from nearkin.engine.direct import serves
from nearkin.engine.paths import DirectPath
from nearkin.engine.review import Review
from tests.oracle import Oracle

PATHS = ["kd_tree", "brute"]


@contextmanager
def direct_time(rule):
    """Steer the choice of path: `rule(review, time)` gives the time of any direct search."""
    usual = Review._direct_time

    def steered(review, ties):
        time = usual(review, ties)
        return time if time == math.inf else rule(review, time)

    with mock.patch.object(Review, "_direct_time", steered):
        yield


def directly():
    return direct_time(lambda review, time: 0.0)


def may_be_direct(index):
    planner = index._ledger.now.parts[0].planner
    return planner.layout.suits_direct(planner._shape) and serves(planner.metric, 1)


def is_direct(index):
    return isinstance(index._ledger.now.parts[0].planner._held, DirectPath)


def assert_same_bits(found, expected, note=""):
    """Compare two tuples of arrays, such as (distances, indices), exactly."""
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, err_msg=note, strict=True)
        assert ours.tobytes() == theirs.tobytes(), f"equal values with different bits: {note}"


def flat(hits):
    return hits.offsets, hits.indices, hits.distances


class Ranking:
    """Every row in order for each query, from which every other answer follows to the bit.

    A search for all the rows can rule none out, so it shows what the filters must not change.
    """

    def __init__(self, index, queries):
        self.distances, self.rows = index.query(queries, k=len(index))

    def _kept(self, radius, allowed):
        allowed = np.broadcast_to(True if allowed is None else allowed, self.rows.shape)
        allowed = np.take_along_axis(allowed, self.rows, axis=1)
        return allowed & (self.distances <= np.reshape(radius, (-1, 1)))

    def nearest(self, k, max_distance=np.inf, allowed=None):
        kept = self._kept(max_distance, allowed)
        first = np.argsort(~kept, axis=1, kind="stable")[:, :k]
        kept, distances, rows = (
            np.take_along_axis(table, first, axis=1) for table in (kept, self.distances, self.rows)
        )
        return np.where(kept, distances, np.inf), np.where(kept, rows, self.rows.shape[1])

    def within(self, radius, allowed=None):
        kept = self._kept(radius, allowed)
        offsets = np.concatenate([[0], np.cumsum(kept.sum(axis=1))])
        return offsets, self.rows[kept], self.distances[kept]


def assert_promise(points, queries, *, ks=(1, 5, 16, 17, 150, 700), sample=None, **options):
    """Each path gives the oracle's answer, with the same bits, through every collector."""
    indexes = [nearkin.Index(points, algorithm=path, **options) for path in PATHS]
    ranking = Ranking(indexes[0], queries)
    everything = ranking.distances, ranking.rows
    Oracle(points, **options).check_query(queries, everything, sample=sample)

    n, m = len(points), len(queries)
    rng = np.random.default_rng(0)
    # Each radius is the distance of some row, so the boundary is always in play.
    radii = ranking.distances[np.arange(m), rng.integers(0, min(n, 90), m)]
    one_radius = np.sort(radii)[m // 2]
    few, half = rng.random(n) < 0.01, rng.random(n) < 0.5
    k = min(n, 30)

    def assert_nearest(index, path, ks):
        for some in sorted({min(n, each) for each in ks}):
            expected = ranking.distances[:, :some], ranking.rows[:, :some]
            assert_same_bits(index.query(queries, k=some), expected, f"{path}, k={some}")
        for radius, mask in [(np.inf, few), (one_radius, half), (radii, None)]:
            found = index.query(queries, k, max_distance=radius, mask=mask)
            assert_same_bits(found, ranking.nearest(k, radius, mask), f"{path}, k with limits")

    with directly():
        if may_be_direct(index := nearkin.Index(points, **options)):
            assert_nearest(index, "direct", (1, 2, 5, 62))
            assert is_direct(index)
    for path, index in zip(PATHS, indexes, strict=True):
        assert index.algorithm == path
        assert_nearest(index, path, ks)
        for radius, mask in [(radii, None), (np.nextafter(radii, 0), None), (one_radius, half)]:
            expected = ranking.within(radius, mask)
            counts = index.count(queries, radius, mask=mask)
            assert_same_bits([counts], [np.diff(expected[0])], f"{path}, count")
            hits = index.query_radius(queries, radius, mask=mask)
            assert_same_bits(flat(hits), expected, f"{path}, radius")


def assert_self_queries(points, sample, k=6, **options):
    """A self-query is the query of each stored row, less that row or its group."""
    n = len(points)
    rng = np.random.default_rng(0)
    groups, mask = rng.integers(0, 3, n), rng.random(n) < 0.5
    ranking = Ranking(nearkin.Index(points, algorithm="kd_tree", **options), points[sample])
    radius = ranking.distances[:, min(k, n - 1)].min()
    cases = [
        ({}, np.arange(n) != sample[:, None]),
        ({"groups": groups, "mask": mask}, mask & (groups != groups[sample, None])),
    ]
    for exclusions, allowed in cases:
        with directly():
            found = nearkin.Index(points, **options).query(k=k, **exclusions)
        assert_same_bits([part[sample] for part in found], ranking.nearest(k, allowed=allowed))
    for path in PATHS:
        index = nearkin.Index(points, algorithm=path, **options)
        for exclusions, allowed in cases:
            found = index.query(k=k, **exclusions)
            assert_same_bits([part[sample] for part in found], ranking.nearest(k, allowed=allowed))
            offsets, rows, distances = ranking.within(radius, allowed)
            hits = index.query_radius(r=radius, **exclusions)
            sampled = zip(*(hits[row] for row in sample), strict=True)
            assert_same_bits(map(np.concatenate, sampled), (distances, rows))
            counts = index.count(r=radius, **exclusions)
            assert_same_bits([counts, counts[sample]], [np.diff(hits.offsets), np.diff(offsets)])
        if path == "kd_tree":
            assert_pairs(index, radius)


def assert_pairs(index, radius):
    """The pairs are the hits of a self-query, each once."""
    hits = index.query_radius(r=radius)
    asking = np.repeat(np.arange(len(index)), np.diff(hits.offsets))
    expected = (asking * len(index) + hits.indices)[asking < hits.indices]
    assert_same_bits([np.sort(index.pairs(radius) @ [len(index), 1])], [np.sort(expected)], "pairs")
