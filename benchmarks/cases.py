"""Random workloads for the sweep, and the faces through which they are asked."""

import pickle
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

import nearkin
from benchmarks import data, harness, peers
from benchmarks.harness import Contest, Entrant, Result, duration
from benchmarks.machine import THREADS
from benchmarks.search import MINKOWSKI, Search, radius

DISTRIBUTIONS = [
    data.uniform,
    data.normal,
    data.correlated,
    data.low_rank,
    data.clusters,
    data.heavy_tails,
    data.half_identical,
    data.whole_numbers,
]
# Each choice with its odds.
METRICS = {"euclidean": 10, "manhattan": 3, "cosine": 2, "chebyshev": 1, "p=3": 1}
DTYPES = {"float64": 4, "float32": 4, "uint8": 1}
FACES = {"Index": 6, "classifier": 2, "KDTree": 1}
KINDS = {"nearest": 6, "radius": 1, "count": 1}
# These keep a case to seconds: values stored, values read by one scan, and neighbours returned.
STORED, SCANNED, RETURNED = 2e7, 1e10, 1e6
NO_TREE = 8  # Past so many columns, a tree may have to read every row.


@dataclass(frozen=True)
class Case:
    face: str
    distribution: data.Distribution
    rows: int
    columns: int
    queries: int
    dtype: str
    metric: str
    kind: Any
    k: int
    """Neighbours asked for, or about how many the radius holds."""
    seed: int

    def __str__(self) -> str:
        return (
            f"{self.face}, {self.metric}, {self.distribution.__name__}, {self.rows:,} x "
            f"{self.columns} {self.dtype}; {self.queries:,} queries, {self.kind} {self.k}"
        )

    @cached_property
    def search(self) -> Search:
        def values(*arguments: Any) -> data.Array:
            rows = self.distribution(*arguments)
            if self.dtype == "uint8" and rows.dtype.kind == "f":
                return (rows - rows.min()) * (255 / np.ptp(rows))
            return rows

        both = data.draw(values, self.rows, self.columns, self.queries, self.dtype, self.seed)
        named = {"options": {"p": 3}} if self.metric == "p=3" else {"metric": self.metric}
        if self.kind == "nearest":
            return Search(*both, k=self.k, **named)
        return Search(*both, r=radius(*both, self.k, self.p), kind=self.kind, **named)

    @property
    def p(self) -> float:
        return (MINKOWSKI | {"p=3": 3}).get(self.metric, 2)

    def against_peers(self) -> Result:
        contest = self.search.contest()
        if self.face == "KDTree":
            contest = replace(contest, ours=self._kdtree())
        elif self.face == "classifier":
            contest = self._classifiers()
        return harness.run(str(self), contest)

    def against_paths(self) -> tuple[float, str]:
        """How far "auto" is behind the better forced path, on a build and its queries."""
        auto = self.search.ours()
        totals = {"auto": harness.time_ours(auto).total}
        expected = pickle.dumps(auto.query(auto.build(), None))
        for path in ("kd_tree", "brute"):
            entrant = replace(
                self.search.ours(algorithm=path),
                check=lambda answer: pickle.dumps(answer) == expected,  # The same to the bit.
            )
            if not harness.is_hopeless(entrant, self.queries, totals["auto"]):
                totals[path] = harness.time_ours(entrant).total
        lag = totals["auto"] / min(totals.values())
        times = ", ".join(f"{path} {duration(seconds)}" for path, seconds in totals.items())
        return lag, f"{lag:6.2f}x behind: {times}"

    def _kdtree(self) -> Entrant:
        from nearkin.spatial import KDTree

        def query(tree: KDTree, count: int | None) -> Any:
            answer = tree.query(self.search.queries[:count], self.k, p=self.p)
            return [part.reshape(-1, self.k) for part in answer]

        return Entrant("nearkin", query, partial(KDTree, self.search.points), self.search.is_exact)

    def _classifiers(self) -> Contest:
        """Fit plus predict. Tests hold the votes to an oracle, and `against_paths` the search."""
        from sklearn.neighbors import KNeighborsClassifier

        def entrant(name: str, kind: Any, **settings: Any) -> Entrant:
            model = partial(kind, self.k, metric=search.metric, **search.options, **settings)
            return Entrant(
                name,
                lambda fitted, count: fitted.predict(search.queries[:count]),
                lambda: model().fit(search.points, labels),
            )

        def rivals() -> list[Entrant]:
            libraries = {"scikit-learn": KNeighborsClassifier}
            if peers.has_intelex():
                from sklearnex.neighbors import KNeighborsClassifier as Intelex

                libraries["intelex"] = Intelex
            trees = self.metric != "cosine" and self.columns <= 64
            return [
                entrant(f"{name}, {algorithm}", kind, algorithm=algorithm, n_jobs=THREADS)
                for name, kind in libraries.items()
                for algorithm in (("brute", "kd_tree") if trees else ("brute",))
            ]

        search = self.search
        labels = np.random.default_rng(self.seed).integers(10, size=self.rows)
        return Contest(entrant("nearkin", nearkin.KNeighborsClassifier), rivals, self.queries)


def draw(seed: int, number: int) -> Case:
    """The case with this number in this seed's sweep."""
    rng = np.random.default_rng([seed, number])

    def size(low: float, high: float) -> int:
        return round(np.exp(rng.uniform(np.log(low), np.log(max(low, high)))))

    def one_of(odds: dict[str, int]) -> str:
        return str(rng.choice([name for name, count in odds.items() for _ in range(count)]))

    face, metric, dtype, kind = map(one_of, (FACES, METRICS, DTYPES, KINDS))
    distribution = DISTRIBUTIONS[rng.integers(len(DISTRIBUTIONS))]
    if metric == "cosine" and face == "KDTree":
        face = "Index"
    columns = size(2, 32) if rng.random() < 0.5 else size(2, 1000)
    rows = size(2000, min(1e6, STORED / columns))
    k = size(1, 200)
    # Where rows are tied in thousands, no radius holds about k of them.
    tied = distribution in (data.half_identical, data.whole_numbers) or dtype == "uint8"
    if face != "Index" or metric == "cosine" or tied:
        kind = "nearest"
    scanned = SCANNED / {"euclidean": 1, "cosine": 1, "p=3": 200}.get(metric, 10)
    if tied or columns > NO_TREE or metric == "cosine":
        most = scanned / (rows * max(columns, 32))
    else:
        most = 300_000 / 2 ** (columns / 2)
    queries = size(100, min(most, RETURNED / k))
    return Case(face, distribution, rows, columns, queries, dtype, metric, kind, k, number)
