"""The oracle agrees with SciPy and scikit-learn, and its checks catch wrong answers."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from tests.oracle import Oracle

POINTS = np.random.default_rng(0).integers(-9, 9, size=(40, 4)) / 7
WEIGHTS = np.array([0.5, 0.0, 3.0, 1.25])


def table(oracle):
    return np.array([oracle.distances(point) for point in oracle.points], dtype=float)


scipys_metrics = pytest.mark.parametrize(
    ("metric", "options"),
    [
        *[
            (name, {"w": w})
            for name in [
                "sqeuclidean",
                "cityblock",
                "chebyshev",
                "cosine",
                "correlation",
                "hamming",
            ]
            for w in [None, WEIGHTS]
        ],
        *[("minkowski", {"p": p, "w": w}) for p in [0.5, 2, 3] for w in [None, WEIGHTS]],
        ("seuclidean", {"V": WEIGHTS + 1}),
        ("mahalanobis", {"VI": np.cov(POINTS.T)}),
    ],
)


@scipys_metrics
def test_distances_agree_with_scipy(metric, options):
    expected = cdist(POINTS, POINTS, metric, **options)
    np.testing.assert_allclose(table(Oracle(POINTS, metric, **options)), expected, atol=1e-14)


def test_arcs_agree_with_scikit_learn():
    places = POINTS[:, :2]
    arcs = haversine_distances(places)
    np.testing.assert_allclose(table(Oracle(places, "haversine")), arcs, atol=1e-14)
    kilometres = table(Oracle(np.degrees(places), "great_circle"))
    np.testing.assert_allclose(kilometres, arcs * 6371.0088, atol=1e-10)


def test_periodic_distances_agree_with_scipy():
    box = np.array([1.0, 0.75, 2.0, 0.0])
    wrapped = np.column_stack([POINTS[:, :3] % box[:3], POINTS[:, 3]])
    expected, _ = KDTree(wrapped, boxsize=box).query(wrapped, k=len(POINTS))
    np.testing.assert_allclose(np.sort(table(Oracle(POINTS, boxsize=box))), expected, atol=1e-14)


LINE = Oracle([[1.0], [-1.0], [2.0], [2.0], [5.0]])


def test_a_right_answer_passes():
    assert LINE.nearest([[0.0]], 3)[1].tolist() == [[0, 1, 2]]
    LINE.check_query([[0.0]], LINE.nearest([[0.0]], 3))


@pytest.mark.parametrize(
    ("distances", "rows", "options", "complaint"),
    [
        ([1, 2], [0, 2], {}, "missed"),
        ([1, 1], [1, 0], {}, "not in order"),
        ([1, 1], [0, 0], {}, "twice"),
        ([1, 1 + 1e-13], [0, 1], {}, "is at"),
        ([1, np.nan], [0, 1], {}, "past max_distance"),
        ([1, 1, 2], [0, 1, 3], {}, "twins"),
        ([1, np.inf], [0, 5], {}, "missed"),
        ([1, 1, 2], [0, 1, 2], {"max_distance": 1.5}, "past max_distance"),
        ([1], [0], {"mask": np.arange(5) > 0}, "excluded"),
    ],
)
def test_a_wrong_answer_fails(distances, rows, options, complaint):
    with pytest.raises(AssertionError, match=complaint):
        LINE.check_query([[0.0]], (np.array([distances]), np.array([rows])), **options)


def test_missing_hits_and_wrong_counts_fail():
    hits = SimpleNamespace(offsets=[0, 1], indices=np.array([0]), distances=np.array([1.0]))
    with pytest.raises(AssertionError, match="missed"):
        LINE.check_radius([[0.0]], 1.5, hits)
    with pytest.raises(AssertionError, match="not 2 to 2"):
        LINE.check_count([[0.0]], 1.5, [3])
