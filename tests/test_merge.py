"""The merge of parts' answers, against one sort of all the (distance, id) pairs."""

import doctest

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin import merge
from nearkin.results import Hits, Neighbors


@st.composite
def shared_rows(draw):
    """A table of distances full of ties, which of them are in reach, and the ids of each part."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    queries, rows, parts = (draw(st.integers(*span)) for span in [(0, 4), (0, 30), (1, 11)])
    table = rng.choice([0.0, 1.0, 2.0, 3.0, np.inf], (queries, rows))
    owners = rng.integers(parts, size=rows)
    if draw(st.booleans()):
        ids = [np.flatnonzero(owners == part) for part in range(parts)]
    else:
        ends = np.cumsum(np.bincount(owners, minlength=parts)).tolist()
        ids = [range(start, end) for start, end in zip([0, *ends], ends, strict=False)]
    return table, rng.random(table.shape) < 0.8, draw(st.permutations(ids))


def ranked(table, reach, ids):
    """For each query, the sorted (distance, place among `ids`) of the rows in reach."""
    return [
        sorted((row[id_], place) for place, id_ in enumerate(ids) if near[id_])
        for row, near in zip(table, reach, strict=True)
    ]


def nearest(table, reach, ids, k):
    lists = [(found + [(np.inf, len(ids))] * k)[:k] for found in ranked(table, reach, ids)]
    both = np.array(lists).reshape(len(table), k, 2)
    return Neighbors(both[..., 0], both[..., 1].astype(np.int64))


def hits(table, reach, ids):
    lists = ranked(table, reach, ids)
    both = np.array([pair for found in lists for pair in found]).reshape(-1, 2)
    return Hits(np.cumsum([0, *map(len, lists)]), both[:, 1].astype(np.int64), both[:, 0])


@settings(derandomize=True, deadline=None)
@given(shared_rows(), st.integers(1, 12), st.booleans())
def test_neighbors_merge_as_one_sort(shared, k, too_wide):
    table, reach, parts = shared
    rows = table.shape[1]
    answers = (
        (nearest(table, reach, ids, k + 2 if too_wide else min(k, len(ids))), ids) for ids in parts
    )
    np.testing.assert_equal(
        merge.merge_neighbors(answers, k, rows), nearest(table, reach, range(rows), k)
    )


@settings(derandomize=True, deadline=None)
@given(shared_rows())
def test_hits_merge_as_one_sort(shared):
    table, reach, parts = shared
    merged = merge.merge_hits([(hits(table, reach, ids), ids) for ids in parts])
    np.testing.assert_equal(vars(merged), vars(hits(table, reach, range(table.shape[1]))))


def test_answers_may_be_read_only_and_out_of_alignment():
    distances = np.frombuffer(b"x" + np.array([1.0, 2.0]).tobytes(), offset=1).reshape(1, 2)
    found = Neighbors(distances, np.array([[1, 0]]))
    merged = merge.merge_neighbors([(found, np.array([4, 7]))], 2, 8)
    np.testing.assert_equal(tuple(merged), ([[1, 2]], [[7, 4]]))


def test_parts_must_answer_the_same_queries():
    with pytest.raises(ValueError, match="one part answers 3 queries, and another 2"):
        merge.merge_into(merge.no_neighbors(2, 1, 5), merge.no_neighbors(3, 1, 5), range(5))
    parts = [(hits(np.ones((n, 1)), np.ones((n, 1)), range(1)), range(1)) for n in (2, 3)]
    with pytest.raises(ValueError, match="one part answers 3 queries, and another 2"):
        merge.merge_hits(parts)


def test_example():
    assert doctest.testmod(merge) == (0, 3)
