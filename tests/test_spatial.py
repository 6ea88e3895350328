"""KDTree gives what SciPy's gives, and the oracle's answer where SciPy is wrong."""

import inspect
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import spatial

from nearkin import pair_counts
from nearkin.spatial import KDTree
from tests.oracle import Oracle

RNG = np.random.default_rng(0)
POINTS, OTHERS = RNG.random((300, 3)), RNG.random((120, 3))
WEIGHTS, OTHER_WEIGHTS = RNG.random(300), RNG.random(120)


@pytest.fixture(params=[None, 1.0, (1.0, 0.0, 2.0)], ids=["open", "box", "slab"])
def trees(request):
    """Two of our trees, and the same two of SciPy's."""
    box = request.param
    return [
        (kind(POINTS, boxsize=box), kind(OTHERS, boxsize=box)) for kind in (KDTree, spatial.KDTree)
    ]


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    assert np.shape(ours) == np.shape(theirs)
    assert np.asarray(ours).dtype == np.asarray(theirs).dtype
    assert_allclose(ours, theirs, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize(
    "name",
    [name for name in vars(spatial.KDTree) if "query" in name]
    + ["__init__", "count_neighbors", "sparse_distance_matrix"],
)
def test_parameters_are_scipys(name):
    def defaults(kind):
        parameters = inspect.signature(getattr(kind, name)).parameters
        return [(key, key == "workers" or each.default) for key, each in parameters.items()]

    assert defaults(KDTree) == defaults(spatial.KDTree)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    rows=st.sampled_from([0, 1, 5, 300]),
    shape=st.lists(st.integers(0, 3), max_size=3),
    k=st.integers(1, 8) | st.lists(st.integers(1, 8), min_size=1, max_size=3, unique=True),
    bound=st.sampled_from([np.inf, 0.3, 0.0]),
    p=st.sampled_from([1, 2]),
)
def test_query_matches_scipy(rows, shape, k, bound, p):
    x = np.random.default_rng(rows).random((*shape, 3))
    ours, theirs = (
        kind(POINTS[:rows]).query(x, k, p=p, distance_upper_bound=bound)
        for kind in (KDTree, spatial.KDTree)
    )
    assert_same(ours[0], theirs[0])
    assert_same(ours[1], theirs[1])


def test_the_upper_bound_is_exclusive_and_a_radius_inclusive():
    tree = KDTree([[0, 0], [3, 4]])
    assert_array_equal(tree.query([0, 0], 2, distance_upper_bound=5), [[0, np.inf], [0, 2]])
    assert tree.query_ball_point([0, 0], 5) == [0, 1]


def test_a_reported_distance_as_the_radius_holds_that_neighbour():
    tree = KDTree(POINTS)
    distances, _ = tree.query(OTHERS, [7])
    assert_array_equal(tree.query_ball_point(OTHERS, distances[:, 0], return_length=True), 7)


def test_eps_leaves_the_answer_exact():
    Oracle(POINTS).check_query(OTHERS, KDTree(POINTS).query(OTHERS, 5, eps=10))


def test_huge_coordinates_that_overflow_scipy():
    Oracle(POINTS * 1e160).check_query(
        OTHERS * 1e160, KDTree(POINTS * 1e160).query(OTHERS * 1e160, 3)
    )


def test_ball_point_matches_scipy(trees):
    (ours, _), (theirs, _) = trees
    x, r = OTHERS.reshape(4, 30, 3), np.linspace(0, 0.3, 30)
    assert ours.query_ball_point(x, r).tolist() == theirs.query_ball_point(x, r).tolist()
    for point, radius in (x, r), (x[0, 0], 0.3):
        assert_same(
            *(t.query_ball_point(point, radius, return_length=True) for t in (ours, theirs))
        )


def test_lists_of_equal_length_stay_lists():
    found = KDTree(POINTS[:2]).query_ball_point(OTHERS[:3], 9)
    assert (found.shape, found.dtype, found[2]) == ((3,), object, [0, 1])


def test_unsorted_lists_are_nearest_first():
    assert KDTree([[3], [1], [2]]).query_ball_point([0], 9) == [1, 2, 0]


def test_ball_tree_and_pairs_match_scipy(trees):
    (ours, our_other), (theirs, their_other) = trees
    expected = theirs.query_ball_tree(their_other, 0.2)
    assert ours.query_ball_tree(our_other, 0.2) == expected
    assert ours.query_ball_tree(their_other, 0.2) == expected
    pairs = theirs.query_pairs(0.2)
    assert ours.query_pairs(0.2) == pairs
    assert sorted(map(tuple, ours.query_pairs(0.2, output_type="ndarray"))) == sorted(pairs)


@pytest.mark.parametrize("cumulative", [True, False])
@pytest.mark.parametrize(
    "r", [0.2, [0, 0.1, 0.1, 0.4, 0.7, 9, 9], np.linspace(0, 0.6, 50), []], ids=np.size
)
@pytest.mark.parametrize("mine", [None, WEIGHTS], ids=["ones", "weights"])
@pytest.mark.parametrize("others", [None, OTHER_WEIGHTS], ids=["ones", "weights"])
def test_count_neighbors_is_the_sum_over_pairs(monkeypatch, r, mine, others, cumulative):
    monkeypatch.setattr(pair_counts, "_PAIRS_HELD", 1000)
    distances = spatial.distance.cdist(POINTS, OTHERS)
    each = np.outer([1] * 300 if mine is None else mine, [1] * 120 if others is None else others)
    expected = np.array([each[distances <= edge].sum() for edge in np.ravel(r)], each.dtype)
    if not cumulative:
        expected = np.diff(expected, prepend=0)
    counted = KDTree(POINTS).count_neighbors(KDTree(OTHERS), r, 2, (mine, others), cumulative)
    assert_same(counted, expected if np.ndim(r) else expected.item())


@pytest.mark.parametrize("listed", [0, 1, 2, 3])
@pytest.mark.parametrize("spread", [0, 30, 320])
def test_weights_of_any_size_are_summed_whichever_bins_are_listed(monkeypatch, listed, spread):
    rng, edges = np.random.default_rng(0), [0.03, 0.3, 0.6]
    weights = rng.integers(-3, 9, 300) * 10 ** rng.uniform(-spread, 0, 300), rng.random(120)
    bins = np.searchsorted(edges, spatial.distance.cdist(POINTS, OTHERS))
    expected = [math.fsum(np.outer(*weights)[bins == at]) for at in range(3)]
    monkeypatch.setattr(pair_counts, "_bins_to_list", lambda *_, **__: listed)
    counted = KDTree(POINTS).count_neighbors(KDTree(OTHERS), edges, 2, weights, False)
    assert_allclose(counted, expected, rtol=1e-12)


@pytest.mark.parametrize(("odd", "expected"), [(np.inf, [1, np.inf]), (0, [1, 0])])
def test_a_weight_touches_only_its_own_bins(odd, expected):
    tree, other = KDTree([[0], [5], [50]]), KDTree([[0]])
    counted = tree.count_neighbors(other, [1, 9], weights=([1, odd, 2], None), cumulative=False)
    assert counted.tolist() == expected
    larger = KDTree([[0], [-100], [-101], [-102]])
    counted = tree.count_neighbors(larger, [1, 9], weights=([1, odd, 2], None), cumulative=False)
    assert counted.tolist() == expected


@pytest.mark.parametrize("hits", [1, 31, 32, 33, 300])
@pytest.mark.parametrize("return_sorted", [False, True])
def test_one_point_gets_the_list_that_it_gets_among_many(hits, return_sorted):
    tree = KDTree(POINTS)
    r = tree.query(OTHERS[0], [hits])[0].item()
    alone = tree.query_ball_point(OTHERS[0], r, return_sorted=return_sorted)
    assert len(alone) == hits
    assert alone == tree.query_ball_point(OTHERS[:2], r, return_sorted=return_sorted)[0]


def test_count_neighbors_takes_radii_in_any_order(trees):
    ours, theirs = (a.count_neighbors(b, [0.3, 0.1, np.inf, 0.2]) for a, b in trees)
    assert_same(ours, theirs)


def test_a_negative_edge_puts_coincident_pairs_in_their_own_bin():
    tree = KDTree([[0], [0], [1]])
    assert_array_equal(tree.count_neighbors(tree, [-1, 0, 1], cumulative=False), [0, 5, 4])


@pytest.mark.parametrize("output_type", ["dok_matrix", "coo_matrix", "dict", "ndarray"])
def test_sparse_distance_matrix_matches_scipy(trees, output_type):
    def entries(matrix):
        if output_type == "ndarray":
            return sorted(matrix.tolist())
        items = matrix.todok().items() if output_type == "coo_matrix" else matrix.items()
        return sorted((i, j, v) for (i, j), v in items)

    # A tree against itself has distances of zero, which must be stored.
    ours, theirs = (a.sparse_distance_matrix(a, 0.15, 2, output_type) for a, _ in trees)
    assert type(ours) is type(theirs)
    assert_allclose(entries(ours), entries(theirs), atol=1e-15)


@pytest.mark.parametrize("boxsize", [None, 1.0])
@pytest.mark.parametrize("cut", [20, 280])
def test_sparse_distance_matrix_with_either_tree_the_larger(cut, boxsize):
    sides = np.split(np.random.default_rng(0).random((300, 2)), [cut])
    ours, theirs = (
        kind(sides[0], boxsize=boxsize).sparse_distance_matrix(kind(sides[1], boxsize=boxsize), 0.2)
        for kind in (KDTree, spatial.KDTree)
    )
    assert ours.nnz > 100
    assert_allclose(ours.toarray(), theirs.toarray(), atol=1e-15)


def test_an_empty_tree_on_either_side():
    empty, full = KDTree(np.empty((0, 3))), KDTree(POINTS[:2])
    assert (full.query_ball_tree(empty, 9), empty.query_ball_tree(full, 9)) == ([[], []], [])
    assert full.count_neighbors(empty, 9) == empty.count_neighbors(full, 9) == 0
    assert empty.query_pairs(9) == set()
    assert full.sparse_distance_matrix(empty, 9).shape == (2, 0)


def test_the_tree_keeps_its_own_points():
    points = POINTS.copy()
    tree = KDTree(points)
    points[:] = 0
    assert_array_equal(tree.data, POINTS)
    assert_array_equal([tree.mins, tree.maxes], [POINTS.min(axis=0), POINTS.max(axis=0)])
    assert_array_equal(tree.query(POINTS, p=1)[1], range(300))
    with pytest.raises(ValueError, match="read-only"):
        tree.data[0] = 1


def test_the_same_columns_in_another_order_are_matched_by_name():
    tree, plain = KDTree(pd.DataFrame(POINTS, columns=list("xyz"))), KDTree(POINTS)
    turned = pd.DataFrame(OTHERS, columns=list("xyz"))[list("zxy")]
    assert_array_equal(tree.query(turned, p=1), plain.query(OTHERS, p=1))
    assert tree.query(turned.iloc[0]) == plain.query(OTHERS[0])
    assert tree.query_ball_tree(KDTree(turned), 0.2) == plain.query_ball_tree(KDTree(OTHERS), 0.2)


def test_columns_with_other_names_go_by_position():
    tree = KDTree(pd.DataFrame(POINTS, columns=list("xyz")))
    assert_array_equal(tree.query(pd.DataFrame(OTHERS, columns=list("abc"))), tree.query(OTHERS))


def test_pickling_keeps_the_box():
    tree = pickle.loads(pickle.dumps(KDTree([[0.125], [0.5]], boxsize=1)))
    assert tree.query([0.875]) == (0.25, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tree: KDTree([1, 2, 3]), r"shape \(n, m\)"),
        (lambda tree: KDTree(POINTS, leafsize=0), "leafsize"),
        (lambda tree: tree.query([1, 2]), "vectors of length 3"),
        (lambda tree: tree.query(OTHERS, 0), "k must be"),
        (lambda tree: tree.query(OTHERS, [1, 2.5]), "k must be"),
        (lambda tree: tree.query_pairs(1, output_type="list"), "set, ndarray"),
        (lambda tree: tree.query_ball_tree(KDTree([[1]]), 1), "3 and 1"),
        (lambda tree: tree.count_neighbors(tree, [1, np.nan]), "list of numbers"),
        (lambda tree: tree.count_neighbors(tree, 1, weights=[1, 2]), "300 weights"),
        (lambda tree: tree.count_neighbors(KDTree(OTHERS), 1, weights=WEIGHTS), "tuple"),
        (lambda tree: tree.count_neighbors(tree, 1, weights=(None,) * 3), "tuple of 3"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(KDTree(POINTS))


def test_the_attributes_are_read_only():
    boxsize = np.array([9.0, 9.0])
    tree = KDTree([[1, 2], [3, 4], [5, 6]], leafsize=7, boxsize=boxsize)
    for name, value in {"n": 3, "m": 2, "leafsize": 7}.items():
        with pytest.raises(AttributeError, match="no setter"):
            setattr(tree, name, 1)
        assert getattr(tree, name) == value
    for array in tree.data, tree.mins, tree.maxes, tree.boxsize:
        with pytest.raises(ValueError, match="read-only"):
            array[:] = 1
    assert boxsize.flags.writeable
