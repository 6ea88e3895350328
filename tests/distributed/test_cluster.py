"""ShardedIndex on worker processes: where the shards lie, and what the loss of a worker changes."""

import os
import signal
import time
import tracemalloc

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

from nearkin import Index, KNeighborsClassifier
from nearkin.distributed import ShardedClassifier, ShardedIndex
from nearkin.distributed.shards import Shard
from tests.distributed.same import assert_same

ROWS, WIDTH, WORKERS = 240_000, 64, 3
PATIENCE = 300  # Seconds; only a hang takes this long.


@pytest.fixture(scope="module")
def cluster():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=WORKERS, threads_per_worker=1, processes=True, **local) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(WORKERS, PATIENCE)
        yield client


@pytest.fixture(scope="module")
def points():
    """Made by the workers, a chunk at a time."""
    return da.random.default_rng(0).random((ROWS, WIDTH), np.float32, chunks=(9000, -1))


@pytest.fixture(scope="module")
def single(points):
    return Index(points.compute(scheduler="sync"))


def shards_held(client):
    def held(dask_worker):
        return [value.ids for value in dask_worker.data.values() if isinstance(value, Shard)]

    return client.run(held)


def test_no_process_holds_all_the_points(client, points, single, rng):
    class Watch(WorkerPlugin):
        """Notes the first value of each row of points that is ever in a worker's memory."""

        def setup(self, worker):
            self.worker, worker.seen = worker, set()

        def transition(self, key, start, finish, **_):
            value = self.worker.data.get(key) if finish == "memory" else None
            value = value.content.points if isinstance(value, Shard) else value
            if isinstance(value, np.ndarray) and value.dtype == np.float32:
                self.worker.seen.update(value[:, :2].copy().view(np.int64).ravel().tolist())

    queries = rng.random((100, WIDTH))
    expected = single.query(queries, 10)  # First, so that the workers need not each compile it.
    client.register_plugin(Watch(), name="watch")
    tracemalloc.start()
    try:
        sharded = ShardedIndex(points)
        answer = sharded.query(queries, 10)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        client.unregister_worker_plugin("watch")
    assert_same(answer, expected)
    assert peak < points.nbytes / 4
    assert sharded.shards == (ROWS // WORKERS,) * WORKERS
    for rows in client.run(lambda dask_worker: len(dask_worker.seen)).values():
        assert ROWS // WORKERS <= rows < ROWS


@pytest.mark.parametrize("lazy", [False, True])
def test_a_busy_worker_keeps_its_shards_to_itself(client, rng, lazy):
    def dawdle():
        def query(*args, usual=Index.query, **options):
            time.sleep(0.03)
            return usual(*args, **options)

        Index.usual_query, Index.query = Index.query, query

    rows, queries = rng.random((3000, 2)), rng.random((1500, 2))
    sharded = ShardedIndex(rows, shards=3, memory=100_000)
    before = shards_held(client)
    client.run(dawdle, workers=(slow := [next(iter(before))]))
    try:
        answer = sharded.query(da.from_array(queries, 99) if lazy else queries, 3)
        assert_same(answer, Index(rows).query(queries, 3), lazy)
    finally:
        client.run(lambda: setattr(Index, "query", Index.usual_query), workers=slow)
    for worker, held in shards_held(client).items():
        assert set(held) <= set(before[worker])


def test_shards_are_built_once(client, tmp_path, rng):
    def read(chunk):
        with open(tmp_path / "reads", "a") as log:
            log.write("x" * len(chunk))
        return chunk

    rows, queries = rng.integers(9, size=(600, 2)) * 1.0, rng.random((200, 2)) * 9
    sharded = ShardedIndex(da.from_array(rows, (70, 2)).map_blocks(read, meta=rows[:0]), shards=20)
    mask, lazy, whole = rng.random(600) < 0.5, da.from_array(queries, 30), Index(rows)
    assert_same(sharded.query(queries, 40, mask=mask), whole.query(queries, 40, mask=mask))
    assert_same(sharded.query_radius(lazy, 1), whole.query_radius(queries, 1), lazy=True)
    assert_same(sharded.count(queries, 2), whole.count(queries, 2))
    assert len((tmp_path / "reads").read_text()) == 600


def test_small_points_go_to_every_worker_for_many_queries(client, rng):
    rows, labels = rng.random((2000, 2)), rng.integers(3, size=2000)
    queries = da.random.default_rng(1).random((30_000, 2), chunks=(4000, 2))
    sharded, values = ShardedIndex(rows), queries.compute()
    assert_same(sharded.query(queries, 3), Index(rows).query(values, 3), lazy=True)
    assert all(range(2000) in held for held in shards_held(client).values())
    expected = KNeighborsClassifier().fit(rows, labels).predict(values)
    for shards in (None, 5):
        model = ShardedClassifier(shards=shards).fit(rows, labels)
        assert_same(model.predict(queries), expected, lazy=True)


def test_a_memory_mapped_file_and_a_metric_that_learns_from_it(client, tmp_path, rng):
    np.save(tmp_path / "rows.npy", rows := rng.normal(size=(9000, 2)) @ [[3, 1], [0, 2]])
    sharded = ShardedIndex(np.load(tmp_path / "rows.npy", mmap_mode="r"), "mahalanobis")
    assert_same(sharded.query(k=2), Index(rows, "mahalanobis").query(k=2), lazy=True)


def test_a_bad_value_stops_the_build(client):
    rows = np.ones((90, 2))
    rows[71, 1] = np.inf
    with pytest.raises(ValueError, match="infinity at row 71, column 1"):
        ShardedIndex(da.from_array(rows, 20))


def die_in_the_next_search():
    Index.query = lambda *_, **__: os.kill(os.getpid(), getattr(signal, "SIGKILL", 9))


@pytest.mark.parametrize("lazy", [False, True])
def test_a_worker_is_killed_in_mid_query(client, points, single, rng, lazy):
    sharded, queries = ShardedIndex(points, shards=6), rng.random((100, WIDTH))
    victim = next(worker for worker, held in shards_held(client).items() if held)
    client.run(die_in_the_next_search, workers=[victim])
    answer = sharded.query(da.from_array(queries, 30) if lazy else queries, 10)
    assert_same(answer, single.query(queries, 10), lazy)
    assert victim not in client.nthreads()
    assert all(sum(map(len, held)) < ROWS for held in shards_held(client).values())


def test_a_lost_shard_is_not_replaced_from_a_file_that_has_changed(client, tmp_path, rng):
    np.save(path := tmp_path / "rows.npy", rows := rng.random((900, 2)))
    sharded = ShardedIndex(np.load(path, mmap_mode="r"), memory=200_000)
    np.load(path, mmap_mode="r+")[:] = rows[::-1]
    assert_same(sharded.query(rows), Index(rows).query(rows))
    victim = next(worker for worker, held in shards_held(client).items() if range(300) in held)
    client.run(die_in_the_next_search, workers=[victim])
    with pytest.raises(ValueError, match="points gave other rows"):
        sharded.query(rows)
