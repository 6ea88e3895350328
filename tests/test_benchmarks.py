"""The benchmark harness scores honestly. A made-up clock stands in for the real one."""

import numpy as np
import pytest

from benchmarks import cases, data, harness, report, rows
from benchmarks.harness import Contest, Entrant, Result, Times
from benchmarks.search import Search
from tests.oracle import Oracle


@pytest.fixture
def entrant(monkeypatch):
    """Makes entrants that take a set time for a build, for a call and for each of 4096 queries."""
    spent = []
    monkeypatch.setattr(harness, "perf_counter", lambda: sum(spent))
    monkeypatch.setattr(harness, "sleep", lambda seconds: None)

    def make(name, build=0.0, call=0.0, queries=1.0, right=True):
        def query(built, count):
            spent.append(call + queries * (count or 4096) / 4096)

        return Entrant(name, query, lambda: spent.append(build), lambda answer: right)

    return make


def test_the_trial_drops_only_peers_that_cannot_win(entrant):
    peers = [
        entrant("best at queries", build=9, call=0.5, queries=0.25),
        entrant("best in total", queries=3),
        entrant("middling", build=3),
        entrant("hopeless", queries=50),
        entrant("quick but wrong", queries=0.01, right=False),
    ]
    result = harness.run("", Contest(entrant("ours", 1.25, 0, 0.25), lambda: peers, 4096))
    assert set(result.dropped) == {"hopeless", "quick but wrong"}
    assert result.best("query") == ("best at queries", pytest.approx(0.75))
    assert result.best("total") == ("best in total", pytest.approx(3))
    assert result.ratio == pytest.approx(2)


def test_a_wrong_answer_of_ours_stops_the_run(entrant):
    with pytest.raises(AssertionError, match="ours is wrong"):
        harness.time_ours(entrant("ours", right=False))


def test_results_survive_saving(tmp_path):
    result = Result("title", Times(1, 2), {"peer": Times(3, 4)}, {"other": "why"}, "machine")
    result.save(tmp_path / "row.json")
    assert Result.load(tmp_path / "row.json") == result


def test_the_check_of_a_search_sees_a_missed_neighbour():
    search = Search(*data.draw(data.uniform, 500, 3, 40), k=4)
    ours = search.ours()
    distances, indices = ours.build().query(search.queries, 5)
    assert ours.check((distances[:, :4], indices[:, :4]))
    with pytest.raises(AssertionError, match="missed"):
        ours.check((distances[:, 1:], indices[:, 1:]))


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        ("cosine", {}),
        ("correlation", {}),
        ("minkowski", {"w": [1, 9, 4]}),
        ("seuclidean", {"V": [1, 9, 4]}),
        ("mahalanobis", {"VI": [[2, 1, 0], [1, 2, 0], [0, 0, 5]]}),
        ("great_circle", {}),
    ],
)
def test_the_peers_space_keeps_the_order_of_distances(metric, options):
    points, queries = data.draw(data.normal, 200, 2 if metric == "great_circle" else 3, 5)
    task = Search(points, queries, metric=metric, options=options).task
    expected = Oracle(points, metric, **options).nearest(queries, 10)[1]
    assert np.array_equal(Oracle(task.points).nearest(task.queries, 10)[1], expected)


def test_rows_have_distinct_names_and_can_be_picked():
    assert len(rows.pick(["all"])) == sum(map(len, rows.groups().values()))
    assert [row.name for row in rows.pick(["torus", "uniform-k*"])] == [
        "torus",
        "uniform-k1",
        "uniform-k10",
    ]
    with pytest.raises(LookupError, match="nothing"):
        rows.pick(["nothing"])


def test_a_report_is_saved_with_its_table(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "FOLDER", tmp_path)
    assert report.saved("study") is None
    report.publish("study", report.table(["row", "time:"], [("a", 1)]))
    assert report.saved("study").text == "| row | time |\n|---|--:|\n| a | 1 |"


def test_the_sweep_is_seeded_and_reaches_every_face():
    drawn = [cases.draw(0, number) for number in range(500)]
    assert drawn[7] == cases.draw(0, 7) != cases.draw(1, 7)
    assert {case.face for case in drawn} == set(cases.FACES)
    assert {case.kind for case in drawn} == set().union(*cases.KINDS.values())
