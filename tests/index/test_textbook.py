"""The textbook kd-tree: its shape, and the nodes that a search visits."""

import numpy as np
import pytest

import nearkin
from tests.oracle import Oracle

SIX = [(2.0, 3.0), (5.0, 4.0), (9.0, 6.0), (4.0, 7.0), (8.0, 1.0), (7.0, 2.0)]


def by_the_book(points, split, depth=0):
    """(depth, axis, point) of each node in preorder, from the recursive definition."""
    if len(points) <= 1:
        return [(depth, None, tuple(point)) for point in points]
    axis = depth % points.shape[1] if split == "cycle" else points.var(axis=0).argmax()
    points = points[points[:, axis].argsort()]
    middle = len(points) // 2
    return [
        (depth, axis, tuple(points[middle])),
        *by_the_book(points[:middle], split, depth + 1),
        *by_the_book(points[middle + 1 :], split, depth + 1),
    ]


def test_the_six_points():
    index = nearkin.Index(SIX, split="cycle", leaf_size=1)
    nodes = index.preorder()
    assert [tuple(node.point) for node in nodes] == [(7, 2), (5, 4), (2, 3), (4, 7), (9, 6), (8, 1)]
    assert [node.depth for node in nodes] == [0, 1, 2, 2, 1, 2]
    nearest = index.nearest((3, 4.5))
    assert (tuple(nearest.point), nearest.index, nearest.nodes_visited) == ((2, 3), 0, 4)
    assert nearest.distance == pytest.approx(1.80278, abs=5e-6)
    assert sorted(index.trace((3, 4.5))) == [0, 1, 2, 3]


@pytest.mark.parametrize("split", ["cycle", "variance"])
@pytest.mark.parametrize("rows", [1, 2, 3, 8, 100, 1001])
def test_the_tree_is_the_one_in_the_book(split, rows, rng):
    points = rng.normal(size=(rows, 3)) * [1, 3, 2] + [1e8, 0, 0]
    nodes = nearkin.Index(points, split=split, leaf_size=1).preorder()
    found = [(node.depth, node.axis, tuple(node.point)) for node in nodes]
    assert found == by_the_book(points, split)


@pytest.mark.parametrize("split", ["auto", "cycle", "variance"])
@pytest.mark.parametrize("leaf_size", [1, 5, None])
def test_each_row_is_in_one_node_on_the_right_side_of_every_cut(split, leaf_size, rng):
    points = rng.integers(0, 9, (500, 3)).astype(float)
    nodes = nearkin.Index(points, algorithm="kd_tree", split=split, leaf_size=leaf_size).preorder()

    def rows_under(place):
        if place is None:
            return []
        node = nodes[place]
        left, right = rows_under(node.left), rows_under(node.right)
        if node.axis is not None:
            assert np.all(points[left, node.axis] <= node.cut)
            assert np.all(points[right, node.axis] >= node.cut)
        return [*left, *node.indices, *right]

    assert sorted(rows_under(0)) == list(range(len(points)))


@pytest.mark.parametrize("options", [{}, {"split": "cycle", "leaf_size": 1}], ids=str)
def test_nearest_is_the_first_neighbour_and_counts_its_trace(options, rng):
    queries, points = np.split(rng.integers(0, 20, (430, 2)).astype(float), [30])
    index = nearkin.Index(points, **options)
    nodes = index.preorder()
    for query, distance, row in zip(queries, *Oracle(points).nearest(queries, k=1), strict=True):
        nearest, trace = index.nearest(query), list(index.trace(query))
        assert (nearest.index, nearest.distance) == (row[0], pytest.approx(distance[0]))
        np.testing.assert_array_equal(nearest.point, points[nearest.index])
        assert nearest.nodes_visited == len(trace) == len(set(trace))
        assert any(nearest.index in nodes[place].indices for place in trace)


def test_variance_visits_far_fewer_nodes_on_stretched_data(rng):
    queries, points = np.split(rng.random((4200, 6)) * [1e4, 1, 1, 1, 1, 1], [200])

    def visits(split):
        index = nearkin.Index(points, split=split, leaf_size=1)
        return sum(index.nearest(query).nodes_visited for query in queries)

    assert visits("variance") < visits("cycle") / 3
