"""The work and memory that changes take, counted in rows and bytes rather than by the clock."""

import itertools
import math
import tracemalloc

import numpy as np
import pytest

import nearkin
from nearkin.parts import built, quick, search


@pytest.fixture
def builds(monkeypatch):
    """The number of rows in each build."""
    sizes, build = [], built.Built.__init__

    def counted(self, points, *arguments, **options):
        sizes.append(len(points))
        build(self, points, *arguments, **options)

    monkeypatch.setattr(built.Built, "__init__", counted)
    return sizes


@pytest.mark.usefixtures("apart")
@pytest.mark.parametrize("options", [{}, {"metric": "mahalanobis", "VI": np.eye(2)}], ids=str)
def test_a_row_is_built_a_logarithmic_number_of_times(options, builds, rng):
    points = rng.random((20_000, 2))
    index = nearkin.Index(points[:300], **options)
    for point in points[300:]:
        index.add(point)
        index.query(point)
    assert sum(builds) < 2 * len(points) * math.log2(len(points))


@pytest.mark.usefixtures("apart")
def test_one_change_and_a_query_take_no_memory_for_each_row(rng):
    index = nearkin.Index(rng.random((300_000, 2)))

    def change(id_):
        index.remove([id_, id_ + 1])
        index.remove(id_ + 2)
        index.add([0.5, 0.5])
        index.query([0.5, 0.5])
        index.nearest([0.1, 0.1])
        index.query_radius([0.5, 0.5], 1e-3)

    index.remove(range(0, 50_000, 2))  # From here on, the ids are no plain range.
    change(60_000)
    tracemalloc.start()
    change(70_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(index) / 2


@pytest.mark.usefixtures("apart")
@pytest.mark.parametrize(("width", "dtype"), [(1, "float32"), (2, "float32"), (65, "uint8")])
def test_memory_stays_within_twice_that_of_a_new_index(width, dtype, rng):
    def draw(count):
        return rng.uniform(0, 255, (count, width)).astype(dtype)

    index = nearkin.Index(draw(5000))
    for step in range(200):
        index.remove(rng.choice(index.ids, 40, replace=False))
        index.add(draw(40 if step < 100 else 5))
        new = nearkin.Index(index.points)
        new.count(draw(1), 0)  # Which no direct search answers.
        index.query(draw(1))
        assert index.nbytes <= 2 * new.nbytes


def test_a_large_batch_joins_the_parts_first_and_a_small_one_does_not(builds, monkeypatch, rng):
    monkeypatch.setattr(search, "perf_counter_ns", lambda: 0)
    index = nearkin.Index(rng.random((50_000, 2)))
    index.add(rng.random((1000, 2)))
    index.query(rng.random((50, 2)))
    assert builds == [50_000, 1000]
    index.add(rng.random((50, 2)))
    index.query(rng.random((50_000, 2)))
    assert builds[-1] == 51_050


def test_a_count_of_many_rows_first_drops_those_removed(builds, monkeypatch, rng):
    monkeypatch.setattr(search, "perf_counter_ns", lambda: 0)
    index = nearkin.Index(rng.random((50_000, 2)))
    index.remove(7)
    index.count(rng.random((100, 2)), 0.01)
    assert builds == [50_000]
    assert index.count(rng.random((100, 2)), 2).tolist() == [49_999] * 100
    assert builds == [50_000, 49_999]


def test_the_first_search_after_many_changes_joins_the_parts(builds, rng):
    index = nearkin.Index(rng.random((5000, 2)))
    for start in range(0, 2000, 10):
        index.remove(range(start, start + 10))
        index.add(rng.random((10, 2)))
    builds.clear()
    index.query([0.5, 0.5])
    assert builds == [5000]


def test_small_searches_join_the_later_parts_before_the_first(builds, monkeypatch, rng):
    monkeypatch.setattr(quick, "perf_counter_ns", itertools.count(step=1000).__next__)
    points = rng.random((53_010, 2))
    index = nearkin.Index(points[:50_000])
    index.add(points[50_000:53_000])
    index.add(points[53_000:])
    index.remove(53_000)
    for row in range(52_000, 53_000):
        assert index.query(points[row]).indices.item() == row
    assert builds == [50_000, 3000, 3009]


@pytest.mark.usefixtures("apart")
@pytest.mark.parametrize("count", [1, 3, 400, 3000])
def test_batches_of_any_size_get_the_answer_of_a_new_index(count, rng):
    index = nearkin.Index(rng.integers(0, 60, (20_000, 2)).astype(float))
    for more in 1500, 60, 60:
        index.add(rng.integers(0, 60, (more, 2)))
    index.remove(rng.choice(index.ids, 1000, replace=False))
    new, ids = nearkin.Index(index.points), np.append(index.ids, index.next_id)
    queries, done = rng.integers(-5, 65, (count, 2)).astype(float), []
    for limit in math.inf, rng.uniform(0, 2, count):
        expected = new.query(queries, 7, max_distance=limit)
        for progress in False, lambda *told: done.append(told):
            found = index.query(queries, 7, max_distance=limit, progress=progress)
            assert np.array_equal(found.distances, expected.distances)
            assert np.array_equal(found.indices, ids[expected.indices])
    assert done[-1] == (count, count)
    queries[-1, 1] = math.nan
    with pytest.raises(ValueError, match="NaN"):
        index.query(queries, 7)


def test_many_small_searches_join_the_parts_in_the_end(builds, monkeypatch, rng):
    monkeypatch.setattr(quick, "perf_counter_ns", itertools.count(step=10_000).__next__)
    index = nearkin.Index(rng.random((50_000, 2)))
    index.remove(7)
    for count in range(5000):
        assert count > 100 or builds == [50_000]
        index.query([0.5, 0.5])
    assert builds == [50_000, 49_999]
