"""Threads that search and change one index at once."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nearkin


@pytest.fixture(autouse=True)
def _restless_threads():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_a_search_sees_each_change_whole_or_not_at_all(algorithm, rng):
    """Rows come and go in pairs, one at each of two spots, and two queries watch the spots."""
    spots = np.array([[-9.0, 0], [9, 0]])
    index = nearkin.Index(
        np.concatenate([np.tile(spots, (200, 1)), rng.random((3000, 2))]), algorithm=algorithm
    )
    searched, done = threading.Event(), threading.Event()

    def watch():
        seen = set()
        while not done.is_set():
            searched.set()
            distances, ids = index.query(spots, k=200)
            assert not distances.any()
            assert np.array_equal(ids[0] + 1, ids[1])
            hits = index.query_radius(spots, 1)
            assert len(hits[0].indices) in (200, 201)
            assert np.array_equal(hits[0].indices + 1, hits[1].indices)
            seen.add(ids[0].tobytes())
        return len(seen)

    with ThreadPoolExecutor() as pool:
        watchers = [pool.submit(watch) for _ in range(3)]
        firsts = list(range(0, 400, 2))
        try:
            for _ in range(300):
                searched.clear()  # Each change waits for another search to begin.
                while not searched.wait(timeout=1):
                    assert not any(watcher.done() and watcher.result() for watcher in watchers)
                firsts.append(index.add(spots)[0])
                gone = firsts.pop(rng.integers(len(firsts)))
                index.remove([gone, gone + 1])
        finally:
            done.set()
    assert sum(watcher.result() for watcher in watchers) > 3


def test_writers_lose_nothing():
    index = nearkin.Index([[-1.0]])

    def write(number):
        ids = [index.add([1000 * number + step])[0] for step in range(300)]
        for id_ in ids[::2]:
            index.remove(id_)
        return {id_: 1000 * number + step for step, id_ in enumerate(ids) if step % 2}

    with ThreadPoolExecutor() as pool:
        kept = {0: -1} | {id_: x for own in pool.map(write, range(4)) for id_, x in own.items()}
    assert dict(zip(index.ids, index.points[:, 0], strict=True)) == kept
    assert (len(index), index.next_id) == (601, 1201)


@pytest.mark.usefixtures("apart")
def test_a_search_under_way_keeps_the_rows_that_it_began_with(rng):
    points = rng.random((2000, 2))
    index = nearkin.Index(points[:1900])
    index.add(points[1900:])
    index.remove(1999)

    def change(done, total):
        if len(index) == 1999:
            index.remove([0, 1900])
            index.add(points[1999])

    assert index.count(points[[0, 1900, 1999]], 0, progress=change).tolist() == [1, 1, 0]
    assert index.count(points[[0, 1900, 1999]], 0).tolist() == [0, 0, 1]
