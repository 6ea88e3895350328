"""How a row is timed: a trial that drops hopeless peers, then the best of several runs."""

import gc
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from time import perf_counter, sleep
from typing import Any, NamedTuple, Self

PAUSE = 0.05  # Seconds for the last library's threads to stop spinning.
RUNS = 3  # Of every close contender, unless they would take more than LONG seconds in all.
LONG = 3.0
SHORT = 0.1  # Quick work is repeated until it has had this many seconds.
ROUNDS = 4
FINALISTS = 3  # So many peers are run again for each measure,
CLOSE = 1.3  # unless they were this far behind.
NOISE = 0.01  # A trial shorter than this many seconds drops nobody.
SMALLEST_TRIAL = 16
AVX2_TARGET = 1.5  # Without VNNI, bytes have less of a lead over floats.


@dataclass(frozen=True)
class Entrant:
    """One library with one choice of settings."""

    name: str
    query: Callable[[Any, int | None], Any]
    """Takes what `build` made and answers the first so many queries; None means all."""
    build: Callable[[], Any] = lambda: None
    check: Callable[[Any], bool] = lambda answer: True
    """Whether an answer is right. A wrong peer is dropped, and a wrong Nearkin stops the run."""


@dataclass(frozen=True)
class Contest:
    """One job, as Nearkin does it and as each peer does."""

    ours: Entrant
    peers: Callable[[], Sequence[Entrant]]
    queries: int | None = None
    """How many queries the job has, if a trial may run on the first few."""


@dataclass(frozen=True)
class Row:
    """A named workload. Its data is made only when it is run."""

    name: str
    title: str
    make: Callable[[], Contest]
    target: float = 2.0

    def aim(self, *, avx2: bool) -> float:
        return min(self.target, AVX2_TARGET) if avx2 else self.target


class Times(NamedTuple):
    """Seconds for the queries on a built index, and for a build and the queries together."""

    query: float
    total: float


@dataclass
class Result:
    """What a row measured."""

    title: str
    ours: Times
    peers: dict[str, Times]
    dropped: dict[str, str] = field(default_factory=dict)
    machine: str = ""

    def best(self, measure: str) -> tuple[str, float]:
        """The peer that is best at "query" or at "total", and its seconds."""
        seconds = {name: getattr(times, measure) for name, times in self.peers.items()}
        return min(seconds.items(), key=lambda item: item[1])

    def ratio_of(self, measure: str) -> float:
        return float(self.best(measure)[1] / getattr(self.ours, measure))

    @property
    def closest(self) -> str:
        """The measure that flatters us less."""
        return min(Times._fields, key=self.ratio_of)

    @property
    def ratio(self) -> float:
        return self.ratio_of(self.closest)

    def __str__(self) -> str:
        parts = [f"{self.ratio:6.2f}x"]
        for measure, ours in self.ours._asdict().items():
            peer, seconds = self.best(measure)
            parts.append(f"{measure} {duration(ours)} against {duration(seconds)} ({peer})")
        return "  ".join(parts)

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self)) + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = json.loads(path.read_text())
        peers = {name: Times(*times) for name, times in saved["peers"].items()}
        return cls(**saved | {"ours": Times(*saved["ours"]), "peers": peers})


def run(title: str, contest: Contest) -> Result:
    """Time Nearkin and its peers."""
    ours = time_ours(contest.ours)
    return Result(title, ours, *time_peers(contest))


def time_ours(entrant: Entrant) -> Times:
    """Nearkin's times, with its kernels compiled and its answer checked."""
    _, answer = _clock(entrant.query, entrant.build(), None)
    if not entrant.check(answer):
        raise AssertionError(f"the answer of {entrant.name} is wrong")
    del answer
    return best_times(entrant)


def time_peers(contest: Contest) -> tuple[dict[str, Times], dict[str, str]]:
    """The times of the peers that last through the trial, and why each other one was dropped."""
    peers = {peer.name: peer for peer in contest.peers()}
    built, builds, dropped = {}, {}, {}
    for name, peer in peers.items():
        builds[name], built[name] = _clock(peer.build)

    last_size, last = 0, {}
    for size in _trial_sizes(contest.queries):
        took = {}
        for name in list(built):
            sleep(min(PAUSE, 2 * last.get(name, 0)))
            took[name], answer = _clock(peers[name].query, built[name], size)
            if took[name] < NOISE:
                took[name] = min(took[name], _clock(peers[name].query, built[name], size)[0])
            if not peers[name].check(answer):
                dropped[name] = "wrong answers"
                del built[name], took[name]
            del answer
        if size and last_size and contest.queries and took:
            scale = contest.queries / size
            best_query = min(took.values()) * scale
            best_total = min(builds[name] + took[name] * scale for name in took)
            # A peer is charged only for the queries added since the last round, so its cost for
            # a call is not multiplied up; and the smaller the trial, the wider the margin.
            margin = 1.1 * scale**0.3
            for name, seconds in took.items():
                least = (seconds - last[name]) / (size - last_size) * contest.queries / margin
                if seconds > NOISE and least > best_query and builds[name] + least > best_total:
                    dropped[name] = f"too slow on {size:,} queries"
                    del built[name]
        last_size, last = size or 0, took

    built.clear()
    times = {name: Times(seconds, builds[name] + seconds) for name, seconds in last.items()}
    by_query = sorted(times, key=lambda name: times[name].query)
    by_total = sorted(times, key=lambda name: times[name].total)
    best = Times(times[by_query[0]].query, times[by_total[0]].total)
    for name in dict.fromkeys(by_query[:FINALISTS] + by_total[:FINALISTS]):
        if any(mine < CLOSE * least + NOISE for mine, least in zip(times[name], best, strict=True)):
            times[name] = best_times(peers[name], times[name])
    return times, dropped


def is_hopeless(entrant: Entrant, queries: int, seconds: float) -> bool:
    """Whether a trial shows that the queries alone would take over twice so many seconds."""
    built = entrant.build()
    entrant.query(built, SMALLEST_TRIAL)
    for size in filter(None, _trial_sizes(queries)):
        took = _clock(entrant.query, built, size)[0]
        if took > max(NOISE, seconds / 2) and _clock(entrant.query, built, size)[0] > seconds / 2:
            return True
    return False


def _trial_sizes(queries: int | None) -> Iterator[int | None]:
    """Growing numbers of queries, ending with None for all of them."""
    if queries:
        parts = (queries // 4**step for step in range(8, 0, -1))
        yield from (size for size in parts if size >= SMALLEST_TRIAL)
    yield None


def best_times(entrant: Entrant, *earlier: Times) -> Times:
    """The best of several runs.

    A total is one build and its first queries, so work that a build puts off is still counted.
    """
    sleep(PAUSE)
    runs = list(earlier)
    spent = sum(run.total for run in runs)
    while len(runs) < 2 or spent < (LONG if len(runs) < RUNS else SHORT):
        build, built = _clock(entrant.build)
        first = _clock(entrant.query, built, None)[0]
        again = _clock(entrant.query, built, None)[0] if not earlier or first < SHORT else first
        runs.append(Times(min(first, again), build + first))
        spent += build + first
        del built
    return Times(*map(min, zip(*runs, strict=True)))


def best_in_turn(*entrants: Entrant, rounds: int = ROUNDS) -> list[Times]:
    """The best times of each over a few rounds, so that a slow spell does not fall on one alone."""
    turns = [[best_times(entrant) for entrant in entrants] for _ in range(rounds)]
    return [Times(*map(min, zip(*runs, strict=True))) for runs in zip(*turns, strict=True)]


def _clock(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    gc.disable()
    try:
        start = perf_counter()
        outcome = work(*arguments)
        return perf_counter() - start, outcome
    finally:
        gc.enable()


def duration(seconds: float) -> str:
    """A time to about three figures."""
    if seconds < 1e-3:
        return f"{seconds * 1e6:.0f} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.2f} s"
