"""Each metric's name, known values and parameters."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import nearkin
from nearkin.metrics import NAMES
from tests.test_oracle import POINTS, scipys_metrics


def table(points, *metric, **options):
    """All distances between the points, by row number."""
    distances, rows = nearkin.Index(points, *metric, **options).query(points, k=len(points))
    return np.take_along_axis(distances, np.argsort(rows), axis=1)


@pytest.mark.parametrize(
    ("p", "diagonal", "nearest"), [(1, 6, 0), (2, 4.24264, 0), (3, 3.77976, 1), (4, 3.56762, 1)]
)
def test_the_nearest_point_changes_with_p(path, p, diagonal, nearest):
    assert nearkin.distance((1, 1), (5, 1), p=p) == 4
    assert nearkin.distance((1, 1), (4, 4), p=p) == pytest.approx(diagonal, abs=5e-6)
    index = nearkin.Index([(5.0, 1.0), (4.0, 4.0)], p=p, algorithm=path)
    assert index.query((1, 1)).indices.item() == nearest


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["minkowski", "euclidean", "l2"], 5),
        (["manhattan", "cityblock", "l1"], 7),
        (["chebyshev", "infinity"], 4),
        (["sqeuclidean"], 25),
        (["hamming"], 2 / 3),
    ],
)
def test_names_and_aliases(names, expected):
    assert set(names) <= set(NAMES)
    for name in names:
        assert nearkin.distance([1.0, 2.0, 9.0], [4.0, 6.0, 9.0], name) == expected


@scipys_metrics
def test_distances_agree_with_scipy(metric, options):
    expected = cdist(POINTS, POINTS, metric, **options)
    np.testing.assert_allclose(table(POINTS, metric, **options), expected, atol=1e-13, rtol=1e-13)


@pytest.mark.parametrize(
    "options", [{}, {"p": 1}, {"p": 0.5}, {"p": 3}, {"metric": "cosine"}], ids=str
)
def test_distance_has_the_bits_of_a_search(options):
    expected = table(POINTS, **options)[0]
    assert [nearkin.distance(POINTS[0], point, **options) for point in POINTS] == expected.tolist()


def test_variances_default_to_those_of_the_points():
    V, VI = POINTS.var(axis=0, ddof=1), np.linalg.inv(np.cov(POINTS.T))
    for metric, options in [("seuclidean", {"V": V}), ("mahalanobis", {"VI": VI})]:
        expected = cdist(POINTS, POINTS, metric, **options)
        np.testing.assert_allclose(table(POINTS, metric), expected, atol=1e-13)


@pytest.mark.parametrize(("metric", "empty"), [("cosine", 0.0), ("correlation", 0.1)])
def test_a_row_with_no_direction_is_at_one_from_all_but_its_kind(path, metric, empty):
    points = [[empty] * 3, [7 * empty] * 3, [1.0, 2.0, 4.0], [-1.0, -2.0, -4.0]]
    expected = [[0, 0, 1, 1], [0, 0, 1, 1], [1, 1, 0, 2], [1, 1, 2, 0]]
    np.testing.assert_allclose(table(points, metric, algorithm=path), expected, atol=1e-15)


@pytest.mark.parametrize(("size", "expected"), [(1e-299, 2), (1e-301, 1)])
def test_a_vector_has_a_direction_down_to_1e_minus_300(size, expected):
    assert nearkin.distance([size, 0], [-1, 0], "cosine") == pytest.approx(expected)


def test_hamming_holds_the_two_zeros_equal(path):
    assert table([[0.0, 1.0], [-0.0, 2.0]], "hamming", algorithm=path)[0, 1] == 0.5


@pytest.mark.parametrize(
    ("a", "b", "turns"),
    [
        ((0, 0), (90, 0), 1 / 4),
        ((0, -90), (0, 90), 1 / 2),
        ((0, 179.5), (0, -179.5), 1 / 360),
        ((0, 350), (0, 0), 1 / 36),
        ((89, 0), (89, 180), 1 / 180),
    ],
)
def test_arcs_of_known_length(a, b, turns):
    angle = 2 * np.pi * turns
    assert nearkin.distance(a, b, "great_circle") == pytest.approx(angle * 6371.0088, rel=1e-12)
    assert nearkin.distance(*np.radians([a, b]), "haversine") == pytest.approx(angle, rel=1e-12)


@pytest.mark.parametrize(("metric", "r"), [("haversine", 4), ("great_circle", 4e4), ("cosine", 2)])
def test_a_radius_of_the_greatest_distance_or_more_takes_every_row(path, metric, r):
    points = np.concatenate([POINTS[:, :2], -POINTS[:, :2]])
    counts = nearkin.Index(points, metric, algorithm=path).count(points, r)
    assert set(counts) == {len(points)}


def test_a_pole_in_float32_radians_is_a_possible_latitude():
    pole = np.radians(np.float32([90, 0]))
    assert nearkin.distance(pole, [0, 0], "haversine") == pytest.approx(np.pi / 2)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"metric": "euclidian"}, "euclidian.*euclidean"),
        ({"metric": max}, "metric"),
        *[({"p": p}, r"\bp\b") for p in [0, -1, np.nan, "2"]],
        ({"metric": "manhattan", "p": 3}, r"\bp\b"),
        *[({"w": w}, r"\bw\b") for w in [[1, 2], [1, 1, 1, -1], [1, 1, 1, np.nan], [np.inf] * 4]],
        ({"metric": "seuclidean", "V": [1, 1, 1, 0]}, r"\bV\b"),
        ({"V": [1, 1, 1, 1]}, r"\bV\b"),
        ({"VI": np.eye(4)}, "VI"),
        ({"metric": "mahalanobis", "VI": np.eye(3)}, "VI"),
        ({"metric": "mahalanobis", "VI": np.diag([1, 1, 1, -1])}, "VI"),
        ({"metric": "mahalanobis", "VI": np.full((4, 4), np.nan)}, "VI"),
        *[({"boxsize": size}, "boxsize") for size in [-1, np.nan, [1, 2]]],
        ({"metric": "cosine", "boxsize": 1}, "boxsize"),
        ({"metric": "haversine"}, "columns"),
    ],
)
def test_a_bad_parameter_is_named(options, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        nearkin.Index(POINTS, **options)


@pytest.mark.parametrize("b", [[1.0], [[1.0, 2.0], [3.0, 4.0]], [1.0, np.nan]], ids=str)
def test_distance_takes_two_finite_points_of_one_length(b):
    with pytest.raises(ValueError, match=r"\bb\b"):
        nearkin.distance([1.0, 2.0], b)
