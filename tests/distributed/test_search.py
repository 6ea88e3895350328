"""ShardedIndex answers as one Index does, to the bit, however the rows are cut."""

import cloudpickle
import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin import Index
from nearkin.distributed import ShardedIndex
from tests.distributed.same import assert_same
from tests.oracle import Oracle

UNEVEN = (0, 90, 1, 0, 3, 150, 56)
LAYOUTS = {
    "default": {},
    "uneven, empty and smaller than k": {"shards": UNEVEN},
    "read again for each search": {"memory": 20_000},
}


@pytest.fixture
def points(rng):
    """Few distinct rows, so that ties cross every boundary."""
    return rng.integers(5, size=(300, 3)).astype(float)


@pytest.fixture(params=LAYOUTS)
def sharded(request, points):
    return ShardedIndex(da.from_array(points, ((7, 0, 200, 93), (2, 1))), **LAYOUTS[request.param])


def test_the_answers_are_the_oracles(sharded, points, rng):
    queries, oracle = rng.uniform(0, 4, (20, 3)), Oracle(points)
    oracle.check_query(queries, sharded.query(queries, 9))
    oracle.check_radius(queries, 1.5, sharded.query_radius(queries, 1.5))
    oracle.check_count(queries, 1.5, sharded.count(queries, 1.5))


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("count", [0, 1, 150])
def test_queries_with_limits_and_masks(sharded, points, rng, lazy, count):
    single, queries = Index(points), rng.integers(5, size=(count, 3))
    radii, mask = rng.integers(3, size=count).astype(float), rng.random(300) < 0.4
    wrap = (lambda array: da.from_array(array, 41)) if lazy else np.asarray
    for method, args, options in [
        ("query", (300,), {}),
        ("query", (7,), {"max_distance": 1.0}),
        ("query", (7,), {"max_distance": radii, "mask": mask}),
        ("query_radius", (), {"r": radii, "mask": mask}),
        ("count", (), {"r": radii, "mask": mask}),
        ("count", (1.5,), {"weights": np.arange(-9, 291), "mask": mask}),
        ("query", (7,), {"groups": points[:, 0], "query_groups": queries[:, 0]}),
        ("count", (2,), {"groups": points[:, 0].astype(int), "query_groups": queries[:, 0]}),
    ]:
        given = {name: wrap(value) if np.ndim(value) else value for name, value in options.items()}
        answer = getattr(sharded, method)(wrap(queries), *args, **given)
        assert_same(answer, getattr(single, method)(queries, *args, **options), lazy)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("labels", [None, "numbers", "lazy numbers", "lazy floats", "text"])
def test_self_queries(sharded, points, rng, labels, masked):
    numbers = rng.integers(6, size=300)
    floats = np.where(numbers, numbers, np.nan)
    groups, given = {
        None: (None, None),
        "numbers": (numbers, numbers),
        "lazy numbers": (numbers, da.from_array(numbers, 77)),
        "lazy floats": (floats, da.from_array(floats, 77)),
        "text": ([f"g{number}" if number else None for number in numbers],) * 2,
    }[labels]
    single, mask = Index(points), rng.random(300) < 0.5 if masked else None
    for method, size in [("query", 8), ("query_radius", 1), ("count", 1)]:
        answer = getattr(sharded, method)(None, size, mask=mask, groups=given)
        assert_same(answer, getattr(single, method)(None, size, mask=mask, groups=groups), True)
    options = {"r": 1, "mask": mask, "weights": numbers.astype(np.uint8)}
    assert_same(
        sharded.count(groups=given, **options), single.count(groups=groups, **options), True
    )


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        ("manhattan", {"w": [1, 0.3]}),
        ("euclidean", {"boxsize": 3}),
        ("seuclidean", {}),
        ("mahalanobis", {}),
        ("mahalanobis", {"VI": [[2, 1], [1, 3]]}),
        ("cosine", {}),
        ("great_circle", {}),
    ],
)
@pytest.mark.parametrize("layout", [{"shards": (4097, 2, 5901)}, {"memory": "1 MB"}])
def test_metrics_that_map_the_rows_or_learn_from_them(rng, metric, options, layout):
    points = np.sort(rng.normal(size=(10_000, 2)) @ [[3, 1], [0, 2]] + 20, axis=0)
    points[::2] = rng.permutation(points[::2, ::-1])
    points[5000] = 0
    queries = np.concatenate([points[4990:5010], rng.normal(20, 3, (30, 2))])
    sharded = ShardedIndex(da.from_array(points, (999, 2)), metric, **options, **layout)
    single = Index(points, metric, **options)
    assert_same(sharded.query(queries, 5), single.query(queries, 5))
    assert_same(sharded.count(r=1e-4), single.count(r=1e-4), lazy=True)


def test_a_scan_of_wide_rows(rng):
    points, queries = (rng.normal(size=(rows, 64)).astype(np.float32) for rows in (900, 50))
    sharded = ShardedIndex(da.from_array(points, 50), shards=(400, 3, 497))
    assert_same(sharded.query(queries, 10), Index(points).query(queries, 10))


def test_neighbours_too_far_for_float64_are_not_empty_slots():
    points = np.array([[1e308], [-1e308], [1.5e308], [-1.5e308]])
    assert_same(ShardedIndex(points, shards=4).query(k=3), Index(points).query(k=3), lazy=True)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(0, 12), min_size=1, max_size=12).filter(sum), st.data())
def test_any_cut_of_the_rows(sizes, data):
    rng = np.random.default_rng(data.draw(st.integers(0, 999)))
    points, queries = (rng.integers(3, size=(rows, 2)).astype(float) for rows in (sum(sizes), 5))
    k = data.draw(st.integers(1, len(points)))
    sharded = ShardedIndex(da.from_array(points, (tuple(sizes[::-1]), 1)), shards=sizes)
    assert_same(tuple(sharded.query(queries, k)), Oracle(points).nearest(queries, k))
    assert_same(sharded.query_radius(r=1), Index(points).query_radius(r=1), lazy=True)


def test_shards_answer_alike_after_the_pickling_by_which_dask_moves_them(rng):
    points, queries = (rng.normal(1e6, [1, 5], (rows, 2)) for rows in (900, 30))
    sharded = cloudpickle.loads(cloudpickle.dumps(ShardedIndex(points, "mahalanobis", shards=3)))
    assert_same(sharded.query(queries, 9), Index(points, "mahalanobis").query(queries, 9))
