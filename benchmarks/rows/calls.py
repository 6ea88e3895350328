"""Rows that time little but the call. The aim is half the best binding's speed, twice SciPy's."""

from dataclasses import replace

from benchmarks.data import draw, normal, uniform
from benchmarks.harness import Contest, Row
from benchmarks.search import Search


def one_query() -> Contest:
    return Search(*draw(uniform, 10_000, 3, 2000), k=1, single=True).contest()


def small_table() -> Contest:
    return Search(*draw(normal, 300, 4, 100), k=5).contest()


def against_scipy(contest: Contest) -> Contest:
    return replace(contest, peers=lambda: [p for p in contest.peers() if "SciPy" in p.name])


ONE_QUERY = "uniform, 10k x 3; 2k calls of one query, k=1"
SMALL_TABLE = "normal, 300 x 4; 100 queries, k=5"
ROWS = [
    Row("single-3", ONE_QUERY, one_query, target=0.5),
    Row("single-3-scipy", "the same, against SciPy alone", lambda: against_scipy(one_query())),
    Row("rows-300", SMALL_TABLE, small_table, target=0.5),
    Row("rows-300-scipy", "the same, against SciPy alone", lambda: against_scipy(small_table())),
]
