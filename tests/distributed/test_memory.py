"""With no cluster, a file far larger than the memory allowed can be searched."""

import sys

import numpy as np
import pytest

from nearkin import Index
from tests.index.programs import run

CAP = 500 * 2**20
WIDTH, CHUNK = 64, 2**15


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_DATA")
def test_a_file_four_times_the_cap(tmp_path, rng):
    shape, path = (4 * CAP // (4 * WIDTH), WIDTH), tmp_path / "points.npy"
    points = np.lib.format.open_memmap(path, "w+", np.float32, shape)
    for start in range(0, len(points), CHUNK):
        rng.random(dtype=np.float32, out=points[start : start + CHUNK])
    rows = np.linspace(0, len(points) - 1, 20).astype(int)
    np.save(tmp_path / "queries.npy", queries := points[rows] + np.float32(0.01))
    Index(points[:CHUNK]).query(queries)  # Compiling takes memory of its own.
    program = """
        import os, resource, sys
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])  # Stacks count as data.
        resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[2]),) * 2)
        os.chdir(sys.argv[1])
        import numpy as np
        from nearkin.distributed import ShardedIndex

        points = np.load("points.npy", mmap_mode="r")
        np.savez("found.npz", *ShardedIndex(points).query(np.load("queries.npy")))
        try:
            np.ones((len(points) // 4, points.shape[1]), points.dtype)
        except MemoryError:
            print("a quarter does not fit")
    """
    try:
        assert run(program, tmp_path, CAP) == "a quarter does not fit"
    finally:
        path.unlink()
    distances, indices = np.load(tmp_path / "found.npz").values()
    assert indices.ravel().tolist() == rows.tolist()
    assert distances == pytest.approx(0.01 * WIDTH**0.5, rel=1e-5)
