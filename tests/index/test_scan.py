"""The scan's ways of leaving fewer survivors, each on data that calls for it."""

import numpy as np
import pytest

import nearkin
from nearkin.engine.jit import kernel
from nearkin.engine.rounding import FINE
from nearkin.engine.simd.tile import HEIGHT, PANEL, sum_fine_products
from tests.index import hard_data as data
from tests.index.promise import Ranking, assert_same_bits
from tests.oracle import Oracle


def scan_of(index):
    return index._ledger.now.parts[0].planner._held.structure


def assert_scanned_exactly(points, queries):
    index = nearkin.Index(points, algorithm="brute")
    ranking = Ranking(index, queries)
    Oracle(points).check_query(queries, (ranking.distances, ranking.rows), sample=[0, 9, 40])
    for k in 1, 20:
        assert_same_bits(index.query(queries, k), ranking.nearest(k))
    radii = ranking.distances[:, 7]
    assert_same_bits([index.count(queries, radii)], [np.diff(ranking.within(radii)[0])])
    return scan_of(index)


@pytest.mark.every_target
def test_a_query_whose_rounding_errors_all_add_up_is_swept_again(rng):
    """Bytes put row 1 at 300 from the query, and it is at 310. Row 2 is at 305 either way."""
    a, b = np.resize([1, -1], 400), np.resize([1, 1, -1, -1], 400)
    points, query = rng.normal(size=(200, 400)) * 1e-3, 90.0 * a + 15 * b
    points[1] = 90 * a - 0.499 * b
    points[2] = query + b * np.resize([15, 15, 15, 16], 400)
    points[1:3, 0] = query[0] = 127  # So that a step is 1.
    queries = np.array([points[7], query, points[9], query])
    found = nearkin.Index(points, algorithm="brute").query(queries)
    assert found.indices.ravel().tolist() == [7, 2, 9, 2]


@pytest.mark.parametrize("columns", [1024, 1027, 40_000])
@pytest.mark.parametrize("kind", [data.normal, data.offset, data.black_and_white, data.huge])
def test_wide_rows_at_alike_distances_are_held_in_16_bits(kind, columns):
    points, queries = data.make(kind, (150 if columns < 2000 else 40, columns))
    points[20] *= 1e25  # Too far out to be rounded.
    assert assert_scanned_exactly(points, queries).coding == FINE


def test_wide_rows_with_near_neighbours_stay_in_bytes():
    assert assert_scanned_exactly(*data.make(data.flat, (500, 1024))).coding != FINE


@pytest.mark.every_target
def test_the_tile_for_16_bits_gives_the_exact_products(rng):
    @kernel
    def multiply(rows, queries, starts, chosen, sums):
        sum_fine_products(rows, 0, queries, starts, chosen, HEIGHT, sums)

    rows = rng.integers(-32000, 32001, (1, 5, PANEL, 2), dtype=np.int16)
    queries = rng.integers(-6000, 6001, (9, 5, 2), dtype=np.int16)
    chosen, sums = rng.permutation(9), np.empty(HEIGHT * PANEL, np.int32)
    words = (halves.view(np.int32)[..., 0].copy() for halves in (rows, queries))
    multiply(*words, np.zeros(9, np.int32), chosen, sums)
    expected = np.einsum("wrh,qwh->qr", rows[0], queries[chosen[:HEIGHT]], dtype=np.int64)
    assert sums.tolist() == expected.ravel().tolist()


def test_near_blocks_share_an_origin_and_distant_ones_keep_their_own():
    points, queries = data.make(data.normal, (40_000, 40))
    points[-20_000:-10_000] += 300
    points[-10_000:] -= 300
    queries[10:20] += 300
    for rows in points, queries:
        rows += 1e6
        rows[:, 0] *= 1e-170
    with np.errstate(all="raise"):
        nearkin.Index(points, algorithm="brute")
    origins = assert_scanned_exactly(points, queries).blocks["origin"]
    assert 1 < len(set(origins)) < len(origins)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (data.half_identical, {}),
        (data.wild_rows, {"p": 1}),
        (data.grid, {"metric": "cosine"}),
        (data.huge, {}),
    ],
)
def test_many_queries_get_a_scan_in_order_of_length_with_the_same_answers(kind, options):
    points, queries = data.make(kind, (20_000, 50))
    index, groups = nearkin.Index(points, algorithm="brute", **options), np.arange(20_000) // 3
    ranking, first = Ranking(index, queries), scan_of(index)
    found = index.query(k=3, groups=groups)
    assert scan_of(index) is not first
    assert_same_bits(index.query(queries, 20), ranking.nearest(20))
    expected = Ranking(index, points[:30]).nearest(3, allowed=groups != groups[:30, None])
    assert_same_bits([part[:30] for part in found], expected)


def test_a_sorted_scan_has_its_central_rows_first(rng):
    points = rng.normal(size=(20_000, 50))
    (index := nearkin.Index(points)).query(points[:8000])
    rows = index._ledger.now.parts[0].planner._held.store.rows[:20_000]
    assert np.array_equal(np.sort(rows), np.arange(20_000))
    assert (np.diff(np.square(points[rows]).reshape(10, -1).sum(axis=1)) > 0).all()


@pytest.mark.parametrize(
    ("kind", "first", "waits"),
    [(data.normal, 20, True), (data.normal, 1, False), (data.clusters, 20, False)],
)
def test_cuts_wait_only_while_one_small_batch_is_all(kind, first, waits, rng):
    few = kind(rng, 30_000, 8)
    points = np.hstack([few, np.zeros((len(few), 50))])
    index, tree = nearkin.Index(points), nearkin.Index(points, algorithm="kd_tree")
    for count, is_one_block in (first, waits), (2, False):
        assert_same_bits(index.query(points[:count], 5), tree.query(points[:count], 5))
        blocks = index._ledger.now.parts[0].planner._held.structure.blocks
        assert (len(blocks) == 1) == is_one_block


def test_very_common_twins_get_a_block_of_their_own_in_a_small_table():
    scan = assert_scanned_exactly(*data.make(data.half_identical, (200, 20)))
    assert scan.blocks["twins"].sum() == 1
