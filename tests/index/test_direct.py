"""What is particular to the direct search. The contract tests hold it to the rest."""

import numpy as np
import pytest

import nearkin
from nearkin.engine.direct import MOST_ROWS, MOST_VALUES
from tests.index import hard_data as data
from tests.index.promise import Ranking, assert_same_bits, directly, is_direct


def ranking_of(points, queries):
    return Ranking(nearkin.Index(points, algorithm="kd_tree"), queries)


@pytest.mark.every_target
@pytest.mark.parametrize(
    ("shape", "k", "fits"),
    [
        ((MOST_ROWS, 1), 62, True),
        ((MOST_ROWS, MOST_VALUES // MOST_ROWS), 3, True),
        ((8, MOST_VALUES // 8), 2, True),
        ((MOST_ROWS + 1, 1), 3, False),
        ((8, MOST_VALUES // 8 + 1), 2, False),
        ((100, 2), 63, False),
    ],
)
def test_tables_at_its_limits(shape, k, fits):
    points, queries = data.make(data.tenths, shape)
    queries[8] = points[-1]
    with directly():
        found = (index := nearkin.Index(points)).query(queries, k)
    assert is_direct(index) == fits
    assert_same_bits(found, ranking_of(points, queries).nearest(k))


@pytest.mark.every_target
@pytest.mark.parametrize("count", [1, 15, 16, 17, 31, 32, 33, 65])
def test_query_counts_around_the_lanes(count):
    points, queries = data.make(data.grid, (200, 3), m=65)
    with directly():
        found = nearkin.Index(points).query(queries[:count], 4)
    assert_same_bits(found, ranking_of(points, queries[:count]).nearest(4))


def test_rows_that_are_twins_only_in_float32_all_count():
    points = np.concatenate([np.arange(60.0), 1000 + np.arange(40) * 1e-9])[:, None]
    with directly():
        assert nearkin.Index(points).query([[2000]], 3).indices.tolist() == [[99, 98, 97]]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_a_near_row_whose_gap_to_the_centre_overflows_is_found(metric):
    points = np.column_stack([np.repeat([-0.9e308, 0.89e308], [7, 5]), np.arange(12) * 1e100])
    points[11, 0] = 0.898e308
    with directly():
        assert nearkin.Index(points, metric).query([[0.897e308, 0]]).indices.tolist() == [[11]]


def test_later_twins_stand_in_for_those_that_are_left_out(rng):
    points = np.concatenate([np.zeros((50, 9)), 5 + rng.random((450, 9))])
    index, origin = nearkin.Index(points), np.zeros((40, 9))
    with directly():
        assert index.query(k=2).indices[[0, 1, 49]].tolist() == [[1, 2], [0, 2], [0, 1]]
        assert index.query(k=2, groups=np.arange(500) < 30).indices[0].tolist() == [30, 31]
        assert index.query(origin, 2, mask=np.arange(500) > 9).indices[0].tolist() == [10, 11]
        index.remove([0, 2])
        assert index.query(origin, 2).indices[0].tolist() == [1, 3]
    assert is_direct(index)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_query_that_is_not_finite_is_named(bad, rng):
    index, queries = nearkin.Index(rng.random((50, 3))), rng.random((40, 3))
    with directly():
        for _ in range(2):  # Once the kernel is loaded, it is the first to see the queries.
            index.query(queries)
        queries[35, 2] = bad
        with pytest.raises(ValueError, match="row 35, column 2"):
            index.query(queries)


def test_a_small_table_is_copied_though_nothing_is_built(rng):
    points = rng.random((300, 2))
    queries, index = points.copy(), nearkin.Index(points)
    points[:] = 0
    assert index.query(queries).indices.ravel().tolist() == list(range(300))


@pytest.mark.parametrize(
    "other_work",
    [
        lambda index, queries: index.count(queries, 0.1),
        lambda index, queries: index.query(queries, 100),
        lambda index, queries: [index.query(query) for query in queries],
    ],
    ids=["radius", "large k", "single queries"],
)
def test_it_gives_way_to_work_that_does_not_suit_it(other_work, rng):
    points, queries = rng.random((200, 4)), rng.random((3000, 4))
    index, tree = nearkin.Index(points), nearkin.Index(points, algorithm="kd_tree")
    index.query(queries[:100])
    assert is_direct(index)
    assert_same_bits([np.array(other_work(index, queries))], [np.array(other_work(tree, queries))])
    assert not is_direct(index)
