"""Polls and targets against votes worked out from the definition."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin.learn import WEIGHTINGS, Labels, Values, Voters, score_grid
from nearkin.learn import voters as voters_module
from tests.learn import ballot


@st.composite
def elections(draw):
    """Tables from all-distinct to nearly all-identical rows, some large enough to be merged."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, levels = draw(st.sampled_from([14, 60, 240])), draw(st.sampled_from([2, 5, 9, 10**6]))
    points = rng.integers(0, levels, (n, 2)) / 10
    points[: draw(st.sampled_from([0, n // 2]))] = points[-1]
    weights = [None, *(rng.integers(0, 4, n) * unit for unit in (1.0, 500.0))]
    weights.append(rng.uniform(0.1, 3, n))
    return {
        "points": rng.permutation(points),
        "queries": rng.integers(0, 2 * levels, (6, 2)) / 20,
        "labels": rng.integers(0, draw(st.sampled_from([2, 3, 30])), n),
        "values": rng.normal(size=n),
        "groups": [None, rng.integers(0, n // 2, n), np.arange(n) % 3][draw(st.integers(0, 2))],
        "k": draw(st.integers(1, 8)),
        "weights": draw(st.sampled_from(WEIGHTINGS)),
        "ties": draw(st.sampled_from(["fair", "fair", "first"])),
        "sample_weight": weights[draw(st.sampled_from([0, 0, 1, 2, 3]))],
    }


def assert_agrees(case, voters, poll, queries, present):
    labels, values, rule = (
        Labels(case["labels"]),
        Values(case["values"]),
        (case["k"], case["weights"]),
    )
    winners, confidence = labels.vote(poll, *rule)
    shares = labels.shares(poll, *rule)
    means, spreads = values.average(poll, *rule)
    assert np.array_equal(winners, shares.argmax(axis=1))
    assert np.array_equal(confidence, shares.max(axis=1))
    for i, (query, rows) in enumerate(zip(queries, present, strict=True)):
        # The last bit of a distance decides who is "first", and is the search's own concern.
        found = voters.index.query(query, len(voters))
        distances = found.distances[0, found.indices[0].argsort()][rows]
        np.testing.assert_allclose(distances, ballot.distances_to(case["points"][rows], query))
        weight = None if case["sample_weight"] is None else case["sample_weight"][rows]
        terms = *rule, case["ties"], weight
        winner, expected = ballot.classify(distances, case["labels"][rows], *terms)
        assert labels.classes[winners[i]] == winner
        assert shares[i] == pytest.approx([expected.get(c, 0) for c in labels.classes], abs=1e-12)
        mean, spread = ballot.regress(distances, case["values"][rows], *terms)
        assert means[i] == pytest.approx(mean, abs=1e-12)
        assert spreads[i] == pytest.approx(spread, abs=1e-6)


def enrol(case):
    return Voters(case["points"], ties=case["ties"], sample_weight=case["sample_weight"])


@settings(max_examples=200, deadline=None, derandomize=True)
@given(elections(), st.integers(0, 4))
def test_votes_follow_the_definition(case, spare):
    voters, queries = enrol(case), case["queries"]
    poll = voters.poll(queries, case["k"] + spare).keep()
    assert_agrees(case, voters, poll, queries, [slice(None)] * len(queries))


@settings(max_examples=200, deadline=None, derandomize=True)
@given(elections())
def test_leaving_rows_out_equals_never_having_had_them(case):
    voters, rows = enrol(case), np.array([9, 0, 3, 13, 4, 5])
    groups = np.arange(len(voters)) if case["groups"] is None else case["groups"]
    poll = voters.poll_left_out(8, rows, case["groups"]).keep()
    assert_agrees(case, voters, poll, case["points"][rows], groups != groups[rows, None])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(elections())
def test_explain_lists_each_row_with_its_part(case):
    case["ties"], query = "fair", case["queries"][0]
    rows, distances, parts = enrol(case).explain(query, case["k"], case["weights"])
    expected = ballot.distances_to(case["points"], query)
    votes, _ = ballot.row_weights(
        expected, case["k"], case["weights"], "fair", case["sample_weight"]
    )
    assert set(rows[parts > 0]) == set(np.flatnonzero(votes))
    assert parts == pytest.approx(votes[rows] / votes.sum())
    assert distances == pytest.approx(np.sort(expected[rows]))


@pytest.mark.parametrize("levels", [3, 30])
@pytest.mark.parametrize("weights", WEIGHTINGS)
def test_row_order_changes_no_bit(levels, weights):
    rng = np.random.default_rng(0)
    points, queries = rng.integers(0, levels, (2, 400, 2)).astype(float)
    labels, values = rng.integers(0, 3, 400), rng.normal(size=400)

    def results(order):
        voters = Voters(points[order])
        poll, own = voters.poll(queries, 6).keep(), voters.poll_left_out(6)
        targets = Labels(labels[order]), Values(values[order])
        grids = [score_grid(target, own, [1, 6], [weights]) for target in targets]
        return targets[0].shares(poll, 6, weights), *targets[1].average(poll, 6, weights), *grids

    for one, other in zip(results(np.arange(400)), results(rng.permutation(400)), strict=True):
        np.testing.assert_array_equal(one, other)


def test_small_batches_change_nothing(monkeypatch):
    rng = np.random.default_rng(1)
    points, labels = rng.integers(0, 6, (150, 2)).astype(float), Labels(rng.integers(0, 3, 150))
    voters = Voters(points)

    def results():
        polls = voters.poll(points + 0.5, 4), voters.poll_left_out(4, groups=np.arange(150) // 7)
        return [
            labels.shares(poll) for poll in (*polls, voters.poll_within(np.tile(points, (4, 1)), 1))
        ]

    whole = results()
    monkeypatch.setattr(voters_module, "_BATCH", 100)
    np.testing.assert_equal(results(), whole)


@pytest.mark.parametrize("levels", [4, 10**6])
@pytest.mark.parametrize("weighted", [False, True])
def test_large_groups_are_left_out_of_an_index_of_their_own(monkeypatch, levels, weighted):
    rng = np.random.default_rng(4)
    points, groups = rng.integers(0, levels, (300, 2)).astype(float), np.arange(300) % 3
    voters = Voters(points, sample_weight=rng.integers(0, 3, 300) if weighted else None)
    labels = Labels(rng.integers(0, 3, 300))
    masked = labels.shares(voters.poll_left_out(7, groups=groups))
    monkeypatch.setattr(voters_module, "_BUILD_COST", 0)
    np.testing.assert_array_equal(labels.shares(voters.poll_left_out(7, groups=groups)), masked)


def test_rows_of_no_weight_are_never_listed():
    points = np.arange(5000.0)[:, None]
    poll = Voters(points, sample_weight=np.arange(5000) > 4000).poll(points[:100], 3)
    assert sum(len(lists.voters) for _, lists in poll.batches()) == 4 * 100


def test_a_row_with_no_group_is_a_group_of_its_own():
    assert Voters(np.eye(4)).fewest_left([np.nan, np.nan, np.nan, 1]) == 3


def test_identical_rows_are_searched_once():
    points = np.random.default_rng(2).normal(size=(100, 3))[np.arange(50_000) % 100]
    voters, queries = Voters(points), points[:500] + 0.001
    for poll, each in [(voters.poll(queries, 10), 2), (voters.poll_within(queries, 0.01), 1)]:
        assert sum(len(lists.voters) for _, lists in poll.batches()) == each * 500


@pytest.mark.parametrize("levels", [2, 7, 40])
def test_one_large_poll_equals_many_small_ones(levels):
    rng = np.random.default_rng(3)
    points, queries = rng.integers(0, levels, (900, 2)), rng.integers(0, 3 * levels, (5000, 2)) / 3
    voters, labels = Voters(points.astype(float)), Labels(rng.integers(0, 30, 900))
    labels.class_weights = 1.0 + np.arange(30) % 2
    parts = [labels.tally(voters.poll(some, 5), 5, "distance") for some in np.split(queries, 10)]
    winners, confidence = labels.vote(voters.poll(queries, 5), 5, "distance")
    assert np.array_equal(winners, np.concatenate([each for each, _ in parts]))
    assert np.array_equal(confidence, np.concatenate([each.max(axis=1) for _, each in parts]))


def test_scores_and_errors_of_rows_left_out():
    poll = Voters(np.array([[0.0], [1], [3], [7]])).poll_left_out(2)
    labels, values = Labels(list("aabb")), Values([0, 2, 4, 10])
    assert score_grid(labels, poll, [1, 2], ["uniform"]).tolist() == [[0.75], [0.75]]
    assert labels.errors(poll, 2) == pytest.approx([0.5, 0.5, 2, 0.5])
    assert values.errors(poll, 1).tolist() == [4, 4, 4, 36]
    assert values.score(poll, 1) == pytest.approx(1 - 48 / 56)


def test_no_queries_give_empty_results():
    poll = Voters(np.eye(3)).poll(np.empty((0, 3)), 2)
    assert Labels([1, 2, 2]).shares(poll).shape == (0, 2)
    assert Values([1, 2, 2]).predict(poll).shape == (0,)


def test_bad_requests_name_their_cause():
    voters, labels = Voters(np.eye(3)), Labels([1, 2, 2])
    with pytest.raises(ValueError, match="k is 3, with 2 training rows besides"):
        voters.poll_left_out(3)
    with pytest.raises(ValueError, match="groups has shape"):
        voters.poll_left_out(1, groups=[1, 2])
    with pytest.raises(ValueError, match="serves 1 to 1"):
        labels.vote(voters.poll(np.eye(3), 1), 2)
    with pytest.raises(ValueError, match="expected one of uniform"):
        labels.vote(voters.poll(np.eye(3), 1), 1, "gauss")
    with pytest.raises(ValueError, match="target has 2 rows"):
        Values([1, 2]).predict(voters.poll(np.eye(3), 1))
    with pytest.raises(ValueError, match="poll_left_out"):
        labels.score(voters.poll(np.eye(3), 1))


@pytest.mark.parametrize("levels", [6, 40, 10**9])
def test_the_number_of_threads_changes_no_bit(levels):
    rng = np.random.default_rng(0)
    points = rng.integers(levels, size=(6001, 2)).astype(float)
    labels, values = Labels(rng.integers(20, size=6001)), Values(rng.normal(size=6001))

    def results(n_jobs):
        voters = Voters(points, n_jobs=n_jobs)
        for poll in voters.poll(points + 0.5, 8), voters.poll_left_out(8):
            for weights in "uniform", lambda distances: 1 / (1 + distances):
                yield from labels.vote(poll, weights=weights)
                yield from values.average(poll, weights=weights)

    assert all(map(np.array_equal, results(1), results(3)))


@pytest.mark.parametrize("levels", [8, 60, 10**9])
def test_a_poll_that_tries_out_widths_gives_what_small_ones_give(levels):
    rng = np.random.default_rng(0)
    points = rng.integers(levels, size=(4200, 3)).astype(float)
    voters, values = Voters(points), Values(rng.normal(size=4200))
    halves = np.arange(4200).reshape(2, -1)
    for poll in (lambda rows: voters.poll(points[rows], 7)), partial(voters.poll_left_out, 7):
        parts = [values.predict(poll(rows)) for rows in halves]
        assert np.array_equal(values.predict(poll(halves.ravel())), np.concatenate(parts))
