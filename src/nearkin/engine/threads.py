"""Running pieces of work on threads, so that Ctrl-C, forks and concurrent callers all work."""

import math
import os
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

INLINE_NANOSECONDS = 120_000
"""Work shorter than this is done by the caller: waking a thread would cost as much."""
_BRIEF_NANOSECONDS = 1_000_000
"""The caller takes its share of pieces this short. Inside a long one it would not notice Ctrl-C."""
_FINISHED = object()
_OMP = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
_MOST_THREADS = int(_OMP) if _OMP.isdecimal() and int(_OMP) else math.inf
"""Read once, as OpenMP does: starting a Dask cluster sets it to 1 for the sake of its workers."""

_pool: ThreadPoolExecutor


def _renew_pool() -> None:
    # Threads start only when none is idle, so the limit merely has to be out of reach.
    global _pool
    _pool = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="nearkin")


_renew_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_pool)


def control_group_files(v2: str, v1: str) -> list[Path]:
    """Where Linux may keep a limit on this process: in its control group or any above it."""
    root = Path("/sys/fs/cgroup")
    own = Path()
    with suppress(OSError, IndexError):
        own = Path(Path("/proc/self/cgroup").read_text().split("0::/")[1].strip())
    paths = [root / v1, *(root / group / v2 for group in (own, *own.parents))]
    return [path for path in paths if path.exists()]


@cache
def _quota() -> float:
    """The cores' worth of time that a container may use."""
    cores = math.inf
    for path in control_group_files("cpu.max", "cpu/cpu.cfs_quota_us"):
        with suppress(OSError, ValueError):  # "max" means no limit
            time, *rest = path.read_text().split()
            period = rest[0] if rest else path.with_name("cpu.cfs_period_us").read_text()
            if int(time) > 0:
                cores = min(cores, math.ceil(int(time) / int(period)))
    return cores


def thread_count(n_jobs: int | None) -> int:
    """The threads to use. None and -1 mean every usable core, -2 all but one, and so on."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    usable = min(cores or 1, _quota(), _MOST_THREADS)
    return max(1, int(usable) + 1 + (n_jobs or -1))


def spans(total: int, most: int, multiple: int = 1) -> list[slice]:
    """Cut `total` items into runs of at most `most`, as near equal as whole multiples allow."""
    size = -(-total // (-(-total // max(most, 1)) or 1))
    size = max(-(-size // multiple), 1) * multiple
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def tapering(total: int, least: int, most: int, threads: int) -> list[slice]:
    """Runs that get shorter towards the end, so that the threads finish together."""
    runs, start, least = [], 0, min(least, most)
    while start < total:
        stop = start + min(max((total - start) // (2 * threads), least), most)
        if total - stop <= least // 2:
            stop = total
        runs.append(slice(start, stop))
        start = stop
    return runs


class Crew:
    """The threads of one call. Long kernels watch `stop`, which is set if the call fails."""

    def __init__(self, n_jobs: int | None) -> None:
        self.n_jobs = n_jobs
        self._stop, self._is_member = bytearray(1), False

    def member(self) -> "Crew":
        """A crew for use inside a piece of this one's work: it has just that piece's thread."""
        member = Crew(1)
        member._stop, member._is_member = self._stop, True
        return member

    @property
    def stop(self) -> NDArray[np.uint8]:
        return np.frombuffer(self._stop, np.uint8)

    def size_for(self, nanoseconds: float) -> int:
        """The threads that will share so much work."""
        return thread_count(self.n_jobs) if nanoseconds > INLINE_NANOSECONDS else 1

    def map[Piece, Result](
        self,
        work: Callable[[Piece], Result],
        pieces: Sequence[Piece],
        nanoseconds: float,
        done: Callable[[Piece], object] | None = None,
    ) -> list[Result]:
        """Do every piece, given a guess at the total time. `done` runs on the calling thread."""
        results: list[Any] = [None] * len(pieces)
        waiting = iter(list(enumerate(pieces)))

        def drain(report: Callable[[Piece], object] | None) -> None:
            for number, piece in waiting:
                if self._stop[0]:
                    break
                results[number] = work(piece)
                if report is not None:
                    report(piece)

        takes_part = self._is_member or nanoseconds <= _BRIEF_NANOSECONDS * len(pieces)
        workers = min(self.size_for(nanoseconds), len(pieces)) - takes_part
        if workers > 0 and threading.main_thread().is_alive():
            self._supervise(drain, workers, takes_part, done)
        drain(done)
        return results

    def _supervise(
        self,
        drain: Callable[..., None],
        workers: int,
        takes_part: bool,
        done: Callable[[Any], object] | None,
    ) -> None:
        news: queue.SimpleQueue[Any] = queue.SimpleQueue()
        started, starting = 0, threading.Lock()

        def begin(number: int) -> None:
            # A job stays queued even if no thread could start for it, but nobody waits for it.
            with starting:
                is_awaited = number < started
            if is_awaited:
                try:
                    drain(done and news.put)
                except BaseException as error:
                    news.put(error)
                news.put(_FINISHED)

        try:
            with starting, suppress(RuntimeError):  # With no threads, the caller does the work.
                for number in range(workers):
                    _pool.submit(begin, number)
                    started += 1
            if takes_part:
                drain(done)
            running = started
            while running:
                with suppress(queue.Empty):
                    item = news.get(timeout=0.05)  # On Windows, signals do not end a wait.
                    if isinstance(item, BaseException):
                        raise item
                    if item is _FINISHED:
                        running -= 1
                    elif done is not None:
                        done(item)
        except BaseException:
            self._stop[0] = 1
            raise

    def by_rows(
        self, work: Callable[[slice], object], rows: int, nanoseconds_each: float
    ) -> list[Any]:
        """Do `work` on runs of rows that each take up to half a millisecond."""
        if (time := rows * nanoseconds_each) <= INLINE_NANOSECONDS:
            return [work(slice(0, rows))]
        most = min(max(time / 4, INLINE_NANOSECONDS / 2), _BRIEF_NANOSECONDS / 2)
        return self.map(work, spans(rows, int(most / nanoseconds_each)), time)
