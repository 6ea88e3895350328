"""Index inside real programs: threads, forks, worker pools and Ctrl-C."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import nearkin
from nearkin.engine import threads
from tests.index.programs import run
from tests.index.promise import assert_same_bits, flat

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX signals")

# Enough work that the index starts its own threads.
USED_INDEX = """
import os, sys, numpy as np, nearkin
points = np.random.default_rng(0).random((30_000, 5))
index = nearkin.Index(points, algorithm=sys.argv[1], n_jobs=2)
expected = index.query(points[:4000], k=3).indices

def right(index):
    return np.array_equal(index.query(points[:4000], k=3).indices, expected)
"""


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree", "brute"])
def test_many_threads_query_one_new_index(algorithm, rng):
    points = rng.random((20_000, 9))

    def ask(index, turn):
        queries, mask = points[turn : turn + 3 ** (turn % 7)], points[:, 0] > turn / 100
        return *index.query(queries, 1 + turn, mask=mask), *flat(index.query_radius(queries, 0.4))

    shared, own = (nearkin.Index(points, algorithm=algorithm, n_jobs=jobs) for jobs in (3, 1))
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(ask, [shared] * 48, range(48)))
    for turn, answer in enumerate(answers):
        assert_same_bits(answer, ask(own, turn))


@posix
def test_a_search_after_a_fork_even_while_another_thread_searches(path):
    program = """
import signal, threading, warnings
warnings.simplefilter("ignore", DeprecationWarning)  # Python's own, on forking with threads.
stop = threading.Event()

def keep_busy():
    while not stop.is_set():
        right(nearkin.Index(points, algorithm=sys.argv[1], n_jobs=2))

for turn in range(6):
    if turn == 1:
        threading.Thread(target=keep_busy).start()
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(0 if right(index) and right(nearkin.Index(points, algorithm=sys.argv[1])) else 1)
    print(os.waitpid(child, 0)[1])
stop.set()
print(right(index))
"""
    assert run(USED_INDEX + program, path).split() == ["0"] * 6 + ["True"]


@pytest.mark.parametrize("backend", ["loky", pytest.param("multiprocessing", marks=posix)])
def test_joblib_workers(backend):
    # The points are large enough that joblib hands them to workers as read-only memory maps.
    program = """
from joblib import Parallel, delayed
parts = np.split(points[:4000], 4)
answers = Parallel(2, backend=sys.argv[2])(delayed(index.query)(part, k=3) for part in parts)
print(np.array_equal(np.concatenate([answer.indices for answer in answers]), expected))
"""
    assert run(USED_INDEX + program, "kd_tree", backend, PYTHONWARNINGS="ignore") == "True"


def test_a_search_while_the_interpreter_shuts_down():
    program = "import atexit; atexit.register(lambda: print(right(index)))"
    assert run(USED_INDEX + program, "kd_tree") == "True"


@posix
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_a_long_search_and_leaves_the_index_usable(path, n_jobs):
    # Processor time, unlike the clock, does not depend on what else the machine is doing.
    program = """
        import os, signal, sys, threading, time, numpy as np, nearkin
        signal.signal(signal.SIGINT, signal.default_int_handler)
        points = np.random.default_rng(0).normal(size=(150_000, 48))
        index = nearkin.Index(points, algorithm=sys.argv[1], n_jobs=int(sys.argv[2]))
        before = index.query(points[:9], k=5).indices

        def press():
            global pressed
            start = time.process_time()
            while time.process_time() < start + 0.6:
                time.sleep(0.01)
            pressed = time.process_time()
            os.kill(os.getpid(), signal.SIGINT)

        for search in (lambda: index.query(k=5), lambda: index.count(r=7.0)):
            threading.Thread(target=press).start()
            try:
                search()
            except KeyboardInterrupt:
                time.sleep(0.3)  # Work that went on behind our back would be counted too.
                print(time.process_time() - pressed)
        assert np.array_equal(index.query(points[:9], k=5).indices, before)
    """
    seconds = [float(line) for line in run(program, path, n_jobs).split()]
    assert len(seconds) == 2
    assert max(seconds) < 0.2 * n_jobs


def test_an_error_in_a_progress_callback_ends_the_search(path, rng):
    def give_up(done, total):
        raise TimeoutError

    points = rng.random((20_000, 6))
    index = nearkin.Index(points, algorithm=path, n_jobs=2)
    with pytest.raises(TimeoutError):
        index.query(k=3, progress=give_up)
    assert index.query(points[:3]).indices.tolist() == [[0], [1], [2]]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs processor affinity")
@pytest.mark.parametrize(
    ("cores", "omp", "most"), [(1, None, 1), (2, None, 2), (2, 1, 1), (2, "1,4", 1), (2, "", 2)]
)
def test_the_default_threads_respect_affinity_and_omp_num_threads(cores, omp, most):
    if threads.thread_count(None) < cores:
        pytest.skip(f"needs {cores} cores")
    program = """
        import os, sys
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
        from nearkin.engine.threads import thread_count
        os.environ["OMP_NUM_THREADS"] = "1"  # Too late to count.
        print(thread_count(None), thread_count(-1), thread_count(7))
    """
    assert run(program, cores, OMP_NUM_THREADS=omp) == f"{most} {most} 7"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "5000 100000\n"}, 1),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu.cfs_quota_us": "400000\n", "cpu.cfs_period_us": "100000\n"}, 4),
        ({"cpu.cfs_quota_us": "-1\n", "cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_the_default_threads_respect_a_container_quota(files, expected, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(threads, "_MOST_THREADS", 1000)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(threads, "control_group_files", lambda *_: [tmp_path / next(iter(files))])
    monkeypatch.setattr(threads, "_quota", threads._quota.__wrapped__)
    assert threads.thread_count(None) == expected
