"""What the searches return, and what their options mean, on examples small enough to read."""

import numpy as np
import pandas as pd
import pytest

import nearkin
from tests.index.promise import assert_same_bits, flat
from tests.oracle import Oracle

INF = np.inf


@pytest.fixture
def line(path):
    return nearkin.Index([[0.0], [1.0], [3.0], [3.0], [7.0]], algorithm=path)


def lists(arrays):
    return [array.tolist() for array in arrays]


@pytest.mark.parametrize("k", [1, 5])
@pytest.mark.parametrize(
    ("queries", "m"), [([[2.0], [9.0]], 2), ([2.0], 1), (np.empty((0, 1)), 0)], ids=str
)
def test_an_answer_is_always_m_by_k(line, queries, m, k):
    answer = line.query(queries, k=k)
    assert answer._fields == ("distances", "indices")
    assert [(part.shape, part.dtype) for part in answer] == [((m, k), "f8"), ((m, k), "i8")]


def test_no_queries_have_no_hits(line):
    assert lists(flat(line.query_radius(np.empty((0, 1)), 1))) == [[0], [], []]
    assert_same_bits([line.count(np.empty((0, 1)), 1)], [np.empty(0, np.int64)])


def test_ties_go_to_the_lower_row(line):
    assert lists(line.query([[2.0]], k=4)) == [[[1, 1, 1, 2]], [[1, 2, 3, 0]]]


def test_an_empty_slot_cannot_be_used_as_a_row(line):
    answer = line.query([[6.0]], k=3, max_distance=1)
    assert lists(answer) == [[[1, INF, INF]], [[4, 5, 5]]]
    with pytest.raises(IndexError):
        line.points[answer.indices]


def test_hits_are_flat_arrays_nearest_first(line):
    hits = line.query_radius([[2.5], [50.0], [3.0]], [1.5, 1, 0])
    assert lists(flat(hits)) == [[0, 3, 3, 5], [2, 3, 1, 2, 3], [0.5, 0.5, 1.5, 0, 0]]
    assert [lists(hit) for hit in hits] == [
        [[0.5, 0.5, 1.5], [2, 3, 1]],
        [[], []],
        [[0, 0], [2, 3]],
    ]
    assert lists(hits[-1]) == lists(hits[2])
    assert len(hits) == 3


def test_an_infinite_radius_takes_every_row(line):
    assert line.count([[0.0]], INF).tolist() == [5]
    assert line.count(r=INF).tolist() == [4] * 5


def test_a_mask_may_allow_nothing(line):
    nothing = np.zeros(5, bool)
    assert lists(line.query([[1.0]], mask=nothing)) == [[[INF]], [[5]]]
    assert line.count([[1.0]], INF, mask=nothing).tolist() == [0]


def test_a_masked_row_still_asks_in_a_self_query(line):
    answer = line.query(mask=[False, False, False, True, True])
    assert answer.indices.ravel().tolist() == [3, 3, 3, 4, 3]


@pytest.mark.parametrize(
    "groups",
    [
        [0, 0, 1, 1, 1],
        ["b", "b", "a", "a", "a"],
        [0.25, 0.25, 0.5, 0.5, 0.5],
        [2**60, 2**60, 2**60 + 1, 2**60 + 1, 2**60 + 1],
        [-1, -1, 2**32 - 1, 2**32 - 1, 2**32 - 1],
        np.array(["b", "b", "a", "a", "a"], dtype=object),
    ],
    ids=str,
)
def test_groups_are_labels_of_any_kind(line, groups):
    rows = line.query(k=3, groups=groups).indices
    assert rows.tolist() == [[2, 3, 4], [2, 3, 4], [1, 0, 5], [1, 0, 5], [1, 0, 5]]


@pytest.mark.parametrize("missing", [np.nan, None, pd.NA], ids=str)
def test_a_row_with_no_label_is_a_group_of_its_own(line, missing):
    rows = line.query(groups=["a", "a", missing, missing, missing]).indices
    assert rows.ravel().tolist() == [2, 2, 3, 2, 2]


def test_a_mask_that_allows_one_row_in_a_hundred(path, rng):
    queries, points = np.split(rng.random((30_020, 4)), [20])
    index = nearkin.Index(points, algorithm=path)
    for mask in [rng.random(len(points)) < 0.01, points[:, 0] < 0.01]:
        Oracle(points).check_query(queries, index.query(queries, k=10, mask=mask), mask=mask)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "mahalanobis"])
@pytest.mark.parametrize("allowed", [0, 3, 300])
def test_many_queries_under_a_narrow_mask(path, metric, allowed, rng):
    """This is enough work for the index to search a copy of the allowed rows instead."""
    points = rng.integers(1, 9, (30_000, 6)).astype(float)
    mask, groups = rng.permutation(len(points)) < allowed, rng.integers(0, 2, len(points))
    index, oracle = nearkin.Index(points, metric, algorithm=path), Oracle(points, metric)
    sample = [*np.flatnonzero(mask)[:2], 0, 29_999]
    for queries, options in [(points + 0.5, {}), (None, {}), (None, {"groups": groups})]:
        answer = index.query(queries, k=5, mask=mask, **options)
        oracle.check_query(queries, answer, mask=mask, sample=sample, **options)
        r = answer.distances[:, 0].clip(max=1e9)
        hits = index.query_radius(queries, r, mask=mask, **options)
        oracle.check_radius(queries, r, hits, mask=mask, sample=sample, **options)
        assert_same_bits([index.count(queries, r, mask=mask, **options)], [np.diff(hits.offsets)])


def test_a_mask_is_read_afresh_at_each_call(line):
    mask = np.ones(5, bool)
    assert line.query([0.0], mask=mask).indices.item() == 0
    mask[0] = False
    assert line.query([0.0], mask=mask).indices.item() == 1


@pytest.mark.parametrize(("search", "size"), [("query", 3), ("query_radius", 0.1), ("count", 0.1)])
def test_progress_rises_to_the_total(path, search, size, rng):
    points = rng.random((20_000, 6))
    reports = []
    index = nearkin.Index(points, algorithm=path)
    getattr(index, search)(points[:5000], size, progress=lambda *report: reports.append(report))
    done, totals = zip(*reports, strict=True)
    assert list(done) == sorted(done)
    assert set(totals) == {done[-1]}


def test_the_progress_bar_stays_off_standard_output(line, capsys):
    assert_same_bits(line.query(k=2, progress=True), line.query(k=2))
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"queries": [[1.0]], "k": 6}, r"6.*5|5.*6"),
        ({"k": 5}, r"5.*4|4.*5"),
        ({"k": 0}, "k"),
        ({"k": -1}, "k"),
        ({"k": 2.5}, "k"),
        ({"k": "3"}, "k"),
        ({"k": 2**70}, "k"),
        ({"queries": [[1.0, 2.0]]}, r"2 columns|1 column"),
        ({"queries": np.ones((1, 1, 1))}, "queries"),
        ({"max_distance": -1}, "max_distance"),
        ({"max_distance": np.nan}, "max_distance"),
        ({"mask": [True, False]}, "mask"),
        ({"mask": [0, 1, 2, 3, 4]}, "mask"),
        ({"groups": [1, 2]}, "groups"),
        ({"queries": [[1.0]], "groups": [1, 2, 3, 4, 5]}, "groups"),
    ],
    ids=str,
)
def test_a_bad_query_is_refused(line, arguments, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        line.query(**arguments)


@pytest.mark.parametrize("search", ["query_radius", "count"])
@pytest.mark.parametrize("r", [-1, np.nan, [1, 2, 3], [1, np.nan], None, "far"], ids=str)
def test_a_bad_radius_is_refused(line, search, r):
    with pytest.raises((ValueError, TypeError), match=r"\br\b|radius"):
        getattr(line, search)([[1.0], [2.0]], r)


@pytest.mark.every_target
@pytest.mark.parametrize("radius", [0, 2, 9, 40])
def test_a_weighted_count_is_the_exact_sum_over_the_hits(path, radius, rng):
    points = rng.integers(20, size=(700, 3)).astype(float)
    weights = rng.integers(-(2**52), 2**52, size=700)
    index = nearkin.Index(points, algorithm=path)
    within = np.square(points[:, None] - points).sum(axis=2) <= radius**2
    mask, groups = rng.random(700) < 0.3, rng.integers(5, size=700)
    others = within & ~np.eye(700, dtype=bool)
    for expected, queries, limits in [
        (within, points, {}),
        (within & mask, points, {"mask": mask}),
        (others, None, {}),
        (others & mask, None, {"mask": mask}),
        (within & (groups[:, None] != groups), None, {"groups": groups}),
    ]:
        found = index.count(queries, radius, weights=weights, **limits)
        assert found.tolist() == (expected @ weights).tolist()


@pytest.mark.parametrize(
    ("weights", "error", "cause"),
    [([0.5, 1], TypeError, "whole"), ([1], ValueError, "2 rows"), ([2**62] * 2, ValueError, "63")],
)
def test_bad_weights_are_refused(weights, error, cause):
    with pytest.raises(error, match=cause):
        nearkin.Index([[0.0], [1.0]]).count([0.0], 1, weights=weights)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_bad_query_is_refused_after_many_good_ones(path, value, dtype, rng):
    index = nearkin.Index(rng.random((50, 3)), algorithm=path)
    queries = rng.random((2, 3)).astype(dtype)
    answers = [index.query(queries, 2).indices.tolist() for _ in range(3)]
    assert answers[0] == answers[2]
    queries[1, 2] = value
    with pytest.raises(ValueError, match="row 1, column 2"):
        index.query(queries, 2)
