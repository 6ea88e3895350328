"""The path that "auto" takes, where one is several times as quick as the other."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nearkin
from nearkin.engine import plan
from nearkin.engine.threads import tapering
from tests.index import hard_data as data


def thin(rng, n, d):
    return rng.normal(size=(n, 2)) @ rng.normal(size=(2, d))


def of_any_length(rng, n, d):
    """At a glance they lie close together, but a tree would read most of them."""
    return rng.normal(size=(n, d)) * rng.lognormal(size=(n, 1))


@pytest.mark.parametrize(
    ("kind", "shape", "queries", "path"),
    [
        (data.normal, (30_000, 24), 2000, "brute"),
        (data.normal, (300, 6), 100, "brute"),
        (data.normal, (5000, 2), 20_000, "kd_tree"),
        (thin, (5000, 10), 20_000, "kd_tree"),
        (of_any_length, (30_000, 20), 3000, "brute"),
    ],
)
def test_the_first_query_settles_the_path(kind, shape, queries, path, rng):
    points, asked = np.split(kind(rng, shape[0] + queries, shape[1]), [shape[0]])
    index = nearkin.Index(points)
    assert index.algorithm == "auto"
    index.query(asked, k=2)
    assert index.algorithm == path


def test_a_tree_is_built_once_enough_queries_have_come(rng):
    points = thin(rng, 20_000, 20)
    index = nearkin.Index(points)
    first = index.query(points[:3], k=2)
    assert index.algorithm == "brute"
    later = index.query(np.tile(points, (5, 1)), k=2)
    assert index.algorithm == "kd_tree"
    assert np.array_equal(first.indices, later.indices[:3])


def test_a_small_first_query_may_come_while_a_large_one_builds(rng, monkeypatch):
    points, answers = thin(rng, 9000, 8), []
    index, build = nearkin.Index(points), plan.Planner._built

    def interrupted(*arguments, **more):  # As another thread would, before any path is held.
        monkeypatch.undo()
        answers.append(index.query(points[7]))
        return build(*arguments, **more)

    monkeypatch.setattr(plan.Planner, "_built", interrupted)
    assert index.query(points).indices.ravel().tolist() == list(range(9000))
    assert [answer.indices.tolist() for answer in answers] == [[[7]]]


@given(st.integers(0, 5000), st.integers(1, 300), st.integers(1, 300), st.integers(1, 16))
def test_tapering_runs_cover_each_item_once(total, least, most, threads):
    runs = tapering(total, least, most, threads)
    assert [item for run in runs for item in range(total)[run]] == list(range(total))
    assert all(0 < run.stop - run.start <= 2 * most for run in runs)
