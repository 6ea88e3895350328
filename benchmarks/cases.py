"""Random workloads for the sweep, and the faces through which they are asked."""

import pickle
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

import nearkin
from benchmarks import commands, data, harness, peers
from benchmarks.harness import Contest, Entrant, duration
from benchmarks.machine import THREADS
from benchmarks.methods import METHODS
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
FACES = {"Index": 9, "classifier": 2, "regressor": 2, "KDTree": 3, "command": 1}
KINDS = {
    "Index": {"nearest": 6, "radius": 1, "count": 1},
    "KDTree": {name: 1 for name, method in METHODS.items() if not method.makes_objects}
    | {"query": 4},
    "command": {"search": 1, "predict": 1},
}
NEAREST = "nearest", "query", "search", "predict"  # The other kinds take a radius.
# These keep a case to seconds: values stored, values read by one scan, and neighbours returned.
STORED, SCANNED, RETURNED = 2e7, 1e10, 1e6
CELLS = 3e6  # The same for the cells of a table that a command reads or writes.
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
    kind: str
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
        if self.kind in NEAREST:
            return Search(*both, k=self.k, **named)
        kind: Any = "count" if "count" in self.kind or "length" in self.kind else "radius"
        return Search(*both, r=radius(*both, self.k, self.p), kind=kind, **named)

    @property
    def p(self) -> float:
        return (MINKOWSKI | {"p=3": 3}).get(self.metric, 2)

    def contest(self) -> Contest:
        search = self.search
        match self.face, self.kind:
            case "Index", _:
                return search.contest()
            case "KDTree", "query":
                return replace(search.contest(), ours=self._kdtree())
            case "KDTree", method:
                return METHODS[method].contest(search.points, search.queries, search.r, self.p)
            case "command", command:
                return commands.contest(command, search.points, search.queries, self.k, self.p)
        return self._estimators()

    def against_paths(self) -> tuple[float, str]:
        """How far "auto" is behind the better forced path, on a build and its queries."""
        auto = self.search.ours()
        entrants, seconds = {"auto": auto}, harness.time_ours(auto).total
        expected = pickle.dumps(auto.query(auto.build(), None))
        for path in ("kd_tree", "brute"):
            entrant = self.search.ours(algorithm=path)
            if not harness.is_hopeless(entrant, self.queries, seconds):
                entrants[path] = entrant
                if pickle.dumps(entrant.query(entrant.build(), None)) != expected:
                    raise AssertionError(f'{path} and "auto" give different bits')
        best = harness.best_in_turn(*entrants.values(), rounds=2)
        totals = {path: times.total for path, times in zip(entrants, best, strict=True)}
        lag = totals["auto"] / min(totals.values())
        times = ", ".join(f"{path} {duration(seconds)}" for path, seconds in totals.items())
        return lag, f"{lag:6.2f}x behind: {times}"

    def _kdtree(self) -> Entrant:
        from nearkin.spatial import KDTree

        def query(tree: KDTree, count: int | None) -> Any:
            answer = tree.query(self.search.queries[:count], self.k, p=self.p)
            return [part.reshape(-1, self.k) for part in answer]

        return Entrant("nearkin", query, partial(KDTree, self.search.points), self.search.is_exact)

    def _estimators(self) -> Contest:
        """Fit plus predict. Tests hold the votes to an oracle, and `against_paths` the search."""
        from sklearn import neighbors

        def entrant(name: str, library: Any, **settings: Any) -> Entrant:
            kind = getattr(library, f"KNeighbors{self.face.title()}")
            model = partial(kind, self.k, metric=search.metric, **search.options, **settings)
            return Entrant(
                name,
                lambda fitted, count: fitted.predict(search.queries[:count]),
                lambda: model().fit(search.points, labels),
            )

        def rivals() -> list[Entrant]:
            libraries = {"scikit-learn": neighbors}
            if peers.has_intelex():
                import sklearnex.neighbors

                libraries["intelex"] = sklearnex.neighbors
            trees = self.metric != "cosine" and self.columns <= 64
            return [
                entrant(f"{name}, {algorithm}", library, algorithm=algorithm, n_jobs=THREADS)
                for name, library in libraries.items()
                for algorithm in (("brute", "kd_tree") if trees else ("brute",))
            ]

        search = self.search
        labels = np.random.default_rng(self.seed).integers(10, size=self.rows)
        labels = labels / 3 if self.face == "regressor" else labels
        return Contest(entrant("nearkin", nearkin), rivals, self.queries)


def draw(seed: int, number: int, face: str | None = None) -> Case:
    """The case with this number in this seed's sweep, through the given face or any."""
    rng = np.random.default_rng([seed, number])

    def size(low: float, high: float) -> int:
        return round(np.exp(rng.uniform(np.log(low), np.log(max(low, high)))))

    def one_of(odds: dict[str, int]) -> str:
        return str(rng.choice([name for name, count in odds.items() for _ in range(count)]))

    drawn, metric, dtype = map(one_of, (FACES, METRICS, DTYPES))
    face = face or drawn
    kind = one_of(KINDS.get(face, {"nearest": 1}))
    distribution = DISTRIBUTIONS[rng.integers(len(DISTRIBUTIONS))]
    if metric == "cosine" and face in ("KDTree", "command"):
        metric = "euclidean"
    if face == "command":
        dtype = "float64"
    # Where rows are tied in thousands, no radius holds about k of them.
    tied = distribution in (data.half_identical, data.whole_numbers) or dtype == "uint8"
    if kind not in NEAREST and (metric == "cosine" or tied):
        kind = "query" if face == "KDTree" else "nearest"
    columns = size(2, 32) if rng.random() < 0.5 else size(2, 1000)
    if face == "KDTree" and kind != "query":  # SciPy, the only peer, is lost in many columns.
        columns = size(2, NO_TREE)
    rows = size(2000, min(1e6, (CELLS if face == "command" else STORED) / columns))
    k = size(1, 200)
    scanned = SCANNED / {"euclidean": 1, "cosine": 1, "p=3": 200}.get(metric, 10)
    if tied or columns > NO_TREE or metric == "cosine":
        most = scanned / (rows * max(columns, 32))
    else:
        most = 300_000 / 2 ** (columns / 2)
    if face == "command":
        most = min(most, CELLS / columns / (2 * k if kind == "search" else 1))
    queries = size(100, min(most, RETURNED / k))
    if kind.startswith("pairs"):  # Each row is a query.
        rows = queries = max(queries, 2000)
    return Case(face, distribution, rows, columns, queries, dtype, metric, kind, k, number)
