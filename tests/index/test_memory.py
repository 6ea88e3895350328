"""The memory that an index and its searches take, and requests that are too large."""

import gc
import sys
import tracemalloc

import numpy as np
import pytest

import nearkin
from tests.index.programs import run

MEGABYTE = 2**20
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs an enforced memory cap")


def traced(job):
    """The result of a job, the bytes that it keeps, and the most that it held at once."""
    job()  # Compiling is not the job's memory,
    job()  # nor is the scratch space that all small jobs share once their kernel is loaded.
    gc.freeze()  # Or each collection would search all that the compiler has left.
    tracemalloc.start()
    try:
        result = job()
        gc.collect()
        return result, *tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.unfreeze()


def image_width(index, metric=None, boxsize=None, **_):
    """The columns of the float64 image that docs/search.md allows some metrics to keep."""
    if metric == "great_circle":
        return 3
    outside_the_box = boxsize is not None and index.points.max() >= boxsize
    in_a_tree = index.algorithm == "kd_tree"
    mapped = metric == "mahalanobis" or (metric == "cosine" and in_a_tree) or outside_the_box
    return index.shape[1] if mapped else 0


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree", "brute"])
@pytest.mark.parametrize(
    ("columns", "dtype", "options"),
    [
        *[(columns, "float32", {}) for columns in [1, 2, 3, 17, 65]],
        (3, "float64", {}),
        (17, "float64", {"p": 1}),
        (17, "uint8", {}),
        (17, "float32", {"metric": "cosine"}),
        (17, "float32", {"w": np.arange(17)}),
        (17, "float32", {"metric": "mahalanobis"}),
        (17, "float64", {"metric": "mahalanobis"}),
        (17, "float64", {"boxsize": 7}),
        (17, "float64", {"boxsize": 90}),
        (2, "float64", {"metric": "great_circle"}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_index_takes_half_as_much_again_as_its_points(algorithm, columns, dtype, options, rng):
    points = rng.uniform(0, 90, (33_000, columns)).astype(dtype)

    def build_and_use():
        index = nearkin.Index(points, algorithm=algorithm, **options)
        index.query(points[0])
        index.query(points[:200], k=20)
        return index

    index, kept, _ = traced(build_and_use)
    limit = 1.5 * points.size * max(points.itemsize, 4) + 24 * len(points)
    assert kept <= limit + 8 * len(points) * image_width(index, **options)
    assert 0 <= kept - index.nbytes < MEGABYTE / 4  # Each thread keeps a little scratch space.


def test_a_query_holds_no_table_of_queries_by_rows(path, rng):
    queries, points = np.split(rng.random((60_000, 4)), [20_000])
    index = nearkin.Index(points, algorithm=path, n_jobs=2)
    assert traced(lambda: index.query(queries, k=2))[2] < 16 * MEGABYTE


def test_a_hit_takes_16_bytes_and_a_count_takes_none(path, rng):
    queries, points = np.split(rng.random((11_000, 3)), [1000])
    index = nearkin.Index(points, algorithm=path, n_jobs=2)
    hits, kept, peak = traced(lambda: index.query_radius(queries, 0.6))
    assert len(hits.indices) > 3_000_000
    assert kept < 16 * len(hits.indices) + MEGABYTE
    assert peak < 16 * len(hits.indices) + 24 * MEGABYTE  # Scratch space for two threads.
    assert traced(lambda: index.count(queries, 0.6))[2] < 4 * MEGABYTE


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree", "brute"])
def test_a_result_larger_than_any_memory_is_refused_with_advice(algorithm):
    index = nearkin.Index(np.arange(2e6)[:, None], algorithm=algorithm)
    with pytest.raises(MemoryError, match=r"batch|fewer|smaller"):
        index.query(k=1_000_000)
    with pytest.raises(MemoryError, match=r"count|batch|fewer|smaller"):
        index.query_radius(r=1e6)


@linux
def test_under_a_memory_cap_a_large_result_is_refused_and_a_small_one_made(path):
    program = """
        import resource, sys, numpy as np, nearkin
        points = np.random.default_rng(0).random((12_000, 2))
        index = nearkin.Index(points, algorithm=sys.argv[1], n_jobs=2)
        tree = nearkin.Index(points, n_jobs=2)
        index.query_radius(r=0.01), tree.pairs(0.01)
        mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**29,) * 2)
        for search in (
            lambda: index.query(k=10_000),
            lambda: index.query_radius(r=2),
            lambda: tree.pairs(2),
        ):
            try:
                search()
            except MemoryError as error:
                print(error)
        print(index.count(r=2).sum(), index.query(k=100).indices.size)
    """
    for_k, for_radius, for_pairs, sizes = run(program, path).splitlines()
    assert "batch" in for_k
    assert "batch" in for_radius
    assert "smaller radius" in for_pairs
    assert sizes == f"{12_000 * 11_999} {12_000 * 100}"


@pytest.mark.parametrize("shape", [(2**40, 1), (1, 2**40)])
def test_points_past_a_limit_are_refused_before_they_are_read(shape):
    with pytest.raises(ValueError, match="at most"):
        nearkin.Index(np.broadcast_to(1.0, shape))


@pytest.mark.large
def test_more_than_2_to_the_31_values_do_not_wrap(path, rng):
    points = np.zeros((2**21 + 4096, 1024), np.uint8)
    # The rows that matter are the last by number, and the last along the only long axis.
    points[:, 0] = np.linspace(0, 255, len(points))
    points[-3:, -8:] = rng.integers(1, 9, (3, 8))
    distances, rows = nearkin.Index(points, algorithm=path).query(points[-3:])
    assert rows.ravel().tolist() == list(range(len(points) - 3, len(points)))
    assert not distances.any()


@pytest.mark.large
def test_counts_that_sum_past_2_to_the_31_do_not_wrap(path):
    counts = nearkin.Index(np.arange(47_000.0)[:, None], algorithm=path).count(r=1e5)
    assert counts.sum() == 47_000 * 46_999 > 2**31
